"""Run the calibrated analysis on a series: prepare the kernel's arrays, and build the result columns."""

from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kompute_dask.jit.compiled import INDEX
from kompute_dask.stats.calibrated import edges, flags, lines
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
SKEWED_LOG_SD = 0.4
_FOLDS = ("fold_change", "fold_lower", "fold_upper")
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
    in_full: bool,
    is_dated: bool,
    has_age: bool = False,
    constants: Constants = CONSTANTS,
) -> list[tuple[Mask, Columns]]:
    """The columns of each group of comparisons that have the same sexes, covariates and blocks.

    `has_age` says that the first covariate is age. `in_full` adds the fold change and the unadjusted result.
    """
    is_weighed = np.zeros(len(taking_part.status), bool)
    if use_weight:
        controls, comparisons = _without_slipped_weights(controls, comparisons)
        weighed = count_by_sex(controls, comparisons, lambda mice: ~np.isnan(mice.weight))
        of_controls, of_mutants = ((counts * (taking_part.mutants > 0)).sum(axis=1) for counts in weighed)
        least = np.maximum(min_mice, LEAST_WEIGHED_SHARE * taking_part.controls.sum(axis=1))
        is_weighed = (of_mutants > 0) & (of_controls >= least)
    blockings = find_blockings(controls, comparisons, constants.block_variance)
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
        series = _Series(*mice, is_dated, has_age, constants)
        reports = series.reports(has_weight, wants_intervals=True, wants_fold=in_full)
        columns = series.columns(reports, sexes, alpha, has_weight) | series.incomplete(has_weight)
        if has_weight and in_full:
            plain = series.reports(False, wants_intervals=False, wants_fold=False).sex_strata
            p = combined_p(series.p_values(plain, False)[0])
            columns |= {"unadjusted_p": p, "unadjusted_estimate": plain[:, BOTH, lines.ESTIMATE]}
        if in_full and _is_skewed(series.controls.value):
            columns |= series.folds_from_logarithms(has_weight)
        groups.append((chosen, columns))
    return groups


