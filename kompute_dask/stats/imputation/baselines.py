"""The two methods of Warkentin, O'Connell and Lee (2023): KOMPUTE, and its SVD baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kompute_dask.stats.imputation.guess import Guess
from kompute_dask.stats.imputation.patterns import Patterns
from kompute_dask.stats.imputation.regression import CONTRIBUTORS, largest_terms, regress
from kompute_dask.stats.imputation.structure import Scaling

PUBLISHED_RIDGE, PUBLISHED_RANK = 0.01, 6
_SVD_TOLERANCE, _SVD_STEPS = 1e-4, 100


@dataclass(frozen=True)
class Kompute:
    """Learns nothing from the genes. `correlation` has NaN for the phenotypes that it lacks."""

    correlation: np.ndarray
    ridge: float
    scaling: Scaling

    def fit(self, z: np.ndarray, fold: int) -> "Kompute":
        return self

    def refit(self, z: np.ndarray, fold_models: Sequence["Kompute"]) -> "Kompute":
        return self

    def guess(self, z: np.ndarray, *, explain: bool = False) -> Guess:
        usable = np.where(np.isnan(np.diag(self.correlation)), np.nan, z)
        fit = regress(usable, np.nan_to_num(self.correlation), self.ridge, explain=explain)
        mean = np.where(fit.info > 0, fit.mean, np.nan)
        return Guess(mean, _spread(self.scaling, fit.info), fit.info, np.zeros(z.shape), fit.contributors)


@dataclass(frozen=True)
class SvdModel:
    """Keeps every iteration's axes, so that any gene can replay the refilling on its own."""

    means: np.ndarray
    sds: np.ndarray
    axes: list[np.ndarray]
    fitter: "SvdFitter"

    def guess(self, z: np.ndarray, *, explain: bool = False) -> Guess:
        gaps = np.isnan(z)
        filled = (_first_fill(z, self.means) - self.means) / self.sds
        for axes in self.axes:
            filled = np.where(gaps, filled @ axes @ axes.T, filled)
        # An SVD has no measure of information, so calibration starts from a regression's.
        info = regress(z, self.fitter.correlation, 0.1).info
        mean = np.where(info > 0, filled * self.sds + self.means, np.nan)
        contributors = self._contributors(filled, z) if explain else None
        return Guess(mean, _spread(self.fitter.scaling, info), info, np.zeros(z.shape), contributors)

    def _contributors(self, filled: np.ndarray, z: np.ndarray) -> np.ndarray:
        projection = self.axes[-1] @ self.axes[-1].T
        contributors = np.full((*z.shape, CONTRIBUTORS), -1, np.int16)
        for measured, genes in Patterns.of(z):
            have, lack = np.flatnonzero(measured), np.flatnonzero(~measured)
            if len(have) and len(lack):
                weights, scores = projection[np.ix_(lack, have)], filled[np.ix_(genes, have)]
                contributors[np.ix_(genes, lack)] = largest_terms(weights, scores, have)
        return contributors


@dataclass(frozen=True)
class SvdFitter:
    rank: int
    scaling: Scaling
    correlation: np.ndarray

    def fit(self, z: np.ndarray, fold: int = 0) -> SvdModel:
        gaps = np.isnan(z)
        means = np.nansum(z, axis=0) / np.maximum((~gaps).sum(axis=0), 1)
        filled = _first_fill(z, means)
        sds = filled.std(axis=0)
        sds[sds == 0] = 1
        filled = (filled - means) / sds
        # At full rank the SVD would return the first fill unchanged.
        rank = max(1, min(self.rank, z.shape[1] - 1))
        history = []
        for _ in range(_SVD_STEPS):
            axes = np.linalg.eigh(filled.T @ filled)[1][:, -rank:].copy()
            history.append(axes)
            previous, filled = filled, np.where(gaps, filled @ axes @ axes.T, filled)
            if np.sum((filled - previous) ** 2) <= _SVD_TOLERANCE * np.sum(previous**2):
                break
        return SvdModel(means, sds, history, self)

    def refit(self, z: np.ndarray, fold_models: Sequence[SvdModel]) -> SvdModel:
        return self.fit(z)


def _first_fill(z: np.ndarray, phenotype_means: np.ndarray) -> np.ndarray:
    gaps = np.isnan(z)
    gene_means = np.nansum(z, axis=1) / np.maximum((~gaps).sum(axis=1), 1)
    return np.where(gaps, (gene_means[:, None] + phenotype_means) / 2, z)


def _spread(scaling: Scaling, info: np.ndarray) -> np.ndarray:
    return scaling.scale * np.sqrt(np.maximum(1 - info, 1e-4))
