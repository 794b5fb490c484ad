"""Pool the lines of a gene into one Z-score per phenotype, by Stouffer's method."""

import numpy as np


def stouffer(cells: np.ndarray, z: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The matrix of Σz / √n, NaN where there is no line. `cells` are places in the flattened matrix."""
    lines = np.bincount(cells, minlength=shape[0] * shape[1])
    # Three terms or more are added in rising order, so that the order of the rows changes no digit.
    order, many = np.arange(len(z)), np.flatnonzero(lines[cells] > 2)
    order[many] = many[np.argsort(z[many])]
    sums = np.bincount(cells[order], z[order], len(lines))
    return (sums / np.sqrt(np.where(lines, lines, np.nan))).reshape(shape)
