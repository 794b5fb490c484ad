"""Fit a method to a Z matrix, check it on genes that it has not seen, and impute with it."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import special

from kompute_dask.stats.correlation.pairwise import positive_definite
from kompute_dask.stats.imputation.baselines import PUBLISHED_RANK, PUBLISHED_RIDGE, Kompute, SvdFitter
from kompute_dask.stats.imputation.calibration import Calibration, Cells, calibrate
from kompute_dask.stats.imputation.guess import Fitter, Guess, Predictor
from kompute_dask.stats.imputation.learned import LearnedFitter, group_labels
from kompute_dask.stats.imputation.masks import hide_one_group
from kompute_dask.stats.imputation.structure import Scaling, related_groups, score_correlation

_FOLDS = 5
# A matrix gets as many of the folds as fit in this many cells; one fold of a large matrix is plenty.
_CELLS_FOR_FOLDS = 1_400_000
_MOST_TRAINING_GENES = 12_000
# Held-out genes are masked again and again, up to this many times and this many cells of the matrix.
_MOST_ROUNDS, _CELLS_PER_MASK = 8, 240_000


@dataclass(frozen=True)
class Imputer:
    model: Predictor
    scaling: Scaling
    calibration: Calibration

    def impute(self, z: np.ndarray, *, explain: bool = False) -> dict[str, np.ndarray]:
        """Matrices `z`, `se`, `lower`, `upper`, `hit_probability` and `info`, NaN except in imputed cells.

        With `explain`, also `contributors`: for each cell the columns that moved it most, padded with −1.
        """
        guess = self.model.guess(z, explain=explain)
        imputed = np.isnan(z) & ~np.isnan(guess.mean)
        values = self.calibration.apply(_cells(guess, self.scaling.activity(z), imputed))
        if isinstance(self.model, Kompute):
            values["info"] = guess.info[imputed]  # as published, though it overstates
        matrices = {name: np.full(z.shape, np.nan) for name in values}
        for name, matrix in matrices.items():
            matrix[imputed] = values[name]
        if guess.contributors is not None:
            matrices["contributors"] = np.where(imputed[..., None], guess.contributors, -1)
        return matrices


def hit_threshold(alpha: float) -> float:
    return float(-special.ndtri(alpha / 2))


def fit_imputer(
    z: np.ndarray,
    method: str,
    controls: np.ndarray | None = None,
    *,
    ridge: float = PUBLISHED_RIDGE,
    svd_rank: int = PUBLISHED_RANK,
    alpha: float = 1e-4,
) -> Imputer:
    """Fit `learned`, `kompute` or `svd`. The result does not depend on the order of the genes.

    Parameters
    ----------
    z : genes × phenotypes, with at least one score.
    controls : the controls' correlation in the same order, with NaN for phenotypes that it lacks.
    """
    z = _training_genes(z)
    if controls is None:
        controls = np.full((z.shape[1],) * 2, np.nan)
    scaling = Scaling.of(z)
    observed, overlap = score_correlation(scaling.standardise(z))
    groups = related_groups(observed, overlap)
    fitter: Fitter
    if method == "learned":
        fitter = LearnedFitter(scaling, groups, controls)
    elif method == "kompute":
        fitter = Kompute(controls, ridge, scaling)
    else:
        fitter = SvdFitter(svd_rank, scaling, positive_definite(observed, 0.01))
    models, cells, truth = _cross_validate(fitter, z, scaling, group_labels(groups))
    calibration = calibrate(cells, truth, scaling.centre, hit_threshold(alpha))
    return Imputer(fitter.refit(z, models), scaling, calibration)


def _training_genes(z: np.ndarray) -> np.ndarray:
    """The genes with scores, in a random-looking order that follows from their scores alone."""
    z = z[~np.isnan(z).all(axis=1)]
    # Single precision, so that the last digits lost in a spreadsheet do not deal other folds.
    rows = np.ascontiguousarray(np.nan_to_num(z, nan=0.0), dtype=np.float32)
    keys = [
        (hashlib.blake2b(row.tobytes(), digest_size=8).digest(), exact.tobytes())
        for row, exact in zip(rows, np.nan_to_num(z, nan=np.inf), strict=True)
    ]
    return z[sorted(range(len(z)), key=keys.__getitem__)[:_MOST_TRAINING_GENES]]


def _cross_validate(
    fitter: Fitter, z: np.ndarray, scaling: Scaling, labels: np.ndarray
) -> tuple[list[Any], Cells, np.ndarray]:
    folds = int(np.clip(_CELLS_FOR_FOLDS // z.size, 1, min(_FOLDS, len(z))))
    rng = np.random.default_rng(0)
    models, parts, truths = [], [], []
    for fold in range(folds):
        held_out = np.arange(len(z)) % _FOLDS == fold
        models.append(fitter.fit(z[~held_out] if len(z) > 1 else z, fold))
        rows = min(_MOST_ROUNDS * held_out.sum(), _CELLS_PER_MASK // (folds * min(max(z.shape[1], 24), 200)))
        trial = np.resize(z[held_out], (rows, z.shape[1]))
        for hidden in _trial_masks(~np.isnan(trial), labels, rng):
            shown = np.where(hidden, np.nan, trial)
            guess = models[-1].guess(shown)
            scored = hidden & ~np.isnan(guess.mean)
            parts.append(_cells(guess, scaling.activity(shown), scored))
            truths.append(trial[scored])
    columns = (np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Cells))
    return models, Cells(*columns), np.concatenate(truths)


def _trial_masks(measured: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The gaps that genes really have: a few cells, many cells, and a whole group."""
    draws = np.where(measured, rng.random(measured.shape), np.inf)
    yield measured & (draws <= np.maximum(draws.min(axis=1, keepdims=True), 0.1))
    yield measured & (rng.random(measured.shape) < 0.8 * rng.random((len(measured), 1)) ** 2)
    yield hide_one_group(measured, labels, rng)


def _cells(guess: Guess, activity: np.ndarray, chosen: np.ndarray) -> Cells:
    genes, phenotypes = np.nonzero(chosen)
    per_cell = (guess.mean, guess.spread, guess.info, guess.borrowed)
    mean, spread, info, borrowed = (values[chosen] for values in per_cell)
    return Cells(mean, spread, info, borrowed, activity[genes], phenotypes)
