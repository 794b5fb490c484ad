"""Predict a gene's missing scores from its measured ones through a correlation (KOMPUTE's formula)."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from kompute_dask.stats.imputation.patterns import Patterns

CONTRIBUTORS = 3


class Regression(NamedTuple):
    """Each cell's prediction; 0 (−1 among the contributors) if it is measured or the gene has no scores."""

    mean: np.ndarray
    info: np.ndarray
    contributors: np.ndarray | None


def regress(
    z: np.ndarray,
    correlation: np.ndarray,
    ridge: float,
    wanted: np.ndarray | None = None,
    *,
    explain: bool = False,
) -> Regression:
    """z_u = Σ_uo (Σ_oo + λI)⁻¹ z_o and info = diag(Σ_uo (Σ_oo + λI)⁻¹ Σ_ou), for at least the `wanted` gaps.

    With `explain`, also the columns of the measured phenotypes whose terms in each sum are largest.
    """
    mean, info = np.zeros(z.shape), np.zeros(z.shape)
    contributors = np.full((*z.shape, CONTRIBUTORS), -1, np.int16) if explain else None
    ridged = correlation + ridge * np.eye(len(correlation))
    patterns = Patterns.of(z)
    asked = ~patterns.measured
    if wanted is not None and len(z):
        asked &= np.logical_or.reduceat(wanted[patterns.genes], patterns.starts[:-1])
    for (measured, genes), targets in zip(patterns, asked, strict=True):
        (have,), (lack,) = measured.nonzero(), targets.nonzero()
        if not len(have) or not len(lack):
            continue
        rows = ridged.take(have, axis=0)
        whitener = _inverse_cholesky(rows.take(have, axis=1))
        whitened = blas.dtrmm(
            1.0, whitener, rows.take(lack, axis=1).T, side=1, lower=1, trans_a=1, overwrite_b=1
        )
        scores, gaps = z[genes[:, None], have], (genes[:, None], lack)
        mean[gaps] = scores @ whitener.T @ whitened.T
        info[gaps] = np.einsum("uo,uo->u", whitened, whitened)
        if contributors is not None:
            contributors[gaps] = largest_terms(whitened @ whitener, scores, have)
    return Regression(mean, info, contributors)


def _inverse_cholesky(matrix: np.ndarray) -> np.ndarray:
    factor, failed = lapack.dpotrf(matrix.T, lower=1, overwrite_a=1)
    if failed:
        raise np.linalg.LinAlgError("the correlation of the measured phenotypes is not positive definite")
    return lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]


def largest_terms(weights: np.ndarray, scores: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each gene and gap, the `columns` with the largest |weight × score|; −1 when none is left."""
    leaders = np.empty((len(scores), len(weights), CONTRIBUTORS), np.int16)
    step = max(1, 1_000_000 // weights.size)
    for start in range(0, len(scores), step):
        terms = (scores[start : start + step, None] * weights).reshape(-1, len(columns))
        leaders[start : start + step] = largest_columns(terms, columns).reshape(-1, *leaders.shape[1:])
    return leaders


def largest_columns(terms: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each row, the `columns` of its largest terms by size; −1 when none is left."""
    terms, columns, rows = np.abs(terms), np.broadcast_to(columns, terms.shape), np.arange(len(terms))
    leaders = np.empty((len(terms), CONTRIBUTORS), np.int16)
    for rank in range(CONTRIBUTORS):
        best = terms.argmax(axis=1)
        leaders[:, rank] = np.where(terms[rows, best] > 0, columns[rows, best], -1)
        terms[rows, best] = 0
    return leaders
