"""Snapshots kept in a Kafka topic, so that a worker on any machine can take a partition over.

A committed offset carries the place of the snapshot that was taken at it. The broker stores the two
as one, and refuses both from a worker that has lost the partition.
"""

import uuid
from collections.abc import Callable
from contextlib import closing
from typing import Any

import msgspec
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from flowsieve.errors import FlowsieveError
from flowsieve.kafka.clients import REQUEST_SECONDS, BrokerError, Clients
from flowsieve.kafka.outputs import Sender

# Half of what brokers take by default.
CHUNK_BYTES = 500_000


class MissingSnapshotError(FlowsieveError):
    """The state topic no longer has a snapshot that an offset refers to."""


class Snapshot(msgspec.Struct):
    """`unannounced` incidents go out after the commit, so that no id is seen and then forgotten."""

    aggregator: bytes
    unannounced: list[dict[str, Any]]


class Place(msgspec.Struct):
    name: str
    chunks: int
    partition: int
    offset: int

    def chunk_keys(self) -> list[str]:
        return [f"{self.name}/{chunk}" for chunk in range(self.chunks)]


class Snapshots:
    def __init__(self, topic: str, partitions: int, clients: Clients, sender: Sender) -> None:
        self._topic = topic
        self._partitions = partitions
        self._clients = clients
        self._sender = sender

    def write(self, snapshot: Snapshot, owner: int) -> Callable[[], Place]:
        """Call the result, once the sender has confirmed, for where the snapshot lies."""
        content = msgspec.msgpack.encode(snapshot)
        starts = range(0, len(content), CHUNK_BYTES)
        # A name is never reused, so compaction cannot replace a committed snapshot by a later one.
        place = Place(uuid.uuid4().hex, len(starts), owner % self._partitions, 0)
        offsets = [
            self._sender.send_and_locate(
                self._topic, key, content[start : start + CHUNK_BYTES], place.partition
            )
            for key, start in zip(place.chunk_keys(), starts, strict=True)
        ]
        return lambda: msgspec.structs.replace(place, offset=offsets[0][0])

    def discard(self, place: Place) -> None:
        for key in place.chunk_keys():
            self._sender.send(self._topic, key, None, partition=place.partition)

    def read(self, place: Place) -> Snapshot:
        if place.partition >= self._partitions:
            raise MissingSnapshotError(f"{self._topic} has no partition {place.partition}")
        keys = [key.encode() for key in place.chunk_keys()]
        chunks: list[bytes] = []
        how = {"enable.partition.eof": True, "auto.offset.reset": "latest", "fetch.wait.max.ms": 10}
        with closing(self._clients.consumer(**how)) as reader:
            reader.assign([TopicPartition(self._topic, place.partition, place.offset)])
            while len(chunks) < len(keys):
                message = reader.poll(3 * REQUEST_SECONDS)
                if message is None:
                    raise BrokerError(f"no answer while reading a snapshot from {self._topic}")
                if error := message.error():
                    if error.code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(error)
                    raise MissingSnapshotError(f"{self._topic} no longer has snapshot {place.name}")
                if message.key() == keys[len(chunks)] and (chunk := message.value()):
                    chunks.append(chunk)
        return msgspec.msgpack.decode(b"".join(chunks), type=Snapshot)
