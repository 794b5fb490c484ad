"""Turn a table into a matrix of numbers, with or without row names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kompute_dask.errors import InputError
from kompute_dask.readers.tables import RowBlock, Table, name_key
from kompute_dask.readers.tables.numbers import is_numeric, means_missing

GENE_HEADERS = ("gene_symbol", "marker_symbol", "gene", "genes", "symbol", "gene_name", "marker", "gene_id")
PHENOTYPE_HEADERS = ("parameter_stable_id", "phenotype", "phenotypes", "parameter", "parameter_name", "trait")
# What pandas and R call a column of row names that had no header.
_NAMELESS = ("", "unnamed0", "id", "index", "name", "rowname", "rownames")
_SUMMARIES = {"total", "totals", "grandtotal", "sum", "mean", "average"}
_NUMBER = re.compile(r"[+−-]?[\d.,]*\d[\d.,]*([eE][+-]?\d+)?")
MOST_CELLS = 50_000_000


@dataclass(frozen=True)
class Matrix:
    """Numbers with named columns. `rows` is None if rows are only numbered; a missing name is None."""

    name: str
    corner: str
    rows: list[str | None] | None
    columns: list[str]
    values: np.ndarray
    remarks: list[str]  # columns that were passed over
    copies: int = 0  # numbers that were left out with the rows and columns that repeat another

    def without_copies(self) -> "Matrix":
        """Drop rows and columns that repeat an earlier one's name. Refuse those whose numbers differ."""
        rows = self._originals("row", self.rows or [None] * len(self.values), self.values)
        columns = self._originals("column", self.columns, self.values.T)
        if (len(rows), len(columns)) == self.values.shape:
            return self
        values = self.values[np.ix_(rows, columns)]
        return replace(
            self,
            rows=self.rows and [self.rows[row] for row in rows],
            columns=[self.columns[column] for column in columns],
            values=values,
            copies=int((~np.isnan(self.values)).sum() - (~np.isnan(values)).sum()),
        )

    def _originals(self, kind: str, names: Sequence[str | None], values: np.ndarray) -> list[int]:
        firsts: dict[str | int, int] = {}
        for place, name in enumerate(names):
            first = firsts.setdefault(name or place, place)
            if first != place and not np.array_equal(values[first], values[place], equal_nan=True):
                raise InputError(
                    f"{self.name}: {names.count(name)} {kind}s are named {name!r}, and their numbers differ. "
                    "Keep one of them."
                )
        return list(firsts.values())


def stacked(parts: Sequence[Matrix]) -> Matrix:
    """Stack the parts' rows into one matrix. A column of words in one must have no number in another."""
    filled = [part for part in parts if part.rows]
    if not filled:
        raise InputError(f"{parts[0].name} has a header but no rows. Export the table again.")
    remarks = list(dict.fromkeys(name for part in filled for name in part.remarks))
    arrays = []
    for part in filled:
        worded = np.array([len(filled) > 1 and name in remarks for name in part.columns], bool)
        for column in np.flatnonzero(worded & ~np.isnan(part.values).all(axis=0)):
            raise InputError(f"{part.name}: the column {part.columns[column]!r} has words among its numbers.")
        arrays.append(part.values[:, ~worded])
    names = [name for part in filled for name in part.rows or ()]
    _refuse_oversize(parts[0].name, sum(part.size for part in arrays))
    columns = [name for name in filled[0].columns if len(filled) == 1 or name not in remarks]
    rows = None if _only_numbered(names) else names
    return Matrix(filled[0].name, filled[0].corner, rows, columns, np.vstack(arrays), remarks)


def matrix_part(table: Table) -> Matrix:
    """Read one table's numbers. A column of words alone is skipped; a word among numbers is an error."""
    worded = _worded_columns(table)
    label, first = _label_column(table, worded)
    remarks = [column for column in worded if column != label]
    columns = [column for column in range(first, len(table.columns)) if column not in (label, *remarks)]
    if not columns:
        raise InputError(
            f"{table.name} has no column of numbers. If its fields were not told apart, give --separator."
        )
    names: list[str | None] = []
    arrays = [np.empty((0, len(columns)))]
    for block in table.batches():
        numbers = np.column_stack([block.numbers(column, alongside=columns) for column in columns])
        labels = [None] * len(block) if label is None else _row_names(block, label)
        has_number = ~np.isnan(numbers).all(axis=1)
        # Without row names, an empty row still holds its place in the numbering.
        kept = np.array([label is None or name is not None for name in labels]) | has_number
        names += [name for name, keep in zip(labels, kept, strict=True) if keep]
        arrays.append(numbers[kept])
        _refuse_oversize(table.name, len(names) * len(columns))
    headers, values = _named_columns(table, columns, np.vstack(arrays))
    corner = "" if label is None else table.columns[label]
    return Matrix(table.name, corner, names, headers, values, [table.columns[column] for column in remarks])


def _refuse_oversize(place: str, cells: int) -> None:
    if cells > MOST_CELLS:
        raise InputError(f"{place} has over {MOST_CELLS:,} cells. Give fewer genes or phenotypes.")


def _worded_columns(table: Table) -> list[int]:
    """The columns that hold words and not one number."""
    candidates, worded = set(range(len(table.columns))), set()
    for block in table.batches():
        for column in sorted(candidates):
            is_typed = is_numeric(block.cells[column].type)
            texts = [] if is_typed else block.labels(column).dictionary.to_pylist()
            if is_typed or any(map(_NUMBER.fullmatch, texts)):
                candidates.remove(column)
            elif not all(means_missing(text, table.form.missing_values) for text in texts):
                worded.add(column)
        if candidates <= worded & {0}:
            break
    return sorted(candidates & worded)


def _label_column(table: Table, worded: list[int]) -> tuple[int | None, int]:
    """The column of row names, and the first column that is more than row numbers."""
    keys = [name_key(column) for column in table.columns]
    numbering = table.columns[0] in ("X", "...1") or keys[0] in _NAMELESS
    for header in (*GENE_HEADERS, *PHENOTYPE_HEADERS):
        if name_key(header) in keys:
            return keys.index(name_key(header)), int(numbering)
    if worded:
        label = next((column for column in worded if not keys[column]), worded[0])
        return label, int(numbering)
    return (0 if numbering else None), 0


def _row_names(block: RowBlock, column: int) -> list[str | None]:
    names = [unguarded(name) for name in block.labels(column).to_pylist()]
    for index, name in enumerate(names):
        if name and name_key(name) in _SUMMARIES:
            raise block.error(index, column, "sums up the other rows. Remove that row.")
    return names


def _only_numbered(names: list[str | None]) -> bool:
    counted = (names == [str(row + start) for row in range(len(names))] for start in (0, 1))
    return not any(names) or any(counted)


def _named_columns(table: Table, columns: list[int], values: np.ndarray) -> tuple[list[str], np.ndarray]:
    named = np.array([bool(table.columns[column]) for column in columns])
    for position in np.flatnonzero(~named & ~np.isnan(values).all(axis=0)):
        raise InputError(f"{table.name}: column {columns[position] + 1} has no name. Name or remove it.")
    headers = [unguarded(table.columns[column]) or "" for column in columns if table.columns[column]]
    return headers, values[:, named]


_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def guarded(name: str) -> str:
    """Put an apostrophe before a name that a spreadsheet would run as a formula."""
    return f"'{name}" if name.lstrip("'").startswith(_FORMULA_STARTS) else name


def unguarded(name: str | None) -> str | None:
    return name.removeprefix("'") if name and name.lstrip("'").startswith(_FORMULA_STARTS) else name
