"""Planning and running the scan and the gathering."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.config.job import Job
from kompute_dask.config.reading import ReadSettings, Selection
from kompute_dask.engine import ActiveRun, Step, Unit, part_name
from kompute_dask.errors import InputError
from kompute_dask.readers.observations.reader import ObservationReader
from kompute_dask.stages.ingest import SERIES_STEP
from kompute_dask.stages.ingest import sources as inputs
from kompute_dask.stages.ingest.census import take_census
from kompute_dask.stages.ingest.choice import MethodLists, selected_colonies, selected_series
from kompute_dask.stages.ingest.gather import gather
from kompute_dask.stages.ingest.portions import cut_into_portions, runs_within
from kompute_dask.stages.ingest.scan import scan_unit
from kompute_dask.stages.ingest.spill import spilled_portions
from kompute_dask.storage.ledger import StepRecord
from kompute_dask.storage.schemas.series import CONFLICTS, MAX_SERIES_MICE, SeriesCatalog
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import RowCounts

PART_ROWS = 500_000
DRIVER_ROWS = 250_000  # up to here, starting workers would take longer than the work
_SECONDS_PER_ROW, _BYTES_PER_ROW = 2e-6, 600

logger = logging.getLogger(__name__)


def ingest(
    run: ActiveRun,
    job: Job,
    *,
    for_analysis: bool = True,
    require: Callable[[SeriesCatalog], None] | None = None,
) -> SeriesCatalog:
    """Write `series/`, `catalog/` and `conflicts/`, unless the run holds them already.

    Parameters
    ----------
    for_analysis
        Refuse input without dates or a group column. A correlation needs neither.
    require
        A further check. If it raises `InputError`, the output folder stays as it was.
    """
    settings, selection = job.settings(ReadSettings), job.settings(Selection)
    lists = MethodLists.read(settings)
    readers = inputs.open_sources(job.inputs, settings)
    for reader in readers if for_analysis else ():
        inputs.require_analysable(reader)
    prints = inputs.fingerprints(readers)
    identity = _identity(prints, settings, selection, lists)
    record = run.finished(SERIES_STEP, identity)
    with run.trial(sizing=True):
        if record is None:
            inputs.explain_guesses(readers)
            scan = _scan(run, readers, identity | {"inputs": prints})
            units = _gather_units(run.store, scan, readers, selection, lists)
            record = run.execute(Step(SERIES_STEP, identity, units, consumes="scan-input"))
        catalog = SeriesCatalog.load(run.store, record.files)
        _require_controls(catalog, readers, _rows(record), dated=for_analysis)
        if require:
            require(catalog)
    run.note(
        SERIES_STEP, files={reader.table.name: digest for reader, digest in zip(readers, prints, strict=True)}
    )
    _report(record, run.store)
    return catalog


def _identity(
    prints: list[str], settings: ReadSettings, selection: Selection, lists: MethodLists
) -> dict[str, Any]:
    """Files count by their content, not by their names or their order."""
    by_content = {
        "method_map": settings.method_map and _digest(lists.reference_ranges or ()),
        "exception_list": settings.exception_list and _digest(lists.exceptions),
    }
    return {"settings": [settings.model_copy(update=by_content), selection], "inputs": sorted(prints)}


def _digest(texts: Collection[str]) -> str:
    return hashlib.sha256("\n".join(sorted(texts)).encode()).hexdigest()[:32]


def _scan(run: ActiveRun, readers: Sequence[ObservationReader], identity: Mapping[str, Any]) -> StepRecord:
    portions = cut_into_portions(readers)
    is_small = sum(portion.rows for portion in portions) <= DRIVER_ROWS
    files = [reader.table.file for reader in readers]
    reads = [file.url for file in files if file and not file.has_credentials]
    units = [scan_unit(part_name(index), portion, is_small) for index, portion in enumerate(portions)]
    return run.execute(Step("scan-input", identity, units, reads=reads))


def _gather_units(
    store: Store,
    scan: StepRecord,
    readers: Sequence[ObservationReader],
    selection: Selection,
    lists: MethodLists,
) -> list[Unit]:
    scanned, where = _rows(scan), inputs.describe_inputs(readers)
    if not scanned.used:
        raise _nothing_usable(where, scanned)
    portions = spilled_portions(scan.files)
    census = take_census(store, portions)
    rows = census.series["rows"].to_numpy()
    is_selected = selected_series(census.series, selection)
    is_excepted = is_selected & lists.is_excepted(census.series)
    set_aside = Counter(scanned.set_aside)
    set_aside.update(not_selected=int(rows[~is_selected].sum()), exception_list=int(rows[is_excepted].sum()))
    kept = np.flatnonzero(is_selected & ~is_excepted)
    if not len(kept):
        raise _nothing_usable(where, RowCounts(scanned.read, 0, set_aside))
    series = census.series.take(kept).append_column("series_id", pa.array(np.arange(len(kept))))
    series = series.append_column("is_reference_range", pa.array(lists.gets_reference_range(series)))
    _refuse_oversized(series, where)
    colonies = selected_colonies(
        store, portions, set(series["phenotyping_center"].to_pylist()), selection.gene
    )

    parts = list(runs_within(rows[kept].tolist(), PART_ROWS))
    stretches = census.stretches(kept[[part[0] for part in parts]], kept[[part[-1] for part in parts]])
    units = []
    for index, part in enumerate(parts):
        name, size = part_name(index), rows[kept[part]].sum()
        # The first part's receipt also counts the rows that reach no part.
        args = (
            name,
            _compact(series.take(np.array(part))),
            stretches[index],
            colonies,
            set_aside if index == 0 else {},
        )
        is_small = scanned.read <= DRIVER_ROWS
        units.append(
            Unit(name, gather, args, size * _SECONDS_PER_ROW, size * _BYTES_PER_ROW, on_driver=is_small)
        )
    return units


def _compact(series: pa.Table) -> pa.Table:
    """Labels repeat, and a whole release's series would otherwise make the task graph large."""
    return pa.table(
        {
            name: c.dictionary_encode() if c.type == pa.string() else c
            for name, c in zip(series.column_names, series.columns, strict=True)
        }
    )


