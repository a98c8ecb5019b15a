"""The loop of a stream worker: consume, classify, produce, and now and then a checkpoint."""

import logging
import threading
from collections import defaultdict
from time import monotonic, perf_counter, thread_time

from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

from flowsieve.detection.drift import DriftMonitor
from flowsieve.detection.verdicts import Verdicts
from flowsieve.flows.limits import BATCH_RECORDS, MEGABYTE
from flowsieve.incidents.evidence import evidence_of
from flowsieve.kafka import metrics as stream_metrics
from flowsieve.kafka.clients import BrokerError, Clients
from flowsieve.kafka.messages import Rejected, read_messages
from flowsieve.kafka.outputs import Outputs
from flowsieve.kafka.partitions import Partition, Partitions
from flowsieve.kafka.settings import StreamSettings
from flowsieve.kafka.snapshots import Snapshots
from flowsieve.runtime import metrics
from flowsieve.runtime.models import Models

GATHER_SECONDS = 0.2
GATHER_BYTES = 16 * MEGABYTE
# Brokers that are silent for this long make the worker unready, or end the wait for a clean stop.
SILENCE_SECONDS = 3
# However large the snapshots grow, checkpoints take at most a tenth of the time.
_WORK_PER_CHECKPOINT = 9

log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self, settings: StreamSettings, models: Models, clients: Clients, stop: threading.Event
    ) -> None:
        self._settings = settings
        self._models = models
        self._stop = stop
        self._drift = DriftMonitor()
        self._gathered: list[Message] = []
        self.trouble: str | None = None
        """Why the worker is not ready."""
        state_partitions = clients.prepare_topics()[settings.state_topic]
        self._consumer = clients.consumer()
        self._outputs = Outputs(settings, clients, self._while_waiting)
        snapshots = Snapshots(settings.state_topic, state_partitions, clients, self._outputs.sender)
        self._partitions = Partitions(settings, self._consumer, self._outputs, snapshots)

    def run(self) -> None:
        owned = self._partitions.owned
        self._consumer.subscribe(
            [self._settings.topic],
            on_assign=lambda _, assigned: self._partitions.take_over(assigned),
            on_revoke=self._on_revoke,
            on_lost=self._on_lost,
        )
        try:
            due = monotonic()
            while not self._stop.is_set():
                self._gather()
                self._work()
                if monotonic() >= due and self._reaches_topic():
                    # CPU time, since a commit that waits out a rebalance says nothing of the next.
                    started = thread_time()
                    self._partitions.checkpoint(owned.values())
                    stream_metrics.LAG.set(self._partitions.lag())
                    pause = _WORK_PER_CHECKPOINT * (thread_time() - started)
                    due = monotonic() + max(self._settings.checkpoint_seconds, min(pause, 120))
            if not (self._reaches_topic() and self._partitions.hand_back(owned)):
                log.warning("stopped without a commit; the next owner reads the last part again")
        finally:
            # Closing revokes the partitions, and after a failure nothing may be committed.
            self._partitions.forget(owned)
            self._gathered.clear()
            self._consumer.close()

    def _gather(self) -> None:
        """One message a call: a batch call could return messages from before a rebalance."""
        poll, gathered = self._consumer.poll, self._gathered
        deadline, size = monotonic() + GATHER_SECONDS, 0
        while size < GATHER_BYTES and len(gathered) < BATCH_RECORDS:
            message = poll(0)
            if message is None and (left := deadline - monotonic()) > 0:
                message = poll(left)
            if message is None:
                return
            if error := message.error():
                if error.fatal():
                    raise KafkaException(error)
                log.warning(error.str())
                return
            gathered.append(message)
            size += len(message)

    def _work(self) -> None:
        by_partition: defaultdict[int | None, list[Message]] = defaultdict(list)
        for message in self._gathered:
            by_partition[message.partition()].append(message)
        self._gathered.clear()
        for partition in self._partitions.owned.values():
            if messages := by_partition.get(partition.number):
                self._classify(partition, messages)
        self._outputs.sender.serve_reports()

    def _classify(self, partition: Partition, messages: list[Message]) -> None:
        detector = self._models.detector
        judged: list[Verdicts] = []
        records, started = 0, perf_counter()
        for batch in read_messages(messages, detector.reader()):
            if isinstance(batch, Rejected):
                self._outputs.dead_letter(*batch)
                continue
            metrics.observe_stage("parse", perf_counter() - started)
            verdicts = self._models.judge(detector, batch.flows)
            started = perf_counter()
            self._outputs.verdicts(batch, verdicts)
            metrics.observe_stage("reply", perf_counter() - started)
            metrics.count(verdicts)
            self._drift.add(verdicts)
            judged.append(verdicts)
            # Compressed messages may hold far more records than were gathered.
            if (records := records + len(verdicts)) >= BATCH_RECORDS:
                partition.aggregator.add(evidence_of(judged))
                judged, records = [], 0
            started = perf_counter()
        if judged:
            partition.aggregator.add(evidence_of(judged))
        partition.next_offset, partition.has_changed = (messages[-1].offset() or 0) + 1, True
        stream_metrics.CONSUMED.inc(len(messages))

    def _on_revoke(self, _: Consumer, revoked: list[TopicPartition]) -> None:
        self._work()
        self._partitions.hand_back(each.partition for each in revoked)

    def _on_lost(self, _: Consumer, lost: list[TopicPartition]) -> None:
        log.warning("lost partitions to another worker")
        self._partitions.forget(each.partition for each in lost)
        self._work()

    def _reaches_topic(self) -> bool:
        topic = self._settings.topic
        try:
            error = self._consumer.list_topics(topic, SILENCE_SECONDS).topics[topic].error
        except KafkaException as failure:
            error = failure.args[0]
        self._report(f"topic {topic}: {error.str()}" if error else None)
        return error is None

    def _while_waiting(self, seconds: float) -> None:
        if seconds > SILENCE_SECONDS:
            self._report("the brokers are not taking what the worker writes")
            if self._stop.is_set():
                raise BrokerError(f"stopped without a commit: {self.trouble}")

    def _report(self, trouble: str | None) -> None:
        if trouble != self.trouble:
            log.log(logging.ERROR if trouble else logging.INFO, trouble or "Kafka answers again")
        self.trouble = trouble
        metrics.READY.set(trouble is None)
