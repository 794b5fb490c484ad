"""Hold a table in memory, to add columns to it, fill its blanks or give it another shape."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kompute_dask.readers.tables.base import RawBlock, Table


class HeldTable(Table):
    """A table made from others. It has the name of the first, and the numbers of its rows."""

    def __init__(
        self,
        origins: Sequence[Table],
        columns: Sequence[tuple[str, pa.Array]],
        rows: NDArray[np.int64],
        borrowed: Collection[int] = (),
    ) -> None:
        super().__init__(origins[0].name, [header for header, _ in columns], origins[0].form)
        self.origins, self._arrays, self._rows = origins, [array for _, array in columns], rows
        self.borrowed = frozenset(borrowed)  # the columns that repeat what is read elsewhere
        self.n_rows = len(rows)
        if any(origin.usual_decimal is None for origin in origins):
            self.usual_decimal = None

    def fingerprint(self) -> str:
        parts = [
            self.columns,
            self.origins[0].fingerprint(),
            sorted(o.fingerprint() for o in self.origins[1:]),
        ]
        # A column may come from the name of a file, which is in no fingerprint.
        parts.append([array[0].as_py() for array in self._arrays if len(array)])
        return hashlib.md5(repr(parts).encode(), usedforsecurity=False).hexdigest()

    def _read(self, columns: list[int]) -> Iterator[RawBlock]:
        yield [self._arrays[at] for at in columns], self._rows


def sources_of(table: Table) -> list[Table]:
    """The tables that were read to make this one, its own first."""
    return (
        [source for origin in table.origins for source in sources_of(origin)]
        if isinstance(table, HeldTable)
        else [table]
    )


def borrowed_columns(table: Table) -> frozenset[int]:
    return table.borrowed if isinstance(table, HeldTable) else frozenset()


def with_columns(table: Table, added: Mapping[str, pa.Array], lenders: Sequence[Table] = ()) -> HeldTable:
    """The table with further columns, which count as borrowed."""
    block, width = table.read(), len(table.columns)
    columns = [*((header, block.cells[at]) for at, header in enumerate(table.columns)), *added.items()]
    borrowed = [*borrowed_columns(table), *range(width, len(columns))]
    return HeldTable([table, *lenders], columns, block.rows, borrowed)


def filled_down(table: Table, chosen: Collection[int]) -> HeldTable:
    """The table with each blank cell of these columns holding what is written above it."""
    block = table.read()
    arrays = dict(block.cells)
    for at in chosen:
        arrays[at] = pc.fill_null_forward(block.labels(at, [""]).dictionary_decode())
    return HeldTable([table], [(header, arrays[at]) for at, header in enumerate(table.columns)], block.rows)
