"""Relabel controls as mutant lines, test those lines, and count their calls."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kompute_dask.config.analysis import AnalyseSettings, ResampleSettings
from kompute_dask.methods import METHODS
from kompute_dask.stages.resample.rates import histogram, tally, thresholds_for
from kompute_dask.stats.comparisons import Comparisons, Integers
from kompute_dask.stats.outcomes import Status
from kompute_dask.stats.rates import periods_of
from kompute_dask.stats.resampling.colonies import colony_lines
from kompute_dask.stats.resampling.designs import designed_lines
from kompute_dask.stats.resampling.streams import Streams, line_streams, repeat_streams
from kompute_dask.stats.resampling.structured import structured_lines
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
from kompute_dask.storage.lines import SeriesMice, line_keys
from kompute_dask.storage.schemas.results import RESAMPLES
from kompute_dask.storage.schemas.series import SeriesEntry
from kompute_dask.storage.store import Store

_DESIGN = "design"  # the colony_id of such a line


class _NullLines(NamedTuple):
    lines: Comparisons
    names: pa.Table
    repeat: Integers
    streams: Streams


def resample_slices(
    store: Store,
    slices: list[SeriesSlice],
    testing: AnalyseSettings,
    settings: ResampleSettings,
    covariates: Sequence[str],
) -> tuple[pa.Table, pa.Table, pa.Table]:
    """The resamples, their tally and their histogram."""
    draw = _colonies if settings.null == "colonies" else _designed if settings.line_mice else _structured
    tested, repeats, signs, periods = [], [], [], []
    for series_slice, _, mice in read_slices(store, slices):
        null = draw(series_slice, mice, testing, settings)
        lines, sign = null.lines, np.zeros(len(null.repeat), np.int64)
        if settings.effect:
            lines, sign = METHODS[series_slice.entry.method].plant(
                mice.controls, lines, null.streams, settings.effect
            )
        outcome = run_tests(series_slice.entry, mice.controls, lines, testing, in_full=False)
        # An effect can need a second category where the mice have only one.
        categories = pa.concat_arrays([mice.categories, pa.nulls(1, pa.string())])
        tested.append(
            Tested(
                series_slice.entry,
                null.names,
                outcome,
                categories,
                adjusted_for(mice, covariates, testing),
            )
        )
        repeats.append(null.repeat)
        signs.append(sign)
        periods.append(periods_of(lines.mutants.day, lines.start))
    columns = naming_columns(tested) | with_verdicts(outcome_table(tested), testing.alpha)
    resamples = RESAMPLES.table(
        columns | {"repeat": np.concatenate(repeats), "planted_sign": np.concatenate(signs)}
    )
    series = np.repeat(np.arange(len(slices)), list(map(len, repeats)))
    counts = tally(
        resamples, series, np.concatenate(periods), testing.analyses, thresholds_for(testing.alpha)
    )
    return resamples, counts, histogram(resamples, series, testing.analyses)


def _structured(
    series_slice: SeriesSlice, mice: SeriesMice, testing: AnalyseSettings, settings: ResampleSettings
) -> _NullLines:
    """Resample number ``line * repeats + repeat``, for the lines whose real analysis can be made."""
    line, repeat = np.divmod(
        np.arange(series_slice.analyses.start, series_slice.analyses.stop), settings.repeats
    )
    distinct, position = np.unique(line, return_inverse=True)
    keep = _can_be_analysed(series_slice.entry, mice, mice.subset(distinct), testing)[position]
    names = mice.line_names.take(distinct)
    streams = line_streams(settings.seed, series_slice.entry.key, line_keys(names).to_pylist())
    streams = repeat_streams(streams[position[keep]], repeat[keep])
    lines = structured_lines(
        mice.controls, mice.lines, line[keep], streams, empty_days=settings.null == "days"
    )
    return _NullLines(lines, names.take(position[keep]), repeat[keep], streams)


def _colonies(
    series_slice: SeriesSlice, mice: SeriesMice, testing: AnalyseSettings, settings: ResampleSettings
) -> _NullLines:
    """The colonies large enough to be analysed. The catalog's count of them is an upper bound."""
    colonies = np.arange(len(mice.colonies))[series_slice.analyses.start : series_slice.analyses.stop]
    colonies = colonies[
        _can_be_analysed(series_slice.entry, mice, colony_lines(mice.controls, colonies), testing)
    ]
    names = _wild_type_names(mice, mice.colonies.take(colonies))
    streams = line_streams(settings.seed, series_slice.entry.key, line_keys(names).to_pylist())
    return _NullLines(
        colony_lines(mice.controls, colonies), names, np.zeros(len(colonies), np.int64), streams
    )


def _designed(
    series_slice: SeriesSlice, mice: SeriesMice, testing: AnalyseSettings, settings: ResampleSettings
) -> _NullLines:
    """Resample number ``repeat`` of a line with --line-mice and --line-days."""
    assert settings.line_mice
    repeat = np.arange(series_slice.analyses.start, series_slice.analyses.stop)
    streams = repeat_streams(
        line_streams(settings.seed, series_slice.entry.key, [_DESIGN]).repeat(len(repeat)), repeat
    )
    lines = designed_lines(
        mice.controls,
        settings.line_mice,
        settings.line_days or 1,
        streams,
        empty_days=settings.null == "days",
    )
    return _NullLines(lines, _wild_type_names(mice, pa.repeat(_DESIGN, len(repeat))), repeat, streams)


def _wild_type_names(mice: SeriesMice, colonies: pa.Array) -> pa.Table:
    values = dict.fromkeys(mice.line_names.column_names, pa.nulls(len(colonies), pa.string()))
    return pa.table(values | {"colony_id": colonies, "zygosity": pa.repeat("wildtype", len(colonies))})


def _can_be_analysed(
    entry: SeriesEntry, mice: SeriesMice, lines: Comparisons, testing: AnalyseSettings
) -> np.ndarray:
    outcome = run_tests(entry, mice.controls, lines, testing, analyses=(), eligible_for=testing.analyses)
    return outcome["status"] == Status.OK
