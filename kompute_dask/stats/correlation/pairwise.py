"""Compute pairwise-complete Pearson correlations, from sums that add up across blocks of rows."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csgraph


@dataclass(frozen=True)
class PairSums:
    """Entry (i, j) sums over the rows that have both i and j: 1, x_i, x_i² and x_i·x_j."""

    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    products: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "PairSums":
        """Sum over the rows of `values`, which should be roughly centred, or the variances lose digits."""
        present, x = (~np.isnan(values)).astype(float), np.nan_to_num(values)
        return cls(present.T @ present, x.T @ present, (x * x).T @ present, x.T @ x)

    def __add__(self, other: "PairSums") -> "PairSums":
        return PairSums(*map(np.add, vars(self).values(), vars(other).values()))

    def estimable(self, min_overlap: int) -> np.ndarray:
        """The pairs that share enough rows, in which both columns vary."""
        varies = self._spreads() > 1e-10 * self.squares
        return (self.counts >= min_overlap) & varies & varies.T

    def correlation(self, min_overlap: int) -> np.ndarray:
        """The correlation, with 0 for a pair that is not `estimable`. It need not be positive definite."""
        spreads, estimable = self._spreads(), self.estimable(min_overlap)
        centred = self.products - self.sums * self.sums.T / np.maximum(self.counts, 1)
        correlation = np.where(estimable, centred, 0) / np.sqrt(np.where(estimable, spreads * spreads.T, 1))
        np.fill_diagonal(correlation, 1)
        return np.clip(correlation, -1, 1)

    def _spreads(self) -> np.ndarray:
        return self.squares - self.sums**2 / np.maximum(self.counts, 1)


def as_correlation(covariance: np.ndarray) -> np.ndarray:
    sds = np.sqrt(np.diag(covariance))
    correlation = np.clip((covariance + covariance.T) / 2 / np.outer(sds, sds), -1, 1)
    np.fill_diagonal(correlation, 1)
    return correlation


def positive_definite(correlation: np.ndarray, floor: float) -> np.ndarray:
    """Raise the eigenvalues below `floor` to it and restore the unit diagonal; leave a sound matrix alone."""
    correlation = correlation.copy()
    np.fill_diagonal(correlation, 1)
    # Unrelated phenotypes must stay at exactly 0, so each connected set is repaired on its own.
    count, labels = csgraph.connected_components(correlation != 0, directed=False)
    for label in range(count):
        block = np.ix_(labels == label, labels == label)
        values, vectors = np.linalg.eigh(correlation[block])
        if values[0] < floor:
            correlation[block] = as_correlation((vectors * np.maximum(values, floor)) @ vectors.T)
    return correlation
