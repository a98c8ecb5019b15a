"""The summary of a conversation: how regular its timing and sizes are."""

import numpy as np

from flowsieve.arrays import Floats
from flowsieve.compiled import helper
from flowsieve.context.records import TCP, Row
from flowsieve.context.state import REMEMBERED_CALLS

# Flows that start this close together are one call, as when a page opens several connections.
_SAME_CALL_SECONDS = 1.0
_STEADY_DEVIATION = 0.35
_LONGEST_AVERAGE = 12
_PORT_BITS, _PORT_MASK = np.uint64(16), np.uint64(0xFFFF)


@helper
def averaged(average: float, value: float, count: float) -> float:
    """The mean of the first few values, and from then on a moving one."""
    return float(average) + (float(value) - float(average)) / min(float(count), _LONGEST_AVERAGE)


@helper
def difference(one: float, other: float) -> float:
    """From 0 for equal sizes to 1 for very unequal ones."""
    return abs(float(one) - float(other)) / (max(float(one), float(other)) + 1)


@helper
def continues_connection(conversation: Row, flow: Row, inputs: Row, now: float) -> bool:
    """Exporters cut a long connection into records, which share their source port."""
    port, ports = np.uint64(max(flow["source_port"], 0)), conversation["source_ports"]
    known = False
    for _ in range(4):
        known |= ports & _PORT_MASK == port
        ports >>= _PORT_BITS
    if not known:
        conversation["source_ports"] = conversation["source_ports"] << _PORT_BITS | port
    opens = flow["protocol"] == TCP and (inputs["has_handshake"] > 0 or flow["is_bare_syn"])
    continues = known and port != 0 and not opens
    if not continues:
        conversation["connected_at"] = now
    return bool(continues)


@helper
def count_flow(conversation: Row, inputs: Row, failed: bool, continues: bool) -> None:
    conversation["flows"] += 1
    conversation["flows_a_minute"] += 1
    conversation["packets_a_minute"] += inputs["packets_out"] / max(inputs["duration"] / 60, 1.0)
    conversation["flows_a_day"] += 1
    conversation["bytes_out_a_day"] += inputs["bytes_out"]
    count, size = conversation["flows"], inputs["bytes_out"]
    conversation["failed_share"] = averaged(conversation["failed_share"], 1.0 * failed, count)
    conversation["packet_size_out"] = averaged(
        conversation["packet_size_out"], inputs["packet_size_out"], count
    )
    if count > 1:
        conversation["same_source_port_share"] = averaged(
            conversation["same_source_port_share"], 1.0 * continues, count - 1
        )
        conversation["size_jitter_out"] = averaged(
            conversation["size_jitter_out"], difference(size, conversation["size_out"]), count - 1
        )
    conversation["size_out"] = size


@helper
def count_answer(conversation: Row, size: float, packet_size: float) -> None:
    count = max(float(conversation["flows"]), 1.0)
    conversation["bytes_back_a_day"] += size
    conversation["packet_size_back"] = averaged(
        conversation["packet_size_back"], packet_size, count
    )
    if count > 1:
        conversation["size_jitter_back"] = averaged(
            conversation["size_jitter_back"], difference(size, conversation["size_back"]), count - 1
        )
    conversation["size_back"] = size


@helper
def count_call(conversation: Row, now: float, gaps: Floats) -> bool:
    """Put the time among the latest few, in order, so that a late record finds its place.

    `gaps` is room to work in. Says whether this was a new call.
    """
    times, offset = conversation["call_times"], now - conversation["first"]
    held = int(min(conversation["calls"], REMEMBERED_CALLS))
    place = 0
    while place < held and times[place] > offset + _SAME_CALL_SECONDS:
        place += 1
    if place < held and times[place] > offset - _SAME_CALL_SECONDS:
        return False
    conversation["calls"] += 1
    if place == REMEMBERED_CALLS:
        return True
    held = min(held + 1, REMEMBERED_CALLS)
    for later in range(held - 1, place, -1):
        times[later] = times[later - 1]
    times[place] = offset
    if held > 1:
        for number in range(held - 1):
            gaps[number] = float(times[number]) - float(times[number + 1])
        _measure_regularity(conversation, gaps, held - 1)
    return True


@helper
def _measure_regularity(conversation: Row, gaps: Floats, count: int) -> None:
    """Medians, so that a night's pause or a missed call changes little."""
    # The newest gap may yet be split by a late record, so an older one is judged.
    judged = gaps[min(count - 1, 2)]
    interval = max(_median(gaps, count), _SAME_CALL_SECONDS)
    conversation["call_interval"] = interval
    if count > 2:
        for number in range(count):
            gaps[number] = abs(gaps[number] - interval)
        conversation["interval_jitter"] = averaged(
            conversation["interval_jitter"],
            min(_median(gaps, count) / interval, 1.0),
            min(conversation["calls"] - 3, 6),
        )
        if abs(judged - interval) <= _STEADY_DEVIATION * interval:
            conversation["steady_calls"] += 1
        else:
            conversation["steady_calls"] *= 0.75


@helper
def _median(values: Floats, count: int) -> float:
    """Sorts in place, without a branch that depends on the values."""
    for end in range(1, count):
        for at in range(end, 0, -1):
            low, high = values[at - 1], values[at]
            values[at - 1], values[at] = min(low, high), max(low, high)
    return float(values[count // 2])
