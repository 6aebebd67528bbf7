"""Every setting, each also an environment variable named CLUSTERD_<NAME>."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from clusterd.errors import InvalidInputError
from clusterd.memory import available_bytes

SERVER_BYTES = 800 * 2**20


class Settings(BaseSettings):
    """Holds the settings of one server or worker."""

    model_config = SettingsConfigDict(env_prefix="CLUSTERD_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Path("clusterd-data")
    database_url: str | None = Field(
        None,
        pattern=r"^(postgres(ql)?(\+\w+)?|sqlite)://",
        description="postgresql://...; unset: SQLite in the data folder.",
    )
    blob_url: str | None = Field(
        None, pattern=r"^(file:///|s3://.)", description="file:///folder or s3://bucket/prefix; unset: the data folder."
    )
    dask_address: str | None = Field(
        None, description="Of a Dask scheduler whose workers have clusterd and can reach the blobs."
    )
    memory_bytes: int = Field(
        default_factory=available_bytes, ge=2**20, description="Unset: the container's limit, or the machine's memory."
    )
    api_keys: SecretStr = Field(SecretStr(""), description="tenant:key, separated by commas.")
    cors_origins: str = Field(
        "", description="Web origins that may call, beyond loopback and our own; separated by commas."
    )
    workers: int | None = Field(None, ge=0, description="Large jobs at a time. Unset: one for every two cores.")
    threads: int | None = Field(None, ge=1, description="Threads of one job. Unset: every core that we may use.")
    max_body_bytes: int = Field(2 * 2**30, ge=1, description="Counted as received, and again after decompression.")
    max_queued_jobs: int = Field(1000, ge=1)
    job_retention_seconds: float = Field(7 * 86400, gt=0)
    lease_seconds: float = Field(20, gt=0, description="How long a silent worker keeps its job.")
    drain_seconds: float = Field(8, ge=0, description="How long running jobs and requests get to end at shutdown.")
    access_log: bool = Field(
        default=False, description="Log every request, not only those that fail or change something."
    )
    model_cache_bytes: int = Field(512 * 2**20, ge=0)

    @property
    def origins(self) -> list[str]:
        """Returns the further web origins that may call, spelled as browsers send them."""
        return [origin.strip().rstrip("/").lower() for origin in self.cors_origins.split(",") if origin.strip()]

    @property
    def is_shared(self) -> bool:
        """Returns whether the database is one that replicas can share."""
        return self.database_url is not None and not self.database_url.startswith("sqlite")

    @property
    def job_bytes(self) -> int:
        """Returns the memory that is left for one job beside the server's own processes."""
        return max(self.memory_bytes // 4, self.memory_bytes - SERVER_BYTES)

    @property
    def body_bytes(self) -> int:
        """Returns the limit on a body, allowing that reading one takes a few times its size."""
        return min(self.max_body_bytes, self.job_bytes // 3)

    @model_validator(mode="after")
    def _check_sharing(self) -> Self:
        if self.is_shared and not self.blob_url:
            raise ValueError("Replicas must see the same files: set CLUSTERD_BLOB_URL along with CLUSTERD_DATABASE_URL")
        return self

    def embedded_in(self, folder: Path) -> Self:
        """Returns these settings with the database and the files in a folder."""
        return self.model_copy(update={"data_dir": folder, "database_url": None, "blob_url": None})


def read_settings(**given: Any) -> Settings:
    """Reads the settings from the environment. Values that are given, and are not None, take precedence."""
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        raise InvalidInputError(
            "invalid_setting", "".join(f"CLUSTERD_{name}: ".upper() for name in problem["loc"]) + problem["msg"]
        ) from None
