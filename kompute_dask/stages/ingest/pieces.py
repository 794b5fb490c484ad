"""Cutting the inputs into pieces that each fit in a worker's memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import pyarrow as pa

from kompute_dask.io.observations.reader import ObservationReader
from kompute_dask.io.observations.schema import OBSERVATIONS
from kompute_dask.io.retry import retrying
from kompute_dask.io.tables import InputFile
from kompute_dask.io.tables.columnar import FrameTable, ParquetTable
from kompute_dask.io.tables.files import EXCEL_SUFFIXES

PIECE_ROWS = 1_100_000  # room for one row group of Arrow's default size
PACKED_SHARE = 0.5  # of that room, which smaller row groups and files fill together
# Low estimates, so that a piece seldom turns out larger than planned.
_BYTES_PER_ROW, _COMPRESSED_BYTES_PER_ROW = 40, 3


class Piece:
    """Whole small files and row groups of large ones, read together.

    It is a plain class because Dask would search a dataclass for tasks.
    """

    def __init__(self, readers: list[ObservationReader], rows: int) -> None:
        self.readers = readers
        self.rows = rows  # estimated

    @property
    def is_private(self) -> bool:
        """Whether only the driver can read it: a DataFrame, or an address with credentials."""
        file = self.readers[0].table.file
        return file is None or file.has_credentials

    @property
    def is_streamed(self) -> bool:
        """Whether it is one input that can only be read from its start, a stretch at a time."""
        return self.rows > PIECE_ROWS or self.is_private

    def read(self) -> pa.Table:
        def attempt() -> pa.Table:
            return _joined([table for reader in self.readers for table in reader])

        return retrying(attempt, self.readers[0].table.name)

    def stream(self) -> Iterator[pa.Table]:
        """The rows of a streamed piece. After a lost connection it starts over and skips what it gave."""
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


def cut_into_pieces(readers: Iterable[ObservationReader]) -> list[Piece]:
    pieces: list[Piece] = []
    for piece in (piece for reader in readers for piece in _split(reader)):
        last = pieces[-1] if pieces else None
        if (
            last
            and last.rows + piece.rows <= PACKED_SHARE * PIECE_ROWS
            and not (last.is_private or piece.is_private)
        ):
            pieces[-1] = Piece([*last.readers, *piece.readers], last.rows + piece.rows)
        else:
            pieces.append(piece)
    return pieces


def _split(reader: ObservationReader) -> Iterator[Piece]:
    table = reader.table
    if isinstance(table, ParquetTable) and not table.file.is_web:
        per_row = len(reader.measurements) if reader.measurements else 1
        sizes = [rows * per_row for rows in table.group_rows]
        for groups in runs_within(sizes, PACKED_SHARE * PIECE_ROWS):
            yield Piece([replace(reader, table=table.part(groups))], sum(sizes[groups.start : groups.stop]))
    elif reader.measurements is not None:
        yield Piece([reader], reader.n_mice * len(reader.measurements))
    elif isinstance(table, FrameTable):
        yield Piece([reader], table.n_rows)
    elif isinstance(table, ParquetTable):
        yield Piece([reader], sum(table.group_rows))
    elif table.file:
        yield Piece([reader], _estimated_rows(table.file))


def _estimated_rows(file: InputFile) -> int:
    if file.size is None:
        return PIECE_ROWS + 1
    is_compressed = file.compression or file.suffix in EXCEL_SUFFIXES
    return file.size // (_COMPRESSED_BYTES_PER_ROW if is_compressed else _BYTES_PER_ROW)


def runs_within(sizes: Sequence[int], limit: float) -> Iterator[range]:
    """Consecutive items, as many at a time as fit within the limit. A larger item is alone."""
    start = total = 0
    for index, size in enumerate(sizes):
        if index > start and total + size > limit:
            yield range(start, index)
            start, total = index, 0
        total += size
    if len(sizes):
        yield range(start, len(sizes))


def _stretches(reader: ObservationReader) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    for table in reader:
        if held and sum(map(len, held)) + len(table) > PIECE_ROWS:
            yield _joined(held)
            held = []
        held.append(table)
    yield _joined(held)


def _joined(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables or [OBSERVATIONS.empty_table()]).combine_chunks()
