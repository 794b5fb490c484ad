"""Shapiro and Wilk's test of normality for many samples, by Royston's approximations (1992)."""

import functools
from itertools import pairwise

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import ndtr, ndtri

from kompute_dask.stats.comparisons import Floats, Integers

LEAST, MOST = 4, 4999  # values in a sample
# Polynomials in 1/√n that correct the last coefficient and the one before.
_CORRECTIONS = (
    (0, 0.221157, -0.147981, -2.071190, 4.434685, -2.706056),
    (0, 0.042981, -0.293762, -1.752461, 5.682633, -3.582633),
)


def shapiro_p(values: Floats, start: Integers) -> Floats:
    """A p-value for each `values[start[i]:start[i + 1]]`; NaN for one that is too small or too large."""
    n, w = np.diff(start), np.full(len(start) - 1, np.nan)
    with np.errstate(all="ignore"):
        for index, (first, stop) in enumerate(pairwise(start.tolist())):
            if LEAST <= stop - first <= MOST:
                sample = np.sort(values[first:stop])
                sample -= sample.sum() / len(sample)
                w[index] = (_coefficients(stop - first) @ sample) ** 2 / (sample @ sample)
        misfit, log_n = np.log1p(-w), np.log(n)
        small = -np.log(0.459 * n - 2.273 - misfit) - polyval(n, (0.544, -0.39978, 0.025054, -6.714e-4))
        small /= np.exp(polyval(n, (1.3822, -0.77857, 0.062767, -0.0020322)))
        large = misfit - polyval(log_n, (-1.5861, -0.31082, -0.083751, 0.0038915))
        large /= np.exp(polyval(log_n, (-0.4803, -0.082676, 0.0030302)))
    return ndtr(-np.where(n < 12, small, large))


@functools.lru_cache(maxsize=1024)
def _coefficients(n: int) -> Floats:
    scores = ndtri((np.arange(1, n + 1) - 0.375) / (n + 0.25))
    count, squares = 2 if n > 5 else 1, scores @ scores
    last = scores[::-1][:count]
    ends = last / np.sqrt(squares) + [polyval(n**-0.5, terms) for terms in _CORRECTIONS[:count]]
    coefficients = scores * np.sqrt((1 - 2 * ends @ ends) / (squares - 2 * last @ last))
    coefficients[:count], coefficients[-count:] = -ends, ends[::-1]
    return coefficients
