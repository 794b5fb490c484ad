"""The kernel that takes each line through the steps of the calibrated model."""

import math
from typing import Any, NamedTuple

import numpy as np

from kompute_dask.jit.compiled import inner_kernel, kernel
from kompute_dask.stats.calibrated.algebra import dot
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.calibrated.contrasts import BOTH, INTERACTION, Contrast, contrast_of, weigh_strata
from kompute_dask.stats.calibrated.covariates import fill_covariates, filling_variance, squared_adjustment
from kompute_dask.stats.calibrated.first_fit import FirstFit, first_fit
from kompute_dask.stats.calibrated.model import COMMON, MALE_EXCESS, fit_model
from kompute_dask.stats.calibrated.null_spread import null_spread
from kompute_dask.stats.calibrated.sample import (
    MOST_FOLLOWED_LITTERS,
    Calendar,
    Cohort,
    Sample,
    gather,
    lacks_near_controls,
)
from kompute_dask.stats.calibrated.scores import Scores, score, scores_of
from kompute_dask.stats.calibrated.scratch import Scratch, ScratchFullError, floats, new_scratch, table
from kompute_dask.stats.calibrated.shifts import (
    ShiftTest,
    clipping_limit,
    critical_t,
    find_estimate,
    interval_end,
    shift_error,
    statistic,
    tested_mice,
)
from kompute_dask.stats.calibrated.tied import mean_difference, reach_of
from kompute_dask.stats.calibrated.variances import ControlSums, estimate_variances
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.outcomes import Status

# The fields of a stratum. OWN_ allows for the mutants' own spread; LARGEST_T is that of an enormous effect.
T, DF, OWN_T, OWN_DF, LARGEST_T, SHARED, ESTIMATE, LOWER, UPPER, RATIO = range(10)
FIELDS = RATIO + 3  # 1 − 1/fold, and the ends of its interval
STATUS, SCALE, CONTROL_MEAN, LACKS_NEAR_CONTROLS, FACTS = range(5)


class Request(NamedTuple):
    extrapolated: int  # how many of the first covariates are body weight and age
    is_positive: bool  # whether all the controls' values are
    wants_intervals: bool
    wants_fold: bool


class Reports(NamedTuple):
    sex_strata: Floats  # by comparison, stratum and field
    facts: Floats  # by comparison and fact
    residual: Floats  # by mutant: from what is expected of a control, in the controls' standard deviations
    score: Floats  # of that


class Mutants(NamedTuple):
    """As in `TestedMice`."""

    residual: Floats
    per_unit: Floats
    per_ratio: Floats  # `per_unit` for a shift s that multiplies each value by 1 − s
    is_positive: bool
    day_effect: Floats
    unexplained: float  # the variance that groups and days add among them, in units of σ²


@inner_kernel
def _describe_mutants(
    sample: Sample,
    raw: Floats,
    first: FirstFit,
    scores: Scores,
    sums: ControlSums,
    group_variance: float,
    day_variance: float,
) -> Mutants:
    count = len(sample.unit)
    rows = table(sample.scratch, 4, count)
    residual, per_unit, per_ratio, day_effect = rows[0], rows[1], rows[2], rows[3]
    unexplained, is_positive = 0.0, True
    for mutant in range(count):
        mouse = sample.controls + mutant
        sex, day = sample.sex[mouse], sample.day[mouse]
        residual[mutant] = first.residual[mouse] + first.shift[sex] / first.scale[sex]
        per_unit[mutant] = 1.0 / (first.scale[sex] * sample.unit[mutant])
        per_ratio[mutant], is_positive = per_unit[mutant] * raw[mutant], is_positive and raw[mutant] > 0.0
        unseen = 1.0 / (1.0 + day_variance * sums.day_size[day])
        day_effect[mutant] = (1.0 - unseen) * (sums.day_mean[day] - scores.slope * first.baseline[day])
        elsewhere = (count - sample.group_size[sample.sibling_group[mouse]]) / max(count - 1, 1)
        unexplained += elsewhere * (group_variance + unseen * day_variance) / count
    return Mutants(residual, per_unit, per_ratio, is_positive, day_effect, unexplained)


