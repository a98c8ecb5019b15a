"""Open the snapshots that version 0.1 kept in the state topic, one for each input partition.

A committed offset's metadata gave the place of its snapshot.
"""

import logging
import re
from collections import Counter
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from confluent_kafka import OFFSET_BEGINNING

from flowsieve.errors import FlowsieveError
from flowsieve.incidents.migration import SnapshotError, read_snapshot
from flowsieve.incidents.notices import StoredIncident
from flowsieve.kafka import metrics
from flowsieve.kafka.clients import BrokerError, Clients
from flowsieve.kafka.outputs import Outputs
from flowsieve.kafka.settings import StreamSettings

_FIRST_CHUNK = re.compile(rb"[0-9a-f]{32}/0")
_SAMPLED_KEYS = 100

log = logging.getLogger(__name__)


class _Snapshot(msgspec.Struct):
    aggregator: bytes
    unannounced: list[dict[str, Any]]


class _Place(msgspec.Struct):
    name: str
    chunks: int
    partition: int
    offset: int

    def keys(self) -> list[str]:
        return [f"{self.name}/{chunk}" for chunk in range(self.chunks)]


class OldState(NamedTuple):
    incidents: list[StoredIncident]
    key: bytes | None
    """The commonest key of the partition's last messages, which now names the incidents' site."""


class OldSnapshots:
    def __init__(
        self, settings: StreamSettings, state_partitions: int, clients: Clients, outputs: Outputs
    ) -> None:
        self._settings, self._state_partitions = settings, state_partitions
        self._clients, self._outputs = clients, outputs
        self._places: dict[int, _Place] = {}

    def read(self, partition: int, offset: int, metadata: str | None) -> OldState | None:
        """Also announces the incidents that were committed and not yet announced."""
        try:
            if not metadata:
                self._check_none_is_lost(partition)
                return None
            place = msgspec.json.decode(metadata, type=_Place)
            snapshot = msgspec.msgpack.decode(self._content(place), type=_Snapshot)
            incidents = read_snapshot(snapshot.aggregator)
        except BrokerError:
            raise
        except (FlowsieveError, msgspec.DecodeError) as error:
            # It will not come back, and to wait for it would leave the partition unwatched.
            details = {"partition": partition, "reason": str(error)}
            log.error("going on without the open incidents", extra=details)
            metrics.LOST_SNAPSHOTS.inc()
            return None
        self._outputs.announce(snapshot.unannounced)
        self._places[partition] = place
        log.info("migrating incidents", extra={"partition": partition, "count": len(incidents)})
        first = max(offset - _SAMPLED_KEYS, 0)
        last = islice(self._clients.read(self._settings.topic, partition, first), offset - first)
        keys = Counter(message.key() for message in last)
        return OldState(incidents, keys.most_common(1)[0][0] if keys else None)

    def discard(self, partition: int) -> None:
        """Call it when the partition's offset no longer refers to its snapshot."""
        if place := self._places.pop(partition, None):
            for key in place.keys():  # noqa: SIM118
                self._outputs.sender.send(
                    self._settings.state_topic, key, None, partition=place.partition
                )

    def forget(self, partition: int) -> None:
        self._places.pop(partition, None)

    def _content(self, place: _Place) -> bytes:
        topic, keys = self._settings.state_topic, place.keys()
        chunks: list[bytes] = []
        if keys and 0 <= place.partition < self._state_partitions:
            for message in self._clients.read(topic, place.partition, place.offset):
                if message.key() == keys[len(chunks)].encode() and (chunk := message.value()):
                    chunks.append(chunk)
                    if len(chunks) == len(keys):
                        return b"".join(chunks)
        raise SnapshotError(f"{topic} no longer has snapshot {place.name}")

    def _check_none_is_lost(self, partition: int) -> None:
        """Resetting an offset removes its metadata, and a snapshot does not say whose it is."""
        topic, where = self._settings.state_topic, partition % self._state_partitions
        alive = {
            key: message.value() is not None
            for message in self._clients.read(topic, where, OFFSET_BEGINNING)
            if _FIRST_CHUNK.fullmatch(key := message.key() or b"")
        }
        if any(alive.values()):
            raise SnapshotError(
                f"the offset has no metadata to say which snapshot in {topic} is its"
            )
