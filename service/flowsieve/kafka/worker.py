"""The loop of a stream worker: forward, judge, and now and then a checkpoint."""

import logging
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, TopicPartition

from flowsieve.detection.drift import DriftMonitor
from flowsieve.flows.limits import MEGABYTE
from flowsieve.incidents.store import Store
from flowsieve.kafka import metrics as stream_metrics
from flowsieve.kafka.changelog import Changelog
from flowsieve.kafka.clients import (
    REQUEST_SECONDS,
    SILENCE_SECONDS,
    BrokerError,
    Clients,
    UnansweredError,
)
from flowsieve.kafka.forwarder import METADATA, Forwarder
from flowsieve.kafka.member import Member
from flowsieve.kafka.migration import OldSnapshots
from flowsieve.kafka.outputs import Outputs, Sender
from flowsieve.kafka.settings import StreamSettings
from flowsieve.kafka.task import Extent, Shared, Task
from flowsieve.kafka.topics import prepare_topics
from flowsieve.runtime import metrics
from flowsieve.runtime.models import Models
from flowsieve.sinks import metrics as incident_metrics

_GATHER_SECONDS = 0.1
_GATHER_BYTES = 16 * MEGABYTE
_DRAIN_SECONDS = 2

log = logging.getLogger(__name__)


