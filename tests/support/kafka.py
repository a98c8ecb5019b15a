"""A Kafka cluster and stream workers. FLOWSIEVE_TEST_BROKERS swaps in a real cluster."""

import json
import os
import uuid
from contextlib import closing, contextmanager

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from tests.support.server import running_server

# What librdkafka's built-in cluster gives every topic.
PARTITIONS = 4
REAL_BROKERS = os.environ.get("FLOWSIEVE_TEST_BROKERS")
_OUTPUTS = ("verdicts", "incidents", "dead-letters", "state")


@contextmanager
def built_in_cluster():
    """Gives its address. It listens on loopback for as long as its client lives."""
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 3})
    try:
        (broker,) = owner.list_topics(timeout=10).brokers.values()
        yield f"{broker.host}:{broker.port}"
    finally:
        owner.close()


class Pipeline:
    """One input topic, its outputs and its group, under names that nothing else uses."""

    def __init__(self, brokers, **producing):
        self.brokers = brokers
        self.name = f"flowsieve-test-{uuid.uuid4().hex[:8]}"
        self._config = {"bootstrap.servers": brokers, "log_level": 2}
        self.producer = Producer(self._config | {"compression.type": "zstd"} | producing)
        if brokers == REAL_BROKERS:
            admin = AdminClient(self._config)
            admin.create_topics([NewTopic(self.name, PARTITIONS, -1)])[self.name].result()
        self.producer.list_topics(self.name, 10)

    def send(self, values, partition=0, key="sensor-a"):
        for value in values:
            self.producer.produce(self.name, value, key, partition)
        assert self.producer.flush(30) == 0

    def worker(self, *options, env=None):
        topics = [f"--{kind}-topic={self.name}-{kind}" for kind in _OUTPUTS]
        return running_server(
            *(f"--brokers={self.brokers}", f"--topic={self.name}", f"--group={self.name}", *topics),
            # The shortest session that a broker allows by default.
            *("--kafka=session.timeout.ms=6000", "--kafka=heartbeat.interval.ms=300"),
            *("--checkpoint-seconds=0.3", *options),
            command="stream",
            env=env,
        )

    def consumer(self):
        how = {"group.id": self.name, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        return closing(Consumer(self._config | how | {"enable.partition.eof": True}))

    def messages(self, kind):
        topic, found = f"{self.name}-{kind}", []
        with self.consumer() as consumer:
            unfinished = set(consumer.list_topics(topic, 10).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in unfinished])
            while unfinished:
                message = consumer.poll(20)
                assert message is not None, f"{topic} did not answer"
                if message.error():
                    unfinished.discard(message.partition())
                else:
                    found.append(message)
        return found

    def read(self, kind):
        return [json.loads(message.value()) for message in self.messages(kind)]

    def committed(self):
        """How many messages the group has committed, in all."""
        with self.consumer() as consumer:
            asked = [TopicPartition(self.name, number) for number in range(PARTITIONS)]
            return sum(max(each.offset, 0) for each in consumer.committed(asked, 10))
