"""Each partition's incidents, and the checkpoints that tie them to its offset."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec
from confluent_kafka import Consumer, KafkaException, TopicPartition

from flowsieve.errors import FlowsieveError
from flowsieve.incidents.aggregator import Aggregator
from flowsieve.kafka import metrics
from flowsieve.kafka.clients import REQUEST_SECONDS, BrokerError
from flowsieve.kafka.outputs import Outputs
from flowsieve.kafka.settings import StreamSettings
from flowsieve.kafka.snapshots import Place, Snapshot, Snapshots
from flowsieve.sinks import metrics as incident_metrics

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Partition:
    number: int
    aggregator: Aggregator
    next_offset: int
    """Negative until a message has been read."""
    has_changed: bool = False
    unannounced: list[dict[str, Any]] = field(default_factory=list)
    snapshots: list[Place] = field(default_factory=list)
    """Any of these may be the committed one, until a later commit is known to have worked."""


class Partitions:
    def __init__(
        self, settings: StreamSettings, consumer: Consumer, outputs: Outputs, snapshots: Snapshots
    ) -> None:
        self._settings = settings
        self._consumer = consumer
        self._outputs = outputs
        self._snapshots = snapshots
        self.owned: dict[int, Partition] = {}
        metrics.PARTITIONS.set_function(self.owned.__len__)

    def take_over(self, assigned: list[TopicPartition]) -> None:
        if not assigned:
            return
        for committed in self._consumer.committed(assigned, 3 * REQUEST_SECONDS):
            if committed.error:
                raise KafkaException(committed.error)
            partition = Partition(committed.partition, self._new_aggregator(), committed.offset)
            if committed.metadata:
                self._restore(partition, committed.metadata)
            self.owned[partition.number] = partition
        log.info("took partitions over", extra={"partitions": sorted(self.owned)})

    def _new_aggregator(self) -> Aggregator:
        return Aggregator(self._settings.allow)

    def _restore(self, partition: Partition, metadata: str) -> None:
        try:
            place = msgspec.json.decode(metadata, type=Place)
            snapshot = self._snapshots.read(place)
            partition.snapshots.append(place)
            # Its writer may have died between the commit and these.
            partition.unannounced = snapshot.unannounced
            partition.aggregator.restore(snapshot.aggregator)
        except BrokerError:
            raise
        except (FlowsieveError, msgspec.DecodeError) as error:
            # It will not come back, and to wait for it would leave the partition unwatched.
            details = {"partition": partition.number, "reason": str(error)}
            log.error("going on without the open incidents", extra=details)
            metrics.LOST_SNAPSHOTS.inc()
            partition.aggregator = self._new_aggregator()

    def hand_back(self, numbers: Iterable[int]) -> bool:
        """Gives whether all was committed. If not, the next owner reads the last part again."""
        leaving = [self.owned.pop(number) for number in list(numbers) if number in self.owned]
        # The second records that the first one's incidents went out.
        return self.checkpoint(leaving, last=True) and self.checkpoint(leaving)

    def forget(self, numbers: Iterable[int]) -> None:
        for number in list(numbers):
            self.owned.pop(number, None)

    def checkpoint(self, partitions: Iterable[Partition], *, last: bool = False) -> bool:
        """Deliver, snapshot, commit and only then announce."""
        changed = []
        for partition in partitions:
            aggregator = partition.aggregator
            partition.unannounced += aggregator.flush() if last else aggregator.notices()
            if partition.has_changed or partition.unannounced:
                changed.append(partition)
        incident_metrics.show(each.aggregator for each in self.owned.values())
        if not changed:
            return True
        with metrics.CHECKPOINT_SECONDS.time():
            self._store(changed)
            committed = self._commit(changed)
        metrics.CHECKPOINTS.labels("committed" if committed else "refused").inc()
        if committed:
            for partition in changed:
                self._outputs.incidents(partition.unannounced)
                partition.has_changed, partition.unannounced = bool(partition.unannounced), []
                while len(partition.snapshots) > 1:
                    self._snapshots.discard(partition.snapshots.pop(0))
            self._outputs.sender.confirm()
        return committed

    def _store(self, partitions: list[Partition]) -> None:
        places = []
        for partition in partitions:
            snapshot = Snapshot(partition.aggregator.snapshot(), partition.unannounced)
            places.append(self._snapshots.write(snapshot, partition.number))
        self._outputs.sender.confirm()
        for partition, place in zip(partitions, places, strict=True):
            partition.snapshots.append(place())

    def _commit(self, partitions: list[Partition]) -> bool:
        offsets = [
            TopicPartition(
                self._settings.topic,
                partition.number,
                partition.next_offset,
                msgspec.json.encode(partition.snapshots[-1]).decode(),
            )
            for partition in partitions
        ]
        try:
            results = self._consumer.commit(offsets=offsets, asynchronous=False)
            errors = [result.error for result in results if result.error]
        except KafkaException as error:
            errors = [error.args[0]]
        if errors:
            log.warning("offsets were not committed", extra={"reason": errors[0].str()})
        return not errors

    def lag(self) -> int:
        """From the last fetches, without asking the brokers."""
        waiting = 0
        for number, partition in self.owned.items():
            where = TopicPartition(self._settings.topic, number)
            _, end = self._consumer.get_watermark_offsets(where, cached=True)
            if partition.next_offset >= 0:
                waiting += max(end - partition.next_offset, 0)
        return waiting
