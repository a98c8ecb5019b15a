"""What a bundle says about itself: the contents of `manifest.json`."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
SCALER_FILE = "scaler.onnx"
BINARY_FILE = "binary.onnx"
MULTICLASS_FILE = "multiclass.onnx"
UNKNOWN = "unknown"

Family = Literal[
    "scan", "dos", "brute-force", "web-attack", "botnet", "infiltration", "exploit", "unknown"
]
# Whose names the inputs carry: CICFlowMeter's, those all exporters share, or a table's own.
View = Literal["cic", "portable", "table"]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Input(_Section):
    """One column of the matrix that `scaler.onnx` takes."""

    name: str
    vocabulary: tuple[str, ...] | None = Field(
        None, description="A text field enters as its index here, or as -1 when it is not listed."
    )
    may_be_blank: bool = Field(
        False, description="A blank or infinite cell enters as NaN, which the scaler must fill."
    )


class AttackClass(_Section):
    """One column of the output of `multiclass.onnx`."""

    name: str
    family: Family


class Thresholds(_Section):
    attack: float = Field(0.5, ge=0, le=1, description="A score from here up is an attack.")
    confidence: float = Field(0.0, ge=0, le=1, description="Below this the type is `unknown`.")


class Profile(_Section):
    """The training distribution: for each input, its values at evenly spaced quantiles."""

    benign: dict[str, tuple[float, ...]]
    overall: dict[str, tuple[float, ...]]
    networks: dict[str, dict[str, tuple[float, ...]]] = Field(
        {}, description="The benign quantiles of each data set or capture, if several were pooled."
    )
    attack_scores: tuple[float, ...] = Field((), description="Quantiles of stage 1 on attacks.")
    class_flows: dict[str, int] = Field({}, description="How common each attack class was.")


class Provenance(_Section):
    recipe: dict[str, JsonValue]
    seed: int
    data: dict[str, str] = Field(description="The SHA-256 of each training file, by file name.")
    adapted_from: tuple[str, ...] = Field((), description="Each ancestor's name and version.")


class Manifest(_Section):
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
    results: dict[str, JsonValue] = {}

    @model_validator(mode="after")
    def _lists_its_own_graphs(self) -> Self:
        for graph in (SCALER_FILE, BINARY_FILE, MULTICLASS_FILE):
            if graph not in self.files:
                raise ValueError(f"files does not list {graph}")
        for name in self.files:
            if name.startswith(".") or any(mark in name for mark in "/\\:\0"):
                raise ValueError(f"files may only name files in the bundle's folder, not {name!r}")
        return self
