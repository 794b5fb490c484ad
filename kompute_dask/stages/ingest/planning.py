"""Plan the gathering: cut the selected series into parts, from the tallies of the scan."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.config.reading import Selection
from kompute_dask.engine import Unit, part_name
from kompute_dask.errors import InputError
from kompute_dask.readers.observations.plan import BY
from kompute_dask.readers.observations.reader import ObservationReader
from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.groups import runs_within
from kompute_dask.stages.ingest import input_checks
from kompute_dask.stages.ingest.bad_rows import bad_row_units
from kompute_dask.stages.ingest.breeding import assemble, save_breeding
from kompute_dask.stages.ingest.courses import with_summaries
from kompute_dask.stages.ingest.gather import gather, judge_unselected
from kompute_dask.stages.ingest.records import record_units
from kompute_dask.stages.ingest.selection import MethodLists, body_weights, selected_colonies, selected_series
from kompute_dask.stages.ingest.series_index import SeriesIndex, distinct_lines, index_series
from kompute_dask.stages.ingest.sources import describe_inputs
from kompute_dask.stages.ingest.spill import Content, Stretch, spill_path, spilled_chunks
from kompute_dask.stages.ingest.summary import describe_rows
from kompute_dask.stats.faulty_days import LEAST_GENES
from kompute_dask.storage.ledger import StepRecord
from kompute_dask.storage.schemas.series import BREEDING, MAX_COURSE_POINTS, MAX_SERIES_ROWS, METADATA_DIGEST
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import RowCounts

REUSED_IDS = (
    "Rows with one mouse id differ in sex, group or line, so the ids may be reused. Give each mouse an id "
    "of its own, or ignore the ids with --column external_sample_id="
)
PART_ROWS = 500_000
_SECONDS_PER_ROW, _BYTES_PER_ROW = 2e-6, 600


def gather_units(
    store: Store,
    scan: StepRecord,
    readers: Sequence[ObservationReader],
    selection: Selection,
    lists: MethodLists,
    warnings: Sequence[str],
    on_driver: bool,
) -> list[Unit]:
    scanned, where = scan.rows or RowCounts(0, 0), describe_inputs(readers)
    of_bad_rows = bad_row_units(store, scan, readers[0].settings.bad_rows)
    if not scanned.used:
        raise nothing_usable(where, scanned)
    chunks = spilled_chunks(scan.files)
    series_index, lines = index_series(store, chunks), distinct_lines(store, chunks)
    input_checks.refuse_pooling(lines, readers)
    breeding = assemble(_read_all(store, scan, "breeding"))
    series = _described(series_index.series, readers, lists)
    set_aside = Counter(scanned.set_aside) + breeding.set_aside

    is_selected = selected_series(_stacked(series, breeding.table), selection)
    kept = _wanted(series, is_selected[: len(series)], lists, set_aside)
    is_wanted = is_selected[len(series) :]
    witnesses = _witnesses(series, kept, lines, lists)
    judging = [
        Unit(f"unselected-{name}", judge_unselected, args, *costs, on_driver=on_driver)
        for name, args, costs in _parts(series.take(witnesses), series_index, witnesses, is_stored=False)
    ]
    series = _named_by_stratum(series.take(kept), readers)
    centres = _stacked(series, breeding.table.filter(is_wanted))["phenotyping_center"].unique().to_pylist()
    colonies = selected_colonies(_stacked(lines, breeding.table), centres, selection.gene)
    verdicts, n_verdict_rows = breeding.selected(is_wanted, colonies)
    set_aside["not_selected"] += int(breeding.n_rows.sum()) - n_verdict_rows
    if not len(kept) and not len(verdicts):
        raise nothing_usable(where, RowCounts(scanned.read, 0, set_aside))

    warnings = [*warnings, *input_checks.misspellings(lines, readers[0].settings.control_genotype)]
    warnings += input_checks.odd_dates(_read_all(store, scan, "days")) if chunks else []
    # One receipt also counts the rows that reach no part, and keeps what the driver found.
    findings = {"lines": _count_lines(lines, centres, colonies), "warnings": warnings}
    units = []
    if len(verdicts) or len(breeding.conflicts):
        rows = RowCounts(n_verdict_rows + set_aside.total(), n_verdict_rows, set_aside)
        args = (verdicts, breeding.conflicts, not len(kept), rows, findings)
        units.append(Unit(BREEDING.name, save_breeding, args, seconds=0.1, on_driver=True))
        set_aside, findings = Counter(), {}
    if len(kept):
        _refuse_oversized(series, where)
        units += _part_units(series, series_index, kept, colonies, (set_aside, findings), on_driver)
    return [*units, *judging, *of_bad_rows, *record_units(store, scan, selection, lists, colonies, on_driver)]


def _read_all(store: Store, scan: StepRecord, content: Content) -> pa.Table:
    parts = list(store.read_tables(spill_path(content, name) for name in spilled_chunks(scan.files, content)))
    return pa.concat_tables(parts, promote_options="default") if parts else pa.table({})


def _stacked(first: pa.Table, verdicts: pa.Table) -> pa.Table:
    """Append the viability and fertility verdicts, so that a selection matches among them too."""
    shared = [name for name in first.column_names if name in verdicts.column_names]
    return pa.concat_tables([first, verdicts.select(shared)], promote_options="default")


def _part_units(
    series: pa.Table,
    series_index: SeriesIndex,
    kept: np.ndarray,
    colonies: frozenset[str] | None,
    of_the_first: tuple[Counter[str], dict[str, Any]],
    on_driver: bool,
) -> list[Unit]:
    units = []
    for index, (name, args, costs) in enumerate(_parts(series, series_index, kept)):
        findings = of_the_first if index == 0 else ({}, {})
        units.append(Unit(name, gather, (name, *args, colonies, *findings), *costs, on_driver=on_driver))
    return units


def _parts(
    series: pa.Table, series_index: SeriesIndex, places: np.ndarray, is_stored: bool = True
) -> Iterator[tuple[str, tuple[pa.Table, list[Stretch]], tuple[float, float]]]:
    """Each part's name; its series and where their rows are; and its seconds and bytes."""
    rows, n_series = series["rows"].to_numpy(), 0
    parts = list(runs_within(rows.tolist(), PART_ROWS)) if len(rows) else []
    first, last = (places[[part[end] for part in parts]] for end in (0, -1))
    for index, (part, stretches) in enumerate(zip(parts, series_index.stretches(first, last), strict=True)):
        own, size = with_summaries(series.slice(part.start, len(part))), rows[part.start : part.stop].sum()
        ids = pa.array(n_series + np.arange(len(own)), mask=np.full(len(own), not is_stored))
        n_series += len(own)
        args = _compact(own.append_column("series_id", ids)), stretches
        yield part_name(index), args, (size * _SECONDS_PER_ROW, size * _BYTES_PER_ROW)


