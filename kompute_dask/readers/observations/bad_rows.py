"""Read the sound rows of a block, and list those that have a cell that cannot be read."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from kompute_dask.errors import InputError
from kompute_dask.readers.observations.schema import OBSERVATIONS, ROW_BITS, UNKNOWN, Kind
from kompute_dask.readers.tables import RowBlock, cells
from kompute_dask.readers.tables.base import CellError

BAD = "bad_"  # the prefix of a bad row's further columns: file, column, text and reason
# Each different bad cell costs one more reading of this many rows.
STRETCH_ROWS = 8192
MOST_DIFFERENT = 100  # in one stretch; beyond that a whole column is being misread


def screened(
    read: Callable[[RowBlock], Iterable[pa.Table]], block: RowBlock, number: int, deciding: Iterable[int]
) -> Iterator[pa.Table]:
    """What `read` makes of the sound rows, and a row of the kind `BAD` for each other one.

    `number` is the input's. The `deciding` columns settle which cells of a row are read.
    """
    try:
        tables = list(read(block))
    except CellError:
        starts, deciding = range(0, len(block), STRETCH_ROWS), list(deciding)
        tables = [table for at in starts for table in _sifted(read, _stretch(block, at), number, deciding)]
    yield from tables


def _stretch(block: RowBlock, start: int) -> RowBlock:
    """Some rows, without the labels of all the others."""
    sliced = {at: column.slice(start, STRETCH_ROWS) for at, column in block.cells.items()}
    plain = {at: c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for at, c in sliced.items()}
    return RowBlock(block.table, plain, block.rows[start : start + STRETCH_ROWS])


def _sifted(
    read: Callable[[RowBlock], Iterable[pa.Table]], block: RowBlock, number: int, deciding: list[int]
) -> list[pa.Table]:
    bad: list[pa.Table] = []
    errors: list[CellError] = []
    while len(block):
        try:
            return [*read(block), *bad]
        except CellError as error:
            if error.row not in block.rows:
                raise
            errors.append(error)
        if len(errors) > MOST_DIFFERENT:
            raise InputError(f"{errors[0]} More than {MOST_DIFFERENT} cells near it cannot be read either.")
        index, is_alike = np.argmax(block.rows == errors[-1].row), np.ones(len(block), bool)
        for column in (errors[-1].column, *deciding):
            codes = cells.codes(cells.encode(block.cells[column]))
            is_alike &= codes == codes[index]
        bad.append(_listed(errors[-1], block.filter(is_alike), number))
        block = block.filter(~is_alike)
    return bad


def _listed(error: CellError, block: RowBlock, number: int) -> pa.Table:
    size = len(block)
    blank = {"kind": Kind.BAD, "is_named": False, "value": np.nan, "weight": np.nan}
    columns = {
        field.name: cells.repeated(None, size)
        if field.type == cells.LABEL
        else pa.array(np.full(size, blank.get(field.name, UNKNOWN)), field.type)
        for field in OBSERVATIONS
    }
    columns["position"] = pa.array((number << ROW_BITS) + block.rows)
    about = {
        "file": block.table.name,
        "column": block.table.columns[error.column] or f"column {error.column + 1}",
        "text": error.text,
        "reason": error.problem,
    }
    return pa.table(columns | {BAD + name: cells.repeated(text, size) for name, text in about.items()})
