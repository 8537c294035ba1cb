"""The cloud's settings, read from `HEARTWARD_*` variables."""

import os
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AnyUrl,
    DirectoryPath,
    Field,
    FilePath,
    UrlConstraints,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from heartward_shared.endpoint import Endpoint
from heartward_shared.errors import HeartwardError

ENV_PREFIX = "HEARTWARD_"
# A name this like a setting's is a slip of the pen. Those of the other tiers are all further off.
_TYPO_SIMILARITY = 0.8
# A gateway keeps 72 hours, which must be analysed before they can expire.
MIN_RETENTION_DAYS = 4


class Settings(BaseSettings):
    """Where the cloud's services are, and which share of the work this process takes."""

    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, frozen=True, env_ignore_empty=True, allow_inf_nan=False
    )

    database_url: str
    database_password_file: FilePath | None = None
    redis_url: str
    redis_password_file: FilePath | None = None
    trust_dir: Path
    broker_url: str = "mqtts://localhost:8883"
    public_broker_url: str | None = None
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
    metrics_host: str = "127.0.0.1"
    metrics_port: int | None = Field(default=None, ge=1, le=65535)
    # Many times the longest step, which is the review of an hour's signal.
    hung_after_s: float = Field(default=60, ge=1, le=86_400)
    retention_days: int | None = Field(default=None, ge=MIN_RETENTION_DAYS, le=36_500)
    database_disk: DirectoryPath | None = None
    database_capacity_gb: float | None = Field(default=None, gt=0, le=1e9)

    @field_validator("broker_url", "public_broker_url")
    @classmethod
    def _check_broker_url(cls, url: str | None) -> str | None:
        if url is not None:
            try:
                Endpoint.from_url(url)
            except HeartwardError as error:
                raise ValueError(str(error)) from None
        return url

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.worker_index >= self.worker_count:
            raise ValueError("HEARTWARD_WORKER_INDEX must be below HEARTWARD_WORKER_COUNT")
        if (self.api_certificate_file is None) != (self.api_key_file is None):
            raise ValueError("set both HEARTWARD_API_CERTIFICATE_FILE and HEARTWARD_API_KEY_FILE, or neither")
        if self.smtp_url is not None and self.smtp_sender is None:
            raise ValueError("HEARTWARD_SMTP_URL needs HEARTWARD_SMTP_SENDER, the address that mail is from")
        return self


def _refuse_typos() -> None:
    known = [name.upper() for name in Settings.model_fields]
    for variable in sorted(os.environ):
        name = variable.upper().removeprefix(ENV_PREFIX)
        ours = variable.upper().startswith(ENV_PREFIX)
        if ours and name not in known and (meant := get_close_matches(name, known, 1, _TYPO_SIMILARITY)):
            raise HeartwardError(
                f"bad settings: there is no {variable}; did you mean {ENV_PREFIX}{meant[0]}?"
            )


def load_settings(**overrides: Any) -> Settings:
    """Read the environment, refusing bad settings by name."""
    _refuse_typos()
    try:
        return Settings(**overrides)
    except ValidationError as error:
        causes = (
            f"{ENV_PREFIX}{str(each['loc'][0]).upper()}: {each['msg']}" if each["loc"] else each["msg"]
            for each in error.errors()
        )
        raise HeartwardError("bad settings: " + "; ".join(causes)) from None
