"""Settings, from LESIONLENS_* environment variables. docs/operations.md lists them."""

from pathlib import Path
from typing import Literal

import platformdirs
from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from app.errors import SetupError
from app.imaging.limits import Limits
from app.resources import resource_folder

PREFIX = "LESIONLENS_"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, frozen=True)

    # Not under the working folder: the same cases must be found from wherever a command is run.
    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("lesionlens"))
    database_url: str | None = None
    storage_url: str | None = None
    run_jobs: bool = True
    uploads_at_once: PositiveInt = 48
    requests_at_once: PositiveInt = 256
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    models_dir: Path = resource_folder("models")
    device: Literal["cpu", "cuda"] = "cpu"
    max_megabytes: PositiveFloat = 100
    max_megapixels: PositiveFloat = 120
    max_slide_gigabytes: PositiveFloat = 8
    max_slide_gigapixels: PositiveFloat = 50
    session_idle_minutes: PositiveFloat = 60
    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_scopes: str = "openid profile"
    oidc_groups_claim: str = "groups"
    oidc_admin_group: str | None = None
    oidc_clinician_group: str | None = None
    oidc_always_ask: bool = True
    dicom_port: int | None = Field(None, ge=1, le=65_535)
    dicom_host: str = "127.0.0.1"
    dicom_ae_title: str = Field("LESIONLENS", pattern=r"^[!-\[\]-~]{1,16}$")
    job_lease_seconds: PositiveFloat = 20

    @property
    def limits(self) -> Limits:
        return Limits(self.max_megabytes, self.max_megapixels, self.max_slide_gigabytes, self.max_slide_gigapixels)

    @field_validator("device", "log_level", mode="before")
    @classmethod
    def _in_lower_case(cls, word: str) -> str:
        return word.strip().lower()

    @field_validator("data_dir", "models_dir")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.expanduser().absolute()


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problems = [f"{PREFIX}{str(problem['loc'][0]).upper()}: {problem['msg']}." for problem in error.errors()]
        raise SetupError(" ".join(problems)) from error
