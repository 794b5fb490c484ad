"""Export a run's tables as an Excel workbook or as CSV files, a part at a time."""

import logging
import os
import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from kompute_dask.errors import InputError
from kompute_dask.report.export.about import explaining_sheets
from kompute_dask.report.export.files import whole_file, write_csv
from kompute_dask.report.export.sheets import SHEET_NAMES, Choice, Sheet, data_sheets
from kompute_dask.report.export.workbook import write_workbook
from kompute_dask.report.gene import GeneFinder
from kompute_dask.report.typesetting import listed
from kompute_dask.report.wording import counted
from kompute_dask.storage.credentials import redact
from kompute_dask.storage.filesystems import DOWNLOADED, protocol_of
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun

MOST_ROWS = 1_048_575  # Excel's, less the header
MOST_CELLS = 30_000_000  # beyond this a sheet can pass the 2 GB that a plain zip file holds
_OTHER_FORMATS = (".csv", ".tsv", ".txt", ".xls", ".xlsm", ".ods", ".parquet", ".zip")

logger = logging.getLogger(__name__)


class Exported(NamedTuple):
    files: list[str]
    lines: list[str]  # of the summary


def export_run(
    run: StoredRun, to: str, genes: Sequence[str] = (), *, calls_only: bool = False, overwrite: bool = False
) -> Exported:
    """Write the export. Whatever can be refused is refused before anything is written."""
    store, workbook = _target(to)
    choice = Choice(GeneFinder(run).find_all(genes) if genes else [], calls_only)
    sheets = data_sheets(run, choice)
    sheets += explaining_sheets(run, choice, sheets)
    names = [workbook] if workbook else [f"{sheet.name}.csv" for sheet in sheets]
    try:
        if not overwrite and (taken := next(filter(store.exists, names), None)):
            raise InputError(f"{store.locate(taken)} exists. Choose another --to, or give --overwrite.")
        if workbook:
            _require_room(sheets)
            with whole_file(store, workbook) as path:
                rows = write_workbook(path, sheets)
            notes = [f"Open {store.locate(workbook)}. Its sheet `columns` explains the others."]
        else:
            rows, notes = _write_folder(store, sheets)
    except OSError as error:
        raise InputError(f"Cannot write to {to}: {error.strerror or error}. Choose another --to.") from None
    written = [
        f"{sheet.name} ({counted(count, 'row')})" for sheet, count in zip(sheets[:-2], rows, strict=False)
    ]
    return Exported(list(map(store.locate, names)), [f"Exported: {', '.join(written)}.", *notes])


def _target(to: str) -> tuple[Store, str | None]:
    """The folder, and the workbook's name if one is wanted."""
    if not to.strip() or protocol_of(to) in DOWNLOADED:
        raise InputError(f"Cannot write to {redact(to)!r}. Give --to a path, or an s3:// URL.")
    if to.lower().endswith(_OTHER_FORMATS):
        raise InputError(
            f"--to {redact(to)} is neither FILE.xlsx nor a folder, which gets a CSV file for each table."
        )
    store = Store.at(to)
    if not to.lower().endswith(".xlsx"):
        return store, None
    folder, name = (os.path if store.is_local else posixpath).split(store.url)
    return Store(folder), name


def _require_room(sheets: Sequence[Sheet]) -> None:
    for sheet in sheets:
        most = min(MOST_ROWS, MOST_CELLS // len(sheet.columns))
        if sheet.has_more_rows_than(most):
            raise InputError(
                f"The table {sheet.name} is too large for a sheet, which holds {most:,} of its rows. "
                "Give --to a folder, for CSV files of any size, or choose less with --gene or --calls-only."
            )


def _write_folder(store: Store, sheets: Sequence[Sheet]) -> tuple[list[int], list[str]]:
    rows, guarded = [], 0
    for sheet in sheets:
        with whole_file(store, f"{sheet.name}.csv") as path:
            written = write_csv(path, sheet)
        rows.append(written.rows)
        guarded += written.guarded
    others = (f"{name}.csv" for name in sorted(set(SHEET_NAMES) - {sheet.name for sheet in sheets}))
    if left := list(filter(store.exists, others)):
        logger.warning("No part of this export, and left as it was: %s.", listed(left, len(left)))
    notes = [f"Open {store.locate(sheets[0].name)}.csv. Beside it, columns.csv explains the columns."]
    if guarded:
        notes.insert(
            0, f"An apostrophe leads {counted(guarded, 'text')} that a spreadsheet would otherwise change."
        )
    return rows, notes
