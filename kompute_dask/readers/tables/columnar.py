"""Read Parquet files and pandas DataFrames, whose columns already have types."""

import copy
import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from kompute_dask.config.reading import TableFormat
from kompute_dask.errors import InputError
from kompute_dask.readers.tables.base import BATCH_CELLS, BATCH_ROWS, RawBlock, Table
from kompute_dask.readers.tables.files import InputFile

if TYPE_CHECKING:
    import pandas as pd

_BUFFER_BYTES = 1 << 20


class ParquetTable(Table):
    """A Parquet file. A saved pandas index comes first, as it would in a CSV file."""

    file: InputFile

    def __init__(self, file: InputFile, form: TableFormat) -> None:
        self.file = file
        with self._open() as parquet:
            schema, metadata = parquet.schema_arrow, parquet.metadata
        self.group_rows = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        self._groups = range(len(self.group_rows))
        saved = (schema.pandas_metadata or {}).get("index_columns", [])
        index = [name for name in saved if name in schema.names]
        self._fields = index + [name for name in schema.names if name not in index]
        self._texts = {field.name for field in schema if field.type in (pa.string(), pa.large_string())}
        header = ["" if name.startswith("__index_level_") else name for name in self._fields]
        super().__init__(file.name, header, form, file.partition)

    def part(self, groups: range) -> "ParquetTable":
        """Some of the row groups, as a table."""
        part = copy.copy(self)
        part._groups = groups
        return part

    def whole(self) -> "ParquetTable":
        return self.part(range(len(self.group_rows)))

    def _read(self, columns: list[int]) -> Iterator[RawBlock]:
        names = [self._fields[column] for column in columns]
        batch_rows = _batch_rows(self, columns)
        row = 1 + sum(self.group_rows[: self._groups.start])
        texts = [name for name in names if name in self._texts]
        with self._open(read_dictionary=texts, buffer_size=_BUFFER_BYTES, pre_buffer=False) as parquet:
            for group in self._groups:
                for batch in parquet.iter_batches(batch_rows, [group], names, use_threads=False):
                    yield [batch.column(name) for name in names], np.arange(row, row + len(batch))
                    row += len(batch)

    @contextmanager
    def _open(self, **options: Any) -> Iterator[pq.ParquetFile]:
        with self.file.open(seekable=True) as stream:
            try:
                yield pq.ParquetFile(stream, **options)
            except pa.ArrowInvalid as error:
                raise InputError(
                    f"{self.file.name} is not a whole Parquet file ({str(error).strip()}). "
                    "Copy or download it again."
                ) from None


class FrameTable(Table):
    """A DataFrame. An index that holds names, not row numbers, comes first."""

    def __init__(self, frame: "pd.DataFrame", form: TableFormat) -> None:
        index = frame.index
        has_names = has_named_rows(index)
        levels = [index.get_level_values(level).to_series() for level in range(index.nlevels) if has_names]
        self._series = [*levels, *(frame.iloc[:, column] for column in range(frame.shape[1]))]
        self.n_rows = len(frame)
        super().__init__("the DataFrame", ["" if s.name is None else str(s.name) for s in self._series], form)

    def fingerprint(self) -> str:
        """A digest of the content."""
        digest = hashlib.md5(repr(self.columns).encode(), usedforsecurity=False)
        for series in self._series:
            digest.update(row_hashes(series).tobytes())
        return digest.hexdigest()

    def _read(self, columns: list[int]) -> Iterator[RawBlock]:
        step = _batch_rows(self, columns)
        for start in range(0, self.n_rows, step):
            arrays = [_as_array(self._series[column].iloc[start : start + step]) for column in columns]
            yield arrays, np.arange(start + 1, start + 1 + len(arrays[0]))


def has_named_rows(index: "pd.Index") -> bool:
    return any(index.names) or index.dtype.kind not in "iu"


def row_hashes(series: "pd.Series") -> NDArray[np.uint64]:
    from pandas.util import hash_pandas_object

    values = series.astype(str) if series.dtype == object else series
    return hash_pandas_object(values, index=False).to_numpy()


def joint_hashes(columns: Iterable["pd.Series"], n_rows: int) -> NDArray[np.uint64]:
    """One hash for each row, of all these columns in their order."""
    hashes = np.zeros(n_rows, np.uint64)
    for column in columns:
        hashes = (hashes ^ (hashes >> 31)) * np.uint64(0x9E3779B97F4A7C15) + row_hashes(column)
    return hashes


def _batch_rows(table: Table, columns: list[int]) -> int:
    return min(table.most_rows or BATCH_ROWS, 1 + BATCH_CELLS // len(columns))


def _as_array(series: "pd.Series") -> pa.Array:
    array = pa.array(series.astype("string") if series.dtype == object else series, from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
