"""Kafka's clients, with the user's settings and those that delivery depends on."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from flowsieve.errors import FlowsieveError
from flowsieve.kafka.settings import StreamSettings

REQUEST_SECONDS = 10

_CONSUMER_DEFAULTS = {
    # A new group must not pass over the flows that are waiting for it.
    "auto.offset.reset": "earliest",
    # With its queue full, a consumer would otherwise rest for a second while the queue runs dry.
    "fetch.queue.backoff.ms": 10,
    "topic.metadata.refresh.interval.ms": 10_000,
}
_PRODUCER_DEFAULTS = {"compression.type": "lz4", "linger.ms": 20}
_CONSUMER_FIXED = {"enable.auto.commit": False, "enable.auto.offset.store": False}
_PRODUCER_FIXED = {"enable.idempotence": True, "acks": "all"}
_SET_BY_OPTIONS = ("bootstrap.servers", "group.id")
# Short segments, since only closed ones are compacted.
_STATE_TOPIC = {"cleanup.policy": "compact", "segment.ms": "600000"}

log = logging.getLogger(__name__)
_kafka_log = logging.getLogger("librdkafka")
# One list of settings serves every client, and each would warn of those meant for another.
_kafka_log.addFilter(lambda record: not record.getMessage().startswith("CONFWARN"))


class BrokerError(FlowsieveError):
    """Kafka cannot be reached, or refuses."""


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

    def producer(self, **extra: Any) -> Producer:
        return Producer(self._config(_PRODUCER_DEFAULTS, _PRODUCER_FIXED | extra))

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

    def prepare_topics(self) -> dict[str, int]:
        """Create the output topics that are missing, and give each one's number of partitions."""
        settings, admin = self._settings, AdminClient(self._config({}, {}))
        try:
            cluster = admin.list_topics(timeout=REQUEST_SECONDS)
        finally:
            admin.poll(0)
        missing = [
            NewTopic(name, -1, -1, config=_STATE_TOPIC if name == settings.state_topic else {})
            for name in set(settings.output_topics) - cluster.topics.keys()
        ]
        # A cluster with no controller may still create a topic when first asked about it.
        if missing and cluster.controller_id in cluster.brokers:
            results = admin.create_topics(missing, request_timeout=REQUEST_SECONDS)
            for name, result in results.items():
                if error := result.exception():
                    log.warning(f"could not create {name}", extra={"reason": str(error)})
        return {name: _count_partitions(admin, name) for name in settings.output_topics}


def _count_partitions(admin: AdminClient, name: str) -> int:
    deadline = time.monotonic() + REQUEST_SECONDS
    while (topic := admin.list_topics(name, REQUEST_SECONDS).topics[name]).error:
        if time.monotonic() > deadline:
            raise BrokerError(f"topic {name}: {topic.error.str()}; create it, and allow writing")
        time.sleep(0.2)
    return len(topic.partitions)
