"""The replies as OpenAPI describes them. Tests hold real replies to these."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from flowsieve.detection.manifest import AttackClass, Thresholds
from flowsieve.schema import Family, View

Probability = Annotated[float, Field(ge=0, le=1)]


class _Reply(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Result(_Reply):
    id: str | int | float | None = Field(None, description="The record's own id, if it has one.")


class Benign(_Result):
    verdict: Literal["benign"]
    score: Probability


class Attack(_Result):
    verdict: Literal["attack"]
    score: Probability
    attack_type: str = Field(description="One of the bundle's classes, or `unknown`.")
    family: Family
    confidence: Probability
    explanation: list[dict[str, Any]] | None = Field(
        None, description="With `explain`: the most telling fields."
    )


class Unscored(_Result):
    verdict: Literal["unscored"]
    error: str


class Skipped(_Result):
    verdict: Literal["skipped"]


class ModelIdentity(_Reply):
    name: str
    version: str


class _Classified(_Reply):
    warnings: list[str] = Field([], description="What is amiss with the feed. Left out if nothing.")


class Results(_Classified):
    model: ModelIdentity | None = Field(description="Null for an empty batch.")
    results: list[Annotated[Benign | Attack | Unscored | Skipped, Field(discriminator="verdict")]]


class RecordError(_Reply):
    record: int = Field(description="Counted from 1.")
    error: str


class Counts(_Reply):
    records: int
    benign: int
    attack: int
    unscored: int
    skipped: int
    attack_types: dict[str, int] = Field(description="The most frequent ones.")
    errors: list[RecordError] = Field(description="The first few.")


class Summary(_Classified):
    model: ModelIdentity | None
    summary: Counts


class Problem(_Reply):
    type: str
    title: str
    status: int
    detail: str


class LoadedModel(ModelIdentity):
    view: View
    provider: str = Field(description="The execution provider really in use.")
    cpu_only: bool
    cpu_reason: str | None = Field(description="Why `--device auto` did not choose the GPU.")
    inputs: list[str]
    classes: list[AttackClass]
    thresholds: Thresholds


class LoadedModels(_Reply):
    models: list[LoadedModel]


class Health(_Reply):
    status: Literal["ok"] = "ok"


class Readiness(Health):
    providers: list[str]
