"""Read a Dask DataFrame as a table, each partition on the worker that computes it."""

import copy
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from kompute_dask.config.reading import TableFormat
from kompute_dask.readers.tables.base import RawBlock, Table
from kompute_dask.readers.tables.columnar import FrameTable, has_named_rows, joint_hashes

if TYPE_CHECKING:
    import pandas as pd

Result = TypeVar("Result")
Compute = Callable[[Sequence[Any]], Sequence[Any]]  # the results of some Delayed objects

_NAME = "the Dask DataFrame"


def is_lazy(source: Any) -> bool:
    return hasattr(type(source), "__dask_graph__")


class PartitionTable(Table):
    """Some columns of one partition. It is sent to a worker empty, and `holding` fills it there."""

    def __init__(self, header: Sequence[str], form: TableFormat, places: Sequence[int]) -> None:
        super().__init__(_NAME, header, form)
        self._places = {column: place for place, column in enumerate(places)}

    def holding(self, frame: "pd.DataFrame", first_row: int = 1) -> "PartitionTable":
        filled = copy.copy(self)
        filled._decimals = dict(self._decimals)
        filled._frame, filled._first_row = frame.reset_index(drop=True), first_row
        return filled

    _frame: "pd.DataFrame"
    _first_row: int

    def digest(self) -> tuple[int, int, int]:
        """The number of rows and two sums of their hashes. Those of the partitions add up to the whole's."""
        hashes = joint_hashes((column for _, column in self._frame.items()), len(self._frame))
        return len(hashes), int(hashes.sum()), int((hashes * (hashes >> 29)).sum())

    def _read(self, columns: list[int]) -> Iterator[RawBlock]:
        for arrays, rows in FrameTable(self._frame, self.form)._read([self._places[at] for at in columns]):
            yield arrays, rows + self._first_row - 1


class LazyTable(Table):
    digests: list[tuple[int, int, int]]  # of the partitions, once they have been measured

    def __init__(self, frame: Any, form: TableFormat, compute: Compute) -> None:
        self._frame = frame.reset_index() if has_named_rows(frame._meta.index) else frame
        self._compute = compute
        super().__init__(_NAME, list(map(str, self._frame.columns)), form)

    def partitions(self, columns: Iterable[int]) -> tuple[PartitionTable, list[Any]]:
        """An empty table of these columns, and for each partition a Delayed that fills it."""
        places = sorted(set(columns))
        return PartitionTable(self.columns, self.form, places), self._frame.iloc[:, places].to_delayed()

    def map(self, function: Callable[[PartitionTable], Result], columns: Iterable[int]) -> Sequence[Result]:
        """The function's result for each partition."""
        from dask.delayed import delayed

        empty, frames = self.partitions(columns)
        return self._compute(list(map(delayed(_Applied(function, empty), name=None, pure=False), frames)))

    def fingerprint(self) -> str:
        """A digest of the columns that were measured, whatever the partitions and the order of the rows."""
        sums = [sum(numbers) % 2**64 for numbers in zip(*self.digests, strict=True)]
        return hashlib.md5(repr([self.columns, sums]).encode(), usedforsecurity=False).hexdigest()

    def _read(self, columns: list[int]) -> Iterator[RawBlock]:
        """Fetch one partition at a time to the driver, for a look at the first rows."""
        empty, frames = self.partitions(columns)
        row = 1
        for (frame,) in (self._compute([frame]) for frame in frames):
            yield from empty.holding(frame, row)._read(columns)
            row += len(frame)


class _Applied:
    """Applies a function to a partition. Dask would search a `partial`'s arguments for tasks."""

    def __init__(self, function: Callable[[PartitionTable], Any], empty: PartitionTable) -> None:
        self.function, self.empty = function, empty
        self.__name__ = "inspect-partition"

    def __call__(self, frame: "pd.DataFrame") -> Any:
        return self.function(self.empty.holding(frame))