class Worker:
    """`store` holds the alerts that wait for sinks, and its folder the contexts."""

    def __init__(
        self,
        settings: StreamSettings,
        models: Models,
        clients: Clients,
        store: Store,
        stop: threading.Event,
    ) -> None:
        self._settings, self._store, self._stop = settings, store, stop
        self._kafka_trouble: str | None = None
        counts = prepare_topics(clients.admin(), settings)
        self._state_partitions = counts[settings.state_topic]
        self._task_numbers = range(counts[settings.site_topic])
        outputs = Outputs(settings, Sender(clients.producer(), self._while_waiting), store)
        old = OldSnapshots(settings, self._state_partitions, clients, outputs)
        sender = Sender(clients.forwarding_producer(), self._while_waiting)
        self._forwarder = Forwarder(settings, models, clients, sender, len(self._task_numbers), old)
        self._member = Member(clients, settings.site_group, settings.site_topic)
        folder = store.database.path and store.database.path.parent
        self._shared = Shared(
            settings,
            models,
            clients,
            outputs,
            DriftMonitor(),
            folder,
            self._input_ends,
            self._replay_start,
        )
        self._has_backlog = False
        self._tasks: dict[int, Task] = {}
        self._committed: dict[int, int] = {}
        self._input_partitions: list[int] = []
        stream_metrics.TASKS.set_function(self._tasks.__len__)

    def trouble(self) -> str | None:
        """Why the worker is not ready."""
        if self._member.is_stalled or self._forwarder.member.is_stalled:
            return "the brokers do not answer a commit"
        if self._kafka_trouble:
            return "flows cannot be read or written"
        return "the store cannot be written" if self._store.trouble else None

    def run(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._forwarder.member.close)
            stack.callback(self._member.close)
            # Closing revokes the partitions, and after a failure nothing may be saved.
            stack.callback(lambda: self._drop(list(self._tasks)))
            self._forwarder.start()
            self._member.consumer.subscribe(
                [self._settings.site_topic],
                on_assign=self._on_assign,
                on_revoke=self._on_revoke,
                on_lost=lambda _, lost: self._drop(each.partition for each in lost),
            )
            due, is_busy = monotonic(), False
            while not self._stop.is_set():
                is_busy = self._forwarder.work(0 if is_busy else _GATHER_SECONDS)
                is_busy |= self._work(0)
                if monotonic() >= due:
                    self._checkpoint()
                    due = monotonic() + self._settings.checkpoint_seconds
            self._finish()

    def _work(self, seconds: float) -> bool:
        """Give whether there is more to do at once."""
        # While a task has a backlog in memory, poll only to stay in the group.
        has_more = self._member.gather(seconds, 1 if self._has_backlog else _GATHER_BYTES)
        self._hand_out()
        self._has_backlog = False
        for task in self._tasks.values():
            if has_more or self._kafka_trouble:
                task.merge.keep_waiting()
            if not self._kafka_trouble:
                with self._asking_brokers():
                    self._has_backlog |= task.work()
        self._shared.outputs.sender.serve_reports()
        return has_more or self._has_backlog

    def _hand_out(self) -> None:
        for message in self._member.take():
            if not message.error() and (task := self._tasks.get(message.partition() or 0)):
                task.add(message)

    def _checkpoint(self, *, last: bool = False) -> None:
        with self._asking_brokers():
            self._input_partitions = self._forwarder.member.partitions()
            self._report(None)
            with stream_metrics.CHECKPOINT_SECONDS.time():
                self._forwarder.checkpoint(self._forwarded_ends)
                self._save(self._tasks.values(), last=last)
                self._commit()
        self._store.commit()
        stream_metrics.LAG.set(self._forwarder.lag())
        metrics.READY.set(self.trouble() is None)

    def _save(self, tasks: Iterable[Task], *, last: bool) -> None:
        commits = [commit for task in tasks for commit in task.checkpoint(last=last)]
        open_now = sum(
            (task.store.open_counts() for task in self._tasks.values()), Counter[tuple[str, str]]()
        )
        incident_metrics.count((), open_now, Counter(), Counter())
        for commit in commits:
            metrics.count_commit(commit)
            incident_metrics.count(commit.notices, open_now, commit.silenced, commit.uncounted)

    def _commit(self) -> None:
        saved = {number: task.saved.resume_offset for number, task in self._tasks.items()}
        moved = {n: offset for n, offset in saved.items() if offset != self._committed.get(n, 0)}
        self._member.commit(moved, METADATA, lambda: self._committed.update(moved))
        if self._forwarder.has_uncommitted:
            others = self._member.committed(set(self._task_numbers) - saved.keys(), SILENCE_SECONDS)
            self._forwarder.commit(saved | {each.partition: max(each.offset, 0) for each in others})

    def _finish(self) -> None:
        """Judge what has been read if that is quick, so that the next owner need not."""
        deadline = monotonic() + _DRAIN_SECONDS
        with self._asking_brokers():
            if not self.trouble():
                self._forwarder.checkpoint(self._forwarded_ends)
                ends = self._forwarded_ends()
                for task in self._tasks.values():
                    task.merge.patience = 0
                while monotonic() < deadline and any(
                    task.merge.resume_offset < ends[number] for number, task in self._tasks.items()
                ):
                    self._work(_GATHER_SECONDS)
        if not self._kafka_trouble:
            self._member.await_commit()
            self._forwarder.member.await_commit()
            self._checkpoint(last=True)
            self._shared.outputs.sender.confirm()
        if trouble := self.trouble():
            log.warning(f"stopped without a commit, so the last part is read again: {trouble}")

    def _on_assign(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        if numbers := [each.partition for each in assigned]:
            for number, extent in self._extents(numbers).items():
                settings, sender = self._settings, self._shared.outputs.sender
                where = settings.state_topic, self._state_partitions, settings.group, number
                changelog = Changelog(*where, self._shared.clients, sender)
                self._tasks[number] = Task(number, extent, changelog, self._shared)
                self._committed[number] = max(extent.committed, 0)
            log.info("took sites over", extra={"partitions": sorted(self._tasks)})
        for each in assigned:
            each.offset = self._tasks[each.partition].merge.next_offset
        self._shared.clients.assign(consumer, assigned)

    def _extents(self, numbers: list[int]) -> dict[int, Extent]:
        member, patience = self._member, 3 * REQUEST_SECONDS
        first, ends = (
            member.offsets_at(numbers, end, patience) for end in (OFFSET_BEGINNING, OFFSET_END)
        )
        return {
            each.partition: Extent(first[each.partition], each.offset, ends[each.partition])
            for each in member.committed(numbers, patience)
        }

    def _replay_start(self, number: int, resume_offset: int) -> int:
        """The offset that was written `--replay-hours` before the last one that has been judged."""
        settings = self._settings
        for last in self._shared.clients.read(settings.site_topic, number, resume_offset - 1):
            since = max(int(last.timestamp()[1] - settings.replay_hours * 3_600_000), 0)
            return max(self._member.offsets_at([number], since, 3 * REQUEST_SECONDS)[number], 0)
        return resume_offset

    def _on_revoke(self, _: Consumer, revoked: list[TopicPartition]) -> None:
        self._hand_out()
        leaving = [self._tasks[each.partition] for each in revoked if each.partition in self._tasks]
        self._save(leaving, last=True)
        self._shared.outputs.sender.confirm()
        self._drop(task.number for task in leaving)

    def _drop(self, numbers: Iterable[int]) -> None:
        for number in list(numbers):
            if task := self._tasks.pop(number, None):
                task.close()
        # The same partitions may come back at once, and are then read from their saved offsets.
        gathered = self._member.gathered
        gathered[:] = [each for each in gathered if each.partition() in self._tasks]

    def _input_ends(self) -> dict[int, int]:
        member = self._forwarder.member
        return member.offsets_at(self._input_partitions or member.partitions(), OFFSET_END)

    def _forwarded_ends(self) -> dict[int, int]:
        return self._member.offsets_at(self._task_numbers, OFFSET_END)

    @contextmanager
    def _asking_brokers(self) -> Iterator[None]:
        try:
            yield
        except UnansweredError as error:
            self._report(str(error))

    def _while_waiting(self, seconds: float) -> None:
        if seconds > SILENCE_SECONDS:
            self._report("the brokers are not taking what the worker writes")
            if self._stop.is_set():
                raise BrokerError(f"stopped without a commit: {self._kafka_trouble}")

    def _report(self, trouble: str | None) -> None:
        if trouble != self._kafka_trouble:
            log.log(logging.ERROR if trouble else logging.INFO, trouble or "Kafka answers again")
        self._kafka_trouble = trouble
        metrics.READY.set(self.trouble() is None)
