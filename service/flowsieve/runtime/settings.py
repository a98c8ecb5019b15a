"""The options of a pipeline, which all commands share, and of a server's own inputs."""

import re
from pathlib import Path
from typing import Any, Literal, get_origin

from pydantic import BaseModel, Field, ValidationInfo, field_validator

from flowsieve.runtime.sites import LONGEST_SITE
from flowsieve.sinks.formats import Format

_SITE_PREFIX = re.compile(rf"([\w.-]{{1,{LONGEST_SITE}}})=(.+)")


class Options(BaseModel):
    """A list may be given as one text, as a variable must."""

    @field_validator("*", mode="before")
    @classmethod
    def _split_lists(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, str) and get_origin(kind) in (list, tuple):
            return re.findall(r"[^\s,]+", value)
        return value


class PipelineSettings(Options):
    models: str | None = Field(
        None, description="a bundle or a folder of them (default: the shipped ones)"
    )
    device: Literal["auto", "cuda", "cpu"] = Field(
        "auto", description="auto takes CUDA if it works; cuda refuses to start without it"
    )
    home: list[str] = Field(
        [],
        description="one of your own networks, such as 192.0.2.0/24 "
        "(default: private and link-local ranges, and what the records say)",
    )
    intel: list[str] = Field(
        [], description="a file of known-bad addresses, networks and domains, one a line"
    )
    feed: list[str] = Field([], description="a TOML file with another exporter's field names")
    allow: list[str] = Field(
        [],
        description="flows that raise no incident: a source network, or terms such as "
        "source=10.0.0.5+destination=10.1.0.0/16+port=22+family=scan",
    )
    alerts: list[str] = Field(
        ["stdout"],
        description="where incidents go: stdout, file:PATH, syslog://HOST, an http(s) URL, "
        "alertmanager+URL, splunk+URL, elasticsearch+URL, apprise+URL or none",
    )
    alert_format: Format = Field("json", description="the format of sinks that name none")
    console_url: str | None = Field(
        None, description="the address of the console, for links in alerts"
    )
    state_dir: Path | None = Field(
        None,
        description="the folder for incidents, undelivered alerts and the context "
        "(a server's default: flowsieve in the user's state folder)",
    )
    history_days: float = Field(90, gt=0, description="how long ended incidents are kept")
    history_mb: float = Field(1024, gt=0, description="the most room that they take")
    spool_limit: int = Field(
        64 * 2**20, ge=4096, description="the most bytes of alerts that wait for each sink"
    )


class InputSettings(Options):
    follow: list[str] = Field(
        [], description="[SITE=]PATH: a log, or a folder of logs, to read as it grows and rotates"
    )
    netflow: list[str] = Field(
        [], description="[SITE=]HOST:PORT: collect NetFlow 5, NetFlow 9 and IPFIX over UDP"
    )
    netflow_exporter: list[str] = Field(
        [], description="an address or network that may send NetFlow; needed off loopback"
    )
    interface: list[str] = Field([], description="[SITE=]NAME: meter an interface's live traffic")

    @field_validator("netflow")
    @classmethod
    def _have_ports(cls, given: list[str]) -> list[str]:
        for each in given:
            address_of(site_and_rest(each)[1])
        return given

    @property
    def has_inputs(self) -> bool:
        return bool(self.follow or self.netflow or self.interface)


def site_and_rest(given: str) -> tuple[str, str]:
    match = _SITE_PREFIX.fullmatch(given)
    return (match[1], match[2]) if match else ("", given)


def address_of(given: str) -> tuple[str, int]:
    host, _, port = given.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise ValueError(f"expected HOST:PORT, such as 127.0.0.1:2055, got {given!r}")
    return host.removeprefix("[").removesuffix("]"), int(port)
