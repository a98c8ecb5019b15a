"""Interleave logs by time. Each keeps its own order, and has one batch in memory at most."""

import heapq
import math
from collections.abc import Generator, Sequence
from typing import Protocol

import numpy as np

from flowsieve.arrays import Floats
from flowsieve.flows.flows import Flows

# How far a log may run ahead of the others. Cutting finer would make many tiny batches.
FLOWS_AHEAD_SECONDS = 120
NAMES_AHEAD_SECONDS = 1500
# A TLS or HTTP record is dated after the start of the connection that it names.
NAMES_EARLY_SECONDS = 300
_BLOCK = 32
_LAST_BLOCK_SECONDS = 3600


class Log(Protocol):
    start: float
    """The time of its first record. It is opened when the others reach that time."""

    def read(self) -> Generator[Flows]: ...


def in_time_order[AnyLog: Log](logs: Sequence[AnyLog]) -> Generator[tuple[AnyLog, Flows | None]]:
    """None follows a log's last flows. Of logs at the same time, the earlier listed goes first.

    A log is asked for its next batch only after all of the one before has been taken.
    """
    waiting = [(log.start, index) for index, log in enumerate(logs)]
    heapq.heapify(waiting)
    readers: dict[int, Generator[Flows]] = {}
    unfinished: dict[int, tuple[Flows, Floats, int]] = {}
    try:
        while waiting:
            _, index = heapq.heappop(waiting)
            log = logs[index]
            if index not in unfinished:
                if index not in readers:
                    readers[index] = log.read()
                flows = next(readers[index], None)
                if flows is None:
                    del readers[index]
                    yield log, None
                elif not waiting or not len(flows):
                    yield log, flows
                    heapq.heappush(waiting, (-math.inf, index))
                else:
                    times = log_times(flows)
                    unfinished[index] = flows, times, 0
                    heapq.heappush(waiting, (times[0], index))
                continue
            flows, times, first = unfinished.pop(index)
            ahead = FLOWS_AHEAD_SECONDS if has_flows(flows) else NAMES_AHEAD_SECONDS
            limit = waiting[0][0] + ahead if waiting else math.inf
            end = int(np.searchsorted(times, limit, side="right"))
            yield log, flows if end - first == len(flows) else flows.slice(first, end)
            if end < len(flows):
                unfinished[index] = flows, times, end
            heapq.heappush(waiting, (times[end] if end < len(flows) else -math.inf, index))
    finally:
        for reader in readers.values():
            reader.close()


def has_flows(flows: Flows) -> bool:
    return bool(len(flows)) and (flows.skipped is None or not flows.skipped.all())


def log_times(flows: Flows) -> Floats:
    """About when each record was written: never falling, and -inf until a time is known.

    Sensors write a connection when it ends, so the latest start tells how far a log has come.
    """
    times = np.full(len(flows), np.nan)
    if flows.endpoints is not None:
        times[:] = flows.endpoints.start
    if not has_flows(flows):
        if (events := flows.name_events) is not None:
            times[events.rows] = events.endpoints.start
        times -= NAMES_EARLY_SECONDS
    known = np.isfinite(times)
    clock = np.full(len(flows), -np.inf)
    if known.any():
        clock[known] = _without_spikes(times[known])
    return np.maximum.accumulate(clock)


def _without_spikes(times: Floats) -> Floats:
    """Hold each time to the median of the next block, or one wild date would stall its log."""
    whole = (len(times) - 1) // _BLOCK * _BLOCK
    medians = np.sort(times[:whole].reshape(-1, _BLOCK))[:, _BLOCK // 2]
    # The last block has no next, so it gets room for a log that goes on at about the same pace.
    last = np.sort(times[-_BLOCK:])
    quartile, median = last[(len(last) - 1) // 4], last[(len(last) - 1) // 2]
    room = _LAST_BLOCK_SECONDS + 10 * (median - quartile)
    caps = np.append(medians[1:], [median + room] * 2)
    capped: Floats = np.minimum(times, np.repeat(caps, _BLOCK)[: len(times)])
    return capped
