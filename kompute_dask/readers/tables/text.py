"""Stream delimited text, compressed or not, after detecting its separator and header."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from kompute_dask.config.reading import TableFormat
from kompute_dask.errors import InputError
from kompute_dask.readers.tables.base import RawBlock, Table, text_batch
from kompute_dask.readers.tables.files import InputFile
from kompute_dask.readers.tables.header import SAMPLE_ROWS, find_header, is_remark, under_bands

_SEPARATORS = "\t;,|"  # on a tie the earlier wins: a comma may be a decimal mark
_SAMPLE_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 21
_SPACED_BATCH_ROWS = 10_000


class TextTable(Table):
    file: InputFile
    last_is_optional = False  # whether a row may end a field early

    def __init__(self, file: InputFile, form: TableFormat, expected: Collection[str]) -> None:
        self.file = file
        self.name, self.form = file.name, form
        sample, is_whole = self._sample()
        self.separator = form.separator or _find_separator(sample, is_whole)
        rows, last_lines = _first_rows(sample, self.separator, is_whole)
        if not any(cell.strip() for row in rows for cell in row):
            raise InputError(f"{file.name} holds no table. Export it again, as CSV, Excel or Parquet.")
        at = find_header(rows, expected)
        self._header_row, self._header_lines = at + 1, last_lines[at]
        self._has_rows = not is_whole or len(rows) > at + 1
        self._is_spaced = self.separator == " " or f'{self.separator} "' in sample.replace('""', "")
        if self.separator == ";":
            self.usual_decimal = None
        super().__init__(
            file.name, _complete_header(under_bands(rows, at), rows[at + 1 :]), form, file.partition
        )

    def _sample(self) -> tuple[str, bool]:
        with self.file.open() as stream:
            start = b""
            while len(start) < _SAMPLE_BYTES and (block := stream.read(_SAMPLE_BYTES)):
                start += block
        try:
            text = codecs.getincrementaldecoder(self.form.encoding)().decode(start)
        except UnicodeError:
            raise self._wrong_encoding() from None
        return text.removeprefix("\ufeff"), len(start) < _SAMPLE_BYTES

    def _read(self, columns: list[int]) -> Iterator[RawBlock]:
        # The last column is always read: a quote left open there swallows rows without any other sign.
        read = sorted({*columns, self._stored - 1})
        is_plain = not (self._is_spaced or self.last_is_optional)
        for arrays, rows in self._read_plain(read) if is_plain else self._read_spaced(read):
            for array in arrays:
                self._check_quotes(array, rows)
            # The header comes again where files were joined end to end.
            is_header = _all_equal(arrays, [self.columns[c] for c in read])
            is_filler = is_header | _all_equal(arrays, [""] * len(read))
            if is_filler.any():
                arrays, rows = [array.filter(~is_filler) for array in arrays], rows[~is_filler]
            yield arrays[: len(columns)], rows

    def _read_plain(self, columns: list[int]) -> Iterator[RawBlock]:
        names = [str(column) for column in range(self._stored)]
        skipped: list[int] = []
        refused: list[InputError] = []

        def judge(row: pyarrow.csv.InvalidRow) -> str:
            number = row.number - self._header_lines + self._header_row
            if _is_filler(row.text.split(self.separator)):
                skipped.append(number)
                return "skip"
            refused.append(self._ragged(number, row.actual_columns, row.text))
            return "error"

        options = {
            "read_options": pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=_BLOCK_BYTES,
                skip_rows=self._header_lines,
                column_names=names,
                encoding=self.form.encoding,
            ),
            "parse_options": pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=judge,
            ),
            "convert_options": pyarrow.csv.ConvertOptions(
                include_columns=[names[column] for column in columns],
                column_types=dict.fromkeys(names, pa.string()),
            ),
        }
        last = self._header_row
        with self.file.open() as stream:
            try:
                for batch in pyarrow.csv.open_csv(stream, **options) if self._has_rows else ():
                    candidates = np.arange(last + 1, last + 1 + len(batch) + len(skipped))
                    rows = candidates[~np.isin(candidates, skipped)][: len(batch)]
                    last = rows[-1] if len(rows) else last
                    skipped[:] = [number for number in skipped if number > last]
                    yield batch.columns, rows
            except (pa.ArrowInvalid, UnicodeError) as error:
                if refused:
                    raise refused[0] from None
                if isinstance(error, UnicodeError) or "UTF8" in str(error):
                    raise self._wrong_encoding() from None
                raise self._open_quote(f"after row {last}") from None

    def _read_spaced(self, columns: list[int]) -> Iterator[RawBlock]:
        """Read with Python's `csv`, for files that Arrow cannot parse, as when a quote follows a space."""
        with self.file.open() as stream:
            lines = io.TextIOWrapper(stream, self.form.encoding, newline="")
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
            numbered = islice(enumerate(reader, 1), self._header_row, None)
            try:
                while block := list(islice(numbered, _SPACED_BATCH_ROWS)):
                    kept = {n: row for n, row in block if len(row) == self._stored or not _is_filler(row)}
                    for number, row in kept.items():
                        row += [""] * (self.last_is_optional and len(row) == self._stored - 1)
                        if len(row) != self._stored:
                            raise self._ragged(number, len(row), self.separator.join(row))
                    yield text_batch(list(kept.values()), list(kept), columns)
            except UnicodeError:
                raise self._wrong_encoding() from None
            except csv.Error:
                raise self._open_quote(f"before line {reader.line_num}") from None

    def _check_quotes(self, column: pa.Array, rows: NDArray[np.int64]) -> None:
        """Refuse an unclosed quote, which shows as a cell that holds a whole further row."""
        if not (np.frombuffer(column.buffers()[2] or b"", np.uint8) <= ord("\r")).any():
            return
        for index in pc.indices_nonzero(pc.match_substring_regex(column, r"[\r\n]")).to_pylist():
            if column[index].as_py().count(self.separator) >= self._stored - 1:
                raise self._open_quote(f"row {rows[index]}")

    def _ragged(self, row: int, fields: int, text: str) -> InputError:
        return InputError(
            f"{self.name}, row {row}: {text[:60]!r} has {fields} fields, but the header has {self._stored}. "
            f"Complete or remove the row, and put quotes around any value that holds {self.separator!r}. "
            "If that is not the separator, give --separator."
        )

    def _open_quote(self, place: str) -> InputError:
        return InputError(f'{self.name}, {place}: a quotation mark (") is never closed. Close or remove it.')

    def _wrong_encoding(self) -> InputError:
        return InputError(
            f"{self.name} is not {self.form.encoding} text. Save it as CSV UTF-8, or give its --encoding "
            "(cp1252 for Excel's plain CSV, utf-16 for its Unicode text)."
        )