def _is_skewed(values: Floats) -> bool:
    """Whether they are positive, and so near zero beside their spread that only logarithms tell ratios."""
    return bool(values.min() > 0 and np.log(values).std() > SKEWED_LOG_SD)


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
        self, controls: Mice, comparisons: Comparisons, is_dated: bool, has_age: bool, constants: Constants
    ) -> None:
        self.constants, self.is_dated, self.line = constants, is_dated, owners(comparisons.start)
        self.has_age, self.mice = has_age, (controls, comparisons)
        segments = find_segments(controls, constants.segment_step if is_dated else np.inf)
        order = _group_order(controls, 0)
        self.controls, mutants = controls.take(order), comparisons.mutants
        self.lines = comparisons._replace(
            mutants=mutants.take(_group_order(mutants, self.line)),
            left_out=np.argsort(order)[comparisons.left_out],
        )
        days = np.unique(np.concatenate([controls.day, mutants.day]))
        factors = [
            name
            for name in ("litter", "cage")
            if any((getattr(mice, name) != NO_LITTER).any() for mice in (controls, mutants))
        ]
        self.cohorts = (
            _cohort(self.controls, 0, days, segments, factors),
            _cohort(self.lines.mutants, self.line, days, segments, factors),
        )
        day, sex = self.cohorts[0].day, self.controls.sex
        self.calendar = Calendar(
            days * is_dated,
            np.searchsorted(segments.last_day, days),
            np.searchsorted(day, np.arange(len(days) + 1)),
            np.bincount(sex * len(days) + day, minlength=2 * len(days)).reshape(2, -1),
        )

    def reports(self, has_weight: bool, *, wants_intervals: bool, wants_fold: bool) -> Reports:
        count, mice = len(self.lines.start) - 1, len(self.line)
        reports = Reports(
            np.full((count, INTERACTION + 1, lines.FIELDS), np.nan),
            np.full((count, lines.FACTS), np.nan),
            *np.zeros((2, mice)),
        )
        controls, mutants = (
            cohort._replace(covariates=cohort.covariates[1 - has_weight :]) for cohort in self.cohorts
        )
        is_positive = bool(self.controls.value.min() > 0)
        request = lines.Request(has_weight + self.has_age, is_positive, wants_intervals, wants_fold)
        lines.analyse_each(
            controls, self.calendar, mutants, *self.lines[1:], request, self.constants, reports
        )
        return reports

    def folds_from_logarithms(self, has_weight: bool) -> Columns:
        controls, comparisons = self.mice
        is_positive, value = comparisons.mutants.value > 0, comparisons.mutants.value
        mutants = comparisons.mutants._replace(value=np.log(np.where(is_positive, value, 1)))
        mice = controls._replace(value=np.log(controls.value)), comparisons._replace(mutants=mutants)
        logs = _Series(*mice, self.is_dated, self.has_age, self.constants)
        shifts = logs.reports(has_weight, wants_intervals=True, wants_fold=False).sex_strata[:, BOTH]
        estimate, *ends = shifts[:, [lines.ESTIMATE, lines.LOWER, lines.UPPER]].T
        farthest = LONGEST_REACH * logs._ranges()
        folds = np.exp([estimate, *np.clip(ends, estimate - farthest, estimate + farthest)])
        return dict(zip(_FOLDS, np.where(np.bincount(self.line, ~is_positive), np.nan, folds), strict=True))

    def p_values(self, strata: Floats, has_weight: bool) -> list[Floats]:
        """By comparison and stratum: by the controls' spread, by the mutants', and for a huge effect."""
        t, df, own_t, own_df, largest_t = (
            strata[..., field] for field in (lines.T, lines.DF, lines.OWN_T, lines.OWN_DF, lines.LARGEST_T)
        )
        p, is_wider = two_sided_p(t, df), (own_t != t) | (own_df != df)
        found = [p, p.copy(), two_sided_p(largest_t, df)]
        found[1][is_wider] = two_sided_p(own_t[is_wider], own_df[is_wider])
        if ends := edges.find_edges(self.controls, self.constants.edge_share):
            sign = np.sign(strata[:, :INTERACTION, lines.ESTIMATE])
            at_edge = edges.edge_p(
                *self.mice, ends, found[0][:, :INTERACTION], sign, has_weight, self.is_dated
            )
            for p in found:
                p[:, :INTERACTION] = np.minimum(p[:, :INTERACTION] / (1 - edges.ALPHA_SHARE), at_edge)
        return found

    @np.errstate(divide="ignore", invalid="ignore")  # A line that could not be analysed has no scale.
    def columns(self, reports: Reports, sexes: Mask, alpha: float, has_weight: bool) -> Columns:
        found, facts = np.moveaxis(reports.sex_strata, 2, 0), reports.facts.T
        p, own_p, largest_p = self.p_values(reports.sex_strata, has_weight)
        estimate, lower, upper = found[[lines.ESTIMATE, lines.LOWER, lines.UPPER], :, :INTERACTION]
        farthest = LONGEST_REACH * np.maximum(self._ranges()[:, None], np.abs(estimate))
        lower, upper = np.maximum(lower, estimate - farthest), np.minimum(upper, estimate + farthest)
        lower = np.maximum(lower, np.minimum(self._fall_to_zero(facts[lines.CONTROL_MEAN], sexes), estimate))
        effects = Effects(
            estimate, lower, upper, (upper - lower) / 3.92, p[:, :INTERACTION], own_p[:, :INTERACTION]
        )
        ratios = found[lines.RATIO :, :, BOTH]
        folds = 1 / np.where(ratios < 1, 1 - ratios, np.nan)
        return effect_columns(effects, sexes, alpha) | {
            **dict(zip(_FOLDS, folds, strict=True)),
            "status": facts[lines.STATUS],
            "least_possible_p": np.minimum(combined_p(largest_p), combined_p(p)),
            "shared_variance": found[lines.SHARED, :, BOTH],
            "interaction_p": own_p[:, INTERACTION],
            "standardised_effect": effects.estimate[:, BOTH] / facts[lines.SCALE],
            "mutant_mean": np.bincount(self.line, self.lines.mutants.value) / np.diff(self.lines.start),
            "control_mean": facts[lines.CONTROL_MEAN],
            "flag_no_near_controls": facts[lines.LACKS_NEAR_CONTROLS]
            if self.is_dated
            else np.nan * p[:, BOTH],
            "flag_one_mouse": flags.one_mouse_drives(self.lines, reports.score),
            "flag_subgroup": flags.has_subgroup(self.lines, reports.score, reports.residual),
            "flag_odd_day": flags.has_odd_day(self.lines, reports.residual),
        }

    def _fall_to_zero(self, control_mean: Floats, sexes: Mask) -> Floats:
        """By comparison and stratum, the shift that would leave nothing; −∞ where values can be negative."""
        value, sex = self.controls.value, self.controls.sex
        by_sex = [value[sex == own].mean() if sexes[own] else np.nan for own in (FEMALE, MALE)]
        means = np.column_stack([np.tile(by_sex, (len(control_mean), 1)), control_mean])
        least = np.minimum(np.minimum.reduceat(self.lines.mutants.value, self.lines.start[:-1]), value.min())
        return np.where(least[:, None] >= 0, -means, -np.inf)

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
    named = np.where(mice.litter == NO_LITTER, 4 * mice.cage + 2, 4 * mice.litter)
    return np.where(named < 0, 2 * mice.colony + 1, named)


def _group_order(mice: Mice, line: Integers | int) -> Integers:
    kin = _kin(mice) + 1
    return np.lexsort((2 * kin + mice.sex, (line << 32) + mice.day))


def _cohort(
    mice: Mice, line: Integers | int, days: Integers, segments: Segments, factors: list[str]
) -> Cohort:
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
        kin := _kin(mice),
        np.cumsum((np.diff(day, prepend=-1) != 0) | (np.diff(2 * kin + mice.sex, prepend=0) != 0)),
        np.array([getattr(mice, name) for name in factors], np.int64).reshape(len(factors), len(day)),
        np.ascontiguousarray(covariates),
    )
