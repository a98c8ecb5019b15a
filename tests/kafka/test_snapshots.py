import random

import pytest
from tests.support.kafka import PARTITIONS, built_in_cluster

from flowsieve.kafka.clients import BrokerError, Clients
from flowsieve.kafka.outputs import Sender
from flowsieve.kafka.settings import StreamSettings
from flowsieve.kafka.snapshots import MissingSnapshotError, Place, Snapshot, Snapshots


def store_in(brokers, topic, *properties):
    clients = Clients(StreamSettings(brokers=brokers, topic="flows", kafka=list(properties)))
    sender = Sender(clients.producer(), lambda _: None)
    return Snapshots(topic, PARTITIONS, clients, sender), sender


def test_snapshots_larger_than_a_message_come_back_whole(pipeline):
    snapshots, sender = store_in(pipeline.brokers, pipeline.name)
    written = [Snapshot(random.Random(n).randbytes(1_300_000), [{"id": str(n)}]) for n in (1, 2)]
    places = [snapshots.write(snapshot, 5) for snapshot in written]
    sender.confirm()
    assert [snapshots.read(place()) for place in places] == written
    with pytest.raises(MissingSnapshotError):
        snapshots.read(Place("gone", 1, 1, 0))


def test_a_failed_delivery_is_never_confirmed():
    with built_in_cluster() as brokers:
        snapshots, sender = store_in(brokers, "state", "message.timeout.ms=300")
    snapshots.write(Snapshot(b"", []), 0)
    for _ in range(2):
        with pytest.raises(BrokerError, match="could not write to state"):
            sender.confirm()
