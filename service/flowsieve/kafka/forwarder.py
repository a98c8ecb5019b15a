"""The first half of a worker: read the input, and pass it on to the owner of each site.

An input offset is committed only when every owner has saved what came before it. So the group's
lag is what has not been judged, and a message that is forwarded twice is known by its offset.
"""

import logging
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from time import monotonic
from typing import NamedTuple

from confluent_kafka import Message, TopicPartition

from flowsieve.flows.limits import MEGABYTE
from flowsieve.kafka import metrics
from flowsieve.kafka.clients import REQUEST_SECONDS, Clients
from flowsieve.kafka.forwarded import Forwarded, encode, set_event_times
from flowsieve.kafka.member import Member
from flowsieve.kafka.messages import InputMessage, site_of
from flowsieve.kafka.migration import OldSnapshots
from flowsieve.kafka.outputs import Sender
from flowsieve.kafka.settings import StreamSettings
from flowsieve.runtime.models import Models

METADATA = "flowsieve 2"
_GATHER_BYTES = 8 * MEGABYTE
# Half of what brokers take by default.
_FORWARDED_BYTES = 500_000
_BYTES_AROUND_A_MESSAGE = 32
_INCIDENTS_A_MESSAGE = 50
# Owners that get nothing of a partition still hear this often how far it has been read.
_PROGRESS_SECONDS = 0.5
_MOST_CHECKPOINTS = 1000

log = logging.getLogger(__name__)


@dataclass
class _Input:
    next_offset: int
    """Negative until the partition's first message or its end has come."""
    committed: int
    is_rewound: bool
    told: dict[int, int]
    """The `next_offset` that each owner last heard."""
    told_at: float = 0
    latest: float | None = None
    saved: int = -1


class _Checkpoint(NamedTuple):
    """The `offsets` may be committed once the owners have saved up to `forwarded`."""

    offsets: dict[int, int]
    forwarded: dict[int, int]


