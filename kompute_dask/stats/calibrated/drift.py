"""A baseline that drifts as a random walk, removed from the days' means by a Kalman filter.

Variances are in units of the residual variance. A day's mean is the baseline, plus a day effect of variance
γ, plus noise of variance 1/N; the baseline's variance grows by `rate` a day.
"""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.compiled import inlined, inner_kernel
from kompute_dask.stats.lmm.design import Cell
from kompute_dask.stats.lmm.lanes import LANES, ROWS, Matrix, load, store, zero_matrix
from kompute_dask.stats.lmm.solver import Groups, Problem, aligned_zeros, with_day

# From a drift that takes decades to matter to one that does within days; likewise for day effects.
_LOG_RATES = np.linspace(math.log(1e-4), math.log(0.3), 8)
_LOG_GAMMAS = np.linspace(math.log(0.03), math.log(3.0), 6)
# The grid fills a corner of a SIMD matrix, whatever the size of that.
_PADDING = ((0, 0), (0, ROWS - len(_LOG_GAMMAS)), (0, LANES - len(_LOG_RATES)))
_GRID = np.pad(np.exp(np.array(np.meshgrid(_LOG_RATES, _LOG_GAMMAS))), _PADDING, mode="edge")
_RATES, _GAMMAS = 0, 1

# A running product of so many variances cannot overflow.
_DAYS_PER_LOGARITHM = 48


class DayMeans(NamedTuple):
    """Room for the days of one analysis."""

    size: Floats
    mean: Floats
    control_size: Floats
    control_mean: Floats  # of the response
    grid: Floats


def allocate_day_means(days: int) -> DayMeans:
    return DayMeans(
        np.zeros(days),
        aligned_zeros(days, LANES),
        np.zeros(days),
        np.zeros(days),
        aligned_zeros(2, ROWS, LANES),
    )


@inlined
def _add_logarithms(deviance: Matrix, product: Matrix, grid: Floats) -> Matrix:
    store(grid, 0, product)
    for gamma in range(len(_LOG_GAMMAS)):
        for rate in range(len(_LOG_RATES)):
            grid[0, gamma, rate] = math.log(grid[0, gamma, rate])
    return deviance + load(grid, 0)


@inner_kernel
def estimate_drift(time: Integers, days: DayMeans, residual_variance: float) -> tuple[float, float]:
    """The rate and γ of the controls: geometric means over a grid, weighted by likelihood."""
    rates, gammas = load(_GRID, _RATES), load(_GRID, _GAMMAS)
    baseline, uncertainty, deviance, product = (
        zero_matrix(),
        zero_matrix(),
        zero_matrix(),
        zero_matrix() + 1.0,
    )
    seen, last_time = 0, 0
    for day in range(len(time)):
        if days.control_size[day] == 0.0:
            continue
        noise = gammas + 1.0 / days.control_size[day]
        if seen == 0:
            baseline, uncertainty = baseline + days.control_mean[day], noise
        else:
            uncertainty += rates * float(time[day] - last_time)
            surprise, precision = days.control_mean[day] - baseline, 1.0 / (uncertainty + noise)
            deviance += surprise * surprise * precision * (1.0 / residual_variance)
            product *= uncertainty + noise
            baseline += uncertainty * precision * surprise
            uncertainty *= noise * precision
        seen, last_time = seen + 1, time[day]
        if seen % _DAYS_PER_LOGARITHM == 0:
            deviance, product = _add_logarithms(deviance, product, days.grid), zero_matrix() + 1.0
    store(days.grid, 1, _add_logarithms(deviance, product, days.grid))
    return _weighted_means(days.grid[1])


@inlined
def _weighted_means(deviance: Floats) -> tuple[float, float]:
    least = math.inf
    for gamma in range(len(_LOG_GAMMAS)):
        for rate in range(len(_LOG_RATES)):
            least = min(least, deviance[gamma, rate])
    weights = log_rate = log_gamma = 0.0
    for gamma in range(len(_LOG_GAMMAS)):
        for rate in range(len(_LOG_RATES)):
            likelihood = math.exp(0.5 * (least - deviance[gamma, rate]))
            weights += likelihood
            log_rate += likelihood * _LOG_RATES[rate]
            log_gamma += likelihood * _LOG_GAMMAS[gamma]
    return math.exp(log_rate / weights), math.exp(log_gamma / weights)


@inner_kernel
def remove_drift(
    time: Integers, days: DayMeans, within: Matrix, mice: float, rate: float, gamma: float, groups: Groups
) -> Problem:
    """Replace each day's mean by its surprise given earlier days: the solver needs independent days.

    Every column is filtered alike, so the result is generalised least squares. The baseline takes the
    intercept's place and uses up the first day.
    """
    problem = Problem(0, 0.0, mice - 1.0, within)
    baseline, uncertainty = load(days.mean, 0), gamma + 1.0 / days.size[0]
    for day in range(1, len(time)):
        uncertainty += rate * (time[day] - time[day - 1])
        surprise, noise = load(days.mean, day) - baseline, 1.0 / days.size[day]
        problem = with_day(
            problem, groups, Cell(1.0 / (uncertainty + noise), surprise, zero_matrix()), 0.0, 1.0
        )
        gain = uncertainty / (uncertainty + gamma + noise)
        baseline += gain * surprise
        uncertainty *= 1.0 - gain
    return problem
