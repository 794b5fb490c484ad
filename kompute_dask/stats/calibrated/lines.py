"""The kernel that takes each line through the steps of the calibrated model."""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.jit.compiled import inner_kernel, kernel
from kompute_dask.stats.calibrated.algebra import dot
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.calibrated.contrasts import BOTH, INTERACTION, Contrast, contrast_of
from kompute_dask.stats.calibrated.covariates import fill_covariates, filling_variance
from kompute_dask.stats.calibrated.first_fit import FirstFit, first_fit
from kompute_dask.stats.calibrated.model import COMMON, MALE_EXCESS, fit_model
from kompute_dask.stats.calibrated.null_spread import null_spread
from kompute_dask.stats.calibrated.sample import Calendar, Cohort, Sample, gather, lacks_near_controls
from kompute_dask.stats.calibrated.scores import Scores, score, scores_of
from kompute_dask.stats.calibrated.shifts import (
    ShiftTest,
    clipping_limit,
    critical_t,
    interval_end,
    solve,
    statistic,
)
from kompute_dask.stats.calibrated.tied import mean_difference, reach_of
from kompute_dask.stats.calibrated.variances import ControlSums, estimate_variances
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.outcomes import Status

# The fields of a stratum. OWN_ allows for the mutants' own spread; LARGEST_T is that of an enormous effect.
T, DF, OWN_T, OWN_DF, LARGEST_T, ESTIMATE, LOWER, UPPER, SHARED, FIELDS = range(10)
STATUS, SCALE, CONTROL_MEAN, LACKS_NEAR_CONTROLS, FACTS = range(5)


class Reports(NamedTuple):
    sex_strata: Floats  # by comparison, stratum and field
    facts: Floats  # by comparison and fact
    residual: Floats  # by mutant: from what is expected of a control, in the controls' standard deviations
    score: Floats  # of that


class Mutants(NamedTuple):
    """As in `ShiftTest`."""

    residual: Floats
    per_unit: Floats
    day_effect: Floats
    unexplained: float  # the variance that groups and days add among them, in units of σ²


@kernel
def _describe_mutants(
    sample: Sample,
    first: FirstFit,
    scores: Scores,
    sums: ControlSums,
    group_variance: float,
    day_variance: float,
) -> Mutants:
    count = len(sample.unit)
    residual, per_unit, day_effect, unexplained = np.zeros(count), np.zeros(count), np.zeros(count), 0.0
    for mutant in range(count):
        mouse = sample.controls + mutant
        sex, day = sample.sex[mouse], sample.day[mouse]
        residual[mutant] = first.residual[mouse] + first.shift[sex] / first.scale[sex]
        per_unit[mutant] = 1.0 / (first.scale[sex] * sample.unit[mutant])
        unseen = 1.0 / (1.0 + day_variance * sums.day_size[day])
        day_effect[mutant] = (1.0 - unseen) * (sums.day_mean[day] - scores.slope * first.baseline[day])
        elsewhere = (count - sample.group_size[sample.sibling_group[mouse]]) / max(count - 1, 1)
        unexplained += elsewhere * (group_variance + unseen * day_variance) / count
    return Mutants(residual, per_unit, day_effect, unexplained)


@inner_kernel
def _control_spread(residuals: Floats) -> float:
    """Their SD, clipped at 3, in the scale that was fitted to the mutants too; 1 if they are all alike."""
    squares = 0.0
    for residual in residuals:
        squares += min(residual**2, 9.0)
    return math.sqrt(squares / (len(residuals) - 1)) if squares > 1e-12 else 1.0


@inner_kernel
def _split_sum(sample: Sample, scores: Scores, contrast: Contrast, stratum: int) -> float:
    """Keep the weights of the stratum's own mutants, and give the sum of all else."""
    rest = dot(contrast.weight, scores.with_baseline)
    for mouse in range(sample.controls, len(sample.sex)):
        contrast.weight[mouse] *= stratum >= BOTH or sample.sex[mouse] == stratum
        rest -= contrast.weight[mouse] * scores.centred[mouse]
    return rest


