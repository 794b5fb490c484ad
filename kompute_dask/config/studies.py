"""Settings that compare analyses: users' own tests and windows, the saved draws, and `replicate`."""

from typing import Any

from pydantic import Field

from kompute_dask.config.base import Settings


class RivalSettings(Settings):
    """Further analyses, as text or as functions. They count in a step's identity by their code."""

    test: tuple[Any, ...] = Field(
        default=(),
        exclude=True,
        description="A test to compare with ours: MODULE:FUNCTION, where function(mice) returns a p-value; "
        "or welch or wilcoxon, on same-day controls. NAME= in front names it. The function is run.",
    )
    window: tuple[Any, ...] = Field(
        default=(),
        exclude=True,
        description="A window for the IMPC's mixed model: MODULE:FUNCTION, where function(mice) returns a "
        "weight for each mouse; or hard:DAYS, soft:stable or soft:paper.",
    )


class DrawSettings(Settings):
    save_draws: bool = Field(
        default=False, exclude=True, description="Also write draws/, the posing mice of each resample."
    )


class ReplicateSettings(Settings):
    strongest: int | None = Field(
        default=None,
        ge=1,
        description="How many of each analysis's strongest results to follow up. Default: 1%, at least 20.",
    )
