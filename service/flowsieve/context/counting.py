"""Add one flow to the summaries of its hosts, its service and its conversation, and read them."""

from flowsieve.compiled import helper
from flowsieve.context.clock import advance
from flowsieve.context.conversations import averaged, count_answer, count_flow, difference
from flowsieve.context.records import DAY, HOUR, Row

# On the scale of all packets, the few bytes that set a tunnel apart from look-ups would be lost.
_ORDINARY_QUERY_BYTES = 70


@helper
def age_host(host: Row, now: float) -> None:
    minute, hour, day = advance(host, now)
    host["flows_an_hour"] *= hour
    host["failures_an_hour"] *= hour
    host["new_failures_a_day"] *= day
    host["lost_services_an_hour"] *= hour
    host["new_clients_a_minute"] *= minute
    host["failures_a_minute"] *= minute
    host["failed_clients_a_day"] *= day
    host["stray_replies_a_minute"] *= minute
    host["stray_bytes_a_minute"] *= minute


@helper
def age_others(conversation: Row, pair: Row, port: Row, service: Row, now: float) -> None:
    minute, hour, day = advance(conversation, now)
    conversation["flows_a_minute"] *= minute
    conversation["packets_a_minute"] *= minute
    conversation["flows_a_day"] *= day
    conversation["bytes_out_a_day"] *= day
    conversation["bytes_back_a_day"] *= day
    minute, hour, day = advance(pair, now)
    pair["new_ports_a_minute"] *= minute
    pair["new_ports_a_day"] *= day
    pair["failed_ports_an_hour"] *= hour
    pair["failed_ports_a_day"] *= day
    pair["answered_ports_a_day"] *= day
    minute, hour, day = advance(port, now)
    port["new_hosts_a_minute"] *= minute
    port["new_hosts_an_hour"] *= hour
    port["new_hosts_a_day"] *= day
    port["failed_hosts_an_hour"] *= hour
    port["failed_hosts_a_day"] *= day
    port["answered_hosts_a_day"] *= day
    port["flows_an_hour"] *= hour
    minute, hour, day = advance(service, now)
    service["flows_a_minute"] *= minute


@helper
def count_new_conversation(
    pair: Row, port: Row, source: Row, service: Row, destination: Row, failed: bool
) -> None:
    if pair["ports"] == 0:
        destination["clients"] += 1
        destination["new_clients_a_minute"] += 1
        destination["failed_clients_a_day"] += failed
    pair["ports"] += 1
    pair["new_ports_a_minute"] += 1
    pair["new_ports_a_day"] += 1
    port["new_hosts_a_minute"] += 1
    port["new_hosts_an_hour"] += 1
    port["new_hosts_a_day"] += 1
    service["clients"] += 1
    if failed:
        pair["failed_ports_an_hour"] += 1
        pair["failed_ports_a_day"] += 1
        port["failed_hosts_an_hour"] += 1
        port["failed_hosts_a_day"] += 1
        source["new_failures_a_day"] += 1


@helper
def count_everywhere(
    conversation: Row,
    port: Row,
    source: Row,
    service: Row,
    destination: Row,
    inputs: Row,
    failed: bool,
    continues: bool,
) -> None:
    count_flow(conversation, inputs, failed, continues)
    if inputs["is_one_way"] == 0:
        count_answer(conversation, inputs["bytes_back"], inputs["packet_size_back"])
    # Services that stop answering together are an outage, of theirs or of the source's link.
    lost = failed and conversation["was_answered"]
    source["lost_services_an_hour"] += lost and not conversation["is_lost"]
    conversation["is_lost"] = lost
    source["flows"] += 1
    source["flows_an_hour"] += 1
    source["failures_an_hour"] += failed
    port["flows_an_hour"] += 1
    if port["size"] > 0:
        change = difference(inputs["bytes_out"], port["size"])
        port["size_jitter"] = averaged(port["size_jitter"], change, port["flows_an_hour"])
    port["size"] = inputs["bytes_out"]
    service["flows_a_minute"] += 1
    service["failed_share"] = averaged(
        service["failed_share"], 1.0 * failed, service["clients"] + conversation["flows"] - 1
    )
    destination["failures_a_minute"] += failed


@helper
def count_first_answer(conversation: Row, pair: Row, port: Row, service: Row, server: Row) -> None:
    conversation["was_answered"] = True
    pair["answered_ports_a_day"] += 1
    port["answered_hosts_a_day"] += 1
    service["answered_clients"] += 1
    server["answered_clients"] += 1


@helper
def extend(row: Row, now: float, seconds: float) -> None:
    row["expiry"] = max(row["expiry"], now + seconds)


