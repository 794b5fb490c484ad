"""Impute by the baselines: KOMPUTE and an SVD (Warkentin, O'Connell and Lee 2023), and the mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import eigh

from kompute_dask.stats.correlation.pairwise import positive_definite
from kompute_dask.stats.imputation.guess import Guess, Part
from kompute_dask.stats.imputation.patterns import Patterns
from kompute_dask.stats.imputation.regression import CONTRIBUTORS, largest_terms, regress
from kompute_dask.stats.imputation.structure import Scaling
from kompute_dask.stats.imputation.training_set import TrainingSet

PUBLISHED_RIDGE, PUBLISHED_RANK = 0.01, 6
_SVD_TOLERANCE, _SVD_STEPS = 1e-4, 100
_SVD_SECONDS_PER_CELL, _MEAN_SECONDS_PER_CELL = 5e-7, 1e-8


@dataclass(frozen=True)
class Kompute:
    """KOMPUTE, which needs no fitting. `correlation` has NaN for the phenotypes that it lacks."""

    correlation: np.ndarray
    ridge: float
    scaling: Scaling

    def parts(self) -> Mapping[Part, float]:
        return {}

    def fit(self, z: np.ndarray, part: Part) -> None:
        raise LookupError(part)

    def model(self, fitted: Mapping[Part, Any], fold: int) -> "Kompute":
        return self

    def guess(self, z: np.ndarray, wanted: np.ndarray, *, explain: bool = False) -> Guess:
        usable = np.where(np.isnan(np.diag(self.correlation)), np.nan, z)
        fit = regress(usable, np.nan_to_num(self.correlation), self.ridge, wanted, explain=explain)
        mean = np.where(fit.info > 0, fit.mean, np.nan)
        return Guess(mean, _spread(self.scaling, fit.info), fit.info, np.zeros(z.shape), fit.contributors)


@dataclass(frozen=True)
class SvdModel:
    """A fitted iterative SVD. It keeps every iteration's axes, so any gene can be refilled on its own."""

    means: np.ndarray
    sds: np.ndarray
    axes: list[np.ndarray]
    scaling: Scaling
    correlation: np.ndarray

    def guess(self, z: np.ndarray, wanted: np.ndarray, *, explain: bool = False) -> Guess:
        gaps = np.isnan(z)
        filled = (_first_fill(z, self.means) - self.means) / self.sds
        for axes in self.axes:
            np.copyto(filled, filled @ axes @ axes.T, where=gaps)
        # An SVD has no measure of information, so calibration starts from a regression's.
        info = regress(z, self.correlation, 0.1, wanted).info
        mean = np.where(info > 0, filled * self.sds + self.means, np.nan)
        contributors = self._contributors(filled, z) if explain else None
        return Guess(mean, _spread(self.scaling, info), info, np.zeros(z.shape), contributors)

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
    training: TrainingSet
    rank: int

    def parts(self) -> Mapping[Part, float]:
        return self.training.fold_parts(_SVD_SECONDS_PER_CELL)

    def fit(self, z: np.ndarray, part: Part) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        z = self.training.outside(z, part.fold)
        gaps, means = np.isnan(z).astype(float), _means(z)
        filled = _first_fill(z, means)
        sds = filled.std(axis=0)
        sds[sds == 0] = 1
        filled = (filled - means) / sds
        # At full rank the SVD would return the first fill unchanged.
        rank = max(1, min(self.rank, z.shape[1] - 1))
        history, change = [], np.empty(z.shape)
        for _ in range(_SVD_STEPS):
            squares = filled.T @ filled
            axes = eigh(squares, subset_by_index=(z.shape[1] - rank, z.shape[1] - 1))[1]
            history.append(axes)
            np.matmul(filled @ axes, axes.T, out=change)
            change -= filled
            change *= gaps
            filled += change
            if np.vdot(change, change) <= _SVD_TOLERANCE * np.trace(squares):
                break
        return means, sds, history

    def model(self, fitted: Mapping[Part, Any], fold: int) -> SvdModel:
        means, sds, axes = fitted[Part(fold)]
        correlation = positive_definite(self.training.correlation, 0.01)
        return SvdModel(means, sds, axes, self.training.scaling, correlation)


@dataclass(frozen=True)
class MeanModel:
    """Predicts each phenotype's mean, and so shows what other methods gain from a gene's own scores."""

    means: np.ndarray
    scaling: Scaling

    def guess(self, z: np.ndarray, wanted: np.ndarray, *, explain: bool = False) -> Guess:
        nothing = np.zeros(z.shape)
        # No method predicts a gene without scores, so that all are judged on the same cells.
        means = np.where(np.isnan(z).all(axis=1, keepdims=True), np.nan, self.means)
        return Guess(means, _spread(self.scaling, nothing), nothing, nothing)


@dataclass(frozen=True)
class MeanFitter:
    training: TrainingSet

    def parts(self) -> Mapping[Part, float]:
        return self.training.fold_parts(_MEAN_SECONDS_PER_CELL)

    def fit(self, z: np.ndarray, part: Part) -> np.ndarray:
        return _means(self.training.outside(z, part.fold))

    def model(self, fitted: Mapping[Part, Any], fold: int) -> MeanModel:
        return MeanModel(fitted[Part(fold)], self.training.scaling)


def _means(z: np.ndarray) -> np.ndarray:
    """The mean of each column, NaN aside; 0 for an empty one."""
    return np.nansum(z, axis=0) / np.maximum((~np.isnan(z)).sum(axis=0), 1)


def _first_fill(z: np.ndarray, phenotype_means: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(z), (_means(z.T)[:, None] + phenotype_means) / 2, z)


def _spread(scaling: Scaling, info: np.ndarray) -> np.ndarray:
    return scaling.scale * np.sqrt(np.maximum(1 - info, 1e-4))
