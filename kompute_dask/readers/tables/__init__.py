"""Open a table in any format: text with any separator, Excel, JSON, Parquet or a DataFrame."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from kompute_dask.config.reading import TableFormat
from kompute_dask.readers.tables.base import RowBlock, Table
from kompute_dask.readers.tables.columnar import FrameTable, ParquetTable
from kompute_dask.readers.tables.excel import open_one_sheet
from kompute_dask.readers.tables.files import EXCEL_SUFFIXES, InputFile, find_files
from kompute_dask.readers.tables.header import name_key
from kompute_dask.readers.tables.json_records import JsonTable, holds_json
from kompute_dask.readers.tables.text import TextTable

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["InputFile", "RowBlock", "Table", "find_files", "name_key", "open_table"]


def open_table(
    source: "InputFile | pd.DataFrame", form: TableFormat | None = None, expected: Iterable[str] = ()
) -> Table:
    """Find a table's header, without reading its rows.

    `expected` are names that its columns may have. They help to tell the header from a title above it.
    """
    form = form or TableFormat()
    if not isinstance(source, InputFile):
        return FrameTable(source, form)
    keys = frozenset(map(name_key, expected))
    if source.suffix in EXCEL_SUFFIXES:
        return open_one_sheet(source, form, keys)
    if source.is_parquet():
        return ParquetTable(source, form)
    return JsonTable(source, form) if holds_json(source) else TextTable(source, form, keys)
