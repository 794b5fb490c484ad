"""Settings of `run`: those of every stage, two of which it may leave out."""

from dataclasses import dataclass, fields
from typing import Any, Self

from pydantic import Field

from kompute_dask.config.analysis import AnalyseSettings, ReleaseSettings, ResampleSettings
from kompute_dask.config.base import Settings
from kompute_dask.config.imputation import CorrelateSettings, EvaluateSettings, ImputeSettings, ScoreSettings
from kompute_dask.config.job import Job
from kompute_dask.config.reading import ReadSettings, Selection


class OptionalResampling(ResampleSettings):
    repeats: int = Field(5, ge=0, le=1_000_000, description="Resamples of each analysis; 0 for none.")


class QuickEvaluation(Settings):
    masks: int = Field(1, ge=0, le=1000, description="Masks on which imputation is scored; 0 for none.")


@dataclass(frozen=True)
class ChainSettings:
    testing: AnalyseSettings
    release: ReleaseSettings
    resampling: OptionalResampling
    correlation: CorrelateSettings
    imputation: ImputeSettings
    evaluation: QuickEvaluation
    reading: ReadSettings
    selection: Selection

    @classmethod
    def groups(cls) -> list[Any]:
        return [group.type for group in fields(cls)]

    @classmethod
    def of(cls, job: Job) -> Self:
        return cls(*map(job.settings, cls.groups()))

    def evaluate_settings(self) -> EvaluateSettings:
        shared = self.imputation.model_dump(include=set(ScoreSettings.model_fields))
        return EvaluateSettings(masks=self.evaluation.masks, seed=self.resampling.seed, **shared)
