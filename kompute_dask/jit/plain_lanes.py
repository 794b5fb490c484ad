"""Do in NumPy what `lanes.py` and `unrolled.py` do in registers, for kernels that run uncompiled."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kompute_dask.jit.lanes import LANES, ROWS


class PlainLanes(np.ndarray):
    """A vector or matrix. It is a value, so ``+=`` and its like make a new one."""

    __iadd__: Any = np.ndarray.__add__
    __isub__: Any = np.ndarray.__sub__
    __imul__: Any = np.ndarray.__mul__
    __itruediv__: Any = np.ndarray.__truediv__
    __iand__: Any = np.ndarray.__and__

    def choose(self, if_true: Any, if_false: Any) -> Any:  # type: ignore[override]
        return np.where(self, if_true, if_false).view(PlainLanes)

    def at_least(self, limit: Any) -> Any:
        return (self < limit).choose(limit, self)

    def at_most(self, limit: Any) -> Any:
        return (self > limit).choose(limit, self)


class _CopiedRows:
    def __init__(self, array: np.ndarray) -> None:
        self._array = array.view(PlainLanes)

    def __getitem__(self, index: int) -> Any:
        return self._array[index].copy()

    def __setitem__(self, index: int, values: Any) -> None:
        self._array[index] = values


def unrolled(function: Callable[..., Any]) -> Callable[..., Any]:
    def operand(value: Any) -> Any:
        return _CopiedRows(value) if np.ndim(value) == 2 else everywhere(value)

    return lambda *values: function(*map(operand, values))


def load(array: np.ndarray, index: int) -> Any:
    return array[index].copy().view(PlainLanes)


def load_run(array: np.ndarray, index: int) -> Any:
    return array[index : index + LANES].copy().view(PlainLanes)


def store(array: np.ndarray, index: int, values: Any) -> None:
    array[index] = values


def store_run(array: np.ndarray, index: int, values: Any) -> None:
    array[index : index + LANES] = values


def vector(numbers: tuple[float, ...]) -> Any:
    return np.array(numbers + (0.0,) * (LANES - len(numbers)), float).view(PlainLanes)


def everywhere(number: Any) -> Any:
    values = PlainLanes(LANES)
    values[:] = number
    return values


def at_least(values: Any, limits: Any) -> Any:
    return 1.0 - (values < limits)


def any_lane(values: Any) -> bool:
    return bool(np.count_nonzero(values))


def zero_matrix() -> Any:
    return np.zeros((ROWS, LANES)).view(PlainLanes)


def lane(values: Any, index: int) -> float:
    return values.item(index)


def row(matrix: Any, index: int) -> Any:
    return matrix[index if 0 <= index < ROWS else 0]


def outer(left: Any, right: Any) -> Any:
    return left[:ROWS, None] * right


def add_scaled(addend: Any, factor: float, values: Any) -> Any:
    return addend + factor * values


def add_outer(addend: Any, left: Any, right: Any) -> Any:
    return addend + outer(left, right)


def times(symmetric: Any, values: Any) -> Any:
    return values[:ROWS] @ symmetric


def total(values: Any) -> float:
    return sum(values.ravel().tolist())
