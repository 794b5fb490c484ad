"""Encode the output files of one part: its series, their catalog, curves and conflicts."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from kompute_dask.engine.plan import Content
from kompute_dask.methods import method_for
from kompute_dask.readers.observations.schema import CONTROL, MUTANT, Kind
from kompute_dask.readers.tables.groups import group_rows, runs_within
from kompute_dask.stages.ingest.parquet_writer import parquet
from kompute_dask.stages.ingest.rows import SeriesRows
from kompute_dask.stages.ingest.time_axis import TIME_AXES
from kompute_dask.stats.time_courses.summaries import SUMMARIES
from kompute_dask.storage.schemas import series as schemas
from kompute_dask.storage.schemas.schema import TableSchema
from kompute_dask.storage.schemas.series import CATALOG, CONFLICTS, POINT, SERIES, SERIES_KEY, SERIES_NAMES

# Small series share a row group, which keeps the file's footer, read on every access, small.
GROUP_ROWS = 32_768


def files(
    name: str, series: pa.Table, axes: np.ndarray, mice: SeriesRows, curves: SeriesRows, conflicts: SeriesRows
) -> dict[str, Content]:
    path = f"{SERIES.name}/{name}.parquet"
    sizes = np.bincount(mice["series"], minlength=len(series))
    groups, places = _row_groups(sizes)
    n_points = np.bincount(curves["series"], minlength=len(series))
    described = _describe(mice, series, n_points) | {"time_axis": pa.array(TIME_AXES).take(axes)}
    catalog = CATALOG.table(described | places | {"path": [path] * len(series)})
    contents: dict[str, Content] = {
        path: _encoded(SERIES, mice, series, groups),
        schemas.file_order_path(path): _encoded(schemas.FILE_ORDER, mice, series, groups),
        f"{CATALOG.name}/{name}.parquet": catalog.filter(sizes > 0),
        f"{CONFLICTS.name}/{name}.parquet": _conflicts(conflicts, series),
    }
    if len(curves):
        lengths = n_points[n_points > 0]
        courses = zip(np.cumsum(lengths) - lengths, lengths, strict=True)
        contents[schemas.curves_path(path)] = _encoded(schemas.CURVES, curves, series, courses)
    return contents


def _encoded(
    schema: TableSchema, rows: SeriesRows, series: pa.Table, groups: Iterable[tuple[int, int]]
) -> bytes:
    ids = series["series_id"].to_numpy().astype(np.int32)
    columns = rows.columns_of(schema, series_id=pa.array(ids.take(rows["series"])))
    # Without Arrow's own schema, labels are read back as plain text.
    return parquet(columns, groups, compression="zstd", store_schema=False, write_statistics=["series_id"])


def _row_groups(sizes: np.ndarray) -> tuple[list[tuple[int, int]], dict[str, np.ndarray]]:
    """The start and length of each row group, and where each series is in them."""
    starts = np.cumsum(sizes) - sizes
    filled = np.flatnonzero(sizes)
    row_group, first_row = np.zeros_like(sizes), np.zeros_like(sizes)
    groups: list[tuple[int, int]] = []
    for run in runs_within(sizes[filled].tolist(), GROUP_ROWS):
        members = filled[run]
        row_group[members], first_row[members] = len(groups), starts[members] - starts[members[0]]
        groups.append((starts[members[0]], sizes[members].sum()))
    return groups or [(0, 0)], {"row_group": row_group, "first_row": first_row}


def _describe(mice: SeriesRows, series: pa.Table, n_points: np.ndarray) -> dict[str, Any]:
    starts = np.searchsorted(mice["series"], np.arange(len(series) + 1))

    def count(rows: np.ndarray, *distinct: str) -> np.ndarray:
        """The rows in each series, or their distinct combinations of some columns."""
        places = np.flatnonzero(rows)
        if distinct:
            places = places[group_rows(mice[name].take(places) for name in ("series", *distinct))[1]]
        return np.diff(np.searchsorted(places, starts))

    is_control, is_mutant, is_dated = mice["group"] == CONTROL, mice["group"] == MUTANT, mice.is_dated
    has_colony = mice["colony_id"] != mice.null("colony_id")
    summary = series["summary"].to_numpy()
    course = np.arange(len(series)) - summary
    is_summary = n_points[course] > 0
    is_reference_range = series["is_reference_range"].to_numpy() & ~is_summary
    methods = map(method_for, count(mice["kind"] == Kind.CATEGORICAL), is_reference_range)
    is_point = (summary >= len(SUMMARIES)) & (np.diff(starts) > 0)
    return {name: series[name] for name in ("series_id", *SERIES_KEY, *SERIES_NAMES, "is_body_weight")} | {
        "method": [method.name for method in methods],
        "n_controls": count(is_control & is_dated),
        "n_undated_controls": count(is_control & ~is_dated),
        "n_mutants": count(is_mutant),
        "n_lines": count(is_mutant, "colony_id", "zygosity"),
        "n_days": count(is_dated & mice.changes(["series", "day"])),
        "n_control_colonies": count(is_control & is_dated & has_colony, "colony_id"),
        "summary": pa.array([*SUMMARIES, POINT]).take(
            pa.array(np.minimum(summary, len(SUMMARIES)), mask=~is_summary)
        ),
        "course_points": pa.array(np.bincount(course, is_point).astype(int)[course], mask=~is_point),
        "curves_row_group": pa.array((np.cumsum(n_points > 0) - 1)[course], mask=~is_summary),
    }


def _conflicts(conflicts: SeriesRows, series: pa.Table) -> pa.Table:
    given = {name: series[name].take(conflicts["series"]) for name in SERIES_KEY}
    given["resolution"] = pa.array(np.where(conflicts["is_averaged"], "averaged", "set_aside"))
    columns = conflicts.columns_of(CONFLICTS, **given)
    return CONFLICTS.table({name: column.slice(0, len(conflicts)) for name, column in columns.items()})
