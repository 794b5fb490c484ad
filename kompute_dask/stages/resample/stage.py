"""Plan and run the steps of `resample`: test lines made of controls, then sum their rates."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from kompute_dask.config.analysis import AnalyseSettings, ResampleSettings
from kompute_dask.config.job import Job
from kompute_dask.config.studies import DrawSettings
from kompute_dask.engine import ActiveRun, Output, Step, StepRecord, Unit, part_name
from kompute_dask.errors import InputError, NothingToDo
from kompute_dask.methods import METHODS
from kompute_dask.stages.definition import SERIES_STEP, Detail
from kompute_dask.stages.resample import rates as false_positives
from kompute_dask.steps.comparisons.outcomes import require_comparisons, status_counts, unmade_reasons
from kompute_dask.steps.comparisons.slices import SeriesSlice, plan_slices, unit_memory, unit_seconds
from kompute_dask.steps.rivals import functions
from kompute_dask.steps.rivals.functions import Rival
from kompute_dask.steps.rivals.running import merged_endings, tell_endings
from kompute_dask.storage.schemas.results import FALSE_POSITIVES, P_HISTOGRAM, RESAMPLES
from kompute_dask.storage.schemas.series import SeriesCatalog, SeriesEntry
from kompute_dask.storage.schemas.studies import DRAWS, RIVALS
from kompute_dask.storage.store import Store

_NO_COLONIES = (
    "--null colonies needs controls from real colonies with at least --min-mice mice, and no series has "
    "any ('baseline', 'unknown' and a colony that holds most controls do not count). "
    "Give the controls' colony_id, or use --null structured or --null days."
)
_PARTS_AT_ONCE = 64

check = functions.check_rivals


def require(catalog: SeriesCatalog, job: Job) -> None:
    """Refuse an input from which no line can be made. Colonies and designs need no mutants."""
    settings = job.settings(ResampleSettings)
    if settings.null != "colonies" and not settings.line_mice:
        require_comparisons(catalog)
    elif settings.null == "colonies" and not any(_count(entry, settings) for entry in catalog):
        raise InputError(_NO_COLONIES)
    if settings.line_mice:
        _require_design(catalog, settings, job.settings(AnalyseSettings).min_mice)


def _require_design(catalog: SeriesCatalog, settings: ResampleSettings, min_mice: int) -> None:
    assert settings.line_mice
    if not settings.line_days and any(entry.time_axis != "none" for entry in catalog):
        raise InputError(
            "These mice have dates or batches, so give both --line-mice and --line-days: "
            "a line tested on more days has more power."
        )
    spare = (
        entry.n_controls - (METHODS[entry.method].least_mice_for_hearing or min_mice) for entry in catalog
    )
    if len(catalog) and max(spare) < settings.line_mice:
        raise InputError(
            f"{'Power' if settings.effect else 'False positives'} could not be measured: it takes at least "
            f"{settings.line_mice + min_mice:,} controls, {settings.line_mice:,} to pose as the line and "
            f"{min_mice:,} (--min-mice) to compare them with, and no parameter has more than "
            f"{max(entry.n_controls for entry in catalog):,}. Add controls, or lower --line-mice."
        )


def perform(run: ActiveRun, job: Job, catalog: SeriesCatalog) -> list[str]:
    testing, settings = job.settings(AnalyseSettings), job.settings(ResampleSettings)
    plan = plan_slices(catalog, lambda entry: _count(entry, settings))
    if not plan[0]:
        raise NothingToDo("There are no measurements of mice to resample.")
    parts = {part_name(index): slices for index, slices in enumerate(plan)}
    record = _draw_and_test(run, parts, testing, settings, catalog.covariates, functions.rivals_of(job))
    if endings := merged_endings(receipt.data or {} for receipt in record.receipts):
        run.note(record.plan.name, rivals=endings)
    if job.settings(DrawSettings).save_draws:
        units = [
            Unit(part, _save_draws, (run.store, part, slices, testing, settings), 0.1, unit_memory(slices))
            for part, slices in parts.items()
        ]
        run.execute(Step("save-draws", {}, units, after=("test-null-lines",)))
    thresholds = false_positives.thresholds_for(testing.alpha)
    units = _rate_units(parts, thresholds, is_power=settings.effect > 0)
    run.execute(Step("sum-rates", {}, units, after=("test-null-lines",)))
    return _summary(record.counts, testing, settings) + tell_endings(endings)


def _summary(counts: Mapping[str, int], testing: AnalyseSettings, settings: ResampleSettings) -> list[str]:
    how = f"{settings.repeats:,} for each analysis"
    if settings.null == "colonies":
        how = "each wild-type colony once; --repeats does not apply"
    if settings.line_mice:
        how = f"{settings.repeats:,} for each series"
    lines = [f"Resamples: {counts['resamples']:,} groups of controls posed as mutant lines ({how})."]
    if unmade := unmade_reasons(counts, testing).replace("_", " "):
        lines.append(Detail(f"Not analysable, and so not counted: {unmade}."))
    return lines


def _count(entry: SeriesEntry, settings: ResampleSettings) -> int:
    if settings.null == "colonies":
        return entry.n_control_colonies
    return settings.repeats * (min(entry.n_controls, 1) if settings.line_mice else entry.n_lines)


def _draw_and_test(
    run: ActiveRun,
    parts: Mapping[str, list[SeriesSlice]],
    testing: AnalyseSettings,
    settings: ResampleSettings,
    covariates: Sequence[str],
    rivals: Sequence[Rival],
) -> StepRecord:
    def seconds(slices: list[SeriesSlice]) -> float:
        calls = len(rivals) * sum(len(series_slice.analyses) for series_slice in slices)
        return (unit_seconds(slices) + functions.SECONDS * calls) * (2 if settings.effect else 1)

    units = [
        Unit(
            part,
            _resample_part,
            (run.store, part, slices, testing, settings, covariates, rivals),
            seconds(slices),
            unit_memory(slices),
        )
        for part, slices in parts.items()
    ]
    is_colonies = settings.null == "colonies"
    # Only the workers can tell whether any colony is large enough; earlier resamples must outlive a no.
    with run.transaction() if is_colonies else contextlib.nullcontext():
        identity = {"settings": [testing, settings], "rivals": functions.identity_of(rivals)}
        record = run.execute(Step("test-null-lines", identity, units, after=(SERIES_STEP,)))
        if is_colonies and not record.counts["resamples"]:
            raise InputError(_NO_COLONIES)
    return record


def _resample_part(
    _: Store,
    series: Store,
    part: str,
    slices: list[SeriesSlice],
    testing: AnalyseSettings,
    settings: ResampleSettings,
    covariates: Sequence[str],
    rivals: Sequence[Rival],
) -> Output:
    # Imported here, so that only workers load the compiler.
    from kompute_dask.stages.resample.null_lines import resample_slices

    found = resample_slices(series, slices, testing, settings, covariates, rivals)
    files = {
        f"{RESAMPLES.name}/{part}.parquet": found.resamples,
        _tally_path(part): found.tally,
        _histogram_path(part): found.histogram,
    }
    if rivals:
        files[f"{RIVALS.name}/{part}.parquet"] = found.rivals
    if found.bins is not None:
        files[_bins_path(part)] = found.bins
    counts = {"resamples": len(found.resamples), **status_counts(found.resamples)}
    return Output(files, counts, data=found.endings or None)


def _save_draws(
    _: Store,
    series: Store,
    part: str,
    slices: list[SeriesSlice],
    testing: AnalyseSettings,
    settings: ResampleSettings,
) -> Output:
    from kompute_dask.stages.resample.null_lines import draws_of_slices

    return Output({f"{DRAWS.name}/{part}.parquet": draws_of_slices(series, slices, testing, settings)})


def _bins_path(part: str) -> str:
    return f"work/bins/{part}.parquet"


def _tally_path(part: str) -> str:
    return f"work/tallies/{part}.parquet"


def _histogram_path(part: str) -> str:
    return f"work/histograms/{part}.parquet"


def _rate_units(
    parts: Mapping[str, list[SeriesSlice]], thresholds: Sequence[float], *, is_power: bool
) -> list[Unit]:
    """One unit for the whole study, then one for each centre."""
    by_centre = defaultdict(list)
    for part, slices in parts.items():
        for centre in {series_slice.entry.phenotyping_center for series_slice in slices}:
            by_centre[centre].append(part)
    units = [
        Unit(
            part_name(0), _overall_rates, (part_name(0), list(parts), thresholds, is_power), 0.01 * len(parts)
        )
    ]
    for index, (centre, sources) in enumerate(sorted(by_centre.items()), 1):
        args = (part_name(index), centre, sources, thresholds, is_power)
        units.append(Unit(part_name(index), _centre_rates, args, 0.01 * len(sources)))
    return units


def _overall_rates(
    store: Store, part: str, sources: list[str], thresholds: list[float], is_power: bool
) -> Output:
    tallies = _summed(store, _tally_path, sources)
    bins = _summed(store, _bins_path, sources) if is_power else None
    levels = ("overall", "method", "pooled_procedure")
    rates = (false_positives.rates(tallies, bins, level, thresholds) for level in levels)
    return Output({f"{FALSE_POSITIVES.name}/{part}.parquet": pa.concat_tables(rates)})


def _summed(store: Store, path: Callable[[str], str], sources: list[str], filters: Any = None) -> pa.Table:
    """The parts' counts without their parameters, added up a few parts at a time to save memory."""
    total: list[pa.Table] = []
    for start in range(0, len(sources), _PARTS_AT_ONCE):
        parts = _read_each(store, path, sources[start : start + _PARTS_AT_ONCE], filters)
        total += [false_positives.over_parameters(pa.concat_tables(parts))]
    return false_positives.over_parameters(pa.concat_tables(total))


def _read_each(store: Store, path: Callable[[str], str], sources: list[str], filters: Any) -> list[pa.Table]:
    return store.each(lambda source: store.read_table(path(source), filters=filters), sources)


def _centre_rates(
    store: Store, part: str, centre: str, sources: list[str], thresholds: list[float], is_power: bool
) -> Output:
    here = [(false_positives.CENTRE, "=", centre)]
    tallies = pa.concat_tables(_read_each(store, _tally_path, sources, here))
    bins = _summed(store, _bins_path, sources, here) if is_power else None
    levels = ("centre", "procedure", "parameter")
    rates = (false_positives.rates(tallies, bins, level, thresholds) for level in levels)
    histograms = _read_each(store, _histogram_path, sources, here)
    return Output(
        {
            f"{FALSE_POSITIVES.name}/{part}.parquet": pa.concat_tables(rates),
            f"{P_HISTOGRAM.name}/{part}.parquet": false_positives.merge_histograms(histograms),
        }
    )
