"""Settings of `publish`."""

from pydantic import Field

from kompute_dask.config.base import Settings


class OptionalPublishing(Settings):
    publish: bool = Field(default=False, description="Also write the IMPC's release files.")