def _first_rows(sample: str, separator: str, is_whole: bool) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True)
    rows, last_lines = [], []
    # A field beyond the reader's limit means a wrong separator or an open quote; the rows so far will do.
    with suppress(csv.Error):
        for row in islice(reader, SAMPLE_ROWS):
            rows.append(row)
            last_lines.append(reader.line_num)
    is_cut = not is_whole and len(rows) > 1
    return (rows[:-1] if is_cut else rows), last_lines


def _find_separator(sample: str, is_whole: bool) -> str:
    """The separator that cuts most rows into one number of fields."""

    def agreeing_rows(separator: str) -> int:
        widths = Counter(map(len, _first_rows(sample, separator, is_whole)[0]))
        return max((count for width, count in widths.items() if width > 1), default=0)

    best = max(_SEPARATORS, key=agreeing_rows)
    return " " if 2 * agreeing_rows(best) < agreeing_rows(" ") else best


def _complete_header(header: list[str], body: list[list[str]]) -> list[str]:
    """Add the name that the header leaves out: of R's row names, or of an empty last column."""
    rows = [row for row in body if not _is_filler(row)]
    if rows and all(len(row) == len(header) + 1 for row in rows):
        return ["", *header] if any(row[-1].strip() for row in rows) else [*header, ""]
    if rows and not header[-1].strip() and all(len(row) == len(header) - 1 for row in rows):
        return header[:-1]
    return header


def _is_filler(row: list[str]) -> bool:
    return is_remark(row) or not any(cell.strip() for cell in row)


def _all_equal(arrays: list[pa.Array], texts: list[str]) -> NDArray[np.bool_]:
    """The rows that hold just these texts."""
    equal = np.ones(len(arrays[0]), bool)
    for array, text in zip(arrays, texts, strict=True):
        equal &= pc.equal(pc.ascii_trim_whitespace(array), text).to_numpy(zero_copy_only=False)
        if not equal.any():
            break
    return equal
