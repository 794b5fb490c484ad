"""Fit the mixed model to the scores by generalised least squares (step 6).

V = I + λ·(litters) + γ·(days) + ρ·(a random walk). It is never formed: V⁻¹x takes one pass over the mice and
one each way over the days. Columns go through the days side by side, in blocks of six SIMD lanes.
"""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.jit.lanes import LANES, ROWS, add_outer, everywhere, lane, load, row, store, zero_matrix
from kompute_dask.stats.calibrated.algebra import ALIASED, dot, sweep
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.calibrated.sample import Sample
from kompute_dask.stats.calibrated.scratch import Scratch, floats, integers, table, vectors, zeros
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


class DesignColumns(NamedTuple):
    """The design and the scores. Sex and genotype are the same within a sibling group."""

    means: Floats  # by block and group, then by the block's columns
    varying: Integers  # the other columns
    deviations: Floats  # of those from their group's mean, by mouse
    ends: Integers  # of each factor's random effects


class Fitted(NamedTuple):
    design: DesignColumns
    whitened: (
        Floats  # V⁻¹ times each column, summed by group and then by day; in blocks, as `DesignColumns.means`
    )
    products: Floats  # XᵀV⁻¹X
    swept: Floats
    kappa: Floats  # the variance of each followed litter's and cage's effect
    var_log_kappa: float
    df: float


@inner_kernel
def _make_filter(sample: Sample, variances: VarianceComponents) -> Filter:
    worth, by_day = floats(sample.scratch, len(sample.group_size)), table(sample.scratch, 3, len(sample.time))
    day_size, precision, gain = by_day[0], by_day[1], by_day[2]
    for group in range(len(worth)):
        worth[group] = 1.0 / (
            1.0 + variances.sibling_group * sample.group_share[group] * sample.group_size[group]
        )
    for group in range(len(worth)):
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


@inner_kernel
def _whiten(sample: Sample, made: Filter, means: Floats, whitened: Floats) -> None:
    """V⁻¹x is what is left of x once its baseline, day and litter effects are taken out."""
    groups, days = len(made.group_worth), len(made.gain)
    level, left_on_day = table(sample.scratch, days, LANES), whitened[groups:]
    for group in range(groups):
        day, size = sample.group_day[group], made.group_worth[group] * sample.group_size[group]
        store(level, day, load(level, day) + size * load(means, group))
    baseline = later = everywhere(0.0)
    for day in range(days):
        store(level, day, load(level, day) * made.per_day_size[day])
        surprise = load(level, day) - baseline
        store(left_on_day, day, surprise)
        baseline += made.gain[day] * surprise
    for day in range(days - 1, -1, -1):
        left = made.precision[day] * load(left_on_day, day) - made.gain[day] * later
        store(left_on_day, day, left)
        store(level, day, load(level, day) - left * made.per_day_size[day])
        later += left
    for group in range(groups):
        size = made.group_worth[group] * sample.group_size[group]
        store(whitened, group, size * (load(means, group) - load(level, sample.group_day[group])))


