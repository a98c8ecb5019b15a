"""What a host did, in a sentence or two."""

import re

from flowsieve.incidents.kinds import DNS_TUNNEL, LISTED, UPLOAD_BYTES
from flowsieve.incidents.summary import EXACT_UP_TO, Conversation, Spread, Summary
from flowsieve.times import iso_time, spoken_duration

BACKGROUND_RULE, VERDICT_RULE = "background-probing", "verdicts"
_STEADY_JITTER = 0.3
_OF_MANY_FLOWS = {
    "port-scan": "{source} tried {ports} on {destination}",
    "sweep": "{source} tried {ports} on {destination}",
    "probe": "{source} tried {ports} on {destination}",
    BACKGROUND_RULE: "Background probing: {source} tried {ports} on {destination}",
    "flood": "{source} flooded {ports} on {destination}",
    "password-guessing": "{source} opened short, alike sessions to {ports} on {destination}",
    "password-spraying": "{source} opened a few short sessions each to {ports} on {destination}",
    "spam": "{source} tried to deliver mail straight to {destination}",
    "lateral-movement": "{source} reached {ports} for remote control on {destination}",
}
_OF_A_CONVERSATION = (
    "beacon",
    "control-connection",
    "bulk-upload",
    "icmp-tunnel",
    DNS_TUNNEL,
    LISTED,
)


def incident_reason(family: str, summary: Summary) -> str:
    flows, rule = summary.flows, next(iter(summary.rules), VERDICT_RULE)
    if rule in _OF_A_CONVERSATION and summary.conversations:
        others = min(summary.destinations.count, flows) - 1
        telling = max(summary.conversations, key=lambda each: (each.is_fact, each.flows))
        reason = conversation_reason(telling)
        if others > 0 and not telling.name:
            reason += f" It did the same with {_counted(others, 'other host')}."
        return reason
    source = _named(summary.sources, flows, "", "sources")
    destination = _named(summary.destinations, flows, "", "hosts")
    span = summary.last - summary.first
    extent = _counted(flows, "flow") + (f" in {spoken_duration(span)}" if span >= 2 else "")
    if rule not in _OF_MANY_FLOWS:
        between = f" from {source} to {destination}" if source and destination else ""
        return f"The model named {next(iter(summary.attack_types), family)}{between}: {extent}."
    icmp = "icmp" in next(iter(summary.protocols), "")
    ports = "ICMP" if icmp else _named(summary.ports, flows, "port ", "ports") or "no port"
    what = _OF_MANY_FLOWS[rule].format(source=source, destination=destination, ports=ports)
    if summary.unanswered > flows / 10:
        extent += f", {summary.unanswered / flows:.0%} unanswered or refused"
    return f"{re.sub('^about', 'About', what)}: {extent}."


def conversation_reason(conversation: Conversation) -> str:
    context, peer = conversation.context, _peer(conversation)
    if conversation.attack_type == LISTED:
        return f"{conversation.source} and {peer} exchanged data; a list of bad peers has one."
    if conversation.is_fact:
        return (
            f"{conversation.source} asked {conversation.destination} for {context['calls']:,.0f} "
            f"different long names under {conversation.name} within an hour."
        )
    first_seen = iso_time(max(conversation.last - context["conversation_age"], 0))
    return (
        f"{conversation.source} {_activity(conversation, peer)}. "
        f"{_company(conversation)}; first seen {first_seen[:10]} {first_seen[11:16]} UTC."
    )


def factors(conversation: Conversation) -> list[str]:
    """What speaks for and against a lead."""
    context = conversation.context
    steady = _is_steady(context)
    said = {
        "It calls at steady intervals": steady,
        "It sends about the same amount each time": steady and context["size_jitter_out"] < 0.1,
        "It keeps trying without an answer": context["failed_share"] > 0.5,
        "The connection stays open for long": context["connection_age"] > 1800,
        _company(conversation): True,
        "Nobody looked the address up in DNS": context["address_was_not_looked_up"],
        "The name is not a popular one": conversation.name and not context["name_is_popular"],
        "The name is a popular one": context["name_is_popular"],
        "The address is a large vendor's": context["destination_is_vendor"],
        "The address is in a public cloud": context["destination_is_cloud"],
    }
    return [sentence for sentence, holds in said.items() if holds]


def _activity(conversation: Conversation, peer: str) -> str:
    context, size = conversation.context, _amount(conversation.size)
    lasted = spoken_duration(max(context["conversation_age"], context["connection_age"]))
    sent = _amount(context["bytes_out_a_day"])
    is_large_lead = not conversation.attack_type and context["bytes_out_a_day"] >= UPLOAD_BYTES
    if conversation.attack_type == "bulk-upload" or is_large_lead:
        return f"sent {sent} to {peer} in {lasted}"
    if (conversation.attack_type or "").endswith("-tunnel"):
        packets = "DNS queries" if conversation.attack_type == DNS_TUNNEL else "ICMP packets"
        size = f"{context['usual_packet_size_out']:.0f} bytes"
        return f"sent {peer} a stream of {packets} of about {size} each, {sent} in all"
    failing = context["failed_share"] > 0.5
    held = context["calls"] < 3 or context["same_source_port_share"] > 0.8
    if held and not failing and context["connection_age"] > 60:
        return f"kept a connection to {peer} open for {spoken_duration(context['connection_age'])}"
    pace = f"{context['calls']:,.0f} times in"
    if _is_steady(context):
        # Even jitter of ±j has a median deviation of j/2.
        pace = (
            f"every {context['call_interval']:,.0f} s (±{2 * context['interval_jitter']:.0%}) for"
        )
    if failing:
        return f"tried to reach {peer} {pace} {lasted}, mostly without an answer"
    each = "each time" if context["size_jitter_out"] < 0.2 else "typically"
    return f"called {peer} {pace} {lasted}, {size} {each}"


def _is_steady(context: dict[str, float]) -> bool:
    """A few short bursts have even gaps too, but those add up to little of the time."""
    covered = context["calls"] * context["call_interval"] >= context["conversation_age"] / 20
    return context["calls"] >= 4 and context["interval_jitter"] <= _STEADY_JITTER and covered


def _peer(conversation: Conversation) -> str:
    address = conversation.destination or "a host"
    if conversation.port is not None:
        address = f"[{address}]" if ":" in address else address
        address += f":{conversation.port}"
    if not conversation.name:
        return address
    return f"{conversation.name} ({'through ' * conversation.is_proxied}{address})"


def _company(conversation: Conversation) -> str:
    others = round(conversation.context["service_clients"]) - 1
    if others <= 0:
        return "No other host uses it"
    return f"{_counted(others, 'other host')} {'uses' if others == 1 else 'use'} it"


def _amount(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("KB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.{int(size < 10 * scale)}f} {unit}"
    return f"{size:.0f} bytes"


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _named(spread: Spread, flows: int, one: str, many: str) -> str:
    count = min(spread.count, flows)
    if count > 1 and not spread.dominant(flows):
        return f"{count:,} {many}" if count < EXACT_UP_TO else f"about {round(count, -2):,} {many}"
    return one + next(iter(spread.commonest)) if count else ""
