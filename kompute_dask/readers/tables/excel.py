"""Read the sheets of a workbook, with their cells as text."""

import datetime
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from kompute_dask.config.job import rejoined
from kompute_dask.config.reading import TableFormat
from kompute_dask.errors import InputError
from kompute_dask.readers.tables.base import RawBlock, Table, text_batch
from kompute_dask.readers.tables.files import InputFile
from kompute_dask.readers.tables.header import SAMPLE_ROWS, expected_names, find_header, under_bands
from kompute_dask.readers.tables.numbers import shown_mark

_BATCH_ROWS = 10_000

Rows = list[list[Any]]
Merge = tuple[int, int, int, int]  # top, left, bottom and right, all within the range


class ExcelTable(Table):
    """One sheet. A cell that is merged down a column counts in each of its rows."""

    file: InputFile
    has_neighbours = False  # whether other sheets of the workbook are open too

    def __init__(
        self,
        file: InputFile,
        sheet: str,
        content: tuple[Rows, list[Merge]],
        form: TableFormat,
        expected: Collection[str],
    ) -> None:
        self.file, self.sheet = file, sheet
        rows, merges = content
        # True numbers are written with the mark that the text cells use, so that one rule reads both.
        texts = {cell for row in rows for cell in row if isinstance(cell, str) and "," in cell}
        has_commas = shown_mark(pa.array(sorted(texts), pa.string())) == "comma"
        self._mark = "," if form.decimal == "comma" or (has_commas and not form.decimal) else "."
        self.usual_decimal = None if has_commas else "point"
        sample = [list(map(self._text, row)) for row in rows[:SAMPLE_ROWS]]
        self._header_row, header = _header(sample, merges, find_header(sample, expected))
        self.n_expected = expected_names(header, expected)
        self.is_table = len(rows) > 1 and len(header) > 1
        super().__init__(f"{file.name}, sheet {sheet!r}", header, form, file.partition)

    def fingerprint(self) -> str:
        return f"{super().fingerprint()}/{self.sheet}"

    def _text(self, cell: object) -> str:
        if isinstance(cell, float):
            return str(int(cell)) if cell.is_integer() else repr(cell).replace(".", self._mark)
        return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)

    def _read(self, columns: list[int]) -> Iterator[RawBlock]:
        with _workbook(self.file) as workbook:
            rows, _ = _content(workbook, self.sheet)
        for start in range(self._header_row, len(rows), _BATCH_ROWS):
            texts = (list(map(self._text, row)) for row in rows[start : start + _BATCH_ROWS])
            kept = {number: row for number, row in enumerate(texts, start + 1) if any(map(str.strip, row))}
            yield text_batch(list(kept.values()), list(kept), columns)


def open_sheets(file: InputFile, form: TableFormat, expected: Collection[str]) -> list[ExcelTable]:
    """The sheets that `--sheet` names, or else all that are not empty."""
    with _workbook(file) as workbook:
        names = workbook.sheet_names
        if form.sheet is not None:
            wanted = {name.casefold() for name in rejoined([s.strip() for s in form.sheet.split(",")], names)}
            if not wanted <= {name.strip().casefold() for name in names}:
                raise _choice(file, names)
            names = [name for name in names if name.strip().casefold() in wanted]
        contents = ((name, _content(workbook, name)) for name in names)
        sheets = [ExcelTable(file, name, content, form, expected) for name, content in contents if content[0]]
    if not sheets:
        raise InputError(f"{file.name} holds no table. Export it again.")
    for sheet in sheets:
        sheet.has_neighbours = len(sheets) > 1
    return sheets


def open_one_sheet(file: InputFile, form: TableFormat, expected: Collection[str]) -> ExcelTable:
    sheets = open_sheets(file, form, expected)
    tables = [sheet for sheet in sheets if sheet.is_table]
    fitting = [sheet for sheet in tables if sheet.n_expected >= 2] or tables or sheets
    if len(fitting) != 1:
        raise _choice(file, [sheet.sheet for sheet in sheets])
    return fitting[0]


def _choice(file: InputFile, names: list[str]) -> InputError:
    return InputError(f"{file.name} has the sheets {', '.join(map(repr, names))}. Choose one with --sheet.")


@contextmanager
def _workbook(file: InputFile) -> Iterator[CalamineWorkbook]:
    try:
        with file.open(seekable=True) as stream:
            workbook = CalamineWorkbook.from_filelike(stream)
        yield workbook
    except CalamineError as error:
        raise InputError(
            f"{file.name} is not a readable workbook ({error}). Save it again, as .xlsx or CSV."
        ) from None


def _content(workbook: CalamineWorkbook, name: str) -> tuple[Rows, list[Merge]]:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    if not sheet.height or not sheet.start:
        return [], []
    rows, shift = list(sheet.iter_rows()), sheet.start[1]
    merges = [
        (top, left - shift, min(bottom, len(rows) - 1), min(right - shift, len(rows[0]) - 1))
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or ()
        if top < len(rows) and 0 <= left - shift < len(rows[0])
    ]
    for top, left, bottom, _ in merges:
        for row in rows[top + 1 : bottom + 1]:
            row[left] = rows[top][left]
    return rows, merges


def _header(rows: list[list[str]], merges: list[Merge], at: int) -> tuple[int, list[str]]:
    """The number of the header's last row, and its names. Under a band, `15` becomes `Glucose 15`."""

    def spread(row: int) -> list[str]:
        cells = list(rows[row])
        for top, left, bottom, right in merges:
            if top <= row <= bottom:
                cells[left : right + 1] = [cells[left]] * (right + 1 - left)
        return cells

    at += any(top == at < bottom for top, _, bottom, _ in merges) and at + 1 < len(rows)
    bands = spread(at - 1) if at else []
    names = under_bands([bands, spread(at)], 1)
    for top, left, _, right in merges if len(set(bands)) > 1 else ():
        for column in range(left, right + 1) if top == at - 1 and left < right else ():
            if names[column][:1].isdigit():
                names[column] = f"{bands[column]} {names[column]}"
    return at + 1, names