@inner_kernel
def _put_means(means: Floats, column: int, by_group: Floats) -> None:
    own, place = means[column // ROWS * len(by_group) :], column % ROWS
    for group in range(len(by_group)):
        own[group, place] = by_group[group]


@inner_kernel
def _columns(sample: Sample, scores: Floats) -> DesignColumns:
    scratch, groups = sample.scratch, len(sample.group_size)
    ends = integers(scratch, len(sample.followed) + 1)
    for factor in range(len(sample.followed)):
        ends[factor + 1] = ends[factor]
        for mouse in range(len(scores)):
            ends[factor + 1] = max(ends[factor + 1], sample.followed[factor, mouse] + 1)
    effects, count = ends[-1], ends[-1] + len(sample.covariates) + 4
    means = table(scratch, (count + ROWS - 1) // ROWS * groups, LANES)
    varying, deviations = integers(scratch, count - 3), table(scratch, count - 3, len(scores))
    for factor in range(len(sample.followed)):
        for mouse in range(len(scores)):
            if sample.followed[factor, mouse] != NO_LITTER:
                deviations[sample.followed[factor, mouse], mouse] = 1.0
    for place in range(len(varying)):
        is_scores = place == len(varying) - 1
        varying[place], own = count + SCORES if is_scores else place + (place >= effects), deviations[place]
        values = scores if is_scores else own if place < effects else sample.covariates[place - effects]
        mean = zeros(scratch, groups)
        for mouse in range(len(values)):
            mean[sample.sibling_group[mouse]] += values[mouse]
        for group in range(groups):
            mean[group] /= sample.group_size[group]
        for mouse in range(len(values)):
            own[mouse] = values[mouse] - mean[sample.sibling_group[mouse]]
        _put_means(means, varying[place], mean)
    fixed = table(scratch, 3, groups)
    for group in range(groups):
        male, is_mutant = sample.male[sample.group_first[group]], sample.group_first[group] >= sample.controls
        fixed[0, group], fixed[1, group], fixed[2, group] = male, is_mutant, male * is_mutant
    for place, column in enumerate((effects, count + COMMON, count + MALE_EXCESS)):
        _put_means(means, column, fixed[place])
    return DesignColumns(means, varying, deviations, ends)


@inner_kernel
def _products(sample: Sample, design: DesignColumns, whitened: Floats) -> Floats:
    """XᵀV⁻¹X: the part between the groups, and that within them, which V leaves alone."""
    count, groups = len(design.varying) + 3, len(sample.group_size)
    products, rows = table(sample.scratch, count, count), groups + len(sample.time)
    for one in range(0, count, ROWS):
        for other in range(0, one + 1, ROWS):
            sums = zero_matrix()
            for group in range(groups):
                mean = load(design.means, one // ROWS * groups + group)
                sums = add_outer(sums, mean, load(whitened, other // ROWS * rows + group))
            for i in range(one, min(one + ROWS, count)):
                for j in range(other, min(other + ROWS, i + 1)):
                    products[i, j] = products[j, i] = lane(row(sums, i - one), j - other)
    for one in range(len(design.varying)):
        for other in range(one + 1):
            i, j = design.varying[one], design.varying[other]
            products[i, j] = products[j, i] = products[i, j] + dot(
                design.deviations[one], design.deviations[other]
            )
    return products


@inner_kernel
def _solve(products: Floats, kappa: Floats, swept: Floats, pivots: Floats) -> int:
    """Solve the mixed-model equations, whose first columns are random effects with the variances κ.

    Fills in `swept` and `pivots`, and gives the rank of the other columns.
    """
    for column in range(len(products)):
        for other in range(len(products)):
            swept[column, other] = products[column, other]
        pivots[column] = ALIASED * (1.0 + products[column, column])
    for column in range(len(kappa)):
        swept[column, column] += 1.0 / kappa[column]
    return sweep(swept, pivots) - len(kappa)


@inner_kernel
def _estimate_kappa(
    scratch: Scratch, products: Floats, kappa: Floats, own: Floats, usual: float, df: float
) -> float:
    """Set `own`, one factor's part of κ, to its posterior mean by REML on a grid. Returns Var(log κ)."""
    swept, pivots = table(scratch, len(products), len(products)), floats(scratch, len(products))
    deviance = floats(scratch, len(_STEPS))
    for step in range(len(_STEPS)):
        own[:] = usual * math.exp(PRIOR_SD_LOG_KAPPA * _STEPS[step])
        rank = _solve(products, kappa, swept, pivots)
        deviance[step] = (df - rank) * math.log(swept[SCORES, SCORES] + 1e-9) + _STEPS[step] ** 2
        for column in range(len(pivots) - 1):
            deviance[step] += math.log(pivots[column] * (kappa[column] if column < len(kappa) else 1.0))
    chance, mean, square = posterior(deviance), 0.0, 0.0
    for step in range(len(_STEPS)):
        mean, square = mean + chance[step] * _STEPS[step], square + chance[step] * _STEPS[step] ** 2
    own[:] = usual * math.exp(PRIOR_SD_LOG_KAPPA * mean)
    return PRIOR_SD_LOG_KAPPA**2 * (square - mean**2)


@inner_kernel
def fit_model(sample: Sample, scores: Floats, variances: VarianceComponents, constants: Constants) -> Fitted:
    made, design, scratch = _make_filter(sample, variances), _columns(sample, scores), sample.scratch
    groups, rows, ends = len(sample.group_size), len(sample.group_size) + len(sample.time), design.ends
    whitened = vectors(scratch, len(design.means) // groups * rows)
    for block in range(len(design.means) // groups):
        _whiten(sample, made, design.means[block * groups :], whitened[block * rows :])
    products, df = _products(sample, design, whitened), len(scores) - 1.0
    for day in range(1, len(sample.segment)):
        df -= sample.segment[day] != sample.segment[day - 1]
    usual = constants.named_litter * variances.sibling_group / max(len(sample.followed), 1)
    kappa, var_log_kappa = floats(scratch, ends[-1]), 0.0
    kappa[:] = usual
    for factor in range(len(sample.followed)):
        own = kappa[ends[factor] : ends[factor + 1]]
        var_log_kappa = max(var_log_kappa, _estimate_kappa(scratch, products, kappa, own, usual, df))
    swept = table(scratch, len(products), len(products))
    rank = _solve(products, kappa, swept, floats(scratch, len(products)))
    return Fitted(design, whitened, products, swept, kappa, var_log_kappa, df - rank)