@inner_kernel
def _control_spread(scratch: Scratch, residuals: Floats) -> float:
    """Their SD, clipped at 3, in the scale that was fitted to the mutants too; 1 if they are all alike."""
    clipped = floats(scratch, len(residuals))
    for mouse in range(len(residuals)):
        clipped[mouse] = min(abs(residuals[mouse]), 3.0)
    squares = dot(clipped, clipped)
    return math.sqrt(squares / (len(residuals) - 1)) if squares > 1e-12 else 1.0


@inner_kernel
def _split_sum(sex: Integers, centred: Floats, contrast: Contrast, stratum: int) -> float:
    """Keep the weights of the stratum's own mutants, and give the sum of all else."""
    for mutant in range(len(sex)):
        contrast.weight[mutant] *= (stratum >= BOTH) | (sex[mutant] == stratum)
    return contrast.of_scores - dot(contrast.weight, centred)


@inner_kernel
def _report_test(test: ShiftTest, shift: float, own_spread: float, limit: float, row: Floats) -> None:
    total, error, inverse_df = statistic(test, shift, 0.0, 0.0)
    row[T], row[DF] = total / error, 1.0 / inverse_df
    total, error, inverse_df = statistic(test, shift, own_spread, limit)
    row[OWN_T], row[OWN_DF] = total / error, 1.0 / inverse_df


@inner_kernel
def _report_interval(test: ShiftTest, own_spread: float, row: Floats, at: int) -> None:
    row[at] = test.mice.estimate[0]
    row[at + 1] = interval_end(test, -1.0, own_spread)
    row[at + 2] = interval_end(test, 1.0, own_spread)


@inner_kernel
def _report_direction_as_ratio(ratio: ShiftTest, own_spread: float, row: Floats) -> None:
    """A fold change widens skewed values, so their own spread is also judged once it is divided out."""
    _, error, inverse_df = statistic(
        ratio, ratio.mice.estimate[0], own_spread, clipping_limit(ratio, ratio.mice.estimate[0])
    )
    t = statistic(ratio, 0.0, 0.0, 0.0)[0] / error
    if abs(t) > abs(row[OWN_T]):
        row[OWN_T], row[OWN_DF] = math.copysign(min(abs(t), abs(row[T])), t), 1.0 / inverse_df


