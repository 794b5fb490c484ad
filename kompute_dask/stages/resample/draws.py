"""Draw the controls that pose as each resample. A draw follows from the settings, so it can be repeated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.config.analysis import AnalyseSettings, ResampleSettings
from kompute_dask.methods import METHODS
from kompute_dask.stats.comparisons import Comparisons, Integers, Mice, owners, real_lines
from kompute_dask.stats.outcomes import Status
from kompute_dask.stats.resampling.colonies import colony_lines
from kompute_dask.stats.resampling.designs import designed_lines
from kompute_dask.stats.resampling.streams import Streams, line_streams, repeat_streams
from kompute_dask.stats.resampling.structured import structured_lines
from kompute_dask.steps.comparisons.outcomes import run_tests
from kompute_dask.steps.comparisons.slices import SeriesSlice
from kompute_dask.storage.lines import LINE_KEY, SeriesMice, line_keys
from kompute_dask.storage.schemas.series import SERIES_KEY, SeriesEntry
from kompute_dask.storage.schemas.studies import DRAWS

_DESIGN = "design"  # the colony_id of such a line
_UNSEEN_CATEGORY = "(other)"  # where an effect is planted, and all mice have one category

_Drawn = tuple[Comparisons, pa.Table, Integers, Streams]


@dataclass(frozen=True)
class Draws:
    """Some resamples of one series."""

    null: Comparisons
    lines: Comparisons  # the same, with any planted effect
    sign: Integers
    source: Integers  # the control behind each mutant
    names: pa.Table
    repeat: Integers
    categories: pa.Array


def draw(
    series_slice: SeriesSlice, mice: SeriesMice, testing: AnalyseSettings, settings: ResampleSettings
) -> Draws:
    kind = _colonies if settings.null == "colonies" else _designed if settings.line_mice else _structured
    # No draw looks at a value, so each mouse can carry its number there.
    numbered = mice.controls._replace(value=np.arange(len(mice.controls.day), dtype=float))
    null, names, repeat, streams = kind(series_slice, mice, numbered, testing, settings)
    source = null.mutants.value.astype(np.int64)
    lines = null = null._replace(mutants=null.mutants._replace(value=mice.controls.value[source]))
    sign, categories = np.zeros(len(repeat), np.int64), mice.categories
    if settings.effect:
        lines, sign = METHODS[series_slice.entry.method].plant(mice.controls, null, streams, settings.effect)
        if len(categories) == 1:
            categories = pa.concat_arrays([categories, pa.array([_UNSEEN_CATEGORY])])
    return Draws(null, lines, sign, source, names, repeat, categories)


def redrawn(
    entry: SeriesEntry,
    mice: SeriesMice,
    *,
    resample: Mapping[str, Any],
    testing: AnalyseSettings,
    settings: ResampleSettings,
) -> SeriesMice:
    """The series as one row of `resamples` saw it: the posing mice are its only line."""
    number = resample["repeat"]
    if settings.null == "colonies":
        number = pc.index(mice.colonies, resample["colony_id"]).as_py()
    elif not settings.line_mice:
        key = line_keys(pa.table({name: [resample[name]] for name in LINE_KEY}))[0]
        number += settings.repeats * pc.index(line_keys(mice.line_names), key).as_py()
    drawn = draw(SeriesSlice(entry, range(number, number + 1)), mice, testing, settings)
    kept = np.delete(np.arange(len(mice.control_rows)), drawn.lines.left_out)
    return replace(
        mice,
        controls=mice.controls.take(kept),
        lines=real_lines(drawn.lines.mutants, drawn.lines.start),
        line_names=drawn.names,
        categories=drawn.categories,
        control_rows=mice.control_rows[kept],
        mutant_rows=mice.control_rows[drawn.source],
    )


def draws_table(entry: SeriesEntry, rows: pa.Table, mice: SeriesMice, drawn: Draws) -> pa.Table:
    """The rows of `draws`: for each resample its mutants, and then any other controls that it leaves out."""
    lines, size = drawn.lines, len(mice.control_rows)
    posing, absent = owners(lines.start), owners(lines.left_out_start)
    is_other = ~np.isin(absent * size + lines.left_out, posing * size + drawn.source)
    others = lines.left_out[is_other]
    order = np.argsort(owner := np.append(posing, absent[is_other]), stable=True)
    taken = Mice._make(map(np.concatenate, zip(lines.mutants, mice.controls.take(others), strict=True)))
    taken, row = taken.take(order), mice.control_rows[np.append(drawn.source, others)[order]]
    columns: dict[str, Any] = {
        name: pa.repeat(value, len(row)) for name, value in zip(SERIES_KEY, entry.key, strict=True)
    }
    if len(drawn.categories):
        columns["category"] = drawn.categories.take(taken.value.astype(np.int64))
    else:
        columns["value"] = taken.value
    return DRAWS.table(
        columns
        | {name: drawn.names[name].take(owner[order]) for name in LINE_KEY}
        | {
            "repeat": drawn.repeat[owner[order]],
            "series_id": np.full(len(row), entry.series_id),
            "row": row,
            "mouse_id": rows["mouse_id"].take(row),
            "is_mutant": order < len(posing),
            "day": taken.day,
            "sex": pa.array(["female", "male"]).take(taken.sex),
            "body_weight": taken.weight,
        }
    )


def _structured(
    series_slice: SeriesSlice,
    mice: SeriesMice,
    controls: Mice,
    testing: AnalyseSettings,
    settings: ResampleSettings,
) -> _Drawn:
    """Resample number ``line * repeats + repeat``, for the lines whose real analysis can be made."""
    line, repeat = np.divmod(
        np.arange(series_slice.analyses.start, series_slice.analyses.stop), settings.repeats
    )
    distinct, position = np.unique(line, return_inverse=True)
    keep = _can_be_analysed(series_slice.entry, mice, mice.subset(distinct), testing)[position]
    names = mice.line_names.take(distinct)
    streams = _streams(series_slice, line_keys(names).to_pylist(), settings)
    streams = repeat_streams(streams[position[keep]], repeat[keep])
    lines = structured_lines(controls, mice.lines, line[keep], streams, empty_days=settings.null == "days")
    return lines, names.take(position[keep]), repeat[keep], streams


def _colonies(
    series_slice: SeriesSlice,
    mice: SeriesMice,
    controls: Mice,
    testing: AnalyseSettings,
    settings: ResampleSettings,
) -> _Drawn:
    """The colonies large enough to be analysed. The catalog's count of them is an upper bound."""
    colonies = np.arange(len(mice.colonies))[series_slice.analyses.start : series_slice.analyses.stop]
    colonies = colonies[
        _can_be_analysed(series_slice.entry, mice, colony_lines(mice.controls, colonies), testing)
    ]
    names = _wild_type_names(mice, mice.colonies.take(colonies))
    streams = _streams(series_slice, line_keys(names).to_pylist(), settings)
    return colony_lines(controls, colonies), names, np.zeros(len(colonies), np.int64), streams


