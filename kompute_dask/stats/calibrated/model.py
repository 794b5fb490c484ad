"""Fit the mixed model to the scores by generalised least squares (step 6).

V = I + λ·(litters) + γ·(days) + ρ·(a random walk). It is never formed: V⁻¹x takes one pass over the mice and
one each way over the days.
"""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.jit.compiled import kernel
from kompute_dask.stats.calibrated.algebra import ALIASED, cross_products, sweep
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.calibrated.sample import Sample
from kompute_dask.stats.calibrated.variances import VarianceComponents, posterior
from kompute_dask.stats.comparisons import NO_LITTER, Floats, Integers

# The variance of an segment's level, of which nothing is known beforehand.
UNKNOWN_LEVEL = 1e7
# The last three columns. Before them come the followed litters, the sex and the covariates.
COMMON, MALE_EXCESS, SCORES = -3, -2, -1
# The λ of named litters is log-normal about the usual one, with this standard deviation.
PRIOR_SD_LOG_KAPPA = 1.2
_STEPS = np.linspace(-3.0, 3.0, 9)


class Filter(NamedTuple):
    group_worth: Floats  # of each of its mice, in independent mice
    per_day_size: Floats
    precision: Floats  # of each day's surprise
    gain: Floats


class Fitted(NamedTuple):
    whitened: Floats  # V⁻¹ times each column: by mouse, then summed by group, then by day
    swept: Floats
    kappa: Floats  # the variance of each followed litter's and cage's effect
    var_log_kappa: float
    df: float


@kernel
def _make_filter(sample: Sample, variances: VarianceComponents) -> Filter:
    worth, (day_size, precision, gain) = np.zeros(len(sample.group_size)), np.zeros((3, len(sample.time)))
    for group in range(len(worth)):
        worth[group] = 1.0 / (
            1.0 + variances.sibling_group * sample.group_share[group] * sample.group_size[group]
        )
        day_size[sample.group_day[group]] += worth[group] * sample.group_size[group]
    uncertainty = 0.0
    for day in range(len(day_size)):
        is_joined = day > 0 and sample.segment[day] == sample.segment[day - 1]
        uncertainty += (
            variances.rate * (sample.time[day] - sample.time[day - 1]) if is_joined else UNKNOWN_LEVEL
        )
        day_size[day] = 1.0 / day_size[day]
        noise = variances.day + day_size[day]
        precision[day] = 1.0 / (uncertainty + noise)
        gain[day] = uncertainty * precision[day]
        uncertainty = gain[day] * noise
    return Filter(worth, day_size, precision, gain)


@kernel
def _whiten(sample: Sample, made: Filter, group_variance: float, column: Floats, whitened: Floats) -> None:
    """V⁻¹x is what is left of x once its baseline, day and litter effects are taken out."""
    by_group, (day_level, surprise) = np.zeros(len(made.group_worth)), np.zeros((2, len(made.gain)))
    left_in_group, left_on_day = whitened[len(column) :], whitened[len(column) + len(by_group) :]
    for mouse in range(len(column)):
        by_group[sample.sibling_group[mouse]] += column[mouse]
    for group in range(len(by_group)):
        day_level[sample.group_day[group]] += made.group_worth[group] * by_group[group]
    baseline = later = 0.0
    for day in range(len(day_level)):
        day_level[day] *= made.per_day_size[day]
        surprise[day] = day_level[day] - baseline
        baseline += made.gain[day] * surprise[day]
    for day in range(len(day_level) - 1, -1, -1):
        left_on_day[day] = left = made.precision[day] * surprise[day] - made.gain[day] * later
        day_level[day], later = day_level[day] - left * made.per_day_size[day], later + left
    for group in range(len(by_group)):
        own = group_variance * sample.group_share[group] * by_group[group]
        effect = made.group_worth[group] * (own + day_level[sample.group_day[group]])
        left_in_group[group], by_group[group] = by_group[group] - sample.group_size[group] * effect, effect
    for mouse in range(len(column)):
        whitened[mouse] = column[mouse] - by_group[sample.sibling_group[mouse]]


