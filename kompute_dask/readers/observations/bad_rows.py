"""Read the sound rows of a block, and list those that have a cell that cannot be read."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from kompute_dask.readers.observations.schema import OBSERVATIONS, ROW_BITS, UNKNOWN, Kind
from kompute_dask.readers.tables import RowBlock, cells
from kompute_dask.readers.tables.base import CellError

BAD = "bad_"  # the prefix of a bad row's further columns: file, column, text and reason


def screened(read: Callable[[RowBlock], Iterable[pa.Table]], block: RowBlock, number: int) -> list[pa.Table]:
    """What `read` makes of the sound rows, and a row of the kind `BAD` for each other one.

    `number` is the input's. Each column with bad cells costs one more reading.
    """
    bad: list[pa.Table] = []
    while len(block) or not bad:
        try:
            return [*read(block), *bad]
        except CellError as error:
            if not np.isin(error.rows, block.rows).all():
                raise
            bad.append(_listed(error, block, number))
            block = block.filter(~np.isin(block.rows, error.rows))
    return bad


def _listed(error: CellError, block: RowBlock, number: int) -> pa.Table:
    size = len(error.rows)
    blank = {"kind": Kind.BAD, "is_named": False, "value": np.nan, "weight": np.nan}
    columns = {
        field.name: cells.repeated(None, size)
        if field.type == cells.LABEL
        else pa.array(np.full(size, blank.get(field.name, UNKNOWN)), field.type)
        for field in OBSERVATIONS
    }
    columns["position"] = pa.array((number << ROW_BITS) + error.rows)
    about = {
        "file": cells.repeated(block.table.name, size),
        "column": cells.repeated(block.table.columns[error.column] or f"column {error.column + 1}", size),
        "text": cells.encode(pa.array(error.texts)),
        "reason": cells.encode(pa.array(error.problems)),
    }
    return pa.table(columns | {BAD + name: labels for name, labels in about.items()})
