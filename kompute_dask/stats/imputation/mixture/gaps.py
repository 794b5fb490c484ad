"""Lay out an incomplete matrix so that its genes can be conditioned on many scatter matrices at once."""

from typing import NamedTuple

import numpy as np

from kompute_dask.stats.imputation.mixture.kernels import fill_gaps
from kompute_dask.stats.imputation.patterns import Patterns


class Conditional(NamedTuple):
    """Genes (n, in order of pattern) conditioned on each component (k), over d phenotypes and u patterns."""

    filled: np.ndarray  # k × d × n residuals from the component's mean, gaps at their conditional mean
    distance: np.ndarray  # k × n squared Mahalanobis distances of the measured scores
    log_det: np.ndarray  # k × u, of the scatter of the measured phenotypes
    scatter: np.ndarray  # k × pairs: the conditional scatter of each pair of gaps of each pattern


class GappedScores:
    """Genes × phenotypes, transposed and sorted by pattern, with each pattern's gaps and pairs of gaps."""

    def __init__(self, z: np.ndarray) -> None:
        patterns = Patterns.of(z)
        self.starts, self.place = patterns.starts, np.argsort(patterns.genes)  # of each gene, once sorted
        self.sizes, is_gap = np.diff(patterns.starts), ~patterns.measured
        scores = np.ascontiguousarray(z[patterns.genes].T)
        self.measured, self.scores = 1.0 * ~np.isnan(scores), np.nan_to_num(scores)
        self.counts = self.measured.sum(axis=0).astype(int)
        self.pair_pattern, self.pair_row, self.pair_column = np.nonzero(is_gap[:, :, None] & is_gap[:, None])
        n_gaps = np.append(0, is_gap.sum(axis=1))
        self._layout = (
            self.starts,
            np.nonzero(is_gap)[1].astype(np.uint32),
            n_gaps.cumsum(),
            (n_gaps**2).cumsum(),
        )

    @property
    def pattern(self) -> np.ndarray:
        """Each gene's, in the matrix's own order."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)[self.place]

    def condition(self, means: np.ndarray, scatters: np.ndarray) -> Conditional:
        precisions = np.linalg.inv(scatters)
        filled = np.subtract(self.scores, means[:, :, None], order="C")
        filled *= self.measured
        pulls = precisions @ filled
        distance = np.einsum("kdn,kdn->kn", filled, pulls)
        scatter, determinants = (np.empty((len(means), len(each))) for each in (self.pair_row, self.sizes))
        fill_gaps(precisions, self._layout, pulls, (filled, distance, scatter, determinants))
        log_det = np.linalg.slogdet(scatters)[1][:, None] + np.log(determinants)
        return Conditional(filled, np.maximum(distance, 0), log_det, scatter)

    def variances(self, given: Conditional) -> np.ndarray:
        """k × d × n: the conditional scatter of each cell; 0 where it is measured."""
        is_own = self.pair_row == self.pair_column
        by_pattern = np.zeros((*given.filled.shape[:2], len(self.sizes)))
        by_pattern[:, self.pair_row[is_own], self.pair_pattern[is_own]] = given.scatter[:, is_own]
        return np.repeat(by_pattern, self.sizes, axis=2)

    def summed_scatter(self, given: Conditional, weights: np.ndarray) -> np.ndarray:
        """k × d × d: the gaps' conditional scatter, which filling them leaves out, over weighted genes."""
        size = len(self.scores)
        terms = given.scatter * np.add.reduceat(weights, self.starts[:-1], axis=1)[:, self.pair_pattern]
        cell = self.pair_row * size + self.pair_column
        return np.array([np.bincount(cell, own, size**2) for own in terms], float).reshape(-1, size, size)
