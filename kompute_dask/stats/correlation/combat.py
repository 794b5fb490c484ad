"""Remove batch effects by parametric ComBat (Johnson, Li and Rabinovic 2007), without covariates."""

from dataclasses import dataclass

import numpy as np

_TOLERANCE, _MOST_STEPS = 1e-12, 500
_CONSTANT = 1e-20


@dataclass(frozen=True)
class Adjustment:
    """Batches × phenotypes: an adjusted value is `shift + stretch * value`."""

    shift: np.ndarray
    stretch: np.ndarray

    def apply(self, values: np.ndarray, batches: np.ndarray, phenotypes: np.ndarray) -> np.ndarray:
        return self.shift[batches, phenotypes] + self.stretch[batches, phenotypes] * values


def batch_moments(values: np.ndarray, batches: np.ndarray, n_batches: int) -> np.ndarray:
    """For one phenotype, 3 × batches: the count, the mean and the sum of squares about that mean."""
    counts = np.bincount(batches, minlength=n_batches)
    means = np.bincount(batches, values, n_batches) / np.maximum(counts, 1)
    return np.array([counts, means, np.bincount(batches, (values - means[batches]) ** 2, n_batches)])


def fit_combat(counts: np.ndarray, means: np.ndarray, squares: np.ndarray) -> Adjustment:
    """Fit ComBat to the moments that `batch_moments` gives, each batches × phenotypes.

    As in sva, a phenotype that is constant within a batch is left alone. A batch with one mouse of a
    phenotype has no variance of its own, so it is only shifted.
    """
    constant = ((counts > 1) & (squares <= _CONSTANT * counts)).any(axis=0)
    usable = ~constant & (squares.sum(axis=0) > 0)
    totals = counts.sum(axis=0)
    grand_means = (counts * means).sum(axis=0) / totals
    sds = np.sqrt(squares.sum(axis=0) / totals)
    is_shared = (counts > 0).sum(axis=0) > 1
    shift, stretch = np.zeros(counts.shape), np.ones(counts.shape)
    for batch in range(len(counts)):
        have = np.flatnonzero(usable & is_shared & (counts[batch] > 0))
        if len(have):
            centre, sd = grand_means[have], sds[have]
            offsets, variances = _posterior(
                counts[batch, have], (means[batch, have] - centre) / sd, squares[batch, have] / sd**2
            )
            stretch[batch, have] = 1 / np.sqrt(variances)
            shift[batch, have] = centre - (centre + sd * offsets) * stretch[batch, have]
    return Adjustment(shift, stretch)


def _posterior(counts: np.ndarray, means: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One batch's offsets γ and variances δ², under normal and inverse-gamma priors across phenotypes."""
    varied = counts > 1
    variances = np.where(varied, squares / np.maximum(counts - 1, 1), 1)
    if varied.sum() < 2 or np.ptp(variances[varied]) == 0 or np.ptp(means) == 0:
        return means, variances
    prior_mean, prior_variance = means.mean(), means.var(ddof=1)
    typical, spread = variances[varied].mean(), variances[varied].var(ddof=1)
    shape, scale = 2 + typical**2 / spread, typical + typical**3 / spread
    for _ in range(_MOST_STEPS):
        weight = prior_variance * counts
        offsets = (weight * means + variances * prior_mean) / (weight + variances)
        previous = variances
        variances = ((squares + counts * (means - offsets) ** 2) / 2 + scale) / (counts / 2 + shape - 1)
        if np.max(np.abs(variances / previous - 1)) < _TOLERANCE:
            break
    return offsets, np.where(varied, variances, 1)
