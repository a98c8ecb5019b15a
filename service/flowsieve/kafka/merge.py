"""Merge the input partitions' messages by event time, keeping each partition's own order.

As in Kafka Streams, a message waits while a partition that may hold earlier ones has unread input.
"""

import logging
import math
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from time import monotonic
from typing import NamedTuple

import msgspec

from flowsieve.flows.limits import MEGABYTE
from flowsieve.kafka import metrics
from flowsieve.kafka.forwarded import Forwarded
from flowsieve.kafka.messages import InputMessage

MOST_HELD_BYTES = 64 * MEGABYTE
# Longer than a dead worker keeps its partitions, by default.
SILENCE_SECONDS = 120

_time = attrgetter("time")

log = logging.getLogger(__name__)


class Place(NamedTuple):
    """How far an input partition has been dealt with."""

    forwarded: int
    """An offset in the repartition topic."""
    offset: int
    """The next offset in the input, which may lie within that forwarded message."""


class Progress(msgspec.Struct):
    resume_offset: int
    """Where reading the repartition topic must start again to lose nothing."""
    done: dict[int, Place] = {}


@dataclass(slots=True)
class _Queued:
    at: int
    start: int
    end: int
    size: int
    messages: list[InputMessage] | None
    """None while there is no room for them."""


class Merge:
    """`input_ends` asks the brokers. `read_again` reads the repartition topic from an offset."""

    def __init__(
        self,
        start: Progress,
        patience: float,
        input_ends: Callable[[], dict[int, int]],
        read_again: Callable[[int], Iterable[tuple[int, int, Forwarded]]],
    ) -> None:
        self.next_offset, self.done, self.patience = start.resume_offset, dict(start.done), patience
        self._input_ends, self._read_again = input_ends, read_again
        self._queues: defaultdict[int, deque[_Queued]] = defaultdict(deque)
        self._left_out: dict[int, _Queued] = {}
        self._held = 0
        self._reached = {number: place.offset for number, place in start.done.items()}
        self._latest: dict[int, float] = {}
        self._heard_at: dict[int, float] = {}
        self._given_up: set[int] = set()
        # What the input held at one moment may go once all that it held a little later has come.
        self._settled: dict[int, int] = {}
        self._settled_at, self._settled_before = 0.0, start.resume_offset
        self._awaited: dict[int, int] | None = None

    @property
    def resume_offset(self) -> int:
        return min(
            (queue[0].at for queue in self._queues.values() if queue), default=self.next_offset
        )

    def progress(self) -> Progress:
        return Progress(self.resume_offset, dict(self.done))

    def add(self, at: int, size: int, forwarded: Forwarded) -> None:
        number, self.next_offset = forwarded.partition, at + 1
        self._heard_at[number] = monotonic()
        self._given_up.discard(number)
        done = self.done.get(number, Place(-1, 0))
        if at < done.forwarded:
            return
        if forwarded.is_rewound and at > done.forwarded:
            self._reached[number] = forwarded.start
            self._latest.pop(number, None)
        start = max(forwarded.start, self._reached.get(number, 0))
        if forwarded.latest is not None and forwarded.end >= start:
            # Records without times hold nothing up.
            self._latest[number] = forwarded.latest or self._latest.get(number, math.inf)
        self._reached[number] = end = max(forwarded.end, start)
        queued = _Queued(at, start, end, size, None)
        if self._held + size > MOST_HELD_BYTES and forwarded.messages and end > start:
            self._left_out[at] = queued
        else:
            self._fill(queued, forwarded)
        self._queues[number].append(queued)

    def keep_waiting(self) -> None:
        """While the repartition topic has unread messages, no partition counts as silent."""
        self._heard_at.clear()

    def release(self) -> Iterator[list[tuple[int, InputMessage]]]:
        """Give runs of messages in time order, each with its offset in the repartition topic."""
        while (heads := self._heads()) and self._may_release(heads):
            ends = [messages[-1].time for _, messages in heads.values()]
            bound, released = min(*ends, self._horizon(heads)), []
            for number, (queued, messages) in heads.items():
                if count := bisect_right(messages, bound, key=_time):
                    released += [(queued.at, message) for message in messages[:count]]
                    self.done[number] = Place(queued.at, messages[count - 1].offset + 1)
                    del messages[:count]
            if not released:
                return
            yield sorted(released, key=lambda each: each[1].time) if len(heads) > 1 else released

    def _heads(self) -> dict[int, tuple[_Queued, list[InputMessage]]]:
        heads = {}
        for number, queue in self._queues.items():
            while queue:
                if queue[0].messages is None:
                    self._fetch(queue[0])
                if messages := queue[0].messages:
                    heads[number] = queue[0], messages
                    break
                finished = queue.popleft()
                self._held -= finished.size
                self.done[number] = Place(finished.at, finished.end)
        return heads

    def _may_release(self, heads: dict[int, tuple[_Queued, list[InputMessage]]]) -> bool:
        if not any(
            queued.at < self._settled_before or queued.start < self._settled.get(number, 0)
            for number, (queued, _) in heads.items()
        ):
            self._settled, self._awaited = self._input_ends(), None
            self._settled_at, self._settled_before = monotonic(), self.next_offset
        if self._awaited is None and monotonic() - self._settled_at >= self.patience:
            self._awaited = self._input_ends()
        return self._awaited is not None

    def _horizon(self, heads: Iterable[int]) -> float:
        """The time before which no message is still to come."""
        horizon, awaited = math.inf, self._awaited or {}
        for number in awaited.keys() - heads - self._given_up:
            if self._reached.get(number, 0) >= awaited[number]:
                continue
            if monotonic() - self._heard_at.setdefault(number, monotonic()) > SILENCE_SECONDS:
                log.error("going on without a silent input partition", extra={"partition": number})
                metrics.SILENT_PARTITIONS.inc()
                self._given_up.add(number)
            else:
                horizon = min(horizon, self._latest.get(number, -math.inf))
        return horizon

    def _fill(self, queued: _Queued, forwarded: Forwarded) -> None:
        messages = forwarded.messages
        if queued.start > forwarded.start:
            messages = [each for each in messages if each.offset >= queued.start]
        queued.messages = messages
        self._held += queued.size

    def _fetch(self, wanted: _Queued) -> None:
        """Read a message again that was left out, and those after it that will soon be wanted."""
        read = 0
        for at, size, forwarded in self._read_again(wanted.at):
            if queued := self._left_out.pop(at, None):
                self._fill(queued, forwarded)
            read += size
            if read > MOST_HELD_BYTES / 4 or self._held > 2 * MOST_HELD_BYTES or not self._left_out:
                break
        if wanted.messages is None:
            log.error("the repartition topic has dropped messages that were not yet judged")
            metrics.EXPIRED.inc()
            del self._left_out[wanted.at]
            wanted.messages, wanted.size = [], 0
