"""A member of a consumer group, none of whose calls can wait for ever."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from time import monotonic

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from flowsieve.flows.limits import BATCH_RECORDS
from flowsieve.kafka import metrics
from flowsieve.kafka.clients import REQUEST_SECONDS, SILENCE_SECONDS, Clients, UnansweredError

# Longer than a rebalance usually holds a commit up.
_STALL_SECONDS = 5

log = logging.getLogger(__name__)


class Member:
    def __init__(self, clients: Clients, group: str, topic: str) -> None:
        self.topic = topic
        how = {"group.id": group, "on_commit": self._on_commit, "enable.partition.eof": True}
        self.consumer = clients.consumer(**how)
        # During a rebalance the member's own connection to the coordinator answers nothing.
        self._observer = clients.consumer(**{"group.id": group})
        self.gathered: list[Message] = []
        """What `gather` has so far, which a rebalance must deal with first."""
        self._committing_since: float | None = None
        self._after_commit: Callable[[], None] = lambda: None

    @property
    def is_committing(self) -> bool:
        return self._committing_since is not None

    @property
    def is_stalled(self) -> bool:
        since = self._committing_since
        return since is not None and monotonic() - since > _STALL_SECONDS

    def gather(self, seconds: float, most_bytes: int) -> bool:
        """Give whether more is waiting. The end of a partition comes as a message with an error."""
        # One message a call: a batch call could return messages from before a rebalance.
        poll, gathered = self.consumer.poll, self.gathered
        deadline, size = monotonic() + seconds, 0
        while size < most_bytes and len(gathered) < BATCH_RECORDS:
            message = poll(0)
            if message is None and (left := deadline - monotonic()) > 0:
                message = poll(left)
            if message is None:
                return False
            if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                if error.fatal():
                    raise KafkaException(error)
                log.warning(error.str())
                return False
            gathered.append(message)
            size += 0 if error else len(message)
        return True

    def take(self) -> list[Message]:
        taken = self.gathered.copy()
        self.gathered.clear()
        return taken

    def committed(self, numbers: Iterable[int], seconds: float) -> list[TopicPartition]:
        asked = [TopicPartition(self.topic, number) for number in numbers]
        with self._asking():
            self._observer.poll(0)  # Its log lines would pile up.
            return _without_errors(self._observer.committed(asked, seconds)) if asked else []

    def offsets_at(
        self, numbers: Iterable[int], milliseconds: int, seconds: float = SILENCE_SECONDS
    ) -> dict[int, int]:
        """Each partition's first offset from a time on. -1 asks for its end, and -2 its start."""
        asked = [TopicPartition(self.topic, number, milliseconds) for number in numbers]
        with self._asking():
            found = _without_errors(self.consumer.offsets_for_times(asked, seconds))
        return {each.partition: each.offset for each in found}

    def partitions(self) -> list[int]:
        with self._asking():
            found = self.consumer.list_topics(self.topic, SILENCE_SECONDS).topics[self.topic]
            if found.error:
                raise KafkaException(found.error)
        return list(found.partitions)

    def commit(self, offsets: dict[int, int], metadata: str, then: Callable[[], None]) -> None:
        """`then` is called from a later poll, if the brokers accept. One commit goes at a time."""
        if offsets and not self.is_committing:
            self._committing_since, self._after_commit = monotonic(), then
            listed = [TopicPartition(self.topic, *each, metadata) for each in offsets.items()]
            self.consumer.commit(offsets=listed, asynchronous=True)

    def await_commit(self) -> None:
        deadline = monotonic() + 1
        while self.is_committing and monotonic() < deadline:
            self.gather(0.02, 1)

    def close(self) -> None:
        """Closing waits for a commit under way, which a stalled broker never answers."""

        def close_both() -> None:
            self._observer.close()
            self.consumer.close()

        closing = threading.Thread(target=close_both, name="closing", daemon=True)
        closing.start()
        closing.join(1 if self.is_stalled else REQUEST_SECONDS / 4)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise UnansweredError(f"topic {self.topic}: {error.args[0].str()}") from error

    def _on_commit(self, error: KafkaError | None, offsets: list[TopicPartition]) -> None:
        self._committing_since = None
        error = error or next((each.error for each in offsets if each.error), None)
        metrics.CHECKPOINTS.labels("refused" if error else "committed").inc()
        if error:
            log.warning("offsets were not committed", extra={"reason": error.str()})
        else:
            self._after_commit()


def _without_errors(partitions: list[TopicPartition]) -> list[TopicPartition]:
    for each in partitions:
        if each.error:
            raise KafkaException(each.error)
    return partitions
