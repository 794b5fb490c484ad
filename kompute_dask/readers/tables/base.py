"""Define `Table`, which every format implements, and `RowBlock`, which parses some of its rows."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kompute_dask.config.reading import DecimalMark, TableFormat
from kompute_dask.errors import InputError
from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.cells import MISSING
from kompute_dask.readers.tables.files import InputFile
from kompute_dask.readers.tables.header import name_key
from kompute_dask.readers.tables.numbers import is_numeric, parse_numbers, shown_mark

BATCH_CELLS = 27_000_000
BATCH_ROWS = 1 << 20
# Smaller batches are joined: each costs a pass over its distinct labels.
_ENOUGH_CELLS, _ENOUGH_ROWS = 4_000_000, 200_000
_SHOWN_CHARACTERS = 60

RawBlock = tuple[list[pa.Array], NDArray[np.int64]]  # some columns, and the numbers of their rows


class CellError(InputError):
    """The cells of one column that cannot be read, whose rows may be set aside. It names the first."""

    column: int
    rows: NDArray[np.int64]
    texts: list[str]
    problems: list[str]

    @property
    def problem(self) -> str:
        return self.problems[0]


class Table(ABC):
    """A table whose header is known. Columns go by position, since a header may be empty or repeated."""

    file: InputFile | None = None
    usual_decimal: DecimalMark | None = "point"
    most_rows: int | None = None  # in a batch, where cells are large

    def __init__(
        self, name: str, header: Sequence[str], form: TableFormat, partition: Sequence[tuple[str, str]] = ()
    ) -> None:
        self.name = name
        self.form = form
        self._stored = len(header)
        added = [(column, value) for column, value in partition if column not in header]
        self._constants = {len(header) + offset: value for offset, (_, value) in enumerate(added)}
        self.columns = [*map(cells.tidy, header), *(column for column, _ in added)]
        self._decimals: dict[frozenset[int], DecimalMark | None] = {}

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, column in enumerate(self.columns):
            places.setdefault(name_key(column), []).append(place)
        return places

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that the table has, whatever its case and punctuation."""
        for name in names:
            found = self._by_key.get(name_key(name), [])
            exact = [index for index in found if self.columns[index] == name]
            if len(exact) == 1 or len(found) == 1:
                return (exact or found)[0]
            if found:
                raise InputError(
                    f"{self.name}: columns {found[0] + 1} and {found[1] + 1} are both named "
                    f"{self.columns[found[0]]!r}. Rename or remove one."
                )
        return None

    def batches(self, columns: Iterable[int] | None = None) -> Iterator["RowBlock"]:
        """Read the chosen columns (default: all) in blocks of bounded size, skipping empty sheet rows."""
        wanted = sorted(set(range(len(self.columns)) if columns is None else columns))
        stored = [column for column in wanted if column < self._stored] or [0]
        enough = min(self.most_rows or _ENOUGH_ROWS, _ENOUGH_CELLS / len(stored))
        held: list[RowBlock] = []
        n_held = 0
        for arrays, rows in self._read(stored):
            found = dict(zip(stored, arrays, strict=True))
            found |= {c: cells.repeated(self._constants[c], len(rows)) for c in wanted if c not in found}
            held.append(RowBlock(self, found, rows))
            n_held += len(rows)
            if n_held >= enough:
                yield RowBlock.join(held)
                held, n_held = [], 0
        if n_held:
            yield RowBlock.join(held)

    def read(self, columns: Iterable[int] | None = None) -> "RowBlock":
        """Read the whole table as one block, for tables known to be small."""
        parts = list(self.batches(columns))
        if not parts:
            raise InputError(f"{self.name} has a header but no rows. Export the table again.")
        return RowBlock.join(parts)

    def fingerprint(self) -> str:
        """A digest of the content."""
        assert self.file
        return self.file.fingerprint()

    def decimal_mark(self, columns: Collection[int]) -> DecimalMark | None:
        """The decimal mark that these columns use: one answer for the whole file, whichever block asks."""
        key = frozenset(columns)
        if key not in self._decimals:
            arrays = (array for block in self.whole().batches(columns) for array in block.cells.values())
            marks = (shown_mark(cells.encode(a).dictionary) for a in arrays if not is_numeric(a.type))
            self._decimals[key] = next(filter(None, marks), None)
        return self._decimals[key]

    def settle_decimal_mark(self, columns: Collection[int], mark: DecimalMark | None) -> None:
        """Set the decimal mark of these columns, for a partition that cannot see the whole table."""
        self._decimals[frozenset(columns)] = mark

    def whole(self) -> "Table":
        """The table that this one is a part of."""
        return self

    @abstractmethod
    def _read(self, columns: list[int]) -> Iterator[RawBlock]:
        """Read these columns a block at a time, each block with its row numbers."""


