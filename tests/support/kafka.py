"""A Kafka cluster and stream workers. FLOWSIEVE_TEST_BROKERS swaps in a real cluster."""

import ctypes
import json
import os
import uuid
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition, cimpl
from confluent_kafka.admin import AdminClient, NewTopic
from tests.support.server import running_server

# What librdkafka's built-in cluster gives every topic.
PARTITIONS = 4
REAL_BROKERS = os.environ.get("FLOWSIEVE_TEST_BROKERS")
_OUTPUTS = ("verdicts", "incidents", "dead-letters", "state")


class MockCluster:
    """librdkafka's built-in cluster on loopback. Its C calls can do what the setting cannot."""

    OFFSET_COMMIT = 8

    def __init__(self):
        self._library = library = ctypes.CDLL(cimpl.__file__)
        for name in ("conf_new", "new", "mock_cluster_new"):
            getattr(library, f"rd_kafka_{name}").restype = ctypes.c_void_p
        library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        config, error = (
            ctypes.c_void_p(library.rd_kafka_conf_new()),
            ctypes.create_string_buffer(99),
        )
        library.rd_kafka_conf_set(config, b"log_level", b"3", error, ctypes.c_size_t(99))
        self._client = ctypes.c_void_p(library.rd_kafka_new(0, config, error, ctypes.c_size_t(99)))
        self._cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self._client, 1))
        self.address = library.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        library.rd_kafka_mock_group_initial_rebalance_delay_ms(self._cluster, 100)

    def create_topic(self, name, partitions):
        assert not self._library.rd_kafka_mock_topic_create(
            self._cluster, name.encode(), partitions, 1
        )

    def delay_next(self, request, seconds):
        push = self._library.rd_kafka_mock_broker_push_request_error_rtts
        assert not push(self._cluster, 1, request, ctypes.c_size_t(1), 0, seconds * 1000)

    def close(self):
        if self._cluster:
            self._library.rd_kafka_mock_cluster_destroy(self._cluster)
            self._library.rd_kafka_destroy(self._client)
            self._cluster = None


class RealCluster:
    address = REAL_BROKERS

    def create_topic(self, name, partitions):
        admin = AdminClient({"bootstrap.servers": self.address})
        admin.create_topics([NewTopic(name, partitions, -1)])[name].result()

    def close(self):
        pass


def any_cluster():
    return closing(RealCluster() if REAL_BROKERS else MockCluster())


class Topics:
    """One input topic, its outputs and its group, under names that nothing else uses."""

    def __init__(self, cluster, partitions=PARTITIONS, **producing):
        self.brokers, self.partitions = cluster.address, partitions
        self.name = f"flowsieve-test-{uuid.uuid4().hex[:8]}"
        self._config = {"bootstrap.servers": self.brokers, "log_level": 2}
        self.producer = Producer(self._config | {"compression.type": "zstd"} | producing)
        cluster.create_topic(self.name, partitions)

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
            *("--checkpoint-seconds=0.3", "--merge-seconds=0.2", *options),
            command="stream",
            env=env,
        )

    def consumer(self):
        how = {"group.id": self.name, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        how["session.timeout.ms"] = 6000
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

    def incidents(self):
        """The last word on each incident that stands."""
        latest = {each["id"]: each for each in self.read("incidents")}
        return [each for each in latest.values() if each["status"] != "withdrawn"]

    def commit(self, partition, offset, metadata="", *, joining=False):
        """Once a group has had members, the built-in cluster takes commits only from one."""
        with self.consumer() as consumer:
            if joining:
                consumer.subscribe([self.name])
                consumer.poll(60)
            offsets = [TopicPartition(self.name, partition, offset, metadata)]
            consumer.commit(offsets=offsets, asynchronous=False)

    def committed(self):
        """How many messages the group has committed, in all."""
        with self.consumer() as consumer:
            asked = [TopicPartition(self.name, number) for number in range(self.partitions)]
            return sum(max(each.offset, 0) for each in consumer.committed(asked, 10))
