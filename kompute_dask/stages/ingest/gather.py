"""Build one part of `series/`: collect its rows from every chunk, clean them and write its files."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.engine import Output
from kompute_dask.readers.observations.schema import Kind
from kompute_dask.readers.tables.groups import order_by
from kompute_dask.stages.ingest import tables
from kompute_dask.stages.ingest.courses import summarise_courses, with_summary_names
from kompute_dask.stages.ingest.duplicates import conflicting_parameters, one_row_per_mouse
from kompute_dask.stages.ingest.faulty_days import MovedDay, find_moved_days
from kompute_dask.stages.ingest.group_counts import count_groups
from kompute_dask.stages.ingest.rows import SeriesRows, harmonise, of_colonies, of_one_kind, without_dashes
from kompute_dask.stages.ingest.spill import Stretch
from kompute_dask.stages.ingest.time_axis import DATES, set_time_axes
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import RowCounts


def gather(
    store: Store,
    name: str,
    series: pa.Table,
    stretches: Sequence[Stretch],
    colonies: frozenset[str] | None,
    set_aside_before: Mapping[str, int],
    findings: Mapping[str, Any],
) -> Output:
    """Write the part that holds `series`, which are rows of a `SeriesIndex`. `findings` go in the receipt."""
    rows = _read(store, series, stretches)
    n_read = np.count_nonzero(rows["kind"] != Kind.WEIGHING) + sum(set_aside_before.values())
    # Days are judged from all mice, so that selecting a gene cannot change its result.
    moved = None if colonies is None else _moved_days(rows, series)
    mice, curves, conflicts, series, axes, n_used = _cleaned(rows, series, colonies)
    del rows
    moved = list(find_moved_days(mice, series, axes)) if moved is None else moved
    set_aside = mice.set_aside + Counter(set_aside_before)
    conflicting = conflicting_parameters(conflicts, mice, series)
    return Output(
        tables.files(name, series, axes, mice, curves, conflicts),
        {"series": int(np.count_nonzero(np.bincount(mice["series"]))), "conflicting_rows": len(conflicts)},
        RowCounts(int(n_read), n_used, set_aside),
        data={
            **findings,
            "groups": count_groups(mice, series),
            "conflicts": conflicting,
            "moved_days": moved,
        },
    )


def judge_unselected(store: Store, series: pa.Table, stretches: Sequence[Stretch]) -> Output:
    """Judge the days of parameters that were not selected, as evidence about their procedure's others."""
    return Output(data={"moved_days": _moved_days(_read(store, series, stretches), series)})


class _Part(NamedTuple):
    mice: SeriesRows
    curves: SeriesRows
    conflicts: SeriesRows
    series: pa.Table  # with the summaries of time courses named
    axes: np.ndarray
    n_used: int


def _read(store: Store, series: pa.Table, stretches: Sequence[Stretch]) -> SeriesRows:
    parts = store.each(lambda stretch: _own_rows(stretch.read(store), series), stretches)
    return SeriesRows.of(pa.concat_tables(parts, promote_options="default"))


def _moved_days(rows: SeriesRows, series: pa.Table) -> list[MovedDay]:
    part = _cleaned(replace(rows, columns=dict(rows.columns), set_aside=Counter()), series, None)
    return list(find_moved_days(part.mice, part.series, part.axes))


def _cleaned(rows: SeriesRows, series: pa.Table, colonies: frozenset[str] | None) -> _Part:
    axes = np.full(len(series), DATES)
    weighings, mice = rows.split(rows["kind"] == Kind.WEIGHING)
    mice, conflicts = one_row_per_mouse(of_one_kind(_screened(mice, axes, colonies)), series)
    points, mice = mice.split(mice["kind"] == Kind.TIME_SERIES)
    n_used, curves, summaries = len(mice), points, {}
    if len(points):
        courses = summarise_courses(points)
        n_used, curves, summaries = n_used + courses.n_used, courses.curves, courses.names
        mice, conflicts = mice.joined(courses.summaries), conflicts.joined(courses.conflicts)
    if len(weighings):
        # Derived body weights do not count as input rows.
        weighings = _on_first_day(_screened(replace(weighings, set_aside=Counter()), axes, colonies))
        mice = mice.joined(one_row_per_mouse(weighings, series)[0])
    axes = axes[np.arange(len(series)) - series["summary"].to_numpy()]
    return _Part(
        mice.in_final_order(), curves, conflicts, with_summary_names(series, summaries), axes, n_used
    )


def _own_rows(rows: pa.Table, series: pa.Table) -> pa.Table:
    """Number the series from 0, and drop those in between that were not selected."""
    place = pc.index_in(rows["series"], series["series"])
    rows = rows.drop_columns("series").append_column("series", place)
    return rows.filter(place.is_valid()) if place.null_count else rows


def _screened(mice: SeriesRows, axes: np.ndarray, colonies: frozenset[str] | None) -> SeriesRows:
    mice = without_dashes(mice)
    harmonise(mice)
    mice = set_time_axes(mice, axes)
    return mice if colonies is None else of_colonies(mice, colonies)


def _on_first_day(weighings: SeriesRows) -> SeriesRows:
    """Each mouse's weights on its first day. A mean over days would be higher for mice that stay longer."""
    weighings = weighings.take(order_by(weighings["series"], weighings["mouse_id"], weighings["day"]))
    is_first = weighings.changes(["series", "mouse_id"])
    first_day = weighings["day"][is_first][np.cumsum(is_first) - 1]
    return weighings.take(weighings["day"] == first_day)
