"""What a worker writes: verdicts for attacks, incidents and dead letters, as JSON."""

from collections.abc import Callable
from time import monotonic
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import KafkaError, Message, Producer

from flowsieve.detection.verdicts import Attack, Verdicts
from flowsieve.incidents.store import Store
from flowsieve.kafka import metrics
from flowsieve.kafka.clients import BrokerError
from flowsieve.kafka.messages import Batch, InputMessage
from flowsieve.kafka.settings import StreamSettings

# Senders' text is cut, since a message that the broker refuses would stop the worker.
MAX_FIELD_CHARACTERS = 256
MAX_ERROR_CHARACTERS = 4_000
MAX_EXCERPT_BYTES = 8_192
_PATIENCE_SECONDS = 0.2

_encode = msgspec.json.Encoder().encode


class _Verdict(msgspec.Struct, tag_field="verdict", tag="attack", gc=False):
    id: str
    sensor: str | None
    flow_id: str | None
    model: dict[str, str]
    score: float
    attack_type: str
    family: str
    confidence: float
    source: str | None = None
    destination: str | None = None
    source_port: int | None = None
    destination_port: int | None = None
    start: float | None = None


def _sensor(message: InputMessage) -> str | None:
    key = message.key
    return None if key is None else key[:MAX_FIELD_CHARACTERS].decode(errors="backslashreplace")


class Sender:
    """A producer that waits rather than drops, and that cannot hide a failed delivery."""

    def __init__(self, producer: Producer, waiting: Callable[[float], None]) -> None:
        self._producer = producer
        self._waiting = waiting
        self._failure: str | None = None
        self._on_delivery = self._note_failure

    def send(self, topic: str, key: str, value: bytes | None, **options: Any) -> None:
        options.setdefault("on_delivery", self._on_delivery)
        since = None
        while True:
            try:
                return self._producer.produce(topic, value, key, **options)
            except BufferError:
                since = since or monotonic()
                self._producer.poll(_PATIENCE_SECONDS)
                self._waiting(monotonic() - since)

    def confirm(self) -> None:
        """Return only if the brokers hold everything that was ever sent."""
        since = monotonic()
        while self._producer.flush(_PATIENCE_SECONDS):
            self._waiting(monotonic() - since)
        if self._failure:
            raise BrokerError(self._failure)

    def serve_reports(self) -> None:
        self._producer.poll(0)

    def _note_failure(self, error: KafkaError | None, message: Message) -> None:
        if error:
            self._failure = f"could not write to {message.topic()}: {error.str()}"


class Outputs:
    def __init__(self, settings: StreamSettings, sender: Sender, store: Store) -> None:
        self._settings = settings
        self._store = store
        self.sender = sender

    def verdicts(self, batch: Batch, verdicts: Verdicts) -> None:
        for row, error in batch.flows.errors.items():
            self.dead_letter(*batch.origin(row), error)
        rows = verdicts.attack_rows
        if not len(rows):
            return
        model = {"name": verdicts.manifest.name, "version": verdicts.manifest.version}
        send, topic = self.sender.send, self._settings.verdicts_topic
        results = verdicts.to_results()
        for row, *endpoints in zip(rows.tolist(), *_endpoints(verdicts), strict=True):
            attack = results[row]
            assert isinstance(attack, Attack)
            message, place = batch.origin(row)
            key = self._record_id(message, place)
            own_id = None if attack.id is None else str(attack.id)[:MAX_FIELD_CHARACTERS]
            verdict = _Verdict(
                key, _sensor(message), own_id, model,
                attack.score, attack.attack_type, attack.family, attack.confidence, *endpoints,
            )  # fmt: skip
            send(topic, key, _encode(verdict))
        metrics.PRODUCED.labels("verdict").inc(len(rows))

    def dead_letter(self, message: InputMessage, place: int, error: str) -> None:
        key, value = self._record_id(message, place), message.value
        letter = {
            "id": key,
            "sensor": _sensor(message),
            "error": error[:MAX_ERROR_CHARACTERS].encode(errors="replace").decode(),
            # The start of a message says nothing of a later record in it.
            "excerpt": None if place else value[:MAX_EXCERPT_BYTES].decode(errors="replace"),
        }
        self.sender.send(self._settings.dead_letters_topic, key, _encode(letter))
        metrics.PRODUCED.labels("dead_letter").inc()

    def announce(self, notices: list[dict[str, Any]]) -> None:
        """Return once the incidents topic holds them, and they wait for the sinks."""
        for notice in notices:
            self.sender.send(self._settings.incidents_topic, notice["id"], _encode(notice))
            metrics.PRODUCED.labels("incident").inc()
        self._store.enqueue(notices)
        self.sender.confirm()

    def _record_id(self, message: InputMessage, place: int) -> str:
        """The same however often, and by whichever worker, the record is read."""
        return f"{self._settings.topic}/{message.partition}/{message.offset}/{place}"


def _endpoints(verdicts: Verdicts) -> list[list[Any]]:
    """The attacks' addresses, ports and times, with None for what is unknown."""
    rows, ends = verdicts.attack_rows, verdicts.flows.endpoints
    if ends is None:
        return []
    columns = [
        pc.utf8_slice_codeunits(addresses.take(rows), 0, MAX_FIELD_CHARACTERS)
        for addresses in (ends.source, ends.destination)
    ]
    for ports in (ends.source_port, ends.destination_port):
        columns.append(pa.array(ports[rows], from_pandas=True).cast(pa.int32(), safe=False))
    columns.append(pa.array(ends.start[rows], from_pandas=True))
    return [column.to_pylist() for column in columns]
