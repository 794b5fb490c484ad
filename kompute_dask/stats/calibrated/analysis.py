"""The calibrated analysis of many comparisons; docs/calibration.md gives the reasons for each step."""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.stats.calibrated.fit import AVERAGE, DF, ERROR, Workspace, allocate_workspace, fit_effects
from kompute_dask.stats.calibrated.neighbours import (
    Gathering,
    Neighbours,
    allocate_gathering,
    controls_of_day,
    gather,
    mutants_of_day,
)
from kompute_dask.stats.calibrated.ranks import Ranking, allocate_ranking, normal_scores, sort_within_sex
from kompute_dask.stats.calibrated.smoothing import set_times
from kompute_dask.stats.calibrated.tail_scores import gains_beyond_controls
from kompute_dask.stats.calibrated.transform import (
    centre_weights,
    rank_around_baseline,
    standardise,
    subtract_weight_slope,
)
from kompute_dask.stats.comparisons import FEMALE, MALE, Comparisons, Floats, Mice
from kompute_dask.stats.compiled import inlined, inner_kernel, kernel
from kompute_dask.stats.lmm.days import ControlDays
from kompute_dask.stats.lmm.design import WITH_WEIGHT
from kompute_dask.stats.outcomes import NEAR_DAYS

# The fits of one comparison.
ON_VALUES, ON_SCORES, ON_SCORES_WITHOUT_WEIGHT = range(3)

# Where ties take more than this share of the scores' variance, nothing is subtracted before ranking: that
# would order the tied mice by what was subtracted alone.
HEAVY_TIES = 0.1
# One mouse drives a result when it lies this many standard deviations out and outweighs the rest of its line.
OUTLYING_SDS = 3.0


class Calibrated(NamedTuple):
    """Arrays by comparison."""

    effects: Floats  # then by fit, effect, and estimate, error or df
    scales: Floats  # then by sex: the controls' standard deviation
    one_mouse: Floats
    no_near_controls: Floats


def calibrated_reports(
    controls: Mice, shared: ControlDays, comparisons: Comparisons, terms: int
) -> Calibrated:
    count = len(comparisons.start) - 1
    gathering = allocate_gathering(controls, shared, comparisons)
    mice = len(gathering.room.sex)
    work = allocate_workspace(mice, len(shared.time) + int(np.diff(comparisons.start).max()))
    reports = Calibrated(
        np.full((count, 3, AVERAGE + 1, DF + 1), np.nan),
        np.zeros((count, 2)),
        np.zeros(count),
        np.zeros(count),
    )
    _analyse_each(
        controls,
        shared,
        comparisons,
        terms,
        gathering,
        allocate_ranking(mice),
        work,
        np.zeros((3, mice)),
        reports,
    )
    return reports


@inlined
def _one_mouse_drives(mice: Neighbours) -> bool:
    largest = squares = 0.0
    for day in range(len(mice.time)):
        for mouse in mutants_of_day(mice, day):
            largest, squares = max(largest, mice.value[mouse] ** 2), squares + mice.value[mouse] ** 2
    return largest > OUTLYING_SDS**2 and largest > squares - largest


@inlined
def _lacks_near_controls(mice: Neighbours) -> bool:
    balance = 0
    for day in range(len(mice.time)):
        mutants = len(mutants_of_day(mice, day))
        if mutants:
            near = False
            for other in range(max(day - NEAR_DAYS, 0), min(day + NEAR_DAYS + 1, len(mice.time))):
                near |= (
                    abs(mice.time[other] - mice.time[day]) <= NEAR_DAYS
                    and len(controls_of_day(mice, other)) > 0
                )
            balance += mutants if near else -mutants
    return balance < 0


@inner_kernel
def _test_scores(
    mice: Neighbours,
    scores: Floats,
    lost_to_ties: float,
    gains: tuple[float, float],
    terms: int,
    ranking: Ranking,
    work: Workspace,
    effects: Floats,
) -> None:
    if lost_to_ties <= HEAVY_TIES:
        rank_around_baseline(mice, scores, ranking, work.smoother)
    for day in range(len(mice.time)):
        for mouse in mutants_of_day(mice, day):
            scores[mouse] += gains[mice.sex[mouse]]
    fit_effects(mice, scores, terms, (1.0, 1.0), work, effects)
    # Tied scores are skewed. They are averages of normal ones, so those ones' variance bounds their tails.
    for effect in range(AVERAGE + 1):
        effects[effect, ERROR] /= math.sqrt(max(1.0 - lost_to_ties, 1e-3))


@inner_kernel
def _analyse_one(
    mice: Neighbours,
    terms: int,
    ranking: Ranking,
    work: Workspace,
    columns: Floats,
    reports: Calibrated,
    index: int,
) -> None:
    scores, clipped, spare = columns[0], columns[1], columns[2]
    effects, scales = reports.effects[index], reports.scales[index]
    set_times(work.smoother, mice.time)
    females = sort_within_sex(mice.value, mice.sex, ranking)
    lost_to_ties = normal_scores(ranking, females, mice.mutant, scores)
    gains = gains_beyond_controls(ranking, females, mice.mutant, scores)
    for sex in (FEMALE, MALE):
        members = ranking.order[:females] if sex == FEMALE else ranking.order[females : len(mice.sex)]
        if len(members):
            scales[sex] = standardise(mice, members, clipped, spare)
            if terms & WITH_WEIGHT:
                centre_weights(mice, members)
    for sex in (FEMALE, MALE):
        scales[sex] = scales[sex] or scales[1 - sex]

    if terms & WITH_WEIGHT and subtract_weight_slope(mice, clipped):
        for mouse in range(len(mice.sex)):
            spare[mouse] = scores[mouse]
        _test_scores(
            mice,
            spare,
            lost_to_ties,
            gains,
            terms & ~WITH_WEIGHT,
            ranking,
            work,
            effects[ON_SCORES_WITHOUT_WEIGHT],
        )
        if lost_to_ties <= HEAVY_TIES:
            normal_scores(ranking, sort_within_sex(mice.value, mice.sex, ranking), mice.mutant, scores)
            gains = gains_beyond_controls(ranking, females, mice.mutant, scores)
    else:
        terms &= ~WITH_WEIGHT
    _test_scores(mice, scores, lost_to_ties, gains, terms, ranking, work, effects[ON_SCORES])
    fit_effects(mice, clipped, terms, (scales[FEMALE], scales[MALE]), work, effects[ON_VALUES])
    reports.one_mouse[index], reports.no_near_controls[index] = (
        _one_mouse_drives(mice),
        _lacks_near_controls(mice),
    )


@kernel
def _analyse_each(
    controls: Mice,
    shared: ControlDays,
    comparisons: Comparisons,
    terms: int,
    gathering: Gathering,
    ranking: Ranking,
    work: Workspace,
    columns: Floats,
    reports: Calibrated,
) -> None:
    for index in range(len(reports.effects)):
        mice = gather(controls, shared, comparisons, index, gathering)
        _analyse_one(mice, terms, ranking, work, columns, reports, index)
