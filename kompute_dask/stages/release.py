"""`run`: every stage in turn, in one output folder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from kompute_dask.config.release import ChainSettings
from kompute_dask.errors import DryRun
from kompute_dask.io.series import SeriesCatalog
from kompute_dask.stages.analyse import AnalyseSummary, analyse, check_release
from kompute_dask.stages.correlate import CorrelateSummary, correlate
from kompute_dask.stages.engine import Run
from kompute_dask.stages.evaluate import EvaluateSummary, evaluate
from kompute_dask.stages.impute import ImputeSummary, impute
from kompute_dask.stages.ingest import ingest
from kompute_dask.stages.ingest.sources import Source
from kompute_dask.stages.resample import ResampleSummary, require_null_lines, resample
from kompute_dask.stages.scores import NothingToDo, check_correlation
from kompute_dask.stages.testing import require_comparisons

Summary = TypeVar("Summary")

STAGES = ("ingest", "analyse", "associations", "resample", "correlate", "impute", "evaluate", "report")


@dataclass(frozen=True)
class ReleaseSummary:
    """Each stage's summary, or None for one that is in `skipped` with its reason."""

    out: str
    analysis: AnalyseSummary | None
    resampling: ResampleSummary | None
    correlation: CorrelateSummary | None
    imputation: ImputeSummary | None
    evaluation: EvaluateSummary | None
    skipped: dict[str, str]
    written: list[str]

    def lines(self) -> list[str]:
        stages = (self.analysis, self.resampling, self.correlation, self.imputation, self.evaluation)
        return [
            *(line for stage in stages if stage for line in stage.lines() if not line.startswith("Tables:")),
            *(f"Skipped {stage}: {reason}" for stage, reason in self.skipped.items()),
            f"Tables in {self.out}: {', '.join(self.written)}",
            f"Report: {self.out}/report.html",
        ]


class _Chain:
    """Steps past a stage that has nothing to work on or, in a dry run, is still to be done."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.skipped: dict[str, str] = {}
        self.pending: DryRun | None = None

    def attempt(self, stage: str, action: Callable[[], Summary], unless: str | None = None) -> Summary | None:
        try:
            if unless:
                raise NothingToDo(unless)
            return action()
        except NothingToDo as reason:
            self.skipped[stage] = str(reason)
            self.run.skip(stage, str(reason))
        except DryRun as plan:
            self.pending = plan
        return None


def run_release(
    run: Run, sources: Source | Sequence[Source], settings: ChainSettings, report: Callable[[Run], Any]
) -> ReleaseSummary:
    """Ingest, analyse, resample, correlate, impute and evaluate, then call `report`."""
    check_release(run, settings.release)
    check_correlation(run, settings.imputation)
    run.expect(STAGES)
    catalog = ingest(
        run, sources, settings.reading, settings.selection, require=lambda found: _require(found, settings)
    )
    chain = _Chain(run)
    analysis = chain.attempt("analyse", lambda: analyse(run, catalog, settings.testing, settings.release))
    resampling = chain.attempt(
        "resample",
        lambda: resample(run, catalog, settings.testing, settings.resampling),
        unless=None if settings.resampling.repeats else "--repeats is 0.",
    )
    correlation = chain.attempt("correlate", lambda: correlate(run, catalog, settings.correlation))
    if chain.pending:
        raise chain.pending
    imputation = chain.attempt(
        "impute",
        lambda: impute(run, None, settings.imputation),
        unless=_why_not_impute(settings, correlation),
    )
    evaluation = chain.attempt(
        "evaluate",
        lambda: evaluate(run, None, settings.evaluate_settings()),
        unless=_why_not_evaluate(settings, chain),
    )
    if chain.pending:
        raise chain.pending
    written = _tables(run)
    report(run)
    return ReleaseSummary(
        run.out.url, analysis, resampling, correlation, imputation, evaluation, chain.skipped, written
    )


def _require(catalog: SeriesCatalog, settings: ChainSettings) -> None:
    require_comparisons(catalog)
    if settings.resampling.repeats:
        require_null_lines(catalog, settings.resampling)


def _why_not_impute(settings: ChainSettings, correlation: CorrelateSummary | None) -> str | None:
    if settings.imputation.method == "kompute" and not (correlation or settings.imputation.correlation):
        return "--method kompute needs a correlation."
    return None


def _why_not_evaluate(settings: ChainSettings, chain: _Chain) -> str | None:
    if "impute" in chain.skipped:
        return "nothing was imputed."
    return None if settings.evaluation.masks else "--masks is 0."


def _tables(run: Run) -> list[str]:
    headline = ("results", "associations", "false_positives", "correlation.csv", "imputed", "evaluation")
    return list(filter(run.manifest().has, headline))
