"""Run `ingest`: scan the input in chunks, then gather its rows into series."""

import hashlib
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow.compute as pc

from kompute_dask.config.job import Job
from kompute_dask.config.reading import ReadSettings, Selection
from kompute_dask.engine import ActiveRun, Step, Unit, part_name
from kompute_dask.errors import InputError
from kompute_dask.readers.observations.plan import as_toml, is_impc
from kompute_dask.readers.observations.reader import ObservationReader
from kompute_dask.readers.observations.statements import Statements
from kompute_dask.readers.tables.lazy import LazyTable
from kompute_dask.stages.definition import SERIES_STEP
from kompute_dask.stages.ingest import planning, summary
from kompute_dask.stages.ingest import sources as inputs
from kompute_dask.stages.ingest.chunks import cut_into_chunks
from kompute_dask.stages.ingest.copied_inputs import mark_copies
from kompute_dask.stages.ingest.faulty_days import list_faulty_days
from kompute_dask.stages.ingest.scan import scan_unit
from kompute_dask.stages.ingest.selection import MethodLists
from kompute_dask.storage.ledger import StepRecord
from kompute_dask.storage.schemas.series import CONFLICTS, SeriesCatalog
from kompute_dask.storage.stored_run import RowCounts

DRIVER_ROWS = 250_000  # up to here, starting workers would take longer than the work

logger = logging.getLogger(__name__)


def ingest(
    run: ActiveRun,
    job: Job,
    *,
    for_analysis: bool = True,
    require: Callable[[SeriesCatalog], None] | None = None,
) -> SeriesCatalog:
    """Write `series/`, `catalog/`, `conflicts/`, `faulty_days/` and any `curves/` or `breeding/`, if missing.

    Parameters
    ----------
    for_analysis
        Refuse input without a group column, which a correlation does not need.
    require
        A further check. If it raises `InputError`, the output folder stays as it was.
    """
    settings, selection = job.settings(ReadSettings), job.settings(Selection)
    lists = MethodLists.read(settings)
    opened = inputs.open_sources(job.inputs, settings, run.executor.compute, for_analysis)
    readers = opened.readers
    run.read_plan = as_toml(opened.plans)
    digests = inputs.fingerprints(readers)
    identity = _identity(digests, settings, selection, lists, opened.stated)
    record = run.finished(SERIES_STEP, identity)
    with run.transaction(sizing=True):
        if record is None:
            copies = list(mark_copies(readers, digests))
            scan = _scan(run, readers, identity | {"inputs": digests})
            is_small = _rows(scan).read <= DRIVER_ROWS
            units = planning.gather_units(run.store, scan, readers, selection, lists, copies, is_small)
            record = run.execute(Step(SERIES_STEP, identity, units, consumes="scan-input"))
        catalog = SeriesCatalog.load(run.store, [*record.files, *_judge_days(run, record).files])
        _require_controls(catalog, readers, _rows(record), dated=for_analysis)
        lines = summary.reading_lines(readers, record, catalog)
        warnings = summary.warnings(opened, record, run.out.locate(CONFLICTS.name))
        for line in lines:
            logger.info("%s", line)
        for warning in warnings:
            logger.warning("%s", warning)
        if require:
            require(catalog)
    files = {reader.table.name: digest for reader, digest in zip(readers, digests, strict=True)}
    first = inputs.first_about_mice(readers)
    covariates = [first.table.columns[at] for at in first.plan.covariates]
    roles = {role for reader in readers for role in reader.roles}
    has_sexes = "sex" in roles or first.plan.is_about_lines
    run.note(
        SERIES_STEP,
        files=files,
        reading=lines,
        warnings=warnings,
        covariates=covariates,
        has_litters="litter" in roles,
        has_cages="cage" in roles,
        has_sexes=has_sexes,
        is_labs=not is_impc(first.table),
        read_plan=run.read_plan,
    )
    return replace(catalog, covariates=tuple(covariates), has_sexes=has_sexes)


def _identity(
    digests: list[str], settings: ReadSettings, selection: Selection, lists: MethodLists, stated: Statements
) -> dict[str, Any]:
    """The step's identity, in which files count by their content and not by their names or order."""
    by_content = {
        "read_plan": settings.read_plan and _digest([repr(stated)]),
        "method_map": settings.method_map and _digest(lists.reference_ranges or ()),
        "exception_list": settings.exception_list and _digest(lists.exceptions),
    }
    return {"settings": [settings.model_copy(update=by_content), selection], "inputs": sorted(digests)}


def _digest(texts: Collection[str]) -> str:
    return hashlib.sha256("\n".join(sorted(texts)).encode()).hexdigest()[:32]


def _scan(run: ActiveRun, readers: Sequence[ObservationReader], identity: Mapping[str, Any]) -> StepRecord:
    chunks = cut_into_chunks(readers)
    is_small = sum(chunk.rows for chunk in chunks) <= DRIVER_ROWS
    files = [reader.table.file for reader in readers]
    reads = [file.url for file in files if file and not file.has_credentials]
    units = [scan_unit(part_name(index), chunk, is_small) for index, chunk in enumerate(chunks)]
    if partitions := [reader.table.digests for reader in readers if isinstance(reader.table, LazyTable)]:
        identity = {**identity, "partitions": _digest([repr(partitions)])}
    return run.execute(Step("scan-input", identity, units, reads=reads))


def _judge_days(run: ActiveRun, series: StepRecord) -> StepRecord:
    moved = [day for receipt in series.receipts for day in (receipt.data or {}).get("moved_days", ())]
    unit = Unit(part_name(0), list_faulty_days, (moved,), seconds=0.01, on_driver=True)
    return run.execute(Step("list-faulty-days", {}, [unit], after=(SERIES_STEP,)))


def _require_controls(
    catalog: SeriesCatalog, readers: Sequence[ObservationReader], rows: RowCounts, dated: bool
) -> None:
    if not rows.used:
        raise planning.nothing_usable(inputs.describe_inputs(readers), rows)
    if not len(catalog):
        return
    if dated and rows.set_aside.get("conflict", 0) > pc.sum(catalog.table["n_mutants"]).as_py() == 0:
        where = inputs.describe_inputs(readers)
        raise InputError(f"{where}: no mutant is left ({summary.describe_rows(rows)}). {planning.REUSED_IDS}")
    n_dated = pc.sum(catalog.table["n_controls"]).as_py()
    n_undated = pc.sum(catalog.table["n_undated_controls"]).as_py()
    if not n_dated and (dated or not n_undated):
        raise inputs.no_controls_error(readers, n_undated, summary.describe_rows(rows))


def _rows(record: StepRecord) -> RowCounts:
    return record.rows or RowCounts(0, 0)
