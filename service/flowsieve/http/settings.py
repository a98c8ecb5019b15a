"""The settings of the long-running commands."""

import ipaddress
from typing import Self

from pydantic import Field, FilePath, SecretStr, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from flowsieve.runtime.settings import InputSettings, Options, PipelineSettings


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class ServiceSettings(Options, BaseSettings):
    """What `serve` and `stream` share: who may ask what over HTTP."""

    model_config = SettingsConfigDict(
        env_prefix="FLOWSIEVE_", env_ignore_empty=True, enable_decoding=False, extra="forbid"
    )

    host: str = Field("127.0.0.1", description="the address to listen on")
    port: int = Field(8000, ge=0, le=65535, description="the port to listen on")
    token: SecretStr | None = Field(
        None, description="the bearer token that clients must send; needed off loopback."
    )
    no_auth: bool = Field(False, description="listen off loopback without a token")
    allowed_hosts: list[str] = Field(
        [], description="a further name that clients without a token may call the service by"
    )
    tls_cert: FilePath | None = Field(None, description="serve HTTPS with this PEM certificate")
    tls_key: FilePath | None = Field(None, description="its key, if that is in another file")
    client_timeout: float = Field(
        10, gt=0, description="seconds in which a client must finish or move 16 KB"
    )
    max_connections: int = Field(
        4096, ge=1, description="connections a worker holds before it answers 429"
    )

    @model_validator(mode="after")
    def _admits_nobody_by_accident(self) -> Self:
        if self.token and not self.token.get_secret_value().strip():
            raise ValueError("FLOWSIEVE_TOKEN is blank")
        if not (self.token or self.no_auth or is_loopback(self.host)):
            raise ValueError(
                f"listening on {self.host} needs a token: set FLOWSIEVE_TOKEN, or give --no-auth"
            )
        if self.tls_key and not self.tls_cert:
            raise ValueError("--tls-key needs --tls-cert")
        return self


class ServeSettings(InputSettings, PipelineSettings, ServiceSettings):
    model_config = ServiceSettings.model_config

    workers: int = Field(1, ge=1, le=256, description="processes that classify; one for each core")
    max_body_mb: int = Field(64, ge=1, description="the largest request, as sent")
    max_expanded_mb: int = Field(256, ge=1, description="the largest request, once decompressed")
    max_records: int = Field(500_000, ge=1, description="the most records in a request")
    max_pending_mb: int = Field(
        128, ge=1, description="requests and unread replies a worker holds before it answers 429"
    )
    # With the flush of alerts, under the ten seconds after which Docker kills a container.
    drain_seconds: int = Field(6, ge=1, description="how long a stop waits for accepted requests")
