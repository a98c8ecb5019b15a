"""Create the topics that a worker writes, and check the settings that it depends on."""

import logging
import time

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from flowsieve.errors import FlowsieveError
from flowsieve.flows.limits import MEGABYTE
from flowsieve.kafka.clients import REQUEST_SECONDS, BrokerError
from flowsieve.kafka.settings import StreamSettings

# Short segments, since only closed ones are compacted.
_STATE_TOPIC = {"cleanup.policy": "compact", "segment.ms": "600000"}
_MESSAGE_LIMIT = "max.message.bytes"

log = logging.getLogger(__name__)


def prepare_topics(admin: AdminClient, settings: StreamSettings) -> dict[str, int]:
    """Give the number of partitions of each topic that a worker writes."""
    try:
        cluster = admin.list_topics(timeout=REQUEST_SECONDS)
    finally:
        admin.poll(0)
    # A cluster with no controller may still create a topic when first asked about it.
    has_controller = cluster.controller_id in cluster.brokers
    missing = set(settings.output_topics) - cluster.topics.keys()
    if missing and has_controller:
        source = cluster.topics.get(settings.topic)
        _create(admin, settings, missing, len(source.partitions) if source else -1)
    counts = {name: _count_partitions(admin, name) for name in settings.output_topics}
    for name, wanted in ((settings.state_topic, "compact"), (settings.site_topic, "delete")):
        check_policy(
            name, wanted, _setting(admin, name, "cleanup.policy") if has_controller else None
        )
    return counts


def check_policy(topic: str, wanted: str, policy: str | None) -> None:
    if policy is None:
        log.warning(f"cannot read the settings of {topic}, which needs cleanup.policy={wanted}")
    elif {each.strip() for each in policy.split(",")} != {wanted}:
        raise FlowsieveError(
            f"topic {topic} has cleanup.policy={policy}, under which Kafka would delete what the "
            f"workers need; set it to {wanted}"
        )


def _create(admin: AdminClient, settings: StreamSettings, names: set[str], inputs: int) -> None:
    # A forwarded message must fit the largest input message, with some others.
    largest = int(_setting(admin, settings.topic, _MESSAGE_LIMIT) or MEGABYTE) + MEGABYTE
    forwarded = {"cleanup.policy": "delete", _MESSAGE_LIMIT: str(min(largest, 2**31 - 1))}
    configs = {settings.state_topic: _STATE_TOPIC, settings.site_topic: forwarded}
    topics = [
        NewTopic(
            name, inputs if name == settings.site_topic else -1, -1, config=configs.get(name, {})
        )
        for name in names
    ]
    for name, result in admin.create_topics(topics, request_timeout=REQUEST_SECONDS).items():
        if error := result.exception():
            log.warning(f"could not create {name}", extra={"reason": str(error)})


def _setting(admin: AdminClient, topic: str, name: str) -> str | None:
    """None if the brokers will not say."""
    asked = admin.describe_configs(
        [ConfigResource("topic", topic)], request_timeout=REQUEST_SECONDS
    )
    try:
        entry = next(iter(asked.values())).result().get(name)
    except KafkaException:
        return None
    return None if entry is None else entry.value


def _count_partitions(admin: AdminClient, name: str) -> int:
    deadline = time.monotonic() + REQUEST_SECONDS
    while (topic := admin.list_topics(name, REQUEST_SECONDS).topics[name]).error:
        if time.monotonic() > deadline:
            raise BrokerError(f"topic {name}: {topic.error.str()}; create it, and allow writing")
        time.sleep(0.2)
    return len(topic.partitions)
