"""Estimate the variances of sibling groups, days and drift from the controls' scores (step 5)."""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.calibrated.sample import UNKNOWN_KIN, Sample, are_siblings
from kompute_dask.stats.calibrated.scratch import table, zeros
from kompute_dask.stats.comparisons import Floats

USUAL_GROUP_SIZE = 3.5
PRIOR_VAR_LOG_LAMBDA = 0.25  # the variance of log λ where the controls say nothing of it
# From a drift that takes decades to matter to one that does within days; likewise for day effects.
_AXES = np.meshgrid(
    np.linspace(math.log(1e-4), math.log(0.5), 8), np.linspace(math.log(0.02), math.log(10.0), 8)
)
LOG_RATES, LOG_DAYS = (axis.ravel().copy() for axis in _AXES)
RATES, DAYS = np.exp(LOG_RATES), np.exp(LOG_DAYS)
PRIOR_DEVIANCE = ((LOG_DAYS - math.log(0.25)) / 1.5) ** 2 + ((LOG_RATES - math.log(0.002)) / 2.5) ** 2
# A running product of so many variances cannot overflow.
_DAYS_PER_LOGARITHM = 64


class VarianceComponents(NamedTuple):
    sibling_group: float  # λ
    siblings: float  # the part of it that the groups of a litter's females and males share
    day: float  # γ
    rate: float  # ρ, by which the baseline's variance grows each day
    var_log_lambda: float  # the variance of log λ
    var_log_gamma: float
    var_log_rho: float
    cov_log_gamma_rho: float  # the covariance of log γ and log ρ


class ControlSums(NamedTuple):
    group_mean: Floats
    squares: Floats  # by group, about its mean
    day_size: Floats  # in independent mice
    day_mean: Floats


@inner_kernel
def _group_moments(sample: Sample, scores: Floats) -> tuple[Floats, Floats]:
    groups = sample.sibling_group[sample.controls - 1] + 1
    mean, squares = zeros(sample.scratch, groups), zeros(sample.scratch, groups)
    for mouse in range(sample.controls):
        mean[sample.sibling_group[mouse]] += scores[mouse]
        squares[sample.sibling_group[mouse]] += scores[mouse] ** 2
    for group in range(groups):
        mean[group] /= sample.group_size[group]
        squares[group] -= sample.group_size[group] * mean[group] ** 2
    return mean, squares


@inner_kernel
def _group_variance(
    sample: Sample, mean: Floats, squares: Floats, constants: Constants
) -> tuple[float, float]:
    """Analysis of variance between each day's known litters and within their groups, drawn to the usual λ."""
    by_day = table(sample.scratch, 3, len(sample.time))
    sizes, likeness, totals = by_day[0], by_day[1], by_day[2]
    within = within_df = between = between_df = per_group_variance = size = total = pairs = 0.0
    for group in range(len(mean)):
        if sample.group_kin[group] == UNKNOWN_KIN:
            continue
        day, count = sample.group_day[group], sample.group_size[group]
        within, within_df = within + squares[group], within_df + count - 1.0
        pairs += count * (
            count + 2.0 * constants.sibling_share * size
        )  # Var(the litter's sum) = size + λ·pairs
        size, total = size + count, total + count * mean[group]
        if group + 1 == len(mean) or not are_siblings(sample, group):
            between, between_df = between + total * total / size, between_df + 1.0
            per_group_variance += pairs / size
            sizes[day], likeness[day], totals[day] = (
                sizes[day] + size,
                likeness[day] + pairs,
                totals[day] + total,
            )
            size = total = pairs = 0.0
    for day in range(len(sizes)):
        if sizes[day]:
            between, between_df = between - totals[day] ** 2 / sizes[day], between_df - 1.0
            per_group_variance -= likeness[day] / sizes[day]
    estimate = df = 0.0
    if within > 1e-9 and between_df > 0.0:
        estimate = max((between * within_df / within - between_df) / per_group_variance, 0.0)
        df = 1.0 / (1.0 / within_df + 1.0 / between_df)
    pooled = (df * estimate + constants.group_df * constants.group_variance) / (df + constants.group_df)
    error = (estimate + 1.0 / USUAL_GROUP_SIZE) * math.sqrt(2.0 / df) if df else 0.0
    return max(pooled, estimate - constants.most_shrinkage * error), PRIOR_VAR_LOG_LAMBDA / (
        1.0 + df / 20.0
    ) ** 2


