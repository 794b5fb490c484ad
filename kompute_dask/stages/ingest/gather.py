"""Gathering one part: some neighbouring series, from every portion that holds rows of them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.engine import Output
from kompute_dask.methods import method_for
from kompute_dask.readers.observations.schema import CONTROL, MUTANT, Kind
from kompute_dask.readers.tables.groups import group_rows
from kompute_dask.stages.ingest.duplicates import one_row_per_mouse
from kompute_dask.stages.ingest.portions import runs_within
from kompute_dask.stages.ingest.rows import SeriesRows, harmonise, in_final_order, of_colonies, of_one_kind
from kompute_dask.stages.ingest.spill import Stretch
from kompute_dask.storage.schemas.series import (
    CATALOG,
    CONFLICTS,
    FILE_ORDER,
    GENE_NAMES,
    SERIES,
    SERIES_KEY,
    SERIES_NAMES,
    file_order_path,
)
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import RowCounts

# Small series share a row group, which keeps the file's footer, read on every access, small.
GROUP_ROWS = 32_768


def gather(
    store: Store,
    name: str,
    series: pa.Table,
    stretches: Sequence[Stretch],
    colonies: frozenset[str] | None,
    set_aside_before: Mapping[str, int],
) -> Output:
    """`series` are rows of the census, with their `series_id` and `is_reference_range`."""
    mice = SeriesRows.of(pa.concat_tables(_own_rows(stretch.read(store), series) for stretch in stretches))
    n_read = len(mice) + sum(set_aside_before.values())
    if colonies is not None:
        mice = of_colonies(mice, colonies)
    mice = of_one_kind(mice)
    harmonise(mice)
    mice, conflicts = one_row_per_mouse(mice)
    mice = in_final_order(mice)

    path = f"{SERIES.name}/{name}.parquet"
    sizes = np.bincount(mice["series"], minlength=len(series))
    groups, places = _row_groups(sizes)
    rows = SERIES.table(mice.arrays() | {"series_id": series["series_id"].take(mice["series"])})
    file_order = FILE_ORDER.table({name: mice[name] for name in FILE_ORDER.names})
    catalog = CATALOG.table(_describe(mice, series) | places | {"path": [path] * len(series)})
    files = {
        path: [rows.slice(*group) for group in groups],
        file_order_path(path): [file_order.slice(*group) for group in groups],
        f"{CATALOG.name}/{name}.parquet": catalog.filter(sizes > 0),
        f"{CONFLICTS.name}/{name}.parquet": _conflicts(conflicts, series),
    }
    counts = RowCounts(n_read, len(mice), mice.set_aside + Counter(set_aside_before))
    return Output(files, {"series": int(np.count_nonzero(sizes)), "conflicting_rows": len(conflicts)}, counts)


def _own_rows(rows: pa.Table, series: pa.Table) -> pa.Table:
    """Number the series from 0, and drop those in between that were not selected."""
    place = pc.index_in(rows["series"], series["series"])
    return rows.drop_columns("series").append_column("series", place).filter(place.is_valid())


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


def _describe(mice: SeriesRows, series: pa.Table) -> dict[str, Any]:
    def count(rows: np.ndarray, *distinct: str) -> np.ndarray:
        """The rows in each series, or their distinct combinations of some columns."""
        owners = mice["series"][rows]
        if distinct:
            owners = owners[group_rows([owners, *(mice[name][rows] for name in distinct)])[1]]
        return np.bincount(owners, minlength=len(series))

    is_control, is_mutant, is_dated = mice["group"] == CONTROL, mice["group"] == MUTANT, mice.is_dated
    has_colony = mice["colony_id"] != mice.null("colony_id")
    methods = map(
        method_for, count(mice["kind"] == Kind.CATEGORICAL), series["is_reference_range"].to_pylist()
    )
    return {name: series[name] for name in ("series_id", *SERIES_KEY, *SERIES_NAMES)} | {
        "method": [method.name for method in methods],
        "n_controls": count(is_control & is_dated),
        "n_undated_controls": count(is_control & ~is_dated),
        "n_mutants": count(is_mutant),
        "n_lines": count(is_mutant, "colony_id", "zygosity"),
        "n_days": count(is_dated & mice.changes(["series", "day"])),
        "n_control_colonies": count(is_control & is_dated & has_colony, "colony_id"),
    }


def _conflicts(conflicts: SeriesRows, series: pa.Table) -> pa.Table:
    return CONFLICTS.table(
        {name: series[name].take(conflicts["series"]) for name in SERIES_KEY}
        | {name: array for name, array in conflicts.arrays().items() if name not in GENE_NAMES}
        | {"resolution": np.where(conflicts["is_averaged"], "averaged", "set_aside")}
    )
