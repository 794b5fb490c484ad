"""Write sheets as a workbook or as CSV, so that a spreadsheet never runs or converts a text."""

import codecs
import contextlib
import math
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.report.export.sheets import Sheet
from kompute_dask.storage.disk import UNFINISHED_SUFFIX, move_file, when_free
from kompute_dask.storage.filesystems import filesystem
from kompute_dask.storage.retry import retrying
from kompute_dask.storage.spreadsheet import csv_bytes
from kompute_dask.storage.store import Store

_ROWS_AT_A_TIME = 2_000
_NARROWEST, _WIDEST, _WIDEST_PROSE = 10, 40, 120
_MONTH = "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
_MONTH += "|nov(ember)?|dec(ember)?"
# What a spreadsheet takes for a date or another number: March1, 2-Sep, 3/4, 2310009E13, 007.
_MISREAD = rf"(?i)^(({_MONTH})[-/ ]?\d+|\d+[-/ ]?({_MONTH})|\d+([-/:]\d+)+|\d+e\d+|0\d+|\d{{12,}})$"
_FORMULA = r"^[=+\-@\t\r]"


class Written(NamedTuple):
    rows: int
    guarded: int  # texts that were given a leading apostrophe


@contextlib.contextmanager
def whole_file(store: Store, name: str) -> Iterator[Path]:
    """A local path to write to, which takes the file's place only once it is complete."""
    if store.is_local:
        Path(store.url).mkdir(parents=True, exist_ok=True)
        unfinished = Path(store.url, f".{uuid.uuid4().hex}{UNFINISHED_SUFFIX}")
        try:
            unfinished.touch()
            yield unfinished
            when_free(lambda: move_file(unfinished, Path(store.url, name)))
        finally:
            unfinished.unlink(missing_ok=True)
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "export")
        fs, path = filesystem(store.locate(name))
        retrying(lambda: fs.put_file(str(Path(folder, "export")), path), store.url)


def write_csv(path: Path, sheet: Sheet) -> Written:
    """Write a sheet, with the byte-order mark that Excel needs to read it as UTF-8."""
    rows = guarded = 0
    with path.open("wb") as file:
        header = pa.schema([(column.name, column.type) for column in sheet.columns]).empty_table()
        file.write(codecs.BOM_UTF8 + csv_bytes(header))
        for batch in _batches(sheet):
            columns = batch.columns
            for at in (at for at, column in enumerate(columns) if pa.types.is_string(column.type)):
                guarded += (
                    pc.sum(pc.match_substring_regex(columns[at], f"{_FORMULA}|{_MISREAD}")).as_py() or 0
                )
                columns[at] = pc.replace_substring_regex(columns[at], _MISREAD, r"'\0")
            file.write(csv_bytes(pa.table(columns, batch.column_names), header=False))
            rows += len(batch)
    return Written(rows, guarded)


def write_workbook(path: Path, sheets: Sequence[Sheet]) -> list[int]:
    """Returns the rows of each sheet. Rows go to disk as they are written."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as spool:
        book = Workbook(str(path), {"constant_memory": True, "tmpdir": spool})
        rows = [_write_sheet(book, sheet) for sheet in sheets]
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
    return rows


def _write_sheet(book: Any, sheet: Sheet) -> int:
    page, bold, rows = book.add_worksheet(sheet.name), book.add_format({"bold": True}), 0
    # The text format keeps a cell text even once someone has edited it.
    as_text = book.add_format({"num_format": "@"})

    def write_text(row: int, at: int, text: str) -> None:
        if text.startswith("<r>") and text.endswith("</r>"):  # which the library would take for its own XML
            page.write_rich_string(row, at, text[:1], text[1:2], text[2:])
        elif text:
            page.write_string(row, at, text, as_text if len(text) < 256 else None)

    def write_number(row: int, at: int, number: float) -> None:
        if math.isfinite(number):
            page.write_number(row, at, number)
        elif not math.isnan(number):
            page.write_string(row, at, str(number))

    by_type = {pa.string(): write_text, pa.bool_(): page.write_boolean}
    writers = [by_type.get(column.type, write_number) for column in sheet.columns]
    page.write_row(0, 0, [column.name for column in sheet.columns], bold)
    for at, column in enumerate(sheet.columns):
        page.set_column(at, at, max(len(column.name) + 4, _NARROWEST))
    for batch in _batches(sheet):
        for at, width in [] if rows else _text_widths(batch, _WIDEST if sheet.meaning else _WIDEST_PROSE):
            page.set_column(at, at, width)
        for values in zip(*batch.to_pydict().values(), strict=True):
            rows += 1
            for at, value in enumerate(values):
                if value is not None:
                    writers[at](rows, at, value)
    page.freeze_panes(1, 1)
    page.autofilter(0, 0, rows, len(writers) - 1)
    return rows


def _text_widths(batch: pa.Table, widest: int) -> Iterator[tuple[int, int]]:
    for at, (name, column) in enumerate(zip(batch.column_names, batch.columns, strict=True)):
        if pa.types.is_string(column.type):
            longest = pc.max(pc.utf8_length(column)).as_py() or 0
            yield at, min(max(longest + 2, len(name) + 4, _NARROWEST), widest)


def _batches(sheet: Sheet) -> Iterator[pa.Table]:
    for part in sheet.parts():
        chosen = part.select([column.name for column in sheet.columns])
        yield from (chosen.slice(start, _ROWS_AT_A_TIME) for start in range(0, len(chosen), _ROWS_AT_A_TIME))
