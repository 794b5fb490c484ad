"""Cutting the wanted series into parts, from the tallies of the scan."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from kompute_dask.config.reading import Selection
from kompute_dask.engine import Unit, part_name
from kompute_dask.errors import InputError
from kompute_dask.readers.observations.reader import ObservationReader
from kompute_dask.readers.tables import cells
from kompute_dask.stages.ingest.account import describe_rows
from kompute_dask.stages.ingest.census import distinct_lines, take_census
from kompute_dask.stages.ingest.choice import MethodLists, body_weights, selected_colonies, selected_series
from kompute_dask.stages.ingest.courses import with_summaries
from kompute_dask.stages.ingest.gather import gather
from kompute_dask.stages.ingest.portions import runs_within
from kompute_dask.stages.ingest.sources import describe_inputs
from kompute_dask.stages.ingest.spill import spilled_portions
from kompute_dask.storage.ledger import StepRecord
from kompute_dask.storage.schemas.series import MAX_COURSE_POINTS, MAX_SERIES_MICE
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import RowCounts

PART_ROWS = 500_000
_SECONDS_PER_ROW, _BYTES_PER_ROW = 2e-6, 600


def gather_units(
    store: Store,
    scan: StepRecord,
    readers: Sequence[ObservationReader],
    selection: Selection,
    lists: MethodLists,
    on_driver: bool,
) -> list[Unit]:
    scanned, where = scan.rows or RowCounts(0, 0), describe_inputs(readers)
    if not scanned.used:
        raise nothing_usable(where, scanned)
    portions = spilled_portions(scan.files)
    census, lines = take_census(store, portions), distinct_lines(store, portions)
    series, set_aside = _described(census.series, readers, lists), Counter(scanned.set_aside)
    kept = _wanted(series, selection, lists, set_aside)
    if not len(kept):
        raise nothing_usable(where, RowCounts(scanned.read, 0, set_aside))
    series = series.take(kept)
    _refuse_oversized(series, where)
    colonies = selected_colonies(lines, set(series["phenotyping_center"].to_pylist()), selection.gene)
    findings = {"lines": _count_lines(lines, colonies)}

    rows = series["rows"].to_numpy()
    parts = list(runs_within(rows.tolist(), PART_ROWS))
    stretches = census.stretches(kept[[part[0] for part in parts]], kept[[part[-1] for part in parts]])
    units, n_series = [], 0
    for index, part in enumerate(parts):
        name, size = part_name(index), rows[part.start : part.stop].sum()
        own = with_summaries(series.slice(part.start, len(part)))
        own = own.append_column("series_id", pa.array(n_series + np.arange(len(own))))
        n_series += len(own)
        # The first part's receipt also counts the rows that reach no part, and keeps what the driver found.
        args = (
            name,
            _compact(own),
            stretches[index],
            colonies,
            *((set_aside, findings) if index == 0 else ({}, {})),
        )
        units.append(
            Unit(name, gather, args, size * _SECONDS_PER_ROW, size * _BYTES_PER_ROW, on_driver=on_driver)
        )
    return units


def _described(series: pa.Table, readers: Sequence[ObservationReader], lists: MethodLists) -> pa.Table:
    wide = (reader for reader in readers if reader.layout.measurements and "weight" in reader.roles)
    headers = {reader.table.columns[reader.roles["weight"]] for reader in wide}
    series = series.append_column("is_body_weight", pa.array(body_weights(series, headers)))
    return series.append_column("is_reference_range", pa.array(lists.gets_reference_range(series)))


def _wanted(
    series: pa.Table, selection: Selection, lists: MethodLists, set_aside: Counter[str]
) -> np.ndarray:
    """The places of the series to keep. The rows of the others are counted."""
    is_drawn = series["weighings"].to_numpy() > 0
    rows = np.where(is_drawn, 0, series["rows"])
    is_selected = selected_series(series, selection)
    is_excepted = is_selected & lists.is_excepted(series)
    set_aside.update(not_selected=int(rows[~is_selected].sum()), exception_list=int(rows[is_excepted].sum()))
    is_second_weight = is_drawn & (series["is_body_weight"].to_numpy() & ~is_drawn).any()
    return np.flatnonzero(is_selected & ~is_excepted & ~is_second_weight)


def _count_lines(lines: pa.Table, colonies: frozenset[str] | None) -> int:
    keys = zip(
        *lines.select(["phenotyping_center", "colony_id", "zygosity"]).to_pydict().values(), strict=True
    )
    folded = {tuple(cells.fold(label or "") for label in key) for key in keys}
    return sum(colonies is None or colony in colonies for _, colony, _ in folded)


def _compact(series: pa.Table) -> pa.Table:
    """Labels repeat, and a whole release's series would otherwise make the task graph large."""
    return pa.table(
        {
            name: c.dictionary_encode() if c.type == pa.string() else c
            for name, c in zip(series.column_names, series.columns, strict=True)
        }
    )


def _refuse_oversized(series: pa.Table, where: str) -> None:
    limits = np.where(2 * series["points"].to_numpy() > series["rows"], MAX_COURSE_POINTS, MAX_SERIES_MICE)
    at = int(np.argmax(series["rows"].to_numpy() / limits))
    largest = series.slice(at, 1).to_pylist()[0]
    if largest["rows"] > limits[at]:
        centre = f" at {largest['phenotyping_center']}" if largest["phenotyping_center"] else ""
        raise InputError(
            f"{where}: the series of {largest['parameter_stable_id']}{centre} has {largest['rows']:,} rows, "
            f"and the limit is {limits[at]:,} {'points' if limits[at] == MAX_COURSE_POINTS else 'mice'}. "
            "Split it, for example by metadata_group."
        )


def nothing_usable(where: str, rows: RowCounts) -> InputError:
    if not rows.read:
        return InputError(f"{where}: there is a header but no rows. Export the table again.")
    fix = "Check the columns behind these reasons."
    if rows.set_aside.get("conflict"):
        fix = (
            "Rows with one mouse id differ in sex, group or line. Give each mouse an id of its own, "
            "or ignore the ids with --column external_sample_id="
        )
    return InputError(f"{where}: no row can be used ({describe_rows(rows)}). {fix}")