@dataclass(frozen=True)
class RowBlock:
    table: Table
    cells: dict[int, pa.Array]  # by column; text, or the type that Parquet or a DataFrame gave it
    rows: NDArray[np.int64]  # as a spreadsheet numbers them; from 1 where the header is no row

    @classmethod
    def join(cls, parts: Sequence["RowBlock"]) -> "RowBlock":
        if len(parts) == 1:
            return parts[0]
        joined = {at: pa.concat_arrays([part.cells[at] for part in parts]) for at in parts[0].cells}
        return cls(parts[0].table, joined, np.concatenate([part.rows for part in parts]))

    def __len__(self) -> int:
        return len(self.rows)

    def filter(self, keep: NDArray[np.bool_]) -> "RowBlock":
        if keep.all():
            return self
        mask = pa.array(keep)
        kept = {column: array.filter(mask) for column, array in self.cells.items()}
        return RowBlock(self.table, kept, self.rows[keep])

    def labels(self, column: int, missing: Collection[str] = MISSING) -> pa.DictionaryArray:
        """A column as trimmed text, null where missing. `001` and `Nan` stay as they are."""
        with self.reading(column):
            return cells.labels(self.cells[column], missing)

    def numbers(
        self, column: int, alongside: Collection[int] = (), *, words_are_missing: bool = False
    ) -> NDArray[np.float64]:
        """A column as floats, NaN where missing. The columns `alongside` help to show the decimal mark."""
        table, telling = self.table, alongside if column in alongside else {column, *alongside}
        with self.reading(column):
            return parse_numbers(
                self.cells[column],
                stated=table.form.decimal,
                usual=table.usual_decimal,
                detect_mark=lambda: table.decimal_mark(telling),
                missing=table.form.missing_values,
                words_are_missing=words_are_missing,
            )

    def error(self, index: int | NDArray[np.intp], column: int, problem: str | list[str]) -> InputError:
        """The error for one cell or several. A `problem` follows the cell's value and ends with the fix."""
        places = np.atleast_1d(index)
        rows, problems = self.rows[places], [problem] * len(places) if isinstance(problem, str) else problem
        texts = [str(value)[:_SHOWN_CHARACTERS] for value in self.cells[column].take(places).to_pylist()]
        error = CellError(
            f"{self.table.name}, row {rows[0]}, {self._title(column)}: {texts[0]!r} {problems[0]}"
        )
        error.column, error.rows, error.texts, error.problems = column, rows, texts, problems
        return error

    @contextmanager
    def reading(self, column: int) -> Iterator[None]:
        """Give a `BadCell` raised inside its file, row and column."""
        try:
            yield
        except cells.BadCell as bad:
            raise self.error(bad.places, column, bad.problems) from None
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            raise InputError(
                f"{self.table.name}, {self._title(column)}: cannot read values of type "
                f"{self.cells[column].type}. Save the column as plain text or numbers."
            ) from None

    def _title(self, column: int) -> str:
        name = self.table.columns[column]
        return f"column {name!r}" if name else f"column {column + 1}"


def text_batch(records: Sequence[Sequence[str]], rows: Sequence[int], columns: list[int]) -> RawBlock:
    arrays = [pa.array([record[column] for record in records], pa.string()) for column in columns]
    return arrays, np.array(rows, np.int64)
