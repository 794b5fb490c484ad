"""Compute a confidence interval for the rate of calls among resamples that share mice.

Resamples from one stretch of time at one centre share mice, whatever their parameter, so each such period
counts as one cluster. The interval is Clopper and Pearson's on the effective number of tests (Korn and
Graubard's interval for clustered proportions).
"""

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from kompute_dask.stats.comparisons import Floats, Integers

PERIOD_DAYS = 91
TAIL = 0.025
# With calls in fewer periods than this, their spread says little about how they cluster.
FEW_PERIODS = 5


def rate_intervals(tests: Integers, calls: Integers, first: Integers) -> tuple[Floats, Floats]:
    """95% limits, shaped (groups, thresholds).

    ``tests`` (periods) is positive. ``calls`` (periods, thresholds) starts with the loosest threshold. A
    group's periods are adjacent rows, starting at ``first``. With one period the limits are 0 and 1.
    """
    periods = np.diff(first, append=len(tests))[:, None]
    total = np.add.reduceat(tests, first)[:, None]
    rate = np.add.reduceat(calls, first) / total
    few_periods_penalty = (stdtrit(np.maximum(periods - 1, 1), TAIL) / ndtri(TAIL)) ** 2
    effective = total / (_design_effects(tests, calls, first) * few_periods_penalty)
    hits, misses = effective * rate, effective * (1 - rate)
    lower = np.where((hits > 0) & (periods > 1), betaincinv(hits, misses + 1, TAIL), 0.0)
    upper = np.where((misses > 0) & (periods > 1), betaincinv(hits + 1, misses, 1 - TAIL), 1.0)
    return lower, upper


def _design_effects(tests: Integers, calls: Integers, first: Integers) -> Floats:
    """The rate's variance between periods over that of independent tests; at least 1."""
    periods = np.diff(first, append=len(tests))
    total = np.add.reduceat(tests, first)
    rate = np.add.reduceat(calls, first) / total[:, None]
    excess = calls - np.repeat(rate, periods, axis=0) * tests[:, None]
    # Scaling by each period's leverage keeps the variance unbiased where periods differ in size.
    others_share = 1 - tests / np.repeat(total, periods)
    with np.errstate(invalid="ignore", divide="ignore"):
        variance = np.add.reduceat(excess**2 / others_share[:, None], first)
        effects = np.fmax(variance / (total[:, None] * rate * (1 - rate)), 1.0)
    effects[periods == 1] = 1.0
    is_sparse = np.add.reduceat(np.minimum(calls, 1), first) < FEW_PERIODS
    for stricter in range(1, calls.shape[1]):
        borrowed = np.where(is_sparse[:, stricter], effects[:, stricter - 1], 1.0)
        effects[:, stricter] = np.maximum(effects[:, stricter], borrowed)
    return effects


def periods_of(day: Integers, start: Integers) -> Integers:
    """The period of each line's middle mouse. Lines are sorted by day; one with no mice gets period 0."""
    middle = (start[:-1] + start[1:]) // 2
    return np.append(day, 0)[np.where(np.diff(start) > 0, middle, -1)] // PERIOD_DAYS
