"""Compute the mixture's E-step, compiled because every gene may have its own pattern of gaps.

Sweeping a scatter matrix Σ on the measured set o leaves, with u the missing set,

    −Σ_oo⁻¹        Σ_oo⁻¹ Σ_ou
    Σ_uo Σ_oo⁻¹    Σ_uu − Σ_uo Σ_oo⁻¹ Σ_ou

so one product with a gene's residual gives both its distance and its conditional mean.
"""

import math

import numpy as np

from kompute_dask.jit.compiled import kernel


@kernel
def sweep(matrix: np.ndarray, pivot: int, direction: float) -> float:
    """Sweep (direction 1) or unsweep (−1) in place; return the change in log det Σ_oo."""
    size = len(matrix)
    diagonal = matrix[pivot, pivot]
    pivot_row = matrix[pivot]
    for i in range(size):
        if i != pivot:
            row = matrix[i]
            factor = row[pivot] / diagonal
            for j in range(size):
                row[j] -= factor * pivot_row[j]
            row[pivot] = direction * factor
    for j in range(size):
        pivot_row[j] = matrix[j, pivot]
    pivot_row[pivot] = -1 / diagonal
    return math.log(abs(diagonal))


@kernel
def sweep_measured(
    scatter: np.ndarray, precision: np.ndarray, log_det: float, measured: np.ndarray, out: np.ndarray
) -> float:
    """Fill `out` with the swept matrix, from Σ or back from −Σ⁻¹ if that is shorter; return log det Σ_oo."""
    size = len(measured)
    count = 0
    for j in range(size):
        count += measured[j]
    forward = 2 * count < size
    for i in range(size):
        for j in range(size):
            out[i, j] = scatter[i, j] if forward else -precision[i, j]
    total = 0.0 if forward else log_det
    for j in range(size):
        if measured[j] == forward:
            total += sweep(out, j, 1.0 if forward else -1.0)
    return total


@kernel
def complete(
    swept: np.ndarray, z: np.ndarray, mean: np.ndarray, residual: np.ndarray, filled: np.ndarray
) -> float:
    """Write the gene's residual, gaps at their conditional mean, to `filled`; return its squared distance."""
    size = len(z)
    for j in range(size):
        residual[j], filled[j] = z[j] - mean[j], 0.0
    for i in range(size):
        if not math.isnan(z[i]):
            row, deviation = swept[i], residual[i]
            for j in range(size):
                filled[j] += row[j] * deviation
    distance = 0.0
    for j in range(size):
        if not math.isnan(z[j]):
            distance -= filled[j] * residual[j]
            filled[j] = residual[j]
    return distance


@kernel
def normalise(log_density: np.ndarray) -> None:
    """Turn the components' log densities into membership probabilities, in place."""
    largest, total = -math.inf, 0.0
    for value in log_density:
        largest = max(largest, value)
    for k in range(len(log_density)):
        log_density[k] = math.exp(log_density[k] - largest)
        total += log_density[k]
    for k in range(len(log_density)):
        log_density[k] /= total


@kernel
def add_gap_scatter(swept: np.ndarray, measured: np.ndarray, genes: float, total: np.ndarray) -> None:
    """Add the conditional scatter of the missing set, which filling gaps with their means leaves out."""
    for i in range(len(measured)):
        if not measured[i]:
            for j in range(len(measured)):
                total[i, j] += 0.0 if measured[j] else genes * swept[i, j]


@kernel
def expect(z: np.ndarray, patterns: tuple, mixture: tuple, scratch: tuple, out: tuple) -> None:
    """Condition every gene on every component. `model.Mixture.condition` names the arrays."""
    measured, genes, starts = patterns
    log_weights, means, scatters, precisions, log_dets, df = mixture
    swept, offsets, members, residual = scratch
    membership, distance, filled, variance, gap_scatter = out
    for u in range(len(measured)):
        count = 0
        for flag in measured[u]:
            count += flag
        for k in range(len(means)):
            log_det = sweep_measured(scatters[k], precisions[k], log_dets[k], measured[u], swept[k])
            offsets[k] = log_weights[k] - log_det / 2
            members[k] = 0.0
            for j in range(len(residual)):
                variance[k, u, j] = 0.0 if measured[u, j] else swept[k, j, j]
        for position in range(starts[u], starts[u + 1]):
            gene = genes[position]
            for k in range(len(means)):
                distance[gene, k] = complete(swept[k], z[gene], means[k], residual, filled[k, gene])
                membership[gene, k] = offsets[k] - (df + count) / 2 * math.log1p(distance[gene, k] / df)
            normalise(membership[gene])
            for k in range(len(means)):
                members[k] += membership[gene, k]
        for k in range(len(means)):
            add_gap_scatter(swept[k], measured[u], members[k], gap_scatter[k])
