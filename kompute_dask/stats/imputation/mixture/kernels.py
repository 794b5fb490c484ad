"""Condition on each pattern of gaps, compiled because every gene may have its own.

With P the inverse of a scatter matrix and u a gene's gaps, the gaps' conditional scatter is V = P_uu⁻¹.
With r the gene's residual, 0 in its gaps, and g = P r, their conditional mean is −V g_u, and the measured
scores have the squared distance rᵀg − g_uᵀ V g_u. So only the gaps need work of their own.
"""

import numpy as np

from kompute_dask.jit.compiled import INDEX, inner_kernel, kernel


@inner_kernel
def _invert(matrix: np.ndarray, size: int) -> float:
    """Invert a flat positive definite matrix in place, by Gauss and Jordan; return its determinant."""
    determinant = 1.0
    for pivot in range(size):
        leading = INDEX(pivot * size)
        diagonal = matrix[leading + pivot]
        determinant *= diagonal
        matrix[leading + pivot] = 1.0
        for j in range(INDEX(size)):
            matrix[leading + j] /= diagonal
        for i in range(size):
            if i != pivot:
                row = INDEX(i * size)
                factor, matrix[row + pivot] = matrix[row + pivot], 0.0
                for j in range(INDEX(size)):
                    matrix[row + j] -= factor * matrix[leading + j]
    return determinant


@kernel
def fill_gaps(precisions: np.ndarray, layout: tuple, pulls: np.ndarray, out: tuple) -> None:
    """For each component and pattern: V and det P_uu, and its genes' gaps and distances."""
    gene_starts, gaps, gap_starts, pair_starts = layout
    residuals, distances, scatters, determinants = out
    for k in range(len(precisions)):
        precision, pull, residual, distance = precisions[k], pulls[k], residuals[k], distances[k]
        for pattern in range(len(gene_starts) - 1):
            own = gaps[gap_starts[pattern] : gap_starts[pattern + 1]]
            scatter, size = scatters[k, pair_starts[pattern] : pair_starts[pattern + 1]], len(own)
            for i in range(size):
                for j in range(size):
                    scatter[i * size + j] = precision[own[i], own[j]]
            determinants[k, pattern] = _invert(scatter, size)
            genes = range(INDEX(gene_starts[pattern]), INDEX(gene_starts[pattern + 1]))
            for i in range(size):
                gap = own[i]
                for j in range(size):
                    entry, other = scatter[i * size + j], own[j]
                    for gene in genes:
                        residual[gap, gene] -= entry * pull[other, gene]
                for gene in genes:
                    distance[gene] += residual[gap, gene] * pull[gap, gene]