@helper
def worth_keeping(conversation: Row, source: Row, service: Row) -> float:
    """For how many seconds this flow's summaries should outlast others, when room is short.

    A spoofed source is seen once and never answered. A busy service's clients teach little.
    """
    if source["flows"] <= 1 and conversation["failed_share"] > 0:
        return 0.0
    if service["answered_clients"] > 20:
        return 2 * HOUR
    return float(min(conversation["calls"], 8)) * DAY / 4


@helper
def read_conversation(conversation: Row, source: Row, now: float, inputs: Row) -> None:
    inputs["flows_a_minute"] = conversation["flows_a_minute"]
    inputs["packets_a_minute"] = conversation["packets_a_minute"]
    inputs["flows_a_day"] = conversation["flows_a_day"]
    inputs["calls"] = conversation["calls"]
    inputs["steady_calls"] = conversation["steady_calls"]
    inputs["conversation_age"] = max(conversation["last"] - conversation["first"], 0.0)
    inputs["call_interval"] = conversation["call_interval"]
    inputs["interval_jitter"] = conversation["interval_jitter"]
    inputs["size_jitter_out"] = conversation["size_jitter_out"]
    inputs["size_jitter_back"] = conversation["size_jitter_back"]
    inputs["failed_share"] = conversation["failed_share"]
    inputs["was_answered"] = conversation["was_answered"]
    inputs["same_source_port_share"] = conversation["same_source_port_share"]
    inputs["connection_age"] = max(now - conversation["connected_at"], 0.0) + inputs["duration"]
    inputs["bytes_out_a_day"] = conversation["bytes_out_a_day"]
    inputs["bytes_back_a_day"] = conversation["bytes_back_a_day"]
    inputs["usual_packet_size_out"] = conversation["packet_size_out"]
    inputs["usual_packet_size_back"] = conversation["packet_size_back"]
    excess = max(conversation["packet_size_out"] - _ORDINARY_QUERY_BYTES, 0.0)
    inputs["long_query_bytes"] = excess * inputs["port_is_dns"]
    inputs["subnet_clients"] = conversation["subnet_clients"]
    inputs["source_age_at_first_contact"] = _age(conversation["first"] - source["first"])


@helper
def read_source(pair: Row, port: Row, source: Row, inputs: Row) -> None:
    inputs["new_ports_a_minute"] = pair["new_ports_a_minute"]
    inputs["new_ports_a_day"] = pair["new_ports_a_day"]
    inputs["failed_ports_an_hour"] = pair["failed_ports_an_hour"]
    inputs["failed_ports_a_day"] = pair["failed_ports_a_day"]
    inputs["answered_ports_a_day"] = pair["answered_ports_a_day"]
    inputs["new_hosts_a_minute"] = port["new_hosts_a_minute"]
    inputs["new_hosts_an_hour"] = port["new_hosts_an_hour"]
    inputs["new_hosts_a_day"] = port["new_hosts_a_day"]
    inputs["failed_hosts_an_hour"] = port["failed_hosts_an_hour"]
    inputs["failed_hosts_a_day"] = port["failed_hosts_a_day"]
    inputs["answered_hosts_a_day"] = port["answered_hosts_a_day"]
    inputs["port_flows_an_hour"] = port["flows_an_hour"]
    inputs["port_size_jitter"] = port["size_jitter"]
    inputs["port_age"] = _age(port["last"] - port["first"])
    inputs["source_flows_an_hour"] = source["flows_an_hour"]
    # A host's failures may explain another failure, but must not hide its answered beacon.
    if inputs["has_failed"] > 0:
        flows = max(source["flows_an_hour"], 1.0)
        inputs["source_failed_share"] = source["failures_an_hour"] / flows
        inputs["source_new_failures_a_day"] = source["new_failures_a_day"]
        inputs["source_lost_services_an_hour"] = source["lost_services_an_hour"]
    inputs["source_clients"] = source["answered_clients"]
    inputs["source_is_resolver"] = source["is_resolver"]


@helper
def read_destination(service: Row, destination: Row, inputs: Row) -> None:
    inputs["service_clients"] = service["clients"]
    inputs["service_answered_clients"] = service["answered_clients"]
    inputs["service_flows_a_minute"] = service["flows_a_minute"]
    inputs["service_failed_share"] = service["failed_share"]
    inputs["service_age"] = _age(service["last"] - service["first"])
    inputs["destination_clients"] = destination["clients"]
    inputs["destination_new_clients_a_minute"] = destination["new_clients_a_minute"]
    inputs["destination_failures_a_minute"] = destination["failures_a_minute"]
    inputs["destination_failed_clients_a_day"] = destination["failed_clients_a_day"]


@helper
def _age(seconds: float) -> float:
    """Capped, so that a context that has run for months looks like those the model learnt from."""
    return min(max(seconds, 0.0), DAY / 2)