@inner_kernel
def _analyse_one(
    sample: Sample, raw: Floats, request: Request, constants: Constants, reports: Reports, index: int, at: int
) -> int:
    """Fill in a comparison's reports. Its mutants, with the values `raw`, begin at `at`. Gives its status."""
    gaps = fill_covariates(sample)
    if not gaps.is_known:
        return Status.CONFOUNDED.value
    first = first_fit(sample, constants)
    if first.scale[0] == 0.0:
        return Status.NO_VARIATION.value
    scores = scores_of(sample, first, constants)
    variances, sums = estimate_variances(sample, scores.with_baseline, constants)
    fitted = fit_model(sample, scores.with_baseline, variances, constants)
    if fitted.swept[COMMON, COMMON] == 0.0:
        return Status.CONFOUNDED.value
    variance, third_moment = null_spread(sample, scores.centred, sums, fitted, constants)
    kin = fitted.kappa[0] if len(fitted.kappa) else variances.sibling_group
    mutants = _describe_mutants(sample, raw, first, scores, sums, kin, variances.day)
    sex, strata, own_spread = sample.sex[sample.controls :], reports.sex_strata[index], constants.own_spread
    weights, scratch = weigh_strata(sample, fitted, variances), sample.scratch
    per_value = (scores.slope / first.scale[sex[0]]) ** 2

    for turn in range(INTERACTION + 1 if fitted.swept[MALE_EXCESS, MALE_EXCESS] else 1):
        stratum = (BOTH, 0, 1, INTERACTION)[turn]  # the interaction is tested about the shift of both
        row, contrast = (
            strata[stratum],
            contrast_of(sample, fitted, variances, weights, stratum, first.tied, constants),
        )
        is_of_means = first.tied >= constants.mostly_tied and stratum != INTERACTION
        difference, se = mean_difference(sample, first, contrast, stratum) if is_of_means else (0.0, 0.0)
        rest, weight = _split_sum(sex, scores.centred[sample.controls :], contrast, stratum), contrast.weight
        adjustment = squared_adjustment(sample, first.slopes, weight, request.extrapolated)
        parts = (
            scores.curve,
            rest,
            variance * contrast.variance + per_value * filling_variance(gaps, first.slopes, weight),
            contrast.inverse_df,
            variance * (1.0 + mutants.unexplained),
            third_moment,
            per_value * constants.adjustment_error**2 * adjustment,
            scores.slope,
        )
        test = ShiftTest(
            *parts, tested_mice(scratch, sex, mutants.residual, mutants.per_unit, mutants.day_effect, weight)
        )
        row[SHARED] = contrast.shared
        if stratum == INTERACTION:
            _report_test(test, strata[BOTH, ESTIMATE], own_spread, 0.0, row)
            continue
        start = first.shift[stratum if stratum < BOTH else sex[0]] * sample.unit[0]
        find_estimate(test, start)
        _report_test(test, 0.0, own_spread, clipping_limit(test, 0.0), row)
        total, error, _ = statistic(test, -1e12 * shift_error(test), 0.0, 0.0)
        row[ESTIMATE], row[LARGEST_T] = test.mice.estimate[0], total / error
        if is_of_means:
            reach = reach_of(difference, se, critical_t(1.0 / row[OWN_DF]), row[OWN_T])
            row[ESTIMATE], row[LOWER], row[UPPER] = difference, difference - reach, difference + reach
        elif request.wants_intervals:
            _report_interval(test, own_spread, row, ESTIMATE)
        wants_fold, is_unsure = (
            request.wants_fold and stratum == BOTH,
            abs(row[T]) > max(abs(row[OWN_T]), 2.0),
        )
        if (
            mutants.is_positive
            and request.is_positive
            and request.wants_intervals
            and (wants_fold or is_unsure)
        ):
            ratio = ShiftTest(
                *parts,
                tested_mice(scratch, sex, mutants.residual, mutants.per_ratio, mutants.day_effect, weight),
            )
            find_estimate(ratio, 0.0 * start)
            _report_direction_as_ratio(ratio, own_spread, row)
            if wants_fold:
                _report_interval(ratio, own_spread, row, RATIO)

    spread = _control_spread(scratch, first.residual[: sample.controls])
    reports.facts[index, SCALE] = 0.0
    for mutant in range(len(sex)):
        reports.residual[at + mutant] = mutants.residual[mutant]
        reports.score[at + mutant] = score(scores.curve, mutants.residual[mutant])
        reports.facts[index, SCALE] += spread / mutants.per_unit[mutant] / len(sex)
    return Status.OK.value


@inner_kernel
def _analyse_each(
    scratch: Scratch,
    is_out: Integers,
    controls: Cohort,
    calendar: Calendar,
    mutants: Cohort,
    start: Integers,
    left_out: Integers,
    left_out_start: Integers,
    request: Request,
    constants: Constants,
    reports: Reports,
) -> None:
    for index in range(len(reports.sex_strata)):
        first, end, facts = start[index], start[index + 1], reports.facts[index]
        skipped, scratch[0] = left_out[left_out_start[index] : left_out_start[index + 1]], 0.0
        sample, mean = gather(scratch, controls, calendar, mutants, first, end, skipped, is_out, constants)
        facts[STATUS], facts[CONTROL_MEAN] = Status.TOO_FEW_CONTROLS.value, 0.0
        if sample.controls > 1:
            raw = mutants.raw[first:end]
            facts[STATUS] = _analyse_one(sample, raw, request, constants, reports, index, first)
            facts[CONTROL_MEAN], facts[LACKS_NEAR_CONTROLS] = mean, lacks_near_controls(sample)


@kernel
def _from_python(arguments: tuple[Any, ...]) -> None:
    """Only inner kernels may handle the scratch arrays, whose references nobody counts."""
    _analyse_each(*arguments)


def analyse_each(
    controls: Cohort, calendar: Calendar, mutants: Cohort, start: Integers, *others: Any
) -> None:
    """Fill in the reports. Only many named litters or cages can outgrow the first buffer."""
    mice = len(controls.day) + int(np.diff(start).max(initial=0))
    size = (mice + 100) * (
        100 + 10 * (len(controls.covariates) + MOST_FOLLOWED_LITTERS * len(controls.named))
    )
    while True:
        is_out, own = (
            np.zeros(len(controls.day), np.int64),
            calendar._replace(controls=calendar.controls.copy()),
        )
        try:
            return _from_python((new_scratch(size), is_out, controls, own, mutants, start, *others))
        except ScratchFullError:
            size *= 4
