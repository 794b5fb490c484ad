"""Test the resamples of some slices, by our analyses and the rivals, and count their calls."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kompute_dask.config.analysis import AnalyseSettings, ResampleSettings
from kompute_dask.stages.resample import rates
from kompute_dask.stages.resample.draws import draw, draws_table
from kompute_dask.stats.rates import periods_of
from kompute_dask.steps.comparisons.outcomes import (
    Tested,
    adjusted_for,
    naming_columns,
    outcome_table,
    read_slices,
    run_tests,
    with_verdicts,
)
from kompute_dask.steps.comparisons.slices import SeriesSlice
from kompute_dask.steps.rivals.functions import Rival
from kompute_dask.steps.rivals.p_values import p_values_of
from kompute_dask.steps.rivals.running import STATUSES, Endings, RivalOutcome, RivalRunner
from kompute_dask.storage.schemas.results import KEY, RESAMPLES
from kompute_dask.storage.schemas.studies import DRAWS, RIVALS
from kompute_dask.storage.store import Store


class Resampled(NamedTuple):
    resamples: pa.Table
    rivals: pa.Table
    endings: Endings
    tally: pa.Table
    histogram: pa.Table
    bins: pa.Table | None


def resample_slices(
    store: Store,
    slices: list[SeriesSlice],
    testing: AnalyseSettings,
    settings: ResampleSettings,
    covariates: Sequence[str],
    rivals: Sequence[Rival],
) -> Resampled:
    """With an effect, each draw is also tested without it. Only the counts of that are kept."""
    states = [False, True] if settings.effect else [False]
    tested: dict[bool, list[Tested]] = {is_planted: [] for is_planted in states}
    runners = {is_planted: RivalRunner(rivals, testing.min_mice) for is_planted in states}
    repeats, signs, periods = [], [], []
    for series_slice, rows, mice in read_slices(store, slices):
        entry, drawn = series_slice.entry, draw(series_slice, mice, testing, settings)
        ids = rows["mouse_id"].take(np.append(mice.control_rows, mice.control_rows[drawn.source]))
        adjusted = adjusted_for(mice, covariates, testing)
        for is_planted, lines in zip(states, (drawn.null, drawn.lines), strict=False):
            outcome = run_tests(entry, mice.controls, lines, testing, in_full=False)
            tested[is_planted].append(Tested(entry, drawn.names, outcome, drawn.categories, adjusted))
            runners[is_planted].run(entry, mice.controls, lines, ids, drawn.categories.to_pylist())
        repeats.append(drawn.repeat)
        signs.append(drawn.sign)
        periods.append(periods_of(drawn.lines.mutants.day, drawn.lines.start))
    names = naming_columns(tested[False]) | {
        "repeat": np.concatenate(repeats),
        "planted_sign": np.concatenate(signs),
    }
    series, period = np.repeat(np.arange(len(slices)), list(map(len, repeats))), np.concatenate(periods)
    tallies, bins = [], []
    for is_planted, runner in runners.items():
        resamples = RESAMPLES.table(names | with_verdicts(outcome_table(tested[is_planted]), testing.alpha))
        p_values = p_values_of(resamples, testing.analyses, outcomes := runner.outcomes())
        cells = rates.PeriodCells(resamples, series, period, is_planted)
        tallies.append(cells.tally(p_values, rates.thresholds_for(testing.alpha)))
        bins += [cells.bins(p_values)] if settings.effect else []
    return Resampled(
        resamples,
        _rival_table(resamples, outcomes),
        runner.endings(),
        pa.concat_tables(tallies),
        rates.histogram(resamples, series, p_values),
        pa.concat_tables(bins) if bins else None,
    )


def _rival_table(resamples: pa.Table, outcomes: Sequence[RivalOutcome]) -> pa.Table:
    tables = [RIVALS.arrow.empty_table()]
    for rival, status, p in outcomes:
        ran = status >= 0
        columns = {name: resamples[name].filter(ran) for name in (*KEY, "repeat", "method")}
        columns |= dict(zip(("p_value", "female_p", "male_p"), p[ran].T, strict=True))
        named = {
            "analysis": pa.repeat(rival.name, int(ran.sum())),
            "status": pa.array(STATUSES).take(status[ran]),
        }
        tables.append(RIVALS.table(columns | named))
    return pa.concat_tables(tables)


def draws_of_slices(
    store: Store, slices: list[SeriesSlice], testing: AnalyseSettings, settings: ResampleSettings
) -> pa.Table:
    tables = (
        draws_table(series_slice.entry, rows, mice, draw(series_slice, mice, testing, settings))
        for series_slice, rows, mice in read_slices(store, slices)
    )
    return pa.concat_tables([DRAWS.arrow.empty_table(), *tables])
