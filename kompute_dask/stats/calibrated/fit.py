"""One fit of the calibrated model, with degrees of freedom for every variance that it estimates."""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.stats.calibrated.drift import DayMeans, allocate_day_means, estimate_drift, remove_drift
from kompute_dask.stats.calibrated.litters import (
    Likeness,
    LitterSums,
    allocate_litter_sums,
    average_days,
    estimate_likeness,
    sum_litters,
)
from kompute_dask.stats.calibrated.neighbours import (
    MUTANT_LITTER,
    Neighbours,
    controls_of_day,
    mutants_of_day,
)
from kompute_dask.stats.calibrated.smoothing import Smoother, allocate_smoother, smooth
from kompute_dask.stats.comparisons import FEMALE, MALE, Floats
from kompute_dask.stats.compiled import inlined, inner_kernel
from kompute_dask.stats.lmm.design import GENOTYPE, INTERACTION, INTERCEPT, WITH_INTERCEPT, term_count, unit
from kompute_dask.stats.lmm.lanes import Matrix, load, times, total, zero_matrix
from kompute_dask.stats.lmm.solver import Fit, Groups, Problem, allocate_groups, fit, freedom

# Effects are reported for each sex, then for their average: an estimate, its standard error and its df.
AVERAGE = 2
ESTIMATE, ERROR, DF = range(3)

# In the local residual variance, the variance of all nearby controls counts as this many degrees of freedom.
GLOBAL_VARIANCE_DF = 20.0
# A hundred days cannot show that bad days never happen, so their excess kurtosis is taken as at least this.
LEAST_KURTOSIS = 0.5
_TOLERANCE = 1e-4


class Workspace(NamedTuple):
    litters: LitterSums
    days: DayMeans
    groups: Groups
    smoother: Smoother


class _DayEffects(NamedTuple):
    variance: float  # γ
    information: float  # 2/Var(γ̂)
    kurtosis: float  # excess
    fall: Matrix  # −dM/dγ


def allocate_workspace(mice: int, days: int) -> Workspace:
    return Workspace(
        allocate_litter_sums(mice),
        allocate_day_means(days),
        allocate_groups(days, 0),
        allocate_smoother(days),
    )


@inlined
def _local_variance_ratio(mice: Neighbours, work: Workspace) -> float:
    """The controls' variance within litters around the mutants' days, relative to that of all their days."""
    smoother, squares, df = work.smoother, 0.0, 0.0
    for day in range(len(mice.time)):
        day_squares = day_df = 0.0
        for litter in range(mice.day_start[day], mice.day_start[day + 1]):
            if mice.litter_kind[litter] != MUTANT_LITTER:
                day_squares += work.litters.squares[litter]
                day_df += work.litters.sums[litter, INTERCEPT] - 1.0
        smoother.total[day], smoother.size[day] = day_squares, day_df
        squares, df = squares + day_squares, df + day_df
    if not squares > 1e-9:
        return 1.0
    smooth(smoother, len(mice.time))
    ratios = sizes = 0.0
    for day in range(len(mice.time)):
        size = work.days.size[day] - work.days.control_size[day]
        ratio = (smoother.total[day] * df / squares + GLOBAL_VARIANCE_DF) / (
            smoother.size[day] + GLOBAL_VARIANCE_DF
        )
        ratios, sizes = ratios + size * ratio, sizes + size
    return ratios / sizes


@inlined
def _describe_day_effects(mice: Neighbours, problem: Problem, groups: Groups, fitted: Fit) -> _DayEffects:
    fall, information = zero_matrix(), 0.0
    count = squares = fourth_powers = 0.0
    residual = fitted.solution.residual
    for group in range(problem.groups):
        kept = 1.0 / (1.0 + fitted.gamma * groups.size[group])
        between, precision = kept * load(groups.between, group), kept * groups.size[group]
        fall += precision * between
        information += (precision * (1.0 - total(fitted.solution.inverse * between))) ** 2
        if len(mutants_of_day(mice, group + 1)) == 0:  # the first day has no group
            square = total(times(between, residual) * residual)
            count, squares, fourth_powers = count + 1.0, squares + square, fourth_powers + square * square
    kurtosis = count * fourth_powers / squares**2 - 3.0 if squares > 0.0 else 0.0
    return _DayEffects(fitted.gamma, information, max(kurtosis, LEAST_KURTOSIS), fall)


