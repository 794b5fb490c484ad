"""Settings for the output folder and the cluster. None of them changes a result."""

from typing import Literal, Self

from pydantic import ByteSize, Field, model_validator

from kompute_dask.config.base import Settings


class RunSettings(Settings):
    out: str = Field(min_length=1, description="Folder or s3:// URL for the results.")
    overwrite: bool = Field(False, description="Replace results made from other inputs or settings.")
    dry_run: bool = Field(False, description="Print the plan, with its time and memory, and write nothing.")
    progress: Literal["auto", "bar", "plain", "json", "none"] = Field(
        "auto", description="How progress is shown; auto is a bar on a terminal and plain lines elsewhere."
    )
    workers: int | None = Field(
        None, ge=1, le=1024, description="Processes of the local cluster; by default up to one per core."
    )
    max_workers: int | None = Field(
        None,
        ge=1,
        le=1024,
        description="Let the local cluster grow and shrink with the work, up to this size.",
    )
    memory_limit: ByteSize | None = Field(
        None, description="Memory of each local worker, such as 4GB; by default an equal share."
    )
    scheduler: str | None = Field(
        None,
        description="Address of a Dask scheduler; by default DASK_SCHEDULER_ADDRESS, else a local cluster.",
    )
    worker_timeout: float = Field(
        600, gt=0, description="Seconds to wait while the cluster has no workers, before giving up."
    )
    tls_ca_file: str | None = Field(None, description="Certificate authority of a tls:// scheduler.")
    tls_cert: str | None = Field(None, description="This driver's certificate for a tls:// scheduler.")
    tls_key: str | None = Field(None, description="The certificate's key, if it is a separate file.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.workers and self.max_workers and self.workers > self.max_workers:
            raise ValueError("--workers is more than --max-workers")
        if self.memory_limit is not None and self.memory_limit < 256e6:
            raise ValueError("--memory-limit must be at least 256MB; give it with its unit, such as 4GB")
        if (self.tls_ca_file or self.tls_cert or self.tls_key) and not (self.tls_ca_file and self.tls_cert):
            raise ValueError("TLS needs both --tls-ca-file and --tls-cert")
        return self