@inner_kernel
def _unshared_variance(sample: Sample, mean: Floats, squares: Floats, constants: Constants) -> float:
    """The part of λ that sisters do not share with their brothers, from the gaps between their groups."""
    within = within_df = gaps = pairs = worth = 0.0
    for group in range(len(mean)):
        size = sample.group_size[group]
        within, within_df = within + squares[group], within_df + size - 1.0
        if group + 1 < len(mean) and sample.group_kin[group] != UNKNOWN_KIN and are_siblings(sample, group):
            weight = size * sample.group_size[group + 1] / (size + sample.group_size[group + 1])
            gaps, pairs, worth = (
                gaps + weight * (mean[group] - mean[group + 1]) ** 2,
                pairs + 1.0,
                worth + 2.0 * weight,
            )
    estimate = max((gaps * within_df / within - pairs) / worth, 0.0) if pairs and within > 1e-9 else 0.0
    return (pairs * estimate + constants.sibling_pairs * constants.group_variance) / (
        pairs + constants.sibling_pairs
    )


@inner_kernel
def _deviances(
    sample: Sample, size: Floats, mean: Floats, within: float, within_df: float, drift: float
) -> Floats:
    """−2·log of the posterior at each (ρ, γ) of the grid, by a Kalman filter over the days' means."""
    grid = table(sample.scratch, 5, len(RATES))
    baseline, uncertainty, squares, deviance, product = grid[0], grid[1], grid[2], grid[3], grid[4]
    product[:] = 1.0
    steps, last = 0, -1
    for day in range(len(size)):
        if size[day] == 0.0:
            continue
        noise, level = 1.0 / size[day], mean[day]
        if last < 0 or sample.segment[day] != sample.segment[last]:
            for point in range(len(RATES)):
                baseline[point], uncertainty[point] = level, DAYS[point] + noise
        else:
            gap, steps = drift * (sample.time[day] - sample.time[last]), steps + 1
            for point in range(len(RATES)):
                before = uncertainty[point] + RATES[point] * gap
                variance, surprise = before + DAYS[point] + noise, level - baseline[point]
                precision = 1.0 / variance
                squares[point] += surprise * surprise * precision
                product[point] *= variance
                baseline[point] += before * precision * surprise
                uncertainty[point] = before * (1.0 - before * precision)
            if steps % _DAYS_PER_LOGARITHM == 0:
                for point in range(len(RATES)):
                    deviance[point], product[point] = deviance[point] + math.log(product[point]), 1.0
        last = day
    for point in range(len(RATES)):
        fit = (within_df + steps) * math.log(within + squares[point] + 1e-9)
        deviance[point] += math.log(product[point]) + fit + PRIOR_DEVIANCE[point]
    return deviance


@inner_kernel
def posterior(deviance: Floats) -> Floats:
    least, total = math.inf, 0.0
    for point in range(len(deviance)):
        least = min(least, deviance[point])
    for point in range(len(deviance)):
        deviance[point] = math.exp(0.5 * (least - deviance[point]))
        total += deviance[point]
    for point in range(len(deviance)):
        deviance[point] /= total
    return deviance


@inner_kernel
def estimate_variances(
    sample: Sample, scores: Floats, constants: Constants
) -> tuple[VarianceComponents, ControlSums]:
    mean, squares = _group_moments(sample, scores)
    group_variance, var_log_lambda = _group_variance(sample, mean, squares, constants)
    day_size, day_mean = zeros(sample.scratch, len(sample.time)), zeros(sample.scratch, len(sample.time))
    within, within_df = 0.0, float(sample.controls)
    for group in range(len(mean)):
        size = sample.group_size[group]
        size /= 1.0 + size * group_variance * sample.group_share[group]
        day_size[sample.group_day[group]] += size
        day_mean[sample.group_day[group]] += size * mean[group]
        within += squares[group] + size * mean[group] ** 2
    for day in range(len(day_size)):
        if day_size[day]:
            day_mean[day] /= day_size[day]
            within, within_df = within - day_size[day] * day_mean[day] ** 2, within_df - 1.0
    chance = posterior(_deviances(sample, day_size, day_mean, max(within, 0.0), within_df, constants.drift))
    log_day = log_rate = var_log_gamma = var_log_rho = cov_log_gamma_rho = 0.0
    for point in range(len(chance)):
        log_day, log_rate = (
            log_day + chance[point] * LOG_DAYS[point],
            log_rate + chance[point] * LOG_RATES[point],
        )
    for point in range(len(chance)):
        day_gap, rate_gap = LOG_DAYS[point] - log_day, LOG_RATES[point] - log_rate
        var_log_gamma, var_log_rho = (
            var_log_gamma + chance[point] * day_gap**2,
            var_log_rho + chance[point] * rate_gap**2,
        )
        cov_log_gamma_rho += chance[point] * day_gap * rate_gap
    rate = constants.drift * math.exp(log_rate)
    unshared = _unshared_variance(sample, mean, squares, constants)
    siblings = constants.siblings * max(constants.sibling_share * group_variance, group_variance - unshared)
    variances = VarianceComponents(
        group_variance,
        siblings,
        math.exp(log_day),
        rate,
        var_log_lambda,
        var_log_gamma,
        var_log_rho,
        cov_log_gamma_rho,
    )
    return variances, ControlSums(mean, squares, day_size, day_mean)
