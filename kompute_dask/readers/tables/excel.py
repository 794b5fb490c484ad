"""Read one sheet of a workbook, with its cells as text."""

import datetime
from collections.abc import Collection, Iterator
from itertools import islice

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from kompute_dask.config.reading import TableFormat
from kompute_dask.errors import InputError
from kompute_dask.readers.tables.base import RawBlock, Table, text_batch
from kompute_dask.readers.tables.files import InputFile
from kompute_dask.readers.tables.header import SAMPLE_ROWS, expected_names, find_header

_BATCH_ROWS = 10_000


class ExcelTable(Table):
    file: InputFile

    def __init__(self, file: InputFile, form: TableFormat, expected: Collection[str]) -> None:
        self.file, self.form = file, form
        samples = {sheet.name: list(islice(self._rows(sheet), SAMPLE_ROWS)) for sheet in self._sheets()}
        self._sheet = self._choose(samples, expected)
        rows = samples[self._sheet]
        self._header_row = find_header(rows, expected) + 1
        name = f"{file.name}, sheet {self._sheet!r}"
        super().__init__(name, rows[self._header_row - 1], form, file.partition)

    def _sheets(self) -> Iterator[CalamineSheet]:
        try:
            with self.file.open(seekable=True) as stream:
                workbook = CalamineWorkbook.from_filelike(stream)
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                if sheet.height:
                    yield sheet
        except CalamineError as error:
            raise InputError(
                f"{self.file.name} is not a readable workbook ({error}). Save it again, as .xlsx or CSV."
            ) from None

    def _choose(self, samples: dict[str, list[list[str]]], expected: Collection[str]) -> str:
        if not samples:
            raise InputError(f"{self.file.name} holds no table. Export it again.")
        if self.form.sheet is not None:
            fitting = [name for name in samples if name.casefold() == self.form.sheet.casefold()]
        else:
            tables = [name for name, rows in samples.items() if len(rows) > 1 and len(rows[0]) > 1]
            named = [n for n in tables if any(expected_names(row, expected) >= 2 for row in samples[n])]
            fitting = named or tables or list(samples)
        if len(fitting) != 1:
            raise InputError(
                f"{self.file.name} has the sheets {', '.join(map(repr, samples))}. Choose one with --sheet."
            )
        return fitting[0]

    def _rows(self, sheet: CalamineSheet) -> Iterator[list[str]]:
        return ([self._text(cell) for cell in row] for row in sheet.iter_rows())

    def _text(self, cell: object) -> str:
        if isinstance(cell, float):
            text = str(int(cell)) if cell.is_integer() else repr(cell)
            return text.replace(".", ",") if self.form.decimal == "comma" else text
        return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)

    def _read(self, columns: list[int]) -> Iterator[RawBlock]:
        sheet = next(sheet for sheet in self._sheets() if sheet.name == self._sheet)
        numbered = islice(enumerate(self._rows(sheet), 1), self._header_row, None)
        while block := list(islice(numbered, _BATCH_ROWS)):
            kept = {number: row for number, row in block if any(map(str.strip, row))}
            yield text_batch(list(kept.values()), list(kept), columns)
