"""Predict a gene's missing scores from a mixture of multivariate t distributions."""

from dataclasses import dataclass

import numpy as np

from kompute_dask.stats.imputation.mixture.gaps import Conditional, GappedScores


@dataclass(frozen=True)
class Mixture:
    weights: np.ndarray
    means: np.ndarray
    scatters: np.ndarray
    df: float

    def condition(self, gaps: GappedScores) -> tuple[Conditional, np.ndarray]:
        """The genes given each component, and the probability (k × n) that they belong to it."""
        given = gaps.condition(self.means, self.scatters)
        log_density = np.repeat(np.log(self.weights)[:, None] - given.log_det / 2, gaps.sizes, axis=1)
        log_density -= (self.df + gaps.counts) / 2 * np.log(self.df + given.distance)
        density = np.exp(log_density - log_density.max(axis=0))
        return given, density / density.sum(axis=0)

    def moments(self, gaps: GappedScores) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each cell, given the gene's measured cells."""
        given, membership = self.condition(gaps)
        # A t conditioned on o values has variance (ν + distance) / (ν + o − 2) times its scatter.
        inflation = (self.df + given.distance) / (self.df + gaps.counts - 2)
        means = np.add(given.filled, self.means[:, :, None], out=given.filled)
        mean = np.einsum("kn,kdn->dn", membership, means)
        means -= mean
        variance = np.einsum("kn,kdn->dn", membership * inflation, gaps.variances(given))
        variance += np.einsum("kn,kdn->dn", membership, np.square(means, out=means))
        return mean.T[gaps.place], variance.T[gaps.place]

    def covariance(self) -> np.ndarray:
        offsets = self.means - self.weights @ self.means
        within = np.tensordot(self.weights, self.scatters, 1) * self.df / (self.df - 2)
        return within + (self.weights * offsets.T) @ offsets
