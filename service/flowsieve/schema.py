"""What every layer shares: attack families, views and model inputs."""

from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

Family = Literal[
    "scan",
    "dos",
    "brute-force",
    "web-attack",
    "botnet",
    "infiltration",
    "exploit",
    "unknown",
    "exfiltration",
    "lateral-movement",
]
FAMILIES: tuple[Family, ...] = get_args(Family)
# Whose names the inputs carry: CICFlowMeter's, those all exporters share, or a table's own.
View = Literal["cic", "portable", "table"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Input(Section):
    """One column of the matrix that `scaler.onnx` takes."""

    name: str
    vocabulary: tuple[str, ...] | None = Field(
        None, description="A text field enters as its index here, or as -1 when it is not listed."
    )
    may_be_blank: bool = Field(
        False, description="A blank or infinite cell enters as NaN, which the scaler must fill."
    )
