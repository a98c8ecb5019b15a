"""A task's state as keys of a compacted topic, so that a worker on any machine can take it over."""

from collections.abc import Mapping
from urllib.parse import quote

from confluent_kafka import OFFSET_BEGINNING

from flowsieve.kafka.clients import Clients
from flowsieve.kafka.outputs import Sender

_GENERATION = "generation"


class Changelog:
    """Each owner writes a higher generation, so that late writes of an ousted one are ignored."""

    def __init__(
        self, topic: str, partitions: int, group: str, task: int, clients: Clients, sender: Sender
    ) -> None:
        self._topic, self._partition = topic, task % partitions
        self._prefix = f"{quote(group, safe='')}/{task}/"
        self._clients, self._sender = clients, sender
        self._generation = 0

    def take_over(self) -> dict[str, bytes]:
        found: dict[str, bytes | None] = {}
        prefix, stale = self._prefix.encode(), set()
        for message in self._clients.read(self._topic, self._partition, OFFSET_BEGINNING):
            if not (key := message.key() or b"").startswith(prefix):
                continue
            name = key.removeprefix(prefix).decode()
            generation = int(dict(message.headers() or ()).get(_GENERATION) or 0)
            if generation >= self._generation:
                self._generation, found[name] = generation, message.value()
                stale.discard(name)
            else:
                stale.add(name)
        self._generation += 1
        if found:
            # Compaction keeps a key's last value, which must not be a stale one.
            self.write({"owner": b"", **{name: found.get(name) for name in stale}})
        return {name: value for name, value in found.items() if value}

    def write(self, changes: Mapping[str, bytes | None]) -> None:
        """In order. None deletes a key."""
        headers = {_GENERATION: str(self._generation)}
        for name, value in changes.items():
            key = self._prefix + name
            self._sender.send(self._topic, key, value, partition=self._partition, headers=headers)
