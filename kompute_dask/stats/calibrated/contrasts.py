"""Step 7: each effect as a weighted sum of all scores, with its variance and degrees of freedom."""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.stats.calibrated.algebra import dot
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.calibrated.model import COMMON, MALE_EXCESS, Fitted
from kompute_dask.stats.calibrated.sample import Sample, are_siblings
from kompute_dask.stats.calibrated.variances import Variances
from kompute_dask.stats.comparisons import MALE, Floats
from kompute_dask.stats.compiled import kernel

# A look is FEMALE, MALE or one of these.
BOTH, INTERACTION = 2, 3
LEAST_DF = 2.0


class Contrast(NamedTuple):
    weight: Floats  # by mouse
    variance: float  # in units of σ²
    doubt: float  # 1/df
    shared: float  # the share of the variance that is not the mutants' own or their cages'


@kernel
def _coefficients(fitted: Fitted, look: int) -> Floats:
    """h = (XᵀV⁻¹X)⁻¹c, for the look's c. The mice's weights are then V⁻¹X·h."""
    swept, h = fitted.swept, np.zeros(len(fitted.swept) - 1)
    common, excess = 1.0 * (look != INTERACTION), 1.0 * ((look == MALE) | (look == INTERACTION))
    if look == BOTH and swept[MALE_EXCESS, MALE_EXCESS]:
        excess = -swept[COMMON, MALE_EXCESS] / swept[MALE_EXCESS, MALE_EXCESS]  # the mean of least variance
    for column in range(len(h)):
        h[column] = -common * swept[column, COMMON] - excess * swept[column, MALE_EXCESS]
    return h


@kernel
def _from_cages(sample: Sample, total: Floats, variances: Variances) -> tuple[float, float, float]:
    """The variance from all cages, that from the mutants', and the sum of squares of each one's."""
    everyone = mutants = squares = 0.0
    first_mutants = sample.cage[sample.controls]
    for cage in range(len(total)):
        share, is_mutant = sample.cage_share[cage], cage >= first_mutants
        part = variances.cage * share * total[cage] ** 2
        squares += part * part * share  # what may be several cages counts as 1/share of them
        if cage > first_mutants and are_siblings(sample, cage - 1):
            part += (
                2.0
                * variances.siblings
                * total[cage]
                * total[cage - 1]
                * math.sqrt(share * sample.cage_share[cage - 1])
            )
        everyone, mutants = everyone + part, mutants + part * is_mutant
    return everyone, mutants, squares


@kernel
def _from_days(sample: Sample, total: Floats, variances: Variances) -> tuple[float, float, float]:
    """The variance from day effects, that from drift, and the sum of squares of each day's."""
    days = drift = squares = so_far = 0.0
    for day in range(len(total)):
        if day > 0 and sample.era[day] == sample.era[day - 1]:
            drift += variances.rate * (sample.time[day] - sample.time[day - 1]) * so_far**2
        part = variances.day * total[day] ** 2
        days, squares, so_far = days + part, squares + part * part, so_far + total[day]
    return days, drift, squares


@kernel
def contrast_of(
    sample: Sample, fitted: Fitted, variances: Variances, look: int, tied: float, constants: Constants
) -> Contrast:
    h, weights = _coefficients(fitted, look), np.zeros(fitted.whitened.shape[1])
    for column in range(len(h)):
        share = h[column]
        for place in range(len(weights)):
            weights[place] += share * fitted.whitened[column, place]
    mice, last = len(sample.day), -len(sample.time)
    weight, by_cage, by_day, squared = weights[:mice], weights[mice:last], weights[last:], np.zeros(mice)
    for mouse in range(mice):
        squared[mouse] = weight[mouse] ** 2
    cages, own_cages, cage_squares = _from_cages(sample, by_cage, variances)
    days, drift, day_squares = _from_days(sample, by_day, variances)
    litters = litter_squares = 0.0
    for litter in range(fitted.litters):
        part = h[litter] ** 2 / fitted.litter_variance
        litters, litter_squares = litters + part, litter_squares + part * part
    variance = dot(weight, weight) + cages + litters + days + drift
    # Satterthwaite: 1/df is half the squared relative error of the variance.
    unsure = (
        cages**2 * variances.cage_doubt + litters**2 * fitted.litter_doubt + days**2 * variances.day_doubt
    )
    unsure += drift**2 * variances.rate_doubt + 2.0 * days * drift * variances.joint_doubt
    per_source = (dot(squared, squared) + cage_squares + litter_squares + day_squares) / variance**2
    tails = constants.tail_doubt * max(per_source - 1.0 / constants.enough_sources, 0.0)
    tails += constants.tie_doubt * tied**2 * (cage_squares + day_squares) / variance**2
    doubt = 1.0 / max(fitted.df, 1.0) + 0.5 * unsure / variance**2 + tails
    own = dot(weight[sample.controls :], weight[sample.controls :]) + own_cages
    return Contrast(weight, variance, min(doubt, 1.0 / LEAST_DF), 1.0 - own / variance)
