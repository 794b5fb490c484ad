"""Cut the inputs into chunks that each fit in a worker's memory."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from kompute_dask.readers.observations.reader import ObservationReader
from kompute_dask.readers.observations.schema import OBSERVATIONS
from kompute_dask.readers.tables import InputFile, cells
from kompute_dask.readers.tables.columnar import FrameTable, ParquetTable
from kompute_dask.readers.tables.files import EXCEL_SUFFIXES
from kompute_dask.readers.tables.groups import runs_within
from kompute_dask.readers.tables.held import HeldTable
from kompute_dask.readers.tables.lazy import LazyTable, PartitionTable
from kompute_dask.stages.ingest.dask_frames import frame_columns
from kompute_dask.storage.retry import retrying

CHUNK_ROWS = 1_100_000  # room for one row group of Arrow's default size
PACKED_SHARE = 0.5  # of that room, which smaller row groups and files fill together
# Low estimates, so that a chunk seldom turns out larger than planned.
_BYTES_PER_ROW, _COMPRESSED_BYTES_PER_ROW = 40, 3


class Chunk(NamedTuple):
    """Whole small files and row groups of large ones, read together."""

    readers: list[ObservationReader]
    rows: int  # estimated
    # For a partition of a Dask DataFrame: a Delayed for its rows, and the number of the first.
    frame: Any = None
    first_row: int = 1

    def holding(self, frame: Any) -> "Chunk":
        (reader,) = self.readers
        assert isinstance(reader.table, PartitionTable)
        return self._replace(readers=[replace(reader, table=reader.table.holding(frame, self.first_row))])

    @property
    def is_private(self) -> bool:
        """Whether only the driver can read it: a DataFrame, or an address with credentials."""
        table = self.readers[0].table
        return isinstance(table, FrameTable | HeldTable) or bool(table.file and table.file.has_credentials)

    @property
    def is_streamed(self) -> bool:
        """Whether it is one input that can only be read from its start, a stretch at a time."""
        return self.rows > CHUNK_ROWS or self.is_private

    def read(self) -> pa.Table:
        name = self.readers[0].table.name
        return retrying(lambda: _joined([table for reader in self.readers for table in reader]), name)

    def stream(self) -> Iterator[pa.Table]:
        """The rows of a streamed chunk. After a lost connection it starts over and skips what it gave."""
        (reader,) = self.readers
        given = 0
        stretches: Iterator[pa.Table] | None = None

        def attempt() -> pa.Table | None:
            nonlocal stretches
            current, stretches = stretches or islice(_stretches(reader), given, None), None
            table = next(current, None)
            stretches = current
            return table

        while (table := retrying(attempt, reader.table.name)) is not None:
            given += 1
            yield table


def cut_into_chunks(readers: Iterable[ObservationReader]) -> list[Chunk]:
    chunks: list[Chunk] = []
    for chunk in (chunk for reader in readers for chunk in _split(reader)):
        last = chunks[-1] if chunks else None
        if (
            last
            and last.rows + chunk.rows <= PACKED_SHARE * CHUNK_ROWS
            and not (last.is_private or chunk.is_private)
            and last.frame is chunk.frame is None
        ):
            chunks[-1] = Chunk([*last.readers, *chunk.readers], last.rows + chunk.rows)
        else:
            chunks.append(chunk)
    return chunks


def _split(reader: ObservationReader) -> Iterator[Chunk]:
    table = reader.table
    per_row = len(reader.plan.measurements) if reader.plan.measurements else 1
    if isinstance(table, LazyTable):
        yield from _partitions(reader, table, per_row)
    elif isinstance(table, ParquetTable) and not table.file.is_web:
        sizes = [rows * per_row for rows in table.group_rows]
        for groups in runs_within(sizes, PACKED_SHARE * CHUNK_ROWS):
            yield Chunk([replace(reader, table=table.part(groups))], sum(sizes[groups.start : groups.stop]))
    elif reader.plan.measurements is not None:
        yield Chunk([reader], reader.n_rows * per_row)
    elif isinstance(table, FrameTable | HeldTable):
        yield Chunk([reader], table.n_rows)
    elif isinstance(table, ParquetTable):
        yield Chunk([reader], sum(table.group_rows))
    elif table.file:
        yield Chunk([reader], _estimated_rows(table.file))


def _partitions(reader: ObservationReader, table: LazyTable, per_row: int) -> Iterator[Chunk]:
    empty, frames = table.partitions(frame_columns(reader))
    empty.settle_decimal_mark(reader.numeric_columns, table.decimal_mark(reader.numeric_columns))
    first_row = 1
    for frame, (n_rows, *_) in zip(frames, table.digests, strict=True):
        yield Chunk([replace(reader, table=empty)], n_rows * per_row, frame, first_row)
        first_row += n_rows


def _estimated_rows(file: InputFile) -> int:
    if file.size is None:
        return CHUNK_ROWS + 1
    is_compressed = file.compression or file.suffix in EXCEL_SUFFIXES
    return file.size // (_COMPRESSED_BYTES_PER_ROW if is_compressed else _BYTES_PER_ROW)


def _stretches(reader: ObservationReader) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    for table in reader:
        if held and sum(map(len, held)) + len(table) > CHUNK_ROWS:
            yield _joined(held)
            held = []
        held.append(table)
    yield _joined(held)


def _joined(tables: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables or [OBSERVATIONS.empty_table()], promote_options="default")
    return pa.table({name: cells.joined(table[name]) for name in table.column_names})
