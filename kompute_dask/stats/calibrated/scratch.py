"""Give kernels their temporary arrays from one buffer, which each line uses afresh.

Numba's own would come from the heap and count their references, which is slow for so many small ones.
"""

import numpy as np

from kompute_dask.jit.compiled import INDEX, inner_kernel
from kompute_dask.jit.lanes import LANES
from kompute_dask.stats.comparisons import Floats, Integers

Scratch = Floats  # whose first number counts the rows of LANES that are taken


class ScratchFullError(Exception):
    """The buffer is too small for some line."""


def new_scratch(size: int) -> Scratch:
    """A buffer that starts on a cache line. Only the part that gets used takes up memory."""
    padded = np.empty(size + LANES)
    return padded[-padded.ctypes.data // padded.itemsize % LANES :]


@inner_kernel
def floats(scratch: Scratch, count: int) -> Floats:
    """An array that is not cleared."""
    start = LANES * (int(scratch[0]) + 1)
    if start + count > len(scratch):
        raise ScratchFullError
    scratch[0] += (count + LANES - 1) // LANES
    return scratch[start : start + count]


@inner_kernel
def zeros(scratch: Scratch, count: int) -> Floats:
    values = floats(scratch, count)
    values[:] = 0.0
    return values


@inner_kernel
def table(scratch: Scratch, rows: int, columns: int) -> Floats:
    """Of zeros."""
    return zeros(scratch, rows * columns).reshape((rows, columns))


@inner_kernel
def vectors(scratch: Scratch, count: int) -> Floats:
    """Rows of LANES that are not cleared."""
    return floats(scratch, count * LANES).reshape((count, LANES))


@inner_kernel
def integers(scratch: Scratch, count: int) -> Integers:
    """Zeros."""
    return zeros(scratch, count).view(np.int64)


@inner_kernel
def indices(scratch: Scratch, count: int) -> Integers:
    """An array that is not cleared."""
    return floats(scratch, (count + 1) // 2).view(INDEX)[:count]
