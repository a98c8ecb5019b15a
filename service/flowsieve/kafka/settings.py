"""The settings of `flowsieve stream`."""

from typing import Annotated, Self

from pydantic import Field, FilePath, model_validator

from flowsieve.http.settings import ServiceSettings
from flowsieve.runtime.settings import AlertSettings

Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


class StreamSettings(ServiceSettings):
    brokers: str = Field(description="Kafka's bootstrap servers: HOST:PORT,...")
    topic: Topic = Field(description="the topic of flow records, keyed by sensor")
    group: str = Field("flowsieve", description="workers of one group share the partitions")
    verdicts_topic: Topic = Field("flowsieve-verdicts", description="for flows called attacks")
    incidents_topic: Topic = Field("flowsieve-incidents", description="for incidents")
    dead_letters_topic: Topic = Field(
        "flowsieve-dead-letters", description="for records that could not be scored"
    )
    state_topic: Topic = Field("flowsieve-state", description="for snapshots of open incidents")
    kafka_config: FilePath | None = Field(
        None, description="a file of librdkafka's KEY=VALUE settings, such as for TLS and SASL"
    )
    kafka: list[str] = Field([], description="one such KEY=VALUE; keep passwords in the file")
    checkpoint_seconds: float = Field(
        5, gt=0, le=120, description="how often to snapshot, commit and announce incidents"
    )
    allow: list[str] = Field([], description=AlertSettings.model_fields["allow"].description)

    @property
    def output_topics(self) -> tuple[str, ...]:
        return self.verdicts_topic, self.incidents_topic, self.dead_letters_topic, self.state_topic

    @model_validator(mode="after")
    def _does_not_read_its_own_output(self) -> Self:
        if self.topic in self.output_topics:
            raise ValueError(f"--topic {self.topic} is also a topic that the worker writes")
        return self
