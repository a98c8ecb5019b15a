"""Kafka's clients, with the user's settings and those that delivery depends on."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from flowsieve.errors import FlowsieveError
from flowsieve.kafka.settings import StreamSettings

REQUEST_SECONDS = 10
# Brokers that are silent for this long make the worker unready, or end the wait for a clean stop.
SILENCE_SECONDS = 3

_CONSUMER_DEFAULTS = {
    # A new group must not pass over the flows that are waiting for it.
    "auto.offset.reset": "earliest",
    # With its queue full, a consumer would otherwise rest for a second while the queue runs dry.
    "fetch.queue.backoff.ms": 10,
    "topic.metadata.refresh.interval.ms": 10_000,
}
_PRODUCER_DEFAULTS = {"compression.type": "lz4", "linger.ms": 20}
_CONSUMER_FIXED = {"enable.auto.commit": False, "enable.auto.offset.store": False}
# No message may arrive while an earlier one is lost, so none is given up for taking too long.
_PRODUCER_FIXED = {
    "enable.idempotence": True,
    "enable.gapless.guarantee": True,
    "message.timeout.ms": 0,
    "acks": "all",
}
_SET_BY_OPTIONS = ("bootstrap.servers", "group.id")

log = logging.getLogger(__name__)
_kafka_log = logging.getLogger("librdkafka")
# One list of settings serves every client, and each would warn of those meant for another.
_kafka_log.addFilter(lambda record: not record.getMessage().startswith("CONFWARN"))


class BrokerError(FlowsieveError):
    """Kafka cannot be reached, or refuses."""


class UnansweredError(BrokerError):
    """A question to the brokers failed, and may be asked again."""


def read_properties(settings: StreamSettings) -> dict[str, str]:
    """A faulty line is named by its number, never quoted: it may hold a password."""
    lines = {f"--kafka number {place}": line for place, line in enumerate(settings.kafka, 1)}
    if path := settings.kafka_config:
        try:
            text = path.read_text(encoding="utf-8-sig")
        except (OSError, ValueError) as error:
            raise FlowsieveError(f"{path} cannot be read as UTF-8 text") from error
        lines = {f"{path}: line {n}": line for n, line in enumerate(text.splitlines(), 1)} | lines
    properties = {}
    for where, line in lines.items():
        key, equals, value = (part.strip() for part in line.partition("="))
        if key.startswith("#") or not line.strip():
            continue
        if not (key and equals):
            raise FlowsieveError(f"{where}: expected KEY=VALUE")
        if key in _CONSUMER_FIXED | _PRODUCER_FIXED:
            raise FlowsieveError(f"{where}: {key} is fixed, since no alert may be lost")
        # A client's file often names these too; --brokers and --group decide.
        if key not in _SET_BY_OPTIONS:
            properties[key] = value
    return properties


class Clients:
    def __init__(self, settings: StreamSettings) -> None:
        self._settings = settings
        self._properties = read_properties(settings)
        self._last_error: str | None = None

    def consumer(self, **extra: Any) -> Consumer:
        defaults = _CONSUMER_DEFAULTS | {"group.id": self._settings.group}
        if self._properties.get("group.protocol") != "consumer":
            # Partitions that stay where they are keep their state through a rebalance.
            defaults["partition.assignment.strategy"] = "cooperative-sticky"
        return Consumer(self._config(defaults, _CONSUMER_FIXED | extra))

    def assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """Start partitions that a rebalance has given at offsets of our own."""
        strategy = self._properties.get("partition.assignment.strategy", "cooperative-sticky")
        if strategy == "cooperative-sticky" or self._properties.get("group.protocol") == "consumer":
            consumer.incremental_assign(partitions)
        else:
            consumer.assign(partitions)

    def producer(self) -> Producer:
        return Producer(self._config(_PRODUCER_DEFAULTS, _PRODUCER_FIXED))

    def forwarding_producer(self) -> Producer:
        """The client's size limit is on a message before compression, and the broker's after."""
        fixed = _PRODUCER_FIXED | {"message.max.bytes": 10**8}
        defaults = {
            "compression.type": "zstd",
            "compression.level": 1,
            "queue.buffering.max.kbytes": 2**17,
        }
        return Producer(self._config(_PRODUCER_DEFAULTS | defaults, fixed))

    def admin(self) -> AdminClient:
        return AdminClient(self._config({}, {}))

    def read(self, topic: str, partition: int, offset: int) -> Iterator[Message]:
        """A partition from an offset to its end."""
        how = {
            "enable.partition.eof": True,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 10,
        }
        with closing(self.consumer(**how)) as reader:
            reader.assign([TopicPartition(topic, partition, offset)])
            while (message := reader.poll(3 * REQUEST_SECONDS)) is not None:
                if not (error := message.error()):
                    yield message
                elif error.code() == KafkaError._PARTITION_EOF:
                    return
                else:
                    raise KafkaException(error)
        raise UnansweredError(f"no answer while reading {topic}")

    def _config(self, defaults: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
        common = {
            "bootstrap.servers": self._settings.brokers,
            "logger": _kafka_log,
            "error_cb": self._note_error,
        }
        return {"client.id": "flowsieve"} | defaults | self._properties | common | fixed

    def _note_error(self, error: KafkaError) -> None:
        if error.fatal():
            raise KafkaException(error)
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str()

    @contextmanager
    def explained(self) -> Iterator[None]:
        """A time-out says little; why the connection failed says more."""
        try:
            yield
        except KafkaException as error:
            cause = f" (last: {self._last_error})" if self._last_error else ""
            reason = f"Kafka at {self._settings.brokers}: {error.args[0].str()}{cause}"
            raise BrokerError(reason) from error
