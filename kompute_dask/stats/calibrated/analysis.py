"""Run the calibrated analysis on a series: prepare the kernel's arrays, and build the result columns."""

from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kompute_dask.jit.compiled import INDEX
from kompute_dask.stats.calibrated import flags, lines
from kompute_dask.stats.calibrated.blocks import UNBLOCKED, find_blockings
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.calibrated.contrasts import BOTH, INTERACTION
from kompute_dask.stats.calibrated.lines import Reports
from kompute_dask.stats.calibrated.sample import Calendar, Cohort
from kompute_dask.stats.calibrated.segments import Segments, find_segments
from kompute_dask.stats.comparisons import (
    FEMALE,
    MALE,
    NO_LITTER,
    Comparisons,
    Floats,
    Integers,
    Mice,
    count_by_sex,
    owners,
    restrict,
)
from kompute_dask.stats.outcomes import Status
from kompute_dask.stats.result_columns import Columns, Effects, combined_p, effect_columns, two_sided_p

CONSTANTS = Constants()
# A body weight is a slip of the pen if it is this many times the controls' median, or that much less; a
# control's also if it is this many robust standard deviations from it.
SLIPPED_FACTOR, SLIPPED_SDS = 3.0, 7.0
LEAST_WEIGHED_SHARE = 0.2
# In ranges of all the values. Scores are bounded, so two mice of a sex may leave an interval without an end.
LONGEST_REACH = 2.0
Mask = NDArray[np.bool_]


class Participants(NamedTuple):
    """Arrays by comparison, and for the counts by sex."""

    status: Integers
    mutants: Integers
    controls: Integers


def participants(controls: Mice, comparisons: Comparisons, min_mice: int) -> Participants:
    """Every mutant takes part whose sex has a control. Without an analysis, the counts are of all mice."""
    n_controls, n_mutants = count_by_sex(controls, comparisons)
    is_tested = (n_controls > 0) & (n_mutants > 0)
    reasons = {
        Status.NO_CONTROLS: n_controls.sum(axis=1) == 0,
        Status.TOO_FEW_MUTANTS: n_mutants.sum(axis=1) < min_mice,
        Status.TOO_FEW_CONTROLS: np.minimum(*((n * is_tested).sum(axis=1) for n in (n_mutants, n_controls)))
        < min_mice,
    }
    status = np.select(list(reasons.values()), list(reasons), Status.OK)
    counted = is_tested | (status != Status.OK)[:, None]
    return Participants(status, n_mutants * counted, n_controls * counted)


def calibrated_groups(
    controls: Mice,
    comparisons: Comparisons,
    taking_part: Participants,
    *,
    alpha: float,
    min_mice: int,
    use_weight: bool,
    also_unadjusted: bool,
    is_dated: bool,
    constants: Constants = CONSTANTS,
) -> list[tuple[Mask, Columns]]:
    """The columns of each group of comparisons that have the same sexes, covariates and blocks."""
    is_weighed = np.zeros(len(taking_part.status), bool)
    if use_weight:
        controls, comparisons = _without_slipped_weights(controls, comparisons)
        weighed = count_by_sex(controls, comparisons, lambda mice: ~np.isnan(mice.weight))
        of_controls, of_mutants = ((counts * (taking_part.mutants > 0)).sum(axis=1) for counts in weighed)
        least = np.maximum(min_mice, LEAST_WEIGHED_SHARE * taking_part.controls.sum(axis=1))
        is_weighed = (of_mutants > 0) & (of_controls >= least)
    blockings = find_blockings(controls, constants.block_variance)
    kinds = np.column_stack(
        [
            taking_part.mutants > 0,
            is_weighed,
            *(blocking.unmatched(controls, comparisons) for blocking in blockings),
        ]
    )
    groups, waiting = [], taking_part.status == Status.OK
    while waiting.any():
        kind = kinds[waiting.argmax()]
        chosen, sexes, has_weight = waiting & (kinds == kind).all(axis=1), kind[:2] > 0, bool(kind[2])
        waiting &= ~chosen
        mice = restrict(controls, comparisons, chosen, partial(_has_sex, sexes))
        for blocking in compress(blockings, kind[3:] != UNBLOCKED):
            mice = blocking.as_covariates(*mice)
        series = _Series(*mice, is_dated, constants)
        columns = series.columns(series.reports(has_weight), sexes, alpha) | series.incomplete(has_weight)
        if has_weight and also_unadjusted:
            plain = series.reports(False, only_estimate=True).sex_strata
            p = combined_p(two_sided_p(plain[..., lines.T], plain[..., lines.DF]))
            columns |= {"unadjusted_p": p, "unadjusted_estimate": plain[:, BOTH, lines.ESTIMATE]}
            columns["flag_weight_dependent"] = 1.0 * ((p < alpha) != (columns["p_value"] < alpha))
        groups.append((chosen, columns))
    return groups


def _has_sex(sexes: Mask, mice: Mice) -> Mask:
    return sexes[mice.sex]


def _without_slipped_weights(controls: Mice, comparisons: Comparisons) -> tuple[Mice, Comparisons]:
    known = ~np.isnan(controls.weight)
    of_sex = (controls.weight[known & (controls.sex == sex)] for sex in (FEMALE, MALE))
    usual = np.array([np.median(weights if len(weights) else controls.weight[known]) for weights in of_sex])
    deviation = np.abs(controls.weight - usual[controls.sex])
    spread = max(1.4826 * np.median(deviation[known]), 0.05 * usual.mean())

    def plausible(mice: Mice, is_far: Mask | bool) -> Mice:
        ratio = mice.weight / usual[mice.sex]
        return mice._replace(
            weight=np.where(is_far | (np.maximum(ratio, 1 / ratio) > SLIPPED_FACTOR), np.nan, mice.weight)
        )

    mutants = plausible(comparisons.mutants, False)
    return plausible(controls, deviation > SLIPPED_SDS * spread), comparisons._replace(mutants=mutants)


