"""Write `state.json`: what a worker left in Kafka after 200 probes of an invented port scan.

Run it in a checkout of commit 58b342e, with that checkout's root and `service/` on PYTHONPATH.
"""

import base64
import json
from pathlib import Path

from confluent_kafka import TopicPartition
from tests.support.exporters import to_json, zeek_probe
from tests.support.kafka import Pipeline, built_in_cluster
from tests.support.observing import wait_until

with built_in_cluster() as brokers:
    pipeline = Pipeline(brokers)
    pipeline.send(to_json(zeek_probe(number)) for number in range(200))
    with pipeline.worker():
        wait_until(lambda: pipeline.committed() == 200)
    with pipeline.consumer() as consumer:
        (committed,) = consumer.committed([TopicPartition(pipeline.name, 0)], 10)
    state = [
        [each.key().decode(), each.value() and base64.b64encode(each.value()).decode()]
        for each in pipeline.messages("state")
    ]
    left = {"metadata": committed.metadata, "state": state, "announced": pipeline.read("incidents")}
Path(__file__).with_name("state.json").write_text(json.dumps(left) + "\n")
