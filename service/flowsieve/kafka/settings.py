"""The settings of a stream worker."""

import re
from typing import Annotated, Self

from pydantic import Field, FilePath, model_validator

from flowsieve.runtime.settings import PipelineSettings

Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


class StreamSettings(PipelineSettings):
    brokers: str = Field(description="Kafka's bootstrap servers: HOST:PORT,...")
    topic: Topic = Field(description="the topic of flow records; a message's key names its site")
    one_site: bool = Field(False, description="ignore the keys: all records are of one site")
    group: str = Field("flowsieve", description="workers of one group share the partitions")
    verdicts_topic: Topic = Field("flowsieve-verdicts", description="for flows called attacks")
    incidents_topic: Topic = Field("flowsieve-incidents", description="for incidents")
    dead_letters_topic: Topic = Field(
        "flowsieve-dead-letters", description="for records that could not be scored"
    )
    state_topic: Topic = Field("flowsieve-state", description="for the workers' state; compacted")
    repartition_topic: Topic | None = Field(
        None, description="for the input, keyed by site (default: GROUP-by-site)"
    )
    kafka_config: FilePath | None = Field(
        None, description="a file of librdkafka's KEY=VALUE settings, such as for TLS and SASL"
    )
    kafka: list[str] = Field([], description="one such KEY=VALUE; keep passwords in the file")
    checkpoint_seconds: float = Field(
        5, gt=0, le=120, description="how often to save, commit and announce incidents"
    )
    merge_seconds: float = Field(
        1, ge=0, le=600, description="how long a record waits for earlier ones in other partitions"
    )
    replay_hours: float = Field(
        24, ge=0, description="how much input to read again when there is no saved context"
    )
    alerts: list[str] = Field([], description=PipelineSettings.model_fields["alerts"].description)

    @property
    def site_topic(self) -> str:
        return self.repartition_topic or re.sub(r"[^A-Za-z0-9._-]", "_", self.group) + "-by-site"

    @property
    def site_group(self) -> str:
        return f"{self.group}-sites"

    @property
    def output_topics(self) -> tuple[str, ...]:
        public = self.verdicts_topic, self.incidents_topic, self.dead_letters_topic
        return *public, self.state_topic, self.site_topic

    @model_validator(mode="after")
    def _does_not_read_its_own_output(self) -> Self:
        if self.topic in self.output_topics:
            raise ValueError(f"--topic {self.topic} is also a topic that the worker writes")
        for own in (self.state_topic, self.site_topic):
            if self.output_topics.count(own) > 1:
                raise ValueError(f"{own} is for the workers alone, and cannot take other output")
        return self
