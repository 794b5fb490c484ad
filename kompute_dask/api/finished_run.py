"""Read a finished run's tables as DataFrames, and draw its figures."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import pandas as pd

from kompute_dask.config.analysis import AnalyseSettings, ResampleSettings
from kompute_dask.errors import InputError
from kompute_dask.interpret.criteria import Criteria
from kompute_dask.interpret.results import interpreted
from kompute_dask.methods import MIXED_MODEL
from kompute_dask.report import gene as genes
from kompute_dask.report.frames import csv_frame, rows_with
from kompute_dask.report.mice import AnalysisView, views_by_series
from kompute_dask.report.rivals import error_and_power
from kompute_dask.report.sentence import sentence
from kompute_dask.report.verdict import Verdict, verdict_on
from kompute_dask.report.wording import METHOD_TITLES, Row, joined
from kompute_dask.storage.schemas.imputation import (
    CORRELATION_FILE,
    EVALUATION,
    IMPUTED,
    PVCA_FILE,
    SIMILAR_GENES,
)
from kompute_dask.storage.schemas.results import (
    ASSOCIATIONS,
    FALSE_POSITIVES,
    KEY,
    P_HISTOGRAM,
    RESAMPLES,
    RESULTS,
)
from kompute_dask.storage.schemas.studies import REPLICATION
from kompute_dask.storage.stored_run import StoredRun

# matplotlib and Dask are imported by the methods that use them.
if TYPE_CHECKING:
    from kompute_dask.report.plots.canvas import Plot

# A gene's symbol, MGI id or colony; or a row of `results`, `associations`, `call_changes`, `resamples` or
# `rivals`.
Analysis: TypeAlias = str | pd.Series | Mapping[str, Any]


class GeneTables(NamedTuple):
    results: pd.DataFrame  # its analyses, smallest p-value first
    measured: pd.DataFrame  # its measured Z-scores
    imputed: pd.DataFrame  # its other phenotypes, likeliest hit first


class FinishedRun:
    """The output of a run, on disk or S3. Tables are read when asked for, and not kept."""

    def __init__(self, manifest: StoredRun) -> None:
        self.manifest = manifest

    def __repr__(self) -> str:
        return f"FinishedRun({self.manifest.store.url!r}, tables={self.tables})"

    @property
    def tables(self) -> list[str]:
        """The names that `table` takes."""
        paths = (path for stage in self.manifest.stages.values() for path in stage["files"])
        return sorted({path.split("/")[0] for path in paths if path.endswith(".parquet")} - {"work"})

    def table(
        self, name: str, columns: Sequence[str] | None = None, filters: Any = None, *, lazy: bool = False
    ) -> Any:
        """A table, or part of one. `filters` is as in `pandas.read_parquet`: [("p_value", "<", 0.01)].

        With `lazy` it is a Dask DataFrame, which has a partition for each stored part.
        """
        if lazy:
            from kompute_dask.api import lazy_tables
        if name in (CORRELATION_FILE, PVCA_FILE):
            frame = csv_frame(self.manifest, name)
            return lazy_tables.from_frame(frame) if lazy else frame
        if name not in self.tables:
            raise InputError(
                f"{self.manifest.store.url} has no table {name!r}. Run the stage that writes it, or choose "
                f"one of {self.tables}."
            )
        if lazy:
            return lazy_tables.from_run(self.manifest, name, columns, filters)
        return self.manifest.read(name, columns, filters).to_pandas()

    @property
    def results(self) -> pd.DataFrame:
        return self.table(RESULTS.name)

    @property
    def associations(self) -> pd.DataFrame:
        return self.table(ASSOCIATIONS.name)

    @property
    def false_positives(self) -> pd.DataFrame:
        return self.table(FALSE_POSITIVES.name)

    @property
    def imputed(self) -> pd.DataFrame:
        return self.table(IMPUTED.name)

    @property
    def evaluation(self) -> pd.DataFrame:
        return self.table(EVALUATION.name)

    @property
    def correlation(self) -> pd.DataFrame:
        return self.table(CORRELATION_FILE)

    @property
    def pvca(self) -> pd.DataFrame:
        return self.table(PVCA_FILE)

    @property
    def reading(self) -> str:
        """How the input was read, and any warnings about it, as the commands print them."""
        notes = self.manifest.recorded("ingest", "notes")
        return "\n".join([*notes.get("reading", ()), *notes.get("warnings", ())])

    def verdict(self) -> Verdict:
        """Whether the p-values can be trusted, as the report says it."""
        return verdict_on(self.manifest)

    def gene(self, name: str) -> GeneTables:
        """All that is known of a gene, given its symbol, its MGI id or a colony."""
        gene = genes.find_gene(self.manifest, name)
        scores = gene.scores.to_pandas()
        return GeneTables(
            gene.results.select(RESULTS.names).to_pandas(),
            scores[scores["measured"]],
            scores[~scores["measured"]],
        )

    def similar(self, name: str) -> pd.DataFrame:
        """The genes that look most like this one, best first. It is named as in `gene`."""
        symbols = genes.find_gene(self.manifest, name).results["gene_symbol"].drop_null().unique().to_pylist()
        return self.table(SIMILAR_GENES.name, filters=[("gene_symbol", "in", symbols or [name])])

    def mice(self, analysis: Analysis, **choices: str) -> pd.DataFrame:
        """The mice of an analysis, chosen as in `plot_window`, with their window weights.

        A row of `resamples` or `rivals` gives the mice of that resample, as a `test` was given them.
        """
        return self._view(analysis, choices).frame()

    def plot_window(self, analysis: Analysis, **choices: str) -> "Plot":
        """The mice behind a result, given as a row of a table or as a gene.

        Of a gene's analyses, it is the one with the smallest p-value among those that fit the keywords
        `parameter`, `procedure`, `centre`, `colony` and `zygosity`.
        """
        from kompute_dask.report.plots.windows import window_plot

        return window_plot(self._view(analysis, choices))

    def plot_effect(self, analysis: Analysis, **choices: str) -> "Plot":
        """A figure for a paper: controls beside mutants, and their difference. Chosen as in `plot_window`."""
        from kompute_dask.report.plots.groups import effect_plot

        return effect_plot(self._view(analysis, choices))

    def sentence(self, analysis: Analysis, **choices: str) -> str:
        """A result in words for a paper, with its effect, interval and mice. Chosen as in `plot_window`."""
        return sentence(self._result(analysis, choices), self.manifest.testing.alpha)

    def plot_qq(
        self, *, centre: str | None = None, procedure: str | None = None, method: str | None = None
    ) -> "Plot":
        """The resamples' p-values against those expected. `procedure` is an id."""
        from kompute_dask.report.plots.resamples import qq_plot

        place = {"phenotyping_center": centre, "procedure_stable_id": procedure, "method": method}
        return qq_plot(
            rows_with(self.manifest, P_HISTOGRAM.name, place),
            joined(centre, procedure, METHOD_TITLES.get(method or "")),
        )

    def plot_rates(
        self, *, centre: str | None = None, procedure: str | None = None, method: str | None = None
    ) -> "Plot":
        """False positives or power by threshold: overall, or for a method, a centre, a procedure or both."""
        from kompute_dask.report.plots.resamples import rate_plot

        title = joined(centre, procedure, METHOD_TITLES.get(method or ""))
        return rate_plot(self._rates(centre, procedure, method), title)

    def error_and_power(
        self, *, centre: str | None = None, procedure: str | None = None, method: str | None = None
    ) -> pd.DataFrame:
        """Each analysis's false-positive rate, power, and power at an equal rate, in a study of power."""
        return error_and_power(self._rates(centre, procedure, method), self.manifest.study["alpha"])

    def plot_error_and_power(
        self, *, centre: str | None = None, procedure: str | None = None, method: str | None = None
    ) -> "Plot":
        """The table of `error_and_power` as a figure."""
        from kompute_dask.report.plots.side_by_side import power_plot

        table = self.error_and_power(centre=centre, procedure=procedure, method=method)
        return power_plot(table, joined(centre, procedure, METHOD_TITLES.get(method or "")))

    def plot_replication(self, between: str = "halves", *, method: str = MIXED_MODEL.name) -> "Plot":
        """How often each analysis's findings recur, between `halves` or between `centres`."""
        from kompute_dask.report.plots.side_by_side import replication_plot

        rows = rows_with(self.manifest, REPLICATION.name, {"between": between, "method": method})
        return replication_plot(rows, f"Replication between {between}")

    def plot_correlation(self) -> "Plot":
        """The controls' correlation as a heat map."""
        from kompute_dask.report.plots.imputation import correlation_plot

        return correlation_plot(self.manifest)

    def plot_pvca(self) -> "Plot":
        """The shares of variance before and after ComBat."""
        from kompute_dask.report.plots.imputation import pvca_plot

        return pvca_plot(self.pvca)

    def plot_reliability(self, of: str = "info", *, design: str | None = None) -> "Plot":
        """Whether `info` or `hit_probability` came true on hidden cells; by default in the first design."""
        from kompute_dask.report.plots.imputation import reliability_plot

        return reliability_plot(self.manifest, of, design)

    def _view(self, analysis: Analysis, choices: Mapping[str, str]) -> AnalysisView:
        result, redraw = self._result(analysis, choices), None
        if "repeat" in result:
            from kompute_dask.stages.resample.draws import redrawn

            testing = self.manifest.settings_of(AnalyseSettings, "resample")
            settings = self.manifest.settings_of(ResampleSettings, "resample")
            redraw = partial(redrawn, resample=result, testing=testing, settings=settings)
        return next(views_by_series(self.manifest, [result], redraw))[0].analysis(result)

    def _rates(self, centre: str | None, procedure: str | None, method: str | None) -> pd.DataFrame:
        if method and (procedure or centre is not None):
            raise InputError("Rates are kept for a method, or for a centre, a procedure or both.")
        level = "method" if method else "overall" if centre is None else "centre"
        if procedure:
            level = "pooled_procedure" if centre is None else "procedure"
        place = {"phenotyping_center": centre, "procedure_stable_id": procedure, "method": method}
        return rows_with(self.manifest, FALSE_POSITIVES.name, {"level": level} | place)

    def _result(self, analysis: Analysis, choices: Mapping[str, str]) -> Row:
        if isinstance(analysis, str):
            gene = genes.find_gene(self.manifest, analysis)
            results = genes.narrow(gene, {choice: [value] for choice, value in choices.items()}).results
        else:
            table, key = (RESAMPLES, [*KEY, "repeat"]) if "repeat" in analysis else (RESULTS, KEY)
            results = self.manifest.read(table.name, filters=[(name, "=", analysis[name]) for name in key])
            results = interpreted(results, Criteria.of(self.manifest))
        if not (chosen := genes.with_mice(results)[:1].to_pylist()):
            raise InputError(f"{self.manifest.store.url} has no such analysis with mice to show.")
        return chosen[0]
