"""The second half of a worker: one partition of the repartition topic, and its sites' pipeline."""

import logging
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from confluent_kafka import Message

from flowsieve.context.connections import connections_of
from flowsieve.detection.drift import DriftMonitor
from flowsieve.flows.limits import BATCH_RECORDS, MEGABYTE
from flowsieve.incidents.changes import Record
from flowsieve.incidents.notices import StoredIncident
from flowsieve.incidents.store import Store
from flowsieve.kafka import metrics
from flowsieve.kafka.changelog import Changelog
from flowsieve.kafka.clients import Clients
from flowsieve.kafka.forwarded import Forwarded, decode
from flowsieve.kafka.merge import Merge, Progress
from flowsieve.kafka.messages import Batch, InputMessage, Rejected, read_messages, site_of
from flowsieve.kafka.outputs import Outputs
from flowsieve.kafka.saved_context import SavedContext
from flowsieve.kafka.settings import StreamSettings
from flowsieve.runtime import metrics as service_metrics
from flowsieve.runtime.models import Models
from flowsieve.runtime.served import ServedPipeline
from flowsieve.runtime.state import Commit, State

_ENDED_KEPT_DAYS = 7
_TURN_BYTES = 16 * MEGABYTE

log = logging.getLogger(__name__)
_encode = msgspec.msgpack.Encoder().encode


class Shared(NamedTuple):
    """What the tasks of one worker have in common."""

    settings: StreamSettings
    models: Models
    clients: Clients
    outputs: Outputs
    drift: DriftMonitor
    folder: Path | None
    input_ends: Callable[[], dict[int, int]]
    replay_start: Callable[[int, int], int]


class Extent(NamedTuple):
    """Offsets in a task's partition."""

    first: int
    committed: int
    end: int


