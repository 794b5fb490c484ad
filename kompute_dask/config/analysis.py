"""Settings of `analyse` and `resample`."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from kompute_dask.analyses import ANALYSES, CALIBRATED, AnalysisName, CallRule
from kompute_dask.config.base import Settings
from kompute_dask.config.diseases import Paths

DESIGN_REPEATS = 1000


class AnalyseSettings(Settings):
    """How a line is tested, whether it is real or resampled."""

    min_mice: int = Field(
        default=4,
        ge=2,
        description="Fewest mutants, and controls, with which a line is tested (at least 2). "
        "The IMPC's mixed models "
        "ask for as many of one sex.",
    )
    alpha: float = Field(default=1e-4, gt=0, lt=1, description="A p-value below this is a call.")
    analyses: tuple[AnalysisName, ...] = Field(
        default=tuple(ANALYSES),
        min_length=1,
        description="The analyses to make: standard, windowed, calibrated.",
    )

    @field_validator("analyses")
    @classmethod
    def _in_one_order(cls, chosen: tuple[AnalysisName, ...]) -> tuple[AnalysisName, ...]:
        return tuple(analysis for analysis in ANALYSES if analysis in chosen)

    @property
    def is_calibrated(self) -> bool:
        return CALIBRATED in self.analyses


class ReleaseSettings(Settings):
    """What `analyse` takes from outside the observations."""

    mp_terms: Paths = Field(
        default=[],
        exclude=True,
        description="Mammalian Phenotype terms for the calls: the folder of `fetch --knowledge`, mp_chooser "
        "JSON or a table of parameters and terms; mp.obo adds their names.",
    )
    calls: CallRule | None = Field(
        default=None,
        description="Whose rule makes the calls. Default: calibrated, or impc if --analyses leaves that out.",
    )
    release_name: str | None = Field(
        default=None, max_length=200, description="A name for this release, kept in the manifest."
    )
    previous: str | None = Field(
        default=None,
        description="An earlier run. Lines whose mice have not changed keep its controls and results.",
    )

    def has_impc_calls(self, testing: AnalyseSettings) -> bool:
        return self.calls == "impc" or not testing.is_calibrated


class NullSettings(Settings):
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


class ResampleSettings(NullSettings):
    line_mice: int | None = Field(
        default=None,
        ge=2,
        le=10_000,
        description="Make lines of this many mice, half of each sex, in place of the real lines' designs. "
        f"--repeats is then {DESIGN_REPEATS:,} unless given.",
    )
    line_days: int | None = Field(
        default=None, ge=1, description="The test days of such a line, if the mice have dates or batches."
    )

    @model_validator(mode="before")
    @classmethod
    def _more_repeats_for_a_design(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"repeats": DESIGN_REPEATS} | given if given.get("line_mice") else given

    @model_validator(mode="after")
    def _whole_design(self) -> Self:
        if self.line_days and not self.line_mice:
            raise ValueError("--line-days needs --line-mice")
        if (self.line_days or 0) > (self.line_mice or 0):
            raise ValueError("--line-days is more than --line-mice")
        if self.line_mice and self.null == "colonies":
            raise ValueError("--null colonies takes the colonies as they are; leave out --line-mice")
        return self


class OptionalResampling(NullSettings):
    repeats: int = Field(5, ge=0, le=1_000_000, description="Resamples of each analysis; 0 for none.")
