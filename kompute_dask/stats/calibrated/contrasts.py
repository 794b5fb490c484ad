"""Express each effect as a weighted sum of scores, with its variance and degrees of freedom (step 7)."""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.jit.compiled import kernel
from kompute_dask.stats.calibrated.algebra import dot
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.calibrated.model import COMMON, MALE_EXCESS, Fitted
from kompute_dask.stats.calibrated.sample import Sample, are_siblings
from kompute_dask.stats.calibrated.variances import VarianceComponents
from kompute_dask.stats.comparisons import MALE, NO_LITTER, Floats

# A stratum is FEMALE, MALE or one of these.
BOTH, INTERACTION = 2, 3
LEAST_DF = 2.0


class Contrast(NamedTuple):
    weight: Floats  # by mouse
    variance: float  # in units of σ²
    inverse_df: float  # 1/df
    shared: float  # the share of the variance that is not the mutants' own or their groups'


@kernel
def _coefficients(fitted: Fitted, stratum: int) -> Floats:
    """h = (XᵀV⁻¹X)⁻¹c, for the stratum's c. The mice's weights are then V⁻¹X·h."""
    swept, h = fitted.swept, np.zeros(len(fitted.swept) - 1)
    common, excess = 1.0 * (stratum != INTERACTION), 1.0 * ((stratum == MALE) | (stratum == INTERACTION))
    if stratum == BOTH and swept[MALE_EXCESS, MALE_EXCESS]:
        excess = -swept[COMMON, MALE_EXCESS] / swept[MALE_EXCESS, MALE_EXCESS]  # the mean of least variance
    for column in range(len(h)):
        h[column] = -common * swept[column, COMMON] - excess * swept[column, MALE_EXCESS]
    return h


@kernel
def _from_groups(sample: Sample, total: Floats, variances: VarianceComponents) -> tuple[float, float, float]:
    """The variance from all groups, that from the mutants', and the sum of squares of each one's."""
    everyone = mutants = squares = 0.0
    first_mutants = sample.sibling_group[sample.controls]
    for group in range(len(total)):
        share, is_mutant = sample.group_share[group], group >= first_mutants
        part = variances.sibling_group * share * total[group] ** 2
        squares += part * part * share  # what may be several groups counts as 1/share of them
        if group > first_mutants and are_siblings(sample, group - 1):
            part += (
                2.0
                * variances.siblings
                * total[group]
                * total[group - 1]
                * math.sqrt(share * sample.group_share[group - 1])
            )
        everyone, mutants = everyone + part, mutants + part * is_mutant
    return everyone, mutants, squares


@kernel
def _from_days(sample: Sample, total: Floats, variances: VarianceComponents) -> tuple[float, float, float]:
    """The variance from day effects, that from drift, and the sum of squares of each day's."""
    days = drift = squares = so_far = 0.0
    for day in range(len(total)):
        if day > 0 and sample.segment[day] == sample.segment[day - 1]:
            drift += variances.rate * (sample.time[day] - sample.time[day - 1]) * so_far**2
        part = variances.day * total[day] ** 2
        days, squares, so_far = days + part, squares + part * part, so_far + total[day]
    return days, drift, squares


@kernel
def _from_colony(sample: Sample, weight: Floats, h: Floats, kappa: Floats, own: float, omega: float) -> float:
    """What the colony adds to `own`, the variance from the mutants and their sibling groups.

    A colony's mice share something that no number of them averages out, so that variance is at least ω.
    A mutant with a control littermate or cage mate does not count, as the control shares it too.
    """
    has_control, total = np.zeros(len(kappa) + 1), 0.0  # the last is that of NO_LITTER
    for factor in range(len(sample.followed)):
        for mouse in range(sample.controls):
            has_control[sample.followed[factor, mouse]] = sample.followed[factor, mouse] != NO_LITTER
    for effect in range(len(kappa)):
        own += (1.0 - has_control[effect]) * h[effect] ** 2 / kappa[effect]
    for mouse in range(sample.controls, len(weight)):
        share = weight[mouse]
        for factor in range(len(sample.followed)):
            share *= 1.0 - has_control[sample.followed[factor, mouse]]
        total += share
    return max(omega * total**2 - own, 0.0)


@kernel
def contrast_of(
    sample: Sample,
    fitted: Fitted,
    variances: VarianceComponents,
    stratum: int,
    tied: float,
    constants: Constants,
) -> Contrast:
    h, weights = _coefficients(fitted, stratum), np.zeros(fitted.whitened.shape[1])
    for column in range(len(h)):
        share = h[column]
        for place in range(len(weights)):
            weights[place] += share * fitted.whitened[column, place]
    mice, last = len(sample.day), -len(sample.time)
    weight, by_group, by_day, squared = weights[:mice], weights[mice:last], weights[last:], np.zeros(mice)
    for mouse in range(mice):
        squared[mouse] = weight[mouse] ** 2
    groups, own_groups, group_squares = _from_groups(sample, by_group, variances)
    days, drift, day_squares = _from_days(sample, by_day, variances)
    litters = litter_squares = 0.0
    for litter in range(len(fitted.kappa)):
        part = h[litter] ** 2 / fitted.kappa[litter]
        litters, litter_squares = litters + part, litter_squares + part * part
    own = dot(weight[sample.controls :], weight[sample.controls :]) + own_groups
    colony = _from_colony(sample, weight, h, fitted.kappa, own, constants.colony * variances.sibling_group)
    variance = dot(weight, weight) + colony + groups + litters + days + drift
    # Satterthwaite: 1/df is half the squared relative error of the variance.
    unsure = (
        groups**2 * variances.var_log_lambda
        + litters**2 * fitted.var_log_kappa
        + days**2 * variances.var_log_gamma
    )
    unsure += drift**2 * variances.var_log_rho + 2.0 * days * drift * variances.cov_log_gamma_rho
    per_source = (dot(squared, squared) + group_squares + litter_squares + day_squares) / variance**2
    tails = constants.tail_penalty * max(per_source - 1.0 / constants.enough_sources, 0.0)
    tails += constants.tie_penalty * tied**2 * (group_squares + day_squares) / variance**2
    inverse_df = 1.0 / max(fitted.df, 1.0) + 0.5 * unsure / variance**2 + tails
    return Contrast(weight, variance, min(inverse_df, 1.0 / LEAST_DF), 1.0 - (own + colony) / variance)
