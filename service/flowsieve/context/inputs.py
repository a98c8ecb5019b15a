"""The inputs that a behaviour model reads. All are finite and not negative; unknown is zero.

Counts "a minute", "an hour" and "a day" decay exponentially with that time constant. A
*conversation* is one source's flows to one service, and a *service* is one port of one host.
"""

import numpy as np

OF_THE_FLOW = (
    *("is_tcp", "is_udp", "is_icmp", "duration"),
    *("packets_out", "packets_back", "bytes_out", "bytes_back"),
    *("packet_size_out", "packet_size_back", "is_one_way", "sampling_rate"),
    *("has_failed", "has_handshake", "lacks_handshake"),
    *("port_is_web", "port_is_dns", "port_is_login", "port_is_windows_admin", "port_is_smtp"),
    *("port_is_routine", "port_is_uncommon", "port_is_ephemeral", "port_is_proxy"),
)
OF_THE_CONTEXT = (
    *("has_context", "source_is_home", "destination_is_home", "destination_is_group"),
    *("is_reply", "stray_replies_a_minute", "stray_bytes_a_minute"),
    *("destination_is_vendor", "destination_is_cloud"),
    *("name_is_popular", "name_is_rare", "address_was_not_looked_up"),
    # The conversation
    *(
        "flows_a_minute",
        "packets_a_minute",
        "flows_a_day",
        "calls",
        "steady_calls",
        "conversation_age",
    ),
    *("call_interval", "interval_jitter", "size_jitter_out", "size_jitter_back"),
    *("failed_share", "was_answered", "same_source_port_share", "connection_age"),
    *("bytes_out_a_day", "bytes_back_a_day", "usual_packet_size_out", "usual_packet_size_back"),
    *("source_age_at_first_contact", "long_query_bytes"),
    # The two hosts
    *("new_ports_a_minute", "new_ports_a_day", "failed_ports_an_hour", "failed_ports_a_day"),
    "answered_ports_a_day",
    # The source on this port
    *("new_hosts_a_minute", "new_hosts_an_hour", "new_hosts_a_day", "failed_hosts_an_hour"),
    *("failed_hosts_a_day", "answered_hosts_a_day", "port_flows_an_hour", "port_size_jitter"),
    "port_age",
    # The source
    *("source_flows_an_hour", "source_failed_share", "source_new_failures_a_day"),
    *("source_lost_services_an_hour", "source_clients", "source_is_resolver"),
    # The service
    *("service_clients", "service_answered_clients", "service_flows_a_minute"),
    *("service_failed_share", "service_age", "subnet_clients"),
    # The destination
    *("destination_clients", "destination_new_clients_a_minute", "destination_failures_a_minute"),
    "destination_failed_clients_a_day",
    # The site
    *("home_hosts", "lateness", "site_age"),
)
NAMES = OF_THE_FLOW + OF_THE_CONTEXT
INPUTS = np.dtype([(name, np.float32) for name in NAMES])
"""One row of the input matrix, by name."""
