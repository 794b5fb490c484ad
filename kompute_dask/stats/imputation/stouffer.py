"""Pool the lines of a gene into one Z-score per phenotype."""

import numpy as np


def stouffer(genes: np.ndarray, phenotypes: np.ndarray, z: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The matrix of Σz / √n, NaN where there is no line. Terms are added in rising order, whatever theirs."""
    matrix = np.full(shape, np.nan)
    cells = genes.astype(np.int64) * shape[1] + phenotypes
    order = np.lexsort((z, cells))
    cells = cells[order]
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    matrix.flat[cells[starts]] = np.add.reduceat(z[order], starts) / np.sqrt(np.diff(starts, append=len(z)))
    return matrix
