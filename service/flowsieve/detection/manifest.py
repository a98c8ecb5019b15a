"""What a bundle says about itself: the contents of `manifest.json`."""

from functools import cached_property
from typing import Self

from pydantic import Field, JsonValue, model_validator

from flowsieve.flows import portable
from flowsieve.schema import Family, Input, Section, View

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
SCALER_FILE = "scaler.onnx"
BINARY_FILE = "binary.onnx"
MULTICLASS_FILE = "multiclass.onnx"
UNKNOWN = "unknown"


class AttackClass(Section):
    """One column of the output of `multiclass.onnx`."""

    name: str
    family: Family


class Thresholds(Section):
    attack: float = Field(0.5, ge=0, le=1, description="A score from here up is an attack.")
    confidence: float = Field(0.0, ge=0, le=1, description="Below this the type is `unknown`.")


class Profile(Section):
    """The training distribution: for each input, its values at evenly spaced quantiles."""

    benign: dict[str, tuple[float, ...]]
    overall: dict[str, tuple[float, ...]]
    networks: dict[str, dict[str, tuple[float, ...]]] = Field(
        {}, description="The benign quantiles of each data set or capture, if several were pooled."
    )
    attack_scores: tuple[float, ...] = Field((), description="Quantiles of stage 1 on attacks.")
    class_flows: dict[str, int] = Field({}, description="How common each attack class was.")


class Provenance(Section):
    recipe: dict[str, JsonValue]
    seed: int
    data: dict[str, str] = Field(description="The SHA-256 of each training file, by file name.")
    adapted_from: tuple[str, ...] = Field((), description="Each ancestor's name and version.")


class Manifest(Section):
    format_version: int = FORMAT_VERSION
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")
    version: str = Field(pattern=r"^[A-Za-z0-9._+-]{1,64}$")
    view: View
    inputs: tuple[Input, ...] = Field(min_length=1)
    classes: tuple[AttackClass, ...] = Field(min_length=1)
    thresholds: Thresholds = Thresholds()
    cpu_only: bool = Field(False, description="Some operator has no CUDA kernel.")
    files: dict[str, str] = Field(description="The SHA-256 of each file, by its name.")
    profile: Profile | None = None
    provenance: Provenance
    results: dict[str, JsonValue] = Field({})

    @cached_property
    def reads_context(self) -> bool:
        """Whether it is a behaviour model, whose inputs come from the context."""
        counters = {entry.name for entry in portable.INPUTS}
        return self.view == "portable" and any(each.name not in counters for each in self.inputs)

    @property
    def record_inputs(self) -> tuple[Input, ...]:
        """What it needs from a record."""
        return portable.INPUTS if self.reads_context else self.inputs

    @model_validator(mode="after")
    def _lists_its_own_graphs(self) -> Self:
        for graph in (SCALER_FILE, BINARY_FILE, MULTICLASS_FILE):
            if graph not in self.files:
                raise ValueError(f"files does not list {graph}")
        for name in self.files:
            if name.startswith(".") or any(mark in name for mark in "/\\:\0"):
                raise ValueError(f"files may only name files in the bundle's folder, not {name!r}")
        return self
