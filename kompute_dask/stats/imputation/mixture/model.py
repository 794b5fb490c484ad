"""Predict a gene's missing scores from a mixture of multivariate t distributions."""

from dataclasses import dataclass

import numpy as np

from kompute_dask.stats.imputation.mixture.kernels import expect
from kompute_dask.stats.imputation.patterns import Patterns


@dataclass(frozen=True)
class Conditional:
    """Genes (n) conditioned on each component (k), over d phenotypes and u patterns."""

    membership: np.ndarray  # n × k probabilities
    distance: np.ndarray  # n × k squared Mahalanobis distances of the measured scores
    filled: np.ndarray  # k × n × d residuals from the component's mean, gaps filled
    variance: np.ndarray  # k × u × d conditional scatter of each gap
    gap_scatter: np.ndarray  # k × d × d conditional scatter of the gaps, summed over members


@dataclass(frozen=True)
class Mixture:
    weights: np.ndarray
    means: np.ndarray
    scatters: np.ndarray
    df: float

    def condition(self, z: np.ndarray, patterns: Patterns) -> Conditional:
        (k, d), n = self.means.shape, len(z)
        out = (
            np.empty((n, k)),
            np.empty((n, k)),
            np.empty((k, n, d)),
            np.empty((k, len(patterns.measured), d)),
            np.zeros((k, d, d)),
        )
        # Copies, because an array that crossed the network may be read-only, which numba compiles anew.
        z, means, scatters = (np.array(array, order="C") for array in (z, self.means, self.scatters))
        precisions, log_dets = np.linalg.inv(scatters), np.linalg.slogdet(scatters)[1]
        expect(
            z,
            (patterns.measured, patterns.genes, patterns.starts),
            (np.log(self.weights), means, scatters, precisions, log_dets, float(self.df)),
            (np.empty((k, d, d)), np.empty(k), np.empty(k), np.empty(d)),
            out,
        )
        return Conditional(*out)

    def moments(self, z: np.ndarray, patterns: Patterns) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each cell, given the gene's measured cells."""
        given, pattern = self.condition(z, patterns), patterns.of_gene
        counts = patterns.measured.sum(axis=1)[pattern]
        # A t conditioned on o values has variance (ν + distance) / (ν + o − 2) times its scatter.
        inflation = (self.df + given.distance.T) / (self.df + counts - 2)
        means = given.filled + self.means[:, None]
        mean = np.einsum("nk,knd->nd", given.membership, means)
        spreads = inflation[..., None] * given.variance[:, pattern] + (means - mean) ** 2
        return mean, np.einsum("nk,knd->nd", given.membership, spreads)

    def covariance(self) -> np.ndarray:
        offsets = self.means - self.weights @ self.means
        within = np.tensordot(self.weights, self.scatters, 1) * self.df / (self.df - 2)
        return within + (self.weights * offsets.T) @ offsets