@inlined
def _litter_and_tail_doubt(
    mice: Neighbours, work: Workspace, effect: int, likeness: Likeness, days: _DayEffects
) -> float:
    """What an uncertain λ and heavy-tailed days add to 1/df; much for a line tested on few days.

    Each day's mutants enter with the inverse of their variance u: λ, the error of that day's level, and 1/n.
    """
    precision = per_litter_variance = tails = 0.0
    for day in range(len(mice.time)):
        count = 0.0
        for mouse in mutants_of_day(mice, day):
            count += effect in (AVERAGE, np.int64(mice.sex[mouse]))
        if count:
            shared = likeness.litter_variance + days.variance / (
                1.0 + days.variance * work.days.control_size[day]
            )
            inverse = 1.0 / (shared + 1.0 / count)
            precision, per_litter_variance = precision + inverse, per_litter_variance + inverse**2
            tails += (shared * inverse**2) ** 2
    kurtosis = days.kurtosis * tails / precision**2
    # Student's t has this excess kurtosis at 4 + 6/kurtosis degrees of freedom.
    return 0.5 * (likeness.litter_variance_error * per_litter_variance / precision) ** 2 + kurtosis / (
        6.0 + 4.0 * kurtosis
    )


@inner_kernel
def fit_effects(
    mice: Neighbours,
    response: Floats,
    terms: int,
    scales: tuple[float, float],
    work: Workspace,
    effects: Floats,
) -> None:
    """Fit the full model, with no selection, and report its effects in units of each sex's scale."""
    products = sum_litters(mice, response, work.litters)
    likeness = estimate_likeness(mice, work.litters)
    within = average_days(mice, work.litters, products, likeness.litter_variance, work.days)
    # Without two littermates to compare, half of a unit variance is put down to single mice.
    rate, gamma = estimate_drift(
        mice.time, work.days, likeness.residual_variance if likeness.residual_variance > 1e-9 else 0.5
    )
    problem = remove_drift(mice.time, work.days, within, float(len(mice.sex)), rate, gamma, work.groups)
    terms &= ~WITH_INTERCEPT
    fitted = fit(problem, work.groups, terms, True, gamma, _TOLERANCE)

    variance = fitted.solution.squares / freedom(problem, terms, True)
    if likeness.residual_variance > variance:  # mutants beyond every control all get one score
        variance = likeness.residual_variance
    variance *= _local_variance_ratio(mice, work)
    controls = 0
    for day in range(len(mice.time)):
        controls += len(controls_of_day(mice, day))
    residual_df = max(controls - 1 - term_count(terms) // 2, 1)

    days = _describe_day_effects(mice, problem, work.groups, fitted)
    female, male = scales[FEMALE] * unit(GENOTYPE), scales[MALE] * (unit(GENOTYPE) + unit(INTERACTION))
    for effect in range(AVERAGE + 1):
        coefficients = female if effect == FEMALE else male if effect == MALE else 0.5 * (female + male)
        influence = times(fitted.solution.inverse, coefficients)
        relative_variance = total(influence * coefficients)
        # Satterthwaite: 1/df is half the squared relative error of the effect's variance.
        per_gamma = total(times(days.fall, influence) * influence) / relative_variance
        doubt = 1.0 / residual_df + per_gamma**2 / (days.information + 1e-12)
        doubt += _litter_and_tail_doubt(mice, work, effect, likeness, days)
        effects[effect, ESTIMATE] = -total(fitted.solution.residual * coefficients)
        effects[effect, ERROR] = math.sqrt(relative_variance * variance)
        effects[effect, DF] = max(1.0 / doubt, 1.0)