class _Series:
    """Some comparisons and their controls, in the order in which the kernel wants them."""

    def __init__(
        self, controls: Mice, comparisons: Comparisons, is_dated: bool, constants: Constants
    ) -> None:
        self.constants, self.is_dated, self.line = constants, is_dated, owners(comparisons.start)
        segments = find_segments(controls, constants.segment_step if is_dated else np.inf)
        order = _group_order(controls, 0)
        self.controls, mutants = controls.take(order), comparisons.mutants
        self.lines = comparisons._replace(
            mutants=mutants.take(_group_order(mutants, self.line)),
            left_out=np.argsort(order)[comparisons.left_out],
        )
        days = np.unique(np.concatenate([controls.day, mutants.day]))
        self.cohorts = (
            _cohort(self.controls, 0, days, segments),
            _cohort(self.lines.mutants, self.line, days, segments),
        )
        day, sex = self.cohorts[0].day, self.controls.sex
        self.calendar = Calendar(
            days * is_dated,
            np.searchsorted(segments.last_day, days),
            np.searchsorted(day, np.arange(len(days) + 1)),
            np.bincount(sex * len(days) + day, minlength=2 * len(days)).reshape(2, -1),
        )

    def reports(self, has_weight: bool, only_estimate: bool = False) -> Reports:
        count, mice = len(self.lines.start) - 1, len(self.line)
        reports = Reports(
            np.full((count, INTERACTION + 1, lines.FIELDS), np.nan),
            np.full((count, lines.FACTS), np.nan),
            *np.zeros((2, mice)),
        )
        controls, mutants = (
            cohort._replace(covariates=cohort.covariates[1 - has_weight :]) for cohort in self.cohorts
        )
        lines.analyse_each(
            controls, self.calendar, mutants, *self.lines[1:], self.constants, only_estimate, reports
        )
        return reports

    def columns(self, reports: Reports, sexes: Mask, alpha: float) -> Columns:
        found, facts = np.moveaxis(reports.sex_strata, 2, 0), reports.facts.T
        p, own_p = (
            two_sided_p(found[lines.T], found[lines.DF]),
            two_sided_p(found[lines.OWN_T], found[lines.OWN_DF]),
        )
        estimate, lower, upper = found[[lines.ESTIMATE, lines.LOWER, lines.UPPER], :, :INTERACTION]
        farthest = LONGEST_REACH * np.maximum(self._ranges()[:, None], np.abs(estimate))
        lower, upper = np.maximum(lower, estimate - farthest), np.minimum(upper, estimate + farthest)
        effects = Effects(
            estimate, lower, upper, (upper - lower) / 3.92, p[:, :INTERACTION], own_p[:, :INTERACTION]
        )
        return effect_columns(effects, sexes, alpha) | {
            "status": facts[lines.STATUS],
            "least_possible_p": np.minimum(
                combined_p(two_sided_p(found[lines.LARGEST_T], found[lines.DF])), combined_p(p)
            ),
            "shared_variance": found[lines.SHARED, :, BOTH],
            "interaction_p": own_p[:, INTERACTION],
            "standardised_effect": effects.estimate[:, BOTH] / facts[lines.SCALE],
            "mutant_mean": np.bincount(self.line, self.lines.mutants.value) / np.diff(self.lines.start),
            "control_mean": facts[lines.CONTROL_MEAN],
            "flag_no_near_controls": facts[lines.LACKS_NEAR_CONTROLS]
            if self.is_dated
            else np.nan * p[:, BOTH],
            "flag_one_mouse": flags.one_mouse_drives(self.lines, reports.score),
            "flag_odd_day": flags.has_odd_day(self.lines, reports.residual),
        }

    def _ranges(self) -> Floats:
        """Of the controls' and each line's values together."""
        values, first = self.lines.mutants.value, self.lines.start[:-1]
        highest = np.maximum(np.maximum.reduceat(values, first), self.controls.value.max())
        return highest - np.minimum(np.minimum.reduceat(values, first), self.controls.value.min())

    def incomplete(self, has_weight: bool) -> Columns:
        def has_gap(mice: Mice) -> Mask:
            return np.isnan(mice.covariates).any(axis=1) | has_weight & np.isnan(mice.weight)

        controls, mutants = (
            counts.sum(axis=1) for counts in count_by_sex(self.controls, self.lines, has_gap)
        )
        adjusted = np.full(len(mutants), has_weight)
        return {
            "n_incomplete_mutants": mutants,
            "n_incomplete_controls": controls,
            "weight_adjusted": adjusted,
        }


def _kin(mice: Mice) -> Integers:
    return np.where(mice.litter == NO_LITTER, 2 * mice.colony + 1, 2 * mice.litter)


def _group_order(mice: Mice, line: Integers | int) -> Integers:
    kin = _kin(mice) + 1
    return np.lexsort((2 * kin + mice.sex, (line << 32) + mice.day))


def _cohort(mice: Mice, line: Integers | int, days: Integers, segments: Segments) -> Cohort:
    segment = segments.of_mice(mice, line + 0 * mice.day)
    covariates: Floats = np.vstack([mice.weight, mice.covariates.T])
    day, standardised = np.searchsorted(days, mice.day), segments.standardised(mice, segment)
    return Cohort(
        day.astype(INDEX),
        segment,
        mice.sex,
        mice.value,
        standardised,
        segments.unit[segment],
        _kin(mice),
        mice.litter,
        np.ascontiguousarray(covariates),
    )