def _refuse_oversized(series: pa.Table, where: str) -> None:
    largest = series.slice(int(np.argmax(series["rows"])), 1).to_pylist()[0]
    if largest["rows"] > MAX_SERIES_MICE:
        centre = f" at {largest['phenotyping_center']}" if largest["phenotyping_center"] else ""
        raise InputError(
            f"{where}: the series of {largest['parameter_stable_id']}{centre} has {largest['rows']:,} rows, "
            f"and the limit is {MAX_SERIES_MICE:,} mice. Split it, for example by metadata_group."
        )


def _require_controls(
    catalog: SeriesCatalog, readers: Sequence[ObservationReader], rows: RowCounts, dated: bool
) -> None:
    if not rows.used:
        raise _nothing_usable(inputs.describe_inputs(readers), rows)
    n_dated, n_undated = (
        pc.sum(catalog.table[name]).as_py() for name in ("n_controls", "n_undated_controls")
    )
    if not n_dated and (dated or not n_undated):
        raise inputs.no_controls_error(readers, n_undated, _describe(rows))


def _nothing_usable(where: str, rows: RowCounts) -> InputError:
    if not rows.read:
        return InputError(f"{where}: there is a header but no rows. Export the table again.")
    fix = "Check the columns behind these reasons."
    if rows.set_aside.get("conflict"):
        fix = (
            "Rows with one mouse id differ in sex, group or line. Give each mouse an id of its own, "
            "or ignore the ids with --column external_sample_id="
        )
    return InputError(f"{where}: no row can be used ({_describe(rows)}). {fix}")


def _rows(record: StepRecord) -> RowCounts:
    return record.rows or RowCounts(0, 0)


def _describe(rows: RowCounts) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in rows.set_aside.items())
    return f"{rows.read:,} rows read, {rows.used:,} used" + (f"; set aside: {reasons}" if reasons else "")


def _report(record: StepRecord, store: Store) -> None:
    logger.info("%s.", _describe(_rows(record)))
    if conflicting := record.counts["conflicting_rows"]:
        logger.warning(
            "%s rows give one mouse different data for one parameter; they are listed in %s.",
            f"{conflicting:,.0f}",
            store.locate(CONFLICTS.name),
        )