@kernel
def _columns(sample: Sample, scores: Floats) -> tuple[Floats, Integers]:
    """The design by column and mouse; and where the columns of each factor's random effects end."""
    ends = np.zeros(len(sample.followed) + 1, np.int64)
    for factor in range(len(sample.followed)):
        ends[factor + 1] = ends[factor]
        for mouse in range(len(scores)):
            ends[factor + 1] = max(ends[factor + 1], sample.followed[factor, mouse] + 1)
    effects = ends[-1]
    columns = np.zeros((effects + len(sample.covariates) + 4, len(scores)))
    for factor in range(len(sample.followed)):
        for mouse in range(len(scores)):
            if sample.followed[factor, mouse] != NO_LITTER:
                columns[sample.followed[factor, mouse], mouse] = 1.0
    for mouse in range(len(scores)):
        columns[effects, mouse], columns[SCORES, mouse] = sample.sex[mouse], scores[mouse]
    for column in range(len(sample.covariates)):
        for mouse in range(len(scores)):
            columns[effects + 1 + column, mouse] = sample.covariates[column, mouse]
    for mouse in range(sample.controls, len(scores)):
        columns[COMMON, mouse], columns[MALE_EXCESS, mouse] = 1.0, sample.sex[mouse]
    return columns, ends


@kernel
def _solve(products: Floats, kappa: Floats) -> tuple[Floats, int, float]:
    """Solve the mixed-model equations, whose first columns are random effects with the variances κ."""
    swept, floors, log_kappa = products.copy(), np.zeros(len(products)), 0.0
    for column in range(len(products)):
        floors[column] = ALIASED * (1.0 + products[column, column])
    for column in range(len(kappa)):
        swept[column, column] += 1.0 / kappa[column]
        log_kappa += math.log(kappa[column])
    rank, log_determinant = sweep(swept, floors)
    return swept, rank - len(kappa), log_determinant + log_kappa


@kernel
def _estimate_kappa(products: Floats, kappa: Floats, own: Floats, usual: float, df: float) -> float:
    """Set `own`, one factor's part of κ, to its posterior mean by REML on a grid. Returns Var(log κ)."""
    deviance = np.zeros(len(_STEPS))
    for step in range(len(_STEPS)):
        own.fill(usual * math.exp(PRIOR_SD_LOG_KAPPA * _STEPS[step]))
        swept, rank, log_determinant = _solve(products, kappa)
        fit = (df - rank) * math.log(swept[SCORES, SCORES] + 1e-9)
        deviance[step] = log_determinant + fit + _STEPS[step] ** 2
    chance, mean, square = posterior(deviance), 0.0, 0.0
    for step in range(len(_STEPS)):
        mean, square = mean + chance[step] * _STEPS[step], square + chance[step] * _STEPS[step] ** 2
    own.fill(usual * math.exp(PRIOR_SD_LOG_KAPPA * mean))
    return PRIOR_SD_LOG_KAPPA**2 * (square - mean**2)


@kernel
def fit_model(sample: Sample, scores: Floats, variances: VarianceComponents, constants: Constants) -> Fitted:
    made = _make_filter(sample, variances)
    columns, ends = _columns(sample, scores)
    whitened = np.zeros((len(columns), len(scores) + len(sample.group_day) + len(sample.time)))
    for column in range(len(columns)):
        _whiten(sample, made, variances.sibling_group, columns[column], whitened[column])
    products, df = cross_products(columns, whitened), len(scores) - 1.0
    for day in range(1, len(sample.segment)):
        df -= sample.segment[day] != sample.segment[day - 1]
    usual = constants.named_litter * variances.sibling_group / max(len(sample.followed), 1)
    kappa, var_log_kappa = np.zeros(ends[-1]), 0.0
    kappa.fill(usual)
    for factor in range(len(sample.followed)):
        own = kappa[ends[factor] : ends[factor + 1]]
        var_log_kappa = max(var_log_kappa, _estimate_kappa(products, kappa, own, usual, df))
    swept, rank, _ = _solve(products, kappa)
    return Fitted(whitened, swept, kappa, var_log_kappa, df - rank)