def _witnesses(series: pa.Table, kept: np.ndarray, lines: pa.Table, lists: MethodLists) -> np.ndarray:
    """The places of the series that only the selection leaves out, in procedures of which it keeps some."""
    if len(lines["colony_id"].unique()) < LEAST_GENES:
        return kept[:0]
    procedure = pc.binary_join_element_wise(
        series["phenotyping_center"], series["procedure_stable_id"], "\x1f"
    )
    wanted = _wanted(series, pc.is_in(procedure, procedure.take(kept)).to_numpy(), lists, Counter())
    return np.setdiff1d(wanted, kept)


def _described(series: pa.Table, readers: Sequence[ObservationReader], lists: MethodLists) -> pa.Table:
    wide = (reader for reader in readers if reader.plan.measurements and "weight" in reader.roles)
    headers = {reader.table.columns[reader.roles["weight"]] for reader in wide}
    series = series.append_column("is_body_weight", pa.array(body_weights(series, headers)))
    return series.append_column("is_reference_range", pa.array(lists.gets_reference_range(series)))


def _named_by_stratum(series: pa.Table, readers: Sequence[ObservationReader]) -> pa.Table:
    """Make each stratum a parameter of its own, `Seconds (inner)`, so that no later stage pools them."""
    if not any(reader.plan.of(BY) for reader in readers):
        return series
    stratum = pc.replace_substring_regex(series["metadata_group"], METADATA_DIGEST, "")
    suffix = pc.if_else(pc.equal(stratum, ""), "", pc.binary_join_element_wise(" (", stratum, ")", ""))
    for name in ("parameter_stable_id", "parameter_name"):
        named = pc.binary_join_element_wise(series[name], suffix, "")
        series = series.set_column(series.column_names.index(name), name, named)
    return series


def _wanted(
    series: pa.Table, is_selected: np.ndarray, lists: MethodLists, set_aside: Counter[str]
) -> np.ndarray:
    """The places of the series to keep. The rows of the others are counted."""
    is_drawn = series["weighings"].to_numpy() > 0
    rows = np.where(is_drawn, 0, series["rows"])
    is_excepted = is_selected & lists.is_excepted(series)
    set_aside.update(not_selected=int(rows[~is_selected].sum()), exception_list=int(rows[is_excepted].sum()))
    is_second_weight = is_drawn & (series["is_body_weight"].to_numpy() & ~is_drawn).any()
    return np.flatnonzero(is_selected & ~is_excepted & ~is_second_weight)


def _count_lines(lines: pa.Table, centres: Sequence[str | None], colonies: frozenset[str] | None) -> int:
    columns = lines.select(["phenotyping_center", "colony_id", "zygosity"]).to_pydict().values()
    folded = {tuple(cells.fold(label or "") for label in key) for key in zip(*columns, strict=True)}
    chosen = {cells.fold(centre or "") for centre in centres}
    return sum(centre in chosen and (colonies is None or colony in colonies) for centre, colony, _ in folded)


def _compact(series: pa.Table) -> pa.Table:
    """Dictionary-encode the labels, or a whole release's series would make the task graph large."""
    columns = [c.dictionary_encode() if c.type == pa.string() else c for c in series.columns]
    return pa.table(columns, series.column_names)


def _refuse_oversized(series: pa.Table, where: str) -> None:
    limits = np.where(2 * series["points"].to_numpy() > series["rows"], MAX_COURSE_POINTS, MAX_SERIES_ROWS)
    at = int(np.argmax(series["rows"].to_numpy() / limits))
    largest = series.slice(at, 1).to_pylist()[0]
    if largest["rows"] > limits[at]:
        centre = f" at {largest['phenotyping_center']}" if largest["phenotyping_center"] else ""
        raise InputError(
            f"{where}: the series of {largest['parameter_stable_id']}{centre} has {largest['rows']:,} rows, "
            f"and the limit is {limits[at]:,} {'points' if limits[at] == MAX_COURSE_POINTS else 'rows'}. "
            "Split it, for example with --by."
        )


def nothing_usable(where: str, rows: RowCounts) -> InputError:
    if not rows.read:
        return InputError(f"{where}: there is a header but no rows. Export the table again.")
    fix = REUSED_IDS if rows.set_aside.get("conflict") else "Check the columns behind these reasons."
    return InputError(f"{where}: no row can be used ({describe_rows(rows)}). {fix}")
