"""Write Parquet straight from labels that are held as codes, which spares hashing every row's text."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kompute_dask.readers.tables import cells


class Coded(NamedTuple):
    """A column of text. The code one past the last of the `names` is null."""

    codes: np.ndarray
    names: pa.Array

    @classmethod
    def of(cls, labels: pa.DictionaryArray) -> "Coded":
        return cls(cells.codes(labels), labels.dictionary)

    def slice(self, start: int, length: int) -> pa.DictionaryArray:
        """Some rows, with only the names that they use, since a row group stores its whole dictionary."""
        codes = self.codes[start : start + length]
        is_null = codes == len(self.names)
        if is_null.all():
            return cells.repeated(None, len(codes))
        codes = codes.astype(np.intp)
        is_used = np.zeros(len(self.names) + 1, bool)
        is_used[codes] = True
        used = np.flatnonzero(is_used[:-1])
        places = np.zeros(len(is_used), np.int32)
        places[used] = np.arange(len(used))
        valid = pa.py_buffer(np.packbits(~is_null, bitorder="little")) if is_used[-1] else None
        indices = pa.Array.from_buffers(pa.int32(), len(codes), [valid, pa.py_buffer(places.take(codes))])
        return pa.DictionaryArray.from_arrays(indices, self.names.take(used), safe=False)


def parquet(
    columns: Mapping[str, Coded | pa.Array | pa.ChunkedArray],
    groups: Iterable[tuple[int, int]],
    **options: Any,
) -> bytes:
    """A file with a row group for each start and length. Whole numbers are stored as differences."""
    types = {
        name: cells.LABEL if isinstance(column, Coded) else column.type for name, column in columns.items()
    }
    schema, sink = pa.schema(types), pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        schema,
        use_dictionary=[name for name, kind in types.items() if kind == cells.LABEL],
        column_encoding={
            name: "DELTA_BINARY_PACKED" for name, kind in types.items() if pa.types.is_integer(kind)
        },
        write_page_checksum=True,
        write_batch_size=1 << 14,
        **options,
    ) as writer:
        for start, length in groups:
            arrays = [column.slice(start, length) for column in columns.values()]
            writer.write_table(pa.Table.from_arrays(arrays, schema=schema), max(length, 1))
    return sink.getvalue().to_pybytes()
