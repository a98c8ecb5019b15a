from contextlib import closing

import pytest
from tests.support.kafka import MockCluster

from flowsieve.kafka.changelog import Changelog
from flowsieve.kafka.clients import BrokerError, Clients
from flowsieve.kafka.outputs import Sender
from flowsieve.kafka.settings import StreamSettings


def connected(brokers):
    clients = Clients(StreamSettings(brokers=brokers, topic="flows"))
    return clients, Sender(clients.producer(), lambda _: None)


def test_the_late_writes_of_an_ousted_owner_are_ignored_and_overwritten(topics):
    clients, sender = connected(topics.brokers)

    def new_owner(group="group"):
        sender.confirm()
        changelog = Changelog(topics.name, 1, group, 3, clients, sender)
        return changelog, changelog.take_over()

    (ousted, _), (neighbour, _) = new_owner(), new_owner("group/3")
    ousted.write({"kept": b"1", "deleted": b"1"})
    neighbour.write({"other": b"1"})
    heir, found = new_owner()
    assert found == {"kept": b"1", "deleted": b"1"}
    heir.write({"deleted": None})
    ousted.write({"kept": b"stale", "deleted": b"stale"})
    assert new_owner()[1] == {"kept": b"1"}
    sender.confirm()
    compacted = {each.key(): each.value() for each in clients.read(topics.name, 0, 0)}
    assert b"stale" not in compacted.values()


def test_a_failed_delivery_is_never_confirmed():
    with closing(MockCluster()) as cluster:
        _, sender = connected(cluster.address)
        # The topic's partitions are not known yet, so only the delivery can fail.
        sender.send("state", "key", b"", partition=9)
        for _ in range(2):
            with pytest.raises(BrokerError, match="could not write to state"):
                sender.confirm()
