"""Express each effect as a weighted sum of scores, with its variance and degrees of freedom (step 7).

The sums over mice, groups and days are made for all strata at once, one in each SIMD lane.
"""

import math
from typing import NamedTuple

from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.jit.lanes import LANES, ROWS, add_scaled, everywhere, load, store, vector
from kompute_dask.stats.calibrated.algebra import dot
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.calibrated.model import COMMON, MALE_EXCESS, SCORES, Fitted
from kompute_dask.stats.calibrated.sample import Sample, are_siblings
from kompute_dask.stats.calibrated.scratch import Scratch, floats, table, vectors, zeros
from kompute_dask.stats.calibrated.variances import VarianceComponents
from kompute_dask.stats.comparisons import NO_LITTER, Floats

# A stratum is FEMALE, MALE or one of these.
BOTH, INTERACTION = 2, 3
LEAST_DF = 2.0


class Weights(NamedTuple):
    """V⁻¹X·h and sums over it, by stratum."""

    h: Floats  # by column
    of_mutants: Floats
    sums: Floats  # by the names below


# Σ weight·score, Σ weight·value, Σ weight² and Σ weight⁴.
_SCORES, _VALUES, _SQUARES, _FOURTHS = range(4)
# The variance from all groups, that from the mutants', and the sum of squares of each one's.
_GROUPS, _OWN_GROUPS, _GROUP_SQUARES = range(4, 7)
# The variance from day effects, that from drift, and the sum of squares of each day's.
_DAYS, _DRIFT, _DAY_SQUARES = range(7, 10)


class Contrast(NamedTuple):
    weight: Floats  # by mutant
    of_scores: float  # the weighted sum over all mice
    of_values: float
    variance: float  # in units of σ²
    inverse_df: float  # 1/df
    shared: float  # the share of the variance that is not the mutants' own or their groups'


@inner_kernel
def _coefficients(scratch: Scratch, swept: Floats) -> Floats:
    """h = (XᵀV⁻¹X)⁻¹c, for each stratum's c."""
    h, of_both = vectors(scratch, len(swept) - 1), 0.0
    if swept[MALE_EXCESS, MALE_EXCESS]:
        of_both = -swept[COMMON, MALE_EXCESS] / swept[MALE_EXCESS, MALE_EXCESS]  # the mean of least variance
    common, excess = vector((1.0, 1.0, 1.0, 0.0)), vector((0.0, 1.0, of_both, 1.0))
    for column in range(len(h)):
        store(h, column, -swept[column, COMMON] * common - swept[column, MALE_EXCESS] * excess)
    return h


@inner_kernel
def _from_mice(sample: Sample, fitted: Fitted, totals: Floats, weights: Weights) -> None:
    design, means = fitted.design, vectors(sample.scratch, len(sample.group_size))
    for group in range(len(means)):
        store(means, group, load(totals, group) * (1.0 / sample.group_size[group]))
    of_scores = of_values = squares = fourths = everywhere(0.0)
    for column in range(len(weights.h)):
        of_scores += fitted.products[column, SCORES] * load(weights.h, column)
    for mouse in range(len(sample.value)):
        weight = load(means, sample.sibling_group[mouse])
        for place in range(len(design.varying) - 1):
            weight = add_scaled(
                weight, design.deviations[place, mouse], load(weights.h, design.varying[place])
            )
        squared = weight * weight
        of_values, squares = of_values + sample.value[mouse] * weight, squares + squared
        fourths += squared * squared
        if mouse >= sample.controls:
            store(weights.of_mutants, mouse - sample.controls, weight)
    for place, total in (
        (_SCORES, of_scores),
        (_VALUES, of_values),
        (_SQUARES, squares),
        (_FOURTHS, fourths),
    ):
        store(weights.sums, place, total)


@inner_kernel
def _from_groups(sample: Sample, totals: Floats, variances: VarianceComponents, sums: Floats) -> None:
    everyone = mutants = squares = everywhere(0.0)
    first_mutants = sample.sibling_group[sample.controls]
    for group in range(len(sample.group_size)):
        share, total = sample.group_share[group], load(totals, group)
        part = variances.sibling_group * share * (total * total)
        squares += part * part * share  # what may be several groups counts as 1/share of them
        if group > first_mutants and are_siblings(sample, group - 1):
            shared = 2.0 * variances.siblings * math.sqrt(share * sample.group_share[group - 1])
            part += shared * (total * load(totals, group - 1))
        everyone += part
        if group >= first_mutants:
            mutants += part
    for place, total in ((_GROUPS, everyone), (_OWN_GROUPS, mutants), (_GROUP_SQUARES, squares)):
        store(sums, place, total)


