"""Settings of `analyse` and `resample`."""

from typing import Literal, get_args

from pydantic import Field, field_validator

from kompute_dask.config.base import Settings

Analysis = Literal["standard", "windowed", "calibrated"]
ANALYSES: tuple[Analysis, ...] = get_args(Analysis)


class AnalyseSettings(Settings):
    """How a line is tested, whether it is real or resampled."""

    min_mice: int = Field(
        default=4,
        ge=2,
        description="Fewest mutants, and controls, with which a sex is analysed (at least 2).",
    )
    alpha: float = Field(default=1e-4, gt=0, lt=1, description="A p-value below this is a call.")
    analyses: tuple[Analysis, ...] = Field(
        default=ANALYSES, min_length=1, description="The analyses to make: standard, windowed, calibrated."
    )

    @field_validator("analyses")
    @classmethod
    def _in_one_order(cls, chosen: tuple[Analysis, ...]) -> tuple[Analysis, ...]:
        return tuple(analysis for analysis in ANALYSES if analysis in chosen)


class ReleaseSettings(Settings):
    """What `analyse` takes from outside the observations."""

    mp_terms: str | None = Field(
        default=None,
        description="Mammalian Phenotype terms for the calls: mp_chooser JSON or an export of the "
        "pipeline core.",
    )
    previous: str | None = Field(
        default=None,
        description="An earlier run. Lines whose mice have not changed keep its controls and results.",
    )


class ResampleSettings(Settings):
    """How lines with no real effect are made from controls."""

    repeats: int = Field(default=5, ge=1, le=1_000_000, description="Resamples of each analysis.")
    seed: int = Field(default=0, ge=0, description="Seed of the random numbers.")
    effect: float = Field(
        default=0.0,
        ge=0,
        description="Plant an effect of this many robust standard deviations, to measure power.",
    )
    null: Literal["structured", "days", "colonies"] = Field(
        default="structured",
        description="structured: relabel controls in each line's pattern of days. days: also empty the days "
        "that stand for a day without controls. colonies: present each wild-type colony as a line, once.",
    )


class OptionalResampling(ResampleSettings):
    repeats: int = Field(5, ge=0, le=1_000_000, description="Resamples of each analysis; 0 for none.")
