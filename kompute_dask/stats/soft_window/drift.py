"""Estimate the drift left inside a window, as a random walk of the baseline. Times must ascend."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded, orth

from kompute_dask.stats.comparisons import Floats

# What the walk may add to the variance from the first time to the last, in units of the noise's variance.
_RATIOS = np.geomspace(1e-4, 1e4, 21)
_EVIDENT = 2.0  # in log likelihood, which a steady baseline passes about once in 50 times


class Drift(NamedTuple):
    rate: float = 0.0  # the variance that the walk gains per unit of time
    df: float = np.inf  # of the t distribution whose tails allow for the variance of the estimated rate
    is_evident: bool = False


def estimate_drift(response: Floats, design: Floats, times: Floats) -> Drift:
    """Estimate the walk's rate: its posterior mean under the restricted likelihood and a weak prior."""
    distinct, first, sizes = np.unique(times, return_index=True, return_counts=True)
    columns = np.column_stack([design, np.ones(len(times))])
    basis = orth(columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300))
    residuals, df = response - basis @ (basis.T @ response), len(times) - basis.shape[1]
    if len(distinct) < 3 or df < 3 or np.abs(residuals).max() <= 1e-10 * np.abs(response).max():
        return Drift()
    columns = np.column_stack([basis, residuals])
    products, sums = columns.T @ columns, np.add.reduceat(columns, first)[1:]
    gaps = np.maximum(np.diff(distinct) / np.ptp(distinct), 1e-6)
    log_likelihood, noise = np.empty((2, len(_RATIOS)))
    for i, ratio in enumerate(_RATIOS):
        # The walk starts at 0, and its inverse covariance is tridiagonal.
        stiffness = np.append(1 / (ratio * gaps), 0)
        factor = cholesky_banded([-stiffness[:-1], sizes[1:] + stiffness[:-1] + stiffness[1:]])
        left = products - sums.T @ cho_solve_banded((factor, False), sums)
        squares = np.linalg.cholesky(left).diagonal() ** 2
        determinants = 2 * np.log(factor[1]).sum() + np.log(ratio * gaps).sum() + np.log(squares[:-1]).sum()
        log_likelihood[i], noise[i] = -(determinants + df * np.log(squares[-1])) / 2, squares[-1] / df
    rates = _RATIOS * noise / np.ptp(distinct)
    # The prior is flat in the root of the walk's share of the variance.
    posterior = np.exp(log_likelihood - log_likelihood.max()) * np.sqrt(_RATIOS) / (1 + _RATIOS) ** 1.5
    rate = np.average(rates, weights=posterior)
    relative_variance = max(np.average((rates / rate - 1) ** 2, weights=posterior), 1e-9)
    is_evident = log_likelihood.max() - log_likelihood[0] > _EVIDENT
    return Drift(float(rate), float(4 + 2 / relative_variance), bool(is_evident))


def exposure(influence: Floats, times: Floats, peaks: Floats) -> Floats:
    """Each estimate's variance under a walk of unit rate, about its value for the baseline at the peaks."""
    passed = np.searchsorted(peaks, times[:-1], side="right") / len(peaks)
    unbalanced = np.cumsum(influence, axis=1)[:, :-1] - influence.sum(axis=1, keepdims=True) * passed
    return unbalanced**2 @ np.diff(times)
