"""Write a file whole, and a sheet as CSV in which a spreadsheet never runs or converts a text."""

import codecs
import contextlib
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.report.export.sheets import Sheet
from kompute_dask.storage.disk import UNFINISHED_SUFFIX, move_file, when_free
from kompute_dask.storage.filesystems import filesystem
from kompute_dask.storage.retry import retrying
from kompute_dask.storage.spreadsheet import csv_bytes
from kompute_dask.storage.store import Store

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
        for batch in sheet.batches():
            columns = batch.columns
            for at in (at for at, column in enumerate(columns) if pa.types.is_string(column.type)):
                guarded += (
                    pc.sum(pc.match_substring_regex(columns[at], f"{_FORMULA}|{_MISREAD}")).as_py() or 0
                )
                columns[at] = pc.replace_substring_regex(columns[at], _MISREAD, r"'\0")
            file.write(csv_bytes(pa.table(columns, batch.column_names), header=False))
            rows += len(batch)
    return Written(rows, guarded)