@inner_kernel
def _from_days(sample: Sample, totals: Floats, variances: VarianceComponents, sums: Floats) -> None:
    days = drift = squares = so_far = everywhere(0.0)
    for day in range(len(sample.time)):
        if day > 0 and sample.segment[day] == sample.segment[day - 1]:
            drift += variances.rate * (sample.time[day] - sample.time[day - 1]) * (so_far * so_far)
        total = load(totals, day)
        part = variances.day * (total * total)
        days, squares, so_far = days + part, squares + part * part, so_far + total
    for place, total in ((_DAYS, days), (_DRIFT, drift), (_DAY_SQUARES, squares)):
        store(sums, place, total)


@inner_kernel
def weigh_strata(sample: Sample, fitted: Fitted, variances: VarianceComponents) -> Weights:
    scratch, groups = sample.scratch, len(sample.group_size)
    h, totals = _coefficients(scratch, fitted.swept), table(scratch, groups + len(sample.time), LANES)
    for column in range(len(h)):
        whitened, place, share = (
            fitted.whitened[column // ROWS * len(totals) :],
            column % ROWS,
            load(h, column),
        )
        for at in range(len(totals)):
            store(totals, at, add_scaled(load(totals, at), whitened[at, place], share))
    weights = Weights(h, vectors(scratch, len(sample.unit)), vectors(scratch, _DAY_SQUARES + 1))
    _from_mice(sample, fitted, totals, weights)
    _from_groups(sample, totals, variances, weights.sums)
    _from_days(sample, totals[groups:], variances, weights.sums)
    return weights


@inner_kernel
def _from_colony(sample: Sample, weight: Floats, h: Floats, kappa: Floats, own: float, omega: float) -> float:
    """What the colony adds to `own`, the variance from the mutants and their sibling groups.

    A colony's mice share something that no number of them averages out, so that variance is at least ω.
    A mutant with a control littermate or cage mate does not count, as the control shares it too.
    """
    has_control, total = zeros(sample.scratch, len(kappa) + 1), 0.0  # the last is that of NO_LITTER
    for factor in range(len(sample.followed)):
        for mouse in range(sample.controls):
            has_control[sample.followed[factor, mouse]] = sample.followed[factor, mouse] != NO_LITTER
    for effect in range(len(kappa)):
        own += (1.0 - has_control[effect]) * h[effect] ** 2 / kappa[effect]
    for mutant in range(len(weight)):
        share = weight[mutant]
        for factor in range(len(sample.followed)):
            share *= 1.0 - has_control[sample.followed[factor, sample.controls + mutant]]
        total += share
    return max(omega * total**2 - own, 0.0)


@inner_kernel
def contrast_of(
    sample: Sample,
    fitted: Fitted,
    variances: VarianceComponents,
    weights: Weights,
    stratum: int,
    tied: float,
    constants: Constants,
) -> Contrast:
    h, sums, weight = (
        weights.h[:, stratum],
        weights.sums[:, stratum],
        floats(sample.scratch, len(sample.unit)),
    )
    for mutant in range(len(weight)):
        weight[mutant] = weights.of_mutants[mutant, stratum]
    groups, group_squares = sums[_GROUPS], sums[_GROUP_SQUARES]
    days, drift, day_squares = sums[_DAYS], sums[_DRIFT], sums[_DAY_SQUARES]
    litters = litter_squares = 0.0
    for litter in range(len(fitted.kappa)):
        part = h[litter] ** 2 / fitted.kappa[litter]
        litters, litter_squares = litters + part, litter_squares + part * part
    own = dot(weight, weight) + sums[_OWN_GROUPS]
    colony = _from_colony(sample, weight, h, fitted.kappa, own, constants.colony * variances.sibling_group)
    variance = sums[_SQUARES] + colony + groups + litters + days + drift
    # Satterthwaite: 1/df is half the squared relative error of the variance.
    unsure = (
        groups**2 * variances.var_log_lambda
        + litters**2 * fitted.var_log_kappa
        + days**2 * variances.var_log_gamma
    )
    unsure += drift**2 * variances.var_log_rho + 2.0 * days * drift * variances.cov_log_gamma_rho
    per_source = (sums[_FOURTHS] + group_squares + litter_squares + day_squares) / variance**2
    tails = constants.tail_penalty * max(per_source - 1.0 / constants.enough_sources, 0.0)
    tails += constants.tie_penalty * tied**2 * (group_squares + day_squares) / variance**2
    inverse_df = 1.0 / max(fitted.df, 1.0) + 0.5 * unsure / variance**2 + tails
    return Contrast(
        weight,
        sums[_SCORES],
        sums[_VALUES],
        variance,
        min(inverse_df, 1.0 / LEAST_DF),
        1.0 - (own + colony) / variance,
    )
