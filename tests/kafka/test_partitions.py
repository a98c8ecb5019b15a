"""The moments of a checkpoint that are too short to hit with a signal."""

from contextlib import ExitStack, closing

import pytest
from confluent_kafka import TopicPartition
from tests.support.exporters import zeek_probe

from flowsieve import Detector
from flowsieve.incidents.evidence import evidence_of
from flowsieve.kafka.clients import Clients
from flowsieve.kafka.outputs import Outputs
from flowsieve.kafka.partitions import Partitions
from flowsieve.kafka.settings import StreamSettings
from flowsieve.kafka.snapshots import Snapshots


@pytest.fixture
def take_over(pipeline):
    """Gives the first partition to a new owner."""
    name = pipeline.name
    kinds = ("verdicts", "incidents", "dead_letters", "state")
    topics = {f"{kind}_topic": f"{name}-{kind}" for kind in kinds}
    settings = StreamSettings(brokers=pipeline.brokers, topic=name, group=name, **topics)
    clients = Clients(settings)
    count = clients.prepare_topics()[settings.state_topic]

    def new_owner():
        outputs = Outputs(settings, clients, lambda _: None)
        snapshots = Snapshots(settings.state_topic, count, clients, outputs.sender)
        consumer = consumers.enter_context(closing(clients.consumer()))
        partitions = Partitions(settings, consumer, outputs, snapshots)
        partitions.take_over([TopicPartition(name, 0)])
        return partitions, outputs

    with ExitStack() as consumers:
        yield new_owner


def test_an_incident_that_was_committed_but_not_announced_is_announced_once(pipeline, take_over):
    dying, outputs = take_over()
    partition = dying.owned[0]
    scan = Detector.load("portable", "cpu").classify(map(zeek_probe, range(300)))
    partition.aggregator.add(evidence_of([scan]))
    partition.next_offset = 300
    outputs.incidents = lambda _: None
    assert dying.checkpoint([partition])
    assert (pipeline.committed(), pipeline.read("incidents")) == (300, [])

    for _ in range(2):
        heir, _ = take_over()
        assert heir.hand_back([0])
    (incident,) = pipeline.read("incidents")
    assert (incident["event"], incident["flows"]) == ("opened", 300)


@pytest.mark.parametrize(
    "metadata", ["another program's", '{"name":"gone","chunks":1,"partition":0,"offset":0}']
)
def test_a_lost_snapshot_is_reported_and_the_offset_kept(pipeline, take_over, metadata, caplog):
    with pipeline.consumer() as consumer:
        consumer.commit(offsets=[TopicPartition(pipeline.name, 0, 7, metadata)], asynchronous=False)
    partitions, _ = take_over()
    assert partitions.owned[0].next_offset == 7
    assert "going on without the open incidents" in caplog.text
