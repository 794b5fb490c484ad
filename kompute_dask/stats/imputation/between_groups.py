"""Estimate the correlations between groups of phenotypes, where a pair shares few genes or none."""

import numpy as np
from scipy.linalg import eigh

_FILLING_STEPS = 6


def between_groups(
    labels: np.ndarray, observed: np.ndarray, overlap: np.ndarray, controls: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate each correlation between groups, and its remaining sampling variance.

    The estimate is the controls' correlation, plus the factors that stand out of the sampling noise in what
    the genes add to it, plus the share of the rest that is real.
    """
    precision = np.where(labels[:, None] == labels, 0, np.maximum(overlap - 3, 0))
    target = controls + _shared_factors(observed - controls, precision)
    departure = observed - target
    kept = _real_share(labels, departure, precision)
    return target + kept * departure, kept**2 / np.maximum(precision, 1)


def _shared_factors(departure: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """A low-rank fit to the entries that have `precision`; it also fills in the others."""
    fitted = np.zeros(departure.shape)
    if not precision.any():
        return fitted
    trust = np.minimum(precision / np.median(precision[precision > 0]), 1)
    # Noise alone has no eigenvalue beyond twice the root of a row's variance (Wigner's semicircle).
    edge = 2 * np.sqrt((trust**2 / np.maximum(precision, 1)).sum(axis=1).max())
    for _ in range(_FILLING_STEPS):
        values, vectors = eigh(trust * departure + (1 - trust) * fitted, subset_by_value=(edge, np.inf))
        fitted = (vectors * np.sqrt(values**2 - edge**2)) @ vectors.T
    return fitted


def _real_share(labels: np.ndarray, departure: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The share of each departure to keep, by empirical Bayes with one variance per pair of groups."""
    pairs = labels[:, None] * (labels.max() + 1) + labels

    def pair_sums(values: np.ndarray) -> np.ndarray:
        return np.bincount(pairs.ravel(), values.ravel())[pairs]

    excess = pair_sums(precision * departure**2 - (precision > 0))
    variance = np.maximum(excess, 0) / np.maximum(pair_sums(precision), 1)
    return variance * precision / (variance * precision + 1)
