"""Estimate the odds ratios of 2 x 2 tables by conditional maximum likelihood, as R's `fisher.test` does."""

import numpy as np
from scipy.special import gammaln, softmax

from kompute_dask.stats.comparisons import Floats, Integers

_CELLS_AT_ONCE, _HALVINGS, _LOG_LIMIT = 1 << 20, 36, 32.0


def odds_ratios(tables: Integers) -> Floats:
    """For each table (a, b), (c, d), the estimate of ad/bc; NaN for one with an empty row or column."""
    distinct, place = np.unique(tables.reshape(-1, 4), axis=0, return_inverse=True)
    a, b, c, d = distinct.T
    below, above = np.minimum(a, d), np.minimum(b, c)  # how far `a` could move with these margins
    ratio = np.select([below + above == 0, below == 0], [np.nan, 0], np.inf)
    inner = np.flatnonzero((below > 0) & (above > 0))
    width = int((below + above).max(initial=0)) + 1
    for rows in np.array_split(inner, 1 + len(inner) * width // _CELLS_AT_ONCE):
        shift = np.arange(width) - below[rows, None]
        cells = distinct[rows].T[:, :, None] + np.array([1, -1, -1, 1])[:, None, None] * shift
        log_weight = np.where(cells.min(axis=0) < 0, -np.inf, -gammaln(np.abs(cells) + 1).sum(axis=0))
        log_ratio = np.zeros(len(rows))
        # The estimate makes the expected `a` the observed one.
        for step in _LOG_LIMIT / 2.0 ** np.arange(1, _HALVINGS + 1):
            excess = (softmax(log_weight + log_ratio[:, None] * shift, axis=1) * shift).sum(axis=1)
            log_ratio -= step * np.sign(excess)
        ratio[rows] = np.exp(log_ratio)
    return ratio[place].reshape(tables.shape[:-2])
