"""The cloud's settings, read from `HEARTWARD_*` variables."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AnyUrl, Field, FilePath, UrlConstraints, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from heartward_shared.errors import HeartwardError

ENV_PREFIX = "HEARTWARD_"


class Settings(BaseSettings):
    """Where the cloud's services are, and which share of the work this process takes."""

    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, frozen=True, env_ignore_empty=True)

    database_url: str
    database_password_file: FilePath | None = None
    redis_url: str
    redis_password_file: FilePath | None = None
    trust_dir: Path
    broker_url: str = "mqtts://localhost:8883"
    public_broker_url: str | None = None
    heartbeat_file: Path | None = None
    models_dir: Path | None = None
    worker_index: int = Field(default=0, ge=0)
    worker_count: int = Field(default=1, ge=1, le=64)
    api_host: str = "127.0.0.1"
    api_port: int = Field(default=8000, ge=1, le=65535)
    api_tls_hosts: str | None = None
    api_behind_proxy: bool = False
    api_certificate_file: FilePath | None = None
    api_key_file: FilePath | None = None
    smtp_url: (
        Annotated[AnyUrl, UrlConstraints(allowed_schemes=["smtp", "smtps"], host_required=True)] | None
    ) = None
    smtp_password_file: FilePath | None = None
    smtp_sender: str | None = Field(default=None, pattern=r"^[^\s@]+@[^\s@]+$")
    # Long enough to reload a console or restart its machine. 0 never raises `nobody_watching`.
    unwatched_after_s: float = Field(default=60, ge=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.worker_index >= self.worker_count:
            raise ValueError("HEARTWARD_WORKER_INDEX must be below HEARTWARD_WORKER_COUNT")
        if (self.api_certificate_file is None) != (self.api_key_file is None):
            raise ValueError("set both HEARTWARD_API_CERTIFICATE_FILE and HEARTWARD_API_KEY_FILE, or neither")
        if self.smtp_url is not None and self.smtp_sender is None:
            raise ValueError("HEARTWARD_SMTP_URL needs HEARTWARD_SMTP_SENDER, the address that mail is from")
        return self


def load_settings(**overrides: Any) -> Settings:
    """Read the environment, refusing bad settings by name."""
    try:
        return Settings(**overrides)
    except ValidationError as error:
        causes = (
            f"{ENV_PREFIX}{str(each['loc'][0]).upper()}: {each['msg']}" if each["loc"] else each["msg"]
            for each in error.errors()
        )
        raise HeartwardError("bad settings: " + "; ".join(causes)) from None
