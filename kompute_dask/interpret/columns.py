"""Convert Arrow columns to NumPy arrays, and conditions to a column of codes."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def numbers(rows: pa.Table, name: str) -> NDArray[np.float64]:
    """NaN for null."""
    return rows[name].to_numpy().astype(float, copy=False)


def is_true(rows: pa.Table, name: str) -> Mask:
    return rows[name].fill_null(False).to_numpy()


def is_known(rows: pa.Table, name: str) -> Mask:
    return rows[name].is_valid().to_numpy()


def is_one_of(rows: pa.Table, name: str, texts: Collection[str]) -> Mask:
    return pc.is_in(rows[name], pa.array(map(str, texts), pa.string())).to_numpy()


def first_that_holds(rules: Mapping[Any, Any], otherwise: str | None) -> pa.Array:
    """For each row, the first code whose condition is true."""
    codes = pa.array([*map(str, rules), otherwise and str(otherwise)], pa.string())
    return codes.take(np.select(list(rules.values()), list(range(len(rules))), len(rules)))


def only(column: Any, where: Any) -> Any:
    """The column, with null in the other rows. `if_else` garbles sliced text in pyarrow 22 and before."""
    return column.take(pc.if_else(where, np.arange(len(column)), None))
