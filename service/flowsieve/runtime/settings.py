"""The options that `serve` and `stream` share for incidents and their delivery."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

Format = Literal["json", "eve", "ecs"]


class AlertSettings(BaseModel):
    alerts: list[str] = Field(
        ["stdout"],
        description="where incidents go: stdout, file:PATH, syslog://HOST, syslog+tcp://HOST, "
        "an http(s) URL, or none; put eve+ or ecs+ in front for that format",
    )
    alert_format: Format = Field("json", description="the format of sinks that name none")
    allow: list[str] = Field(
        [],
        description="flows that raise no incident: a source network, or terms such as "
        "source=10.0.0.5+destination=10.1.0.0/16+port=22+family=scan",
    )
    state_dir: Path | None = Field(
        None,
        description="the folder for undelivered alerts and open incidents "
        "(default: flowsieve in the user's state folder)",
    )
    spool_limit: int = Field(
        64 * 2**20, ge=4096, description="the most bytes of alerts that wait for each sink"
    )