@inner_kernel
def _report(
    test: ShiftTest, shift: float, start: float, own_spread: float, is_wanted: int, row: Floats
) -> None:
    """Test a shift. `is_wanted` is 1 for the estimate as well, and 2 for its interval too."""
    total, error, inverse_df = statistic(test, shift, 0.0, 0.0)
    row[T], row[DF], step = total / error, 1.0 / inverse_df, error / test.per_unit[0]
    total, error, inverse_df = statistic(test, shift, own_spread, clipping_limit(test) if is_wanted else 0.0)
    row[OWN_T], row[OWN_DF] = total / error, 1.0 / inverse_df
    if is_wanted >= 1:
        row[ESTIMATE] = solve(test, 0.0, start, step, 0.0) if total else 0.0
    if is_wanted >= 2:
        row[LOWER] = interval_end(test, -1.0, row[ESTIMATE], step, own_spread)
        row[UPPER] = interval_end(test, 1.0, row[ESTIMATE], step, own_spread)
        total, error, _ = statistic(test, -1e12 * step, 0.0, 0.0)
        row[LARGEST_T] = total / error


@kernel
def _analyse_one(
    sample: Sample, constants: Constants, only_estimate: bool, reports: Reports, index: int, at: int
) -> int:
    """Fill in a comparison's reports, with its mutants from `at` on. Returns its status."""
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
    mutants = _describe_mutants(sample, first, scores, sums, fitted.litter_variance, variances.day)
    sex, sex_strata = sample.sex[sample.controls :], reports.sex_strata[index]

    for turn in range(INTERACTION + 1 if fitted.swept[MALE_EXCESS, MALE_EXCESS] else 1):
        stratum = (BOTH, 0, 1, INTERACTION)[turn]  # the interaction is tested about the shift of both
        contrast = contrast_of(sample, fitted, variances, stratum, first.tied, constants)
        is_of_means = first.tied >= constants.mostly_tied and stratum != INTERACTION
        difference, se = mean_difference(sample, first, contrast, stratum) if is_of_means else (0.0, 0.0)
        rest, weight = _split_sum(sample, scores, contrast, stratum), contrast.weight[sample.controls :]
        filling = filling_variance(gaps, first.slopes, weight) * (scores.slope / first.scale[sex[0]]) ** 2
        test = ShiftTest(
            scores.curve,
            sex,
            mutants.residual,
            mutants.per_unit,
            mutants.day_effect,
            weight,
            rest,
            variance * contrast.variance + filling,
            contrast.inverse_df,
            variance * (1.0 + mutants.unexplained),
            third_moment,
        )
        shift = sex_strata[BOTH, ESTIMATE] if stratum == INTERACTION else 0.0
        start = first.shift[stratum if stratum < BOTH else sex[0]] * sample.unit[0]
        is_wanted = (stratum == BOTH) if only_estimate else 2 * (stratum != INTERACTION)
        _report(test, shift, start, constants.own_spread, is_wanted, sex_strata[stratum])
        row = sex_strata[stratum]
        row[SHARED] = contrast.shared
        if is_of_means:
            reach = reach_of(difference, se, critical_t(1.0 / row[OWN_DF]), row[OWN_T])
            row[ESTIMATE], row[LOWER], row[UPPER] = difference, difference - reach, difference + reach

    spread = _control_spread(first.residual[: sample.controls])
    reports.facts[index, SCALE] = 0.0
    for mutant in range(len(sex)):
        reports.residual[at + mutant] = mutants.residual[mutant]
        reports.score[at + mutant] = score(scores.curve, mutants.residual[mutant])
        reports.facts[index, SCALE] += spread / mutants.per_unit[mutant] / len(sex)
    return Status.OK.value


@kernel
def analyse_each(
    controls: Cohort,
    calendar: Calendar,
    mutants: Cohort,
    start: Integers,
    left_out: Integers,
    left_out_start: Integers,
    constants: Constants,
    only_estimate: bool,
    reports: Reports,
) -> None:
    is_out = np.zeros(len(controls.day), np.int64)
    for index in range(len(reports.sex_strata)):
        first, end, facts = start[index], start[index + 1], reports.facts[index]
        skipped = left_out[left_out_start[index] : left_out_start[index + 1]]
        sample = gather(controls, calendar, mutants, first, end, skipped, is_out, constants)
        facts[STATUS], facts[CONTROL_MEAN] = Status.TOO_FEW_CONTROLS.value, 0.0
        if sample.controls > 1:
            facts[STATUS] = _analyse_one(sample, constants, only_estimate, reports, index, first)
            facts[LACKS_NEAR_CONTROLS] = lacks_near_controls(sample)
            for mouse in range(sample.controls):
                facts[CONTROL_MEAN] += controls.raw[sample.source[mouse]]
            facts[CONTROL_MEAN] /= sample.controls
