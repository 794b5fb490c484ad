"""Define `TableSchema`, which declares a table's columns once for writing, checking and the manual."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from kompute_dask.storage.store import Store


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    meaning: str


@dataclass(frozen=True)
class TableSchema:
    name: str
    meaning: str
    columns: tuple[Column, ...]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def arrow(self) -> pa.Schema:
        return pa.schema([(column.name, column.type) for column in self.columns])

    def read(self, store: Store, path: str, columns: Sequence[str] | None = None, **part: Any) -> pa.Table:
        """One file of this table, from any format, with today's columns: null where the file has none."""
        return store.read_table(path, columns, schema=self.arrow, **part)

    def table(self, values: Mapping[str, Any]) -> pa.Table:
        """Build the table from arrays by name. NaN becomes null, and so does a column left out."""
        undeclared = set(values) - set(self.names)
        if undeclared:
            raise KeyError(f"{self.name} has no columns {sorted(undeclared)}")
        rows = max((len(array) for array in values.values()), default=0)
        arrays = [
            _as_arrow(values[column.name], column.type)
            if column.name in values
            else pa.nulls(rows, column.type)
            for column in self.columns
        ]
        return pa.Table.from_arrays(arrays, schema=self.arrow)


def _as_arrow(values: Any, to: pa.DataType) -> pa.Array | pa.ChunkedArray:
    is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
    array = values if is_arrow else pa.array(values, from_pandas=True)
    return array if array.type == to else array.cast(to)