class Task:
    def __init__(self, number: int, extent: Extent, changelog: Changelog, shared: Shared) -> None:
        self.number, self._changelog, self._shared = number, changelog, shared
        settings = shared.settings
        self.store = Store(allow=settings.allow, home=settings.home, history_days=_ENDED_KEPT_DAYS)
        self._state = State(self.store, home=settings.home, intel=settings.intel)
        self._commits: list[Commit] = []
        self._state.on_commit = self._commits.append
        self._pipeline = ServedPipeline(shared.models, self._state, shared.drift)
        self._ended: dict[str, float] = {}
        self._migrated_ids: list[str] = []
        saved = changelog.take_over()
        self._restore_incidents(saved)
        self.saved = self._saved_progress(saved, extent)
        """What the changelog's incidents include."""
        self._context = None
        if shared.folder:
            self._context = SavedContext(self._state.context, shared.folder, saved.get("context"))
        start = (self._context and self._context.load()) or self._replay_from(extent.first)
        self.merge = Merge(start, settings.merge_seconds, shared.input_ends, self._read_again)
        self._announce({key: _decoded(value, Record) for key, value in _under(saved, "notice/")})

    def add(self, message: Message) -> None:
        at = message.offset() or 0
        if at > max(self.merge.next_offset, self.saved.resume_offset):
            log.error("the repartition topic has dropped messages that were not yet judged")
            metrics.EXPIRED.inc()
        try:
            forwarded = decode(message.value() or b"")
        except msgspec.DecodeError:
            log.error("another program writes to the repartition topic", extra={"offset": at})
            self.merge.next_offset = at + 1
            return
        if forwarded.migrated and at >= self.saved.resume_offset:
            self._adopt(forwarded.migrated)
        self.merge.add(at, len(message), forwarded)

    def work(self) -> bool:
        """Judge what the merge releases. Give whether it stopped to let other work have a turn."""
        released, size = [], 0
        try:
            for run in self.merge.release():
                released += run
                size += sum(len(message.value) for _, message in run)
                if len(released) >= BATCH_RECORDS or size >= _TURN_BYTES:
                    return True
            return False
        finally:
            self._process(released)

    def checkpoint(self, *, last: bool = False) -> list[Commit]:
        """Deliver the verdicts, save what changed, and only then announce the incidents."""
        self._pipeline.commit(final=last)
        commits, self._commits[:] = self._commits.copy(), []
        notices = [notice for commit in commits for notice in commit.notices]
        pending = {f"notice/{secrets.token_hex(8)}": notice for notice in notices}
        # A crash part of the way may repeat an alert or a count, but in this order loses none.
        changes: dict[str, bytes | None] = {key: _encode(each) for key, each in pending.items()}
        ids = {*self._migrated_ids, *(notice["id"] for notice in notices)}
        for commit in commits:
            ids.update(record["id"] for record in commit.changes.incidents)
            states = commit.changes.states.items()
            changes |= {f"tracker/{site}/{key}": state for (site, key), state in states}
        changes |= self._incident_changes(ids)
        progress = self._progress()
        if progress != self.saved:
            changes["progress"] = _encode(progress)
        if self._context and (entry := self._context.save(self.merge.progress(), now=last)):
            changes["context"] = entry
        if changes:
            sender = self._shared.outputs.sender
            sender.confirm()
            self._changelog.write(changes)
            sender.confirm()
            self.saved, self._migrated_ids = progress, []
            self._announce(pending)
            if self._context and "context" in changes:
                self._context.remove_older()
        return commits

    def close(self) -> None:
        self.store.close()

    def _process(self, released: list[tuple[int, InputMessage]]) -> None:
        counted, one_site = self.saved, self._shared.settings.one_site
        by_key: defaultdict[tuple[bool, str], list[InputMessage]] = defaultdict(list)
        for at, message in released:
            place = counted.done.get(message.partition, (-1, 0))
            is_new = at >= counted.resume_offset and (at, message.offset) >= place
            by_key[is_new, "" if one_site else site_of(message.key)].append(message)
        for (is_new, site), messages in sorted(by_key.items(), key=lambda item: item[0][0]):
            (self._judge if is_new else self._replay)(messages, site)

    def _judge(self, messages: list[InputMessage], site: str) -> None:
        detector, outputs = self._pipeline.detector, self._shared.outputs
        started = time.perf_counter()
        for batch in read_messages(messages, detector.reader()):
            if isinstance(batch, Rejected):
                outputs.dead_letter(*batch)
                continue
            service_metrics.observe_stage("parse", time.perf_counter() - started)
            verdicts = self._pipeline.process(batch.flows, site=site, detector=detector)
            started = time.perf_counter()
            outputs.verdicts(batch, verdicts)
            service_metrics.observe_stage("reply", time.perf_counter() - started)
            started = time.perf_counter()

    def _replay(self, messages: list[InputMessage], site: str) -> None:
        for batch in read_messages(messages, self._pipeline.detector.reader()):
            if isinstance(batch, Batch) and (connections := connections_of(batch.flows, site)):
                self._state.context.observe(connections)
        metrics.REPLAYED.inc(len(messages))

    def _read_again(self, offset: int) -> Iterator[tuple[int, int, Forwarded]]:
        shared = self._shared
        for message in shared.clients.read(shared.settings.site_topic, self.number, offset):
            with suppress(msgspec.DecodeError):
                yield message.offset() or 0, len(message), decode(message.value() or b"")

    def _progress(self) -> Progress:
        """During a replay the merge is behind what has been counted."""
        done, saved = self.merge.done, self.saved
        furthest = {n: max(place, saved.done.get(n, place)) for n, place in done.items()}
        return Progress(max(self.merge.resume_offset, saved.resume_offset), saved.done | furthest)

    def _announce(self, notices: dict[str, Record]) -> None:
        if notices:
            self._shared.outputs.announce(list(notices.values()))
            self._changelog.write(dict.fromkeys(notices))

    def _adopt(self, incidents: list[StoredIncident]) -> None:
        known = {each.id for each in self.store.stored(each.id for each in incidents)}
        new = [each for each in incidents if each.id not in known]
        self.store.adopt(new)
        self._migrated_ids += [each.id for each in new]
        for incident in new:
            if incident.status != "withdrawn":
                self._state.tracker.adopt(incident.shown())

    def _incident_changes(self, ids: set[str]) -> dict[str, bytes | None]:
        changed = self.store.stored(ids)
        self._note_ended(changed)
        oldest = time.time() - _ENDED_KEPT_DAYS * 24 * 3600
        changes: dict[str, bytes | None] = {
            f"incident/{each.id}": _encode(each) for each in changed
        }
        for name in [name for name, active_at in self._ended.items() if active_at < oldest]:
            del self._ended[name]
            changes[f"incident/{name}"] = None
        return changes

    def _note_ended(self, incidents: list[StoredIncident]) -> None:
        for each in incidents:
            self._ended.pop(each.id, None)
            if each.status != "open":
                self._ended[each.id] = each.active_at

    def _restore_incidents(self, saved: dict[str, bytes]) -> None:
        incidents = [_decoded(value, StoredIncident) for _, value in _under(saved, "incident/")]
        self.store.adopt(incidents)
        self._note_ended(incidents)
        states = dict(_under(saved, "tracker/"))
        self._state.tracker.restore(states.values())
        # A migrated incident has no tracker state until it gains a flow.
        tracked = {key.rpartition("/")[2] for key in states}
        for each in incidents:
            if each.status == "open" and each.id not in tracked:
                self._state.tracker.adopt(each.shown())

    def _saved_progress(self, saved: dict[str, bytes], extent: Extent) -> Progress:
        if "progress" in saved:
            progress = _decoded(saved["progress"], Progress)
            if progress.resume_offset <= extent.end:
                return progress
            log.warning(
                "the repartition topic has been made anew", extra={"partition": self.number}
            )
            saved.pop("context", None)
            return Progress(extent.first)
        if extent.committed > 0:
            details = {"partition": self.number, "reason": "the state topic has lost them"}
            log.error("going on without the open incidents", extra=details)
            metrics.LOST_SNAPSHOTS.inc()
        return Progress(min(max(extent.committed, extent.first), extent.end))

    def _replay_from(self, first: int) -> Progress:
        start = self.saved.resume_offset
        if start > first and self._shared.settings.replay_hours:
            start = min(max(self._shared.replay_start(self.number, start), first), start)
        return Progress(start, {n: at for n, at in self.saved.done.items() if at.forwarded < start})


def _under(saved: dict[str, bytes], prefix: str) -> list[tuple[str, bytes]]:
    return [(key, value) for key, value in saved.items() if key.startswith(prefix)]


def _decoded[T](value: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(value, type=kind)