class Forwarder:
    def __init__(
        self,
        settings: StreamSettings,
        models: Models,
        clients: Clients,
        sender: Sender,
        owners: int,
        old_snapshots: OldSnapshots,
    ) -> None:
        self._settings, self._models, self._sender = settings, models, sender
        self._owners, self._old_snapshots = owners, old_snapshots
        self._inputs: dict[int, _Input] = {}
        self._checkpoints: list[_Checkpoint] = []
        self._owner_of_key = lru_cache(4096)(lambda key: self._owner(self._site(key)))
        self.member = Member(clients, settings.group, settings.topic)
        metrics.PARTITIONS.set_function(self._inputs.__len__)

    def start(self) -> None:
        self.member.consumer.subscribe(
            [self._settings.topic],
            on_assign=lambda _, assigned: self._take_over(assigned),
            on_revoke=lambda _, revoked: self._forget(revoked),
        )

    def work(self, seconds: float) -> bool:
        """Give whether more input is waiting."""
        has_more = self.member.gather(seconds, _GATHER_BYTES)
        by_partition: defaultdict[int | None, list[Message]] = defaultdict(list)
        for message in self.member.take():
            by_partition[message.partition()].append(message)
        for number, source in self._inputs.items():
            if messages := by_partition.get(number):
                self._forward(number, source, messages)
            if source.next_offset >= 0 and monotonic() - source.told_at > _PROGRESS_SECONDS:
                self._tell_progress(number, source)
        self._sender.serve_reports()
        return has_more

    def checkpoint(self, forwarded_ends: Callable[[], dict[int, int]]) -> None:
        moved = {
            number: source
            for number, source in self._inputs.items()
            if source.next_offset not in (source.saved, -1)
        }
        if moved and len(self._checkpoints) < _MOST_CHECKPOINTS:
            for number, source in moved.items():
                self._tell_progress(number, source)
            self._sender.confirm()
            offsets = {number: source.next_offset for number, source in moved.items()}
            self._checkpoints.append(_Checkpoint(offsets, forwarded_ends()))
            for source in moved.values():
                source.saved = source.next_offset

    @property
    def has_uncommitted(self) -> bool:
        return bool(self._checkpoints)

    def commit(self, saved: dict[int, int]) -> None:
        """`saved` has the offset in the repartition topic up to which each owner has saved."""
        offsets: dict[int, int] = {}
        count = 0
        for checkpoint in self._checkpoints:
            if any(saved.get(owner, 0) < end for owner, end in checkpoint.forwarded.items()):
                break
            offsets |= checkpoint.offsets
            count += 1
        covered = self._checkpoints[:count]
        if offsets:
            self.member.commit(offsets, METADATA, partial(self._note_commit, offsets, covered))
        else:
            del self._checkpoints[:count]

    def lag(self) -> int:
        """From the last fetches, without asking the brokers."""
        waiting = 0
        for number, source in self._inputs.items():
            where = TopicPartition(self._settings.topic, number)
            _, end = self.member.consumer.get_watermark_offsets(where, cached=True)
            waiting += max(end - source.committed, 0) if source.committed >= 0 else 0
        return waiting

    def _note_commit(self, offsets: dict[int, int], covered: list[_Checkpoint]) -> None:
        done = set(map(id, covered))
        self._checkpoints = [each for each in self._checkpoints if id(each) not in done]
        for number, offset in offsets.items():
            if number in self._inputs:
                self._inputs[number].committed = offset
            self._old_snapshots.discard(number)

    def _take_over(self, assigned: list[TopicPartition]) -> None:
        numbers = [each.partition for each in assigned]
        for found in self.member.committed(numbers, 3 * REQUEST_SECONDS):
            number, offset, is_ours = (
                found.partition,
                max(found.offset, -1),
                found.metadata == METADATA,
            )
            source = self._inputs[number] = _Input(offset, offset, not is_ours, {})
            if is_ours:
                source.saved = offset
            elif offset >= 0 and (old := self._old_snapshots.read(number, offset, found.metadata)):
                source.is_rewound = False
                site = self._site(old.key)
                for incident in old.incidents:
                    incident.record["site"] = site or None
                for first in range(0, len(old.incidents), _INCIDENTS_A_MESSAGE):
                    part = old.incidents[first : first + _INCIDENTS_A_MESSAGE]
                    self._send(self._owner(site), Forwarded(number, offset, offset, migrated=part))
            if source.is_rewound and offset >= 0:
                self._rewind(number, source, offset)
        if assigned:
            log.info("took input partitions over", extra={"partitions": sorted(self._inputs)})

    def _forget(self, revoked: list[TopicPartition]) -> None:
        numbers = {each.partition for each in revoked}
        self.member.gathered[:] = [
            each for each in self.member.gathered if each.partition() not in numbers
        ]
        for number in numbers:
            self._inputs.pop(number, None)
            self._old_snapshots.forget(number)
            for checkpoint in self._checkpoints:
                checkpoint.offsets.pop(number, None)

    def _forward(self, number: int, source: _Input, fetched: list[Message]) -> None:
        first = fetched[0].offset() or 0
        if source.is_rewound or first < source.next_offset:
            self._rewind(number, source, first)
        messages = [
            InputMessage(number, each.offset() or 0, each.key(), each.value() or b"")
            for each in fetched
            if not each.error()
        ]
        if messages:
            set_event_times(messages, self._models.detector.reader())
            metrics.CONSUMED.inc(len(messages))
        for stretch in _stretches(messages):
            by_owner: defaultdict[int, list[InputMessage]] = defaultdict(list)
            for message in stretch:
                by_owner[self._owner_of_key(message.key)].append(message)
            start, end, source.latest = stretch[0].offset, stretch[-1].offset + 1, stretch[-1].time
            for owner, theirs in by_owner.items():
                self._send(owner, Forwarded(number, start, end, source.latest, messages=theirs))
                source.told[owner] = end
        # The end of a partition lies past its last message if a transaction marker follows that.
        last = fetched[-1]
        source.next_offset = (last.offset() or 0) + (not last.error())

    def _rewind(self, number: int, source: _Input, offset: int) -> None:
        """Start afresh at an offset that no worker committed. Its commit ends the rewinding."""
        for owner in range(self._owners):
            self._send(owner, Forwarded(number, offset, offset, is_rewound=True))
        self._sender.confirm()
        for checkpoint in self._checkpoints:
            checkpoint.offsets.pop(number, None)
        self._checkpoints.insert(0, _Checkpoint({number: offset}, {}))
        source.is_rewound, source.told = False, dict.fromkeys(range(self._owners), offset)
        source.next_offset = source.committed = source.saved = offset

    def _tell_progress(self, number: int, source: _Input) -> None:
        at, source.told_at = source.next_offset, monotonic()
        for owner in range(self._owners):
            if source.told.get(owner) != at:
                self._send(owner, Forwarded(number, at, at, source.latest))
                source.told[owner] = at

    def _send(self, owner: int, forwarded: Forwarded) -> None:
        key = str(forwarded.partition)
        self._sender.send(self._settings.site_topic, key, encode(forwarded), partition=owner)

    def _site(self, key: bytes | None) -> str:
        return "" if self._settings.one_site else site_of(key)

    def _owner(self, site: str) -> int:
        return zlib.crc32(site.encode()) % self._owners


def _stretches(messages: Sequence[InputMessage]) -> Iterator[Sequence[InputMessage]]:
    start = size = 0
    for place, message in enumerate(messages):
        own = len(message.value) + len(message.key or b"") + _BYTES_AROUND_A_MESSAGE
        if size and size + own > _FORWARDED_BYTES:
            yield messages[start:place]
            start, size = place, 0
        size += own
    if size:
        yield messages[start:]
