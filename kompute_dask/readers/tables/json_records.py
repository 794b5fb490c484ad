"""Read JSON as a table: a reply of Solr, a list of records, or one of those or a record per line."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from kompute_dask.config.reading import TableFormat
from kompute_dask.errors import InputError
from kompute_dask.readers.tables.base import RawBlock, Table
from kompute_dask.readers.tables.files import InputFile

_START = re.compile(rb'\s*(\[\s*[{\]]|\{\s*["}])')
_WRAPPERS = ("response", "docs", "data", "records")
_BATCH_ROWS = 10_000
# Numbers stay as they were written, like the cells of any text file.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)

Record = dict[str, Any]


def holds_json(file: InputFile) -> bool:
    with file.open() as stream:
        return bool(_START.match(stream.read(1024).removeprefix(codecs.BOM_UTF8)))


class JsonTable(Table):
    """A JSON file. Solr leaves null fields out, so finding the columns takes a pass over every record."""

    file: InputFile

    def __init__(self, file: InputFile, form: TableFormat) -> None:
        self.file, self.form = file, form
        self._fields = list(dict.fromkeys(chain.from_iterable(self._records())))
        if not self._fields:
            raise InputError(f"{file.name} holds no records. Check the query, and export it again.")
        super().__init__(file.name, self._fields, form.model_copy(update={"decimal": None}), file.partition)

    def _records(self) -> Iterator[Record]:
        with self.file.open() as stream:
            lines = io.TextIOWrapper(stream, "utf-8-sig")
            try:
                for value in _values(lines):
                    yield from _unwrapped(value, self.file.name)
            except (json.JSONDecodeError, UnicodeError) as error:
                raise InputError(f"{self.file.name} is not whole JSON ({error}). Export it again.") from None

    def _read(self, columns: list[int]) -> Iterator[RawBlock]:
        records, row = self._records(), 1
        while block := list(islice(records, _BATCH_ROWS)):
            texts = ([_text(record.get(self._fields[column])) for record in block] for column in columns)
            yield [pa.array(cells, pa.string()) for cells in texts], np.arange(row, row + len(block))
            row += len(block)


def _values(lines: io.TextIOWrapper) -> Iterator[Any]:
    """Yield a value per line if the first line is a whole one, else the whole file as one value."""
    first = next(filter(str.strip, lines), "")
    try:
        value = _DECODER.decode(first)
    except json.JSONDecodeError:
        value = _DECODER.decode(first + lines.read())
    yield value
    yield from map(_DECODER.decode, filter(str.strip, lines))


def _unwrapped(value: Any, name: str) -> list[Record]:
    while isinstance(value, dict) and (inner := [key for key in _WRAPPERS if _is_nested(value.get(key))]):
        value = value[inner[0]]
    records = value if isinstance(value, list) else [value]
    if not all(
        isinstance(record, dict) and not all(map(_is_nested, record.values() or [0])) for record in records
    ):
        raise InputError(
            f"{name} holds neither a reply of Solr (response.docs) nor a list of records. Export it again, "
            "as CSV or with one JSON object for each row."
        )
    return records


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list)


def _text(cell: Any) -> str:
    """A value as a cell's text. Lists are joined with commas, as in Solr's CSV."""
    if isinstance(cell, list):
        return ",".join(map(_text, cell))
    return "" if cell is None else str(cell)
