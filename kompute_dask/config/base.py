"""The base class of every group of settings."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """A group of settings. Each field is an option, a job-file key and a keyword of the Python API.

    A field marked `exclude` is no part of a step's identity: it names a file, which counts by its content,
    or only adds a step.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