def _designed(
    series_slice: SeriesSlice,
    mice: SeriesMice,
    controls: Mice,
    _: AnalyseSettings,
    settings: ResampleSettings,
) -> _Drawn:
    """Resample number ``repeat`` of a line with --line-mice and --line-days."""
    assert settings.line_mice
    repeat = np.arange(series_slice.analyses.start, series_slice.analyses.stop)
    streams = repeat_streams(_streams(series_slice, [_DESIGN], settings).repeat(len(repeat)), repeat)
    lines = designed_lines(
        controls, settings.line_mice, settings.line_days or 1, streams, empty_days=settings.null == "days"
    )
    return lines, _wild_type_names(mice, pa.repeat(_DESIGN, len(repeat))), repeat, streams


def _streams(series_slice: SeriesSlice, keys: Sequence[str], settings: ResampleSettings) -> Streams:
    return line_streams(settings.seed, series_slice.entry.key, keys)


def _wild_type_names(mice: SeriesMice, colonies: pa.Array) -> pa.Table:
    values = dict.fromkeys(mice.line_names.column_names, pa.nulls(len(colonies), pa.string()))
    return pa.table(values | {"colony_id": colonies, "zygosity": pa.repeat("wildtype", len(colonies))})


def _can_be_analysed(
    entry: SeriesEntry, mice: SeriesMice, lines: Comparisons, testing: AnalyseSettings
) -> np.ndarray:
    outcome = run_tests(entry, mice.controls, lines, testing, analyses=(), eligible_for=testing.analyses)
    return outcome["status"] == Status.OK
