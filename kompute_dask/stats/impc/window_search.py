"""The search for a line's window: first its half-width l, then its sharpness k.

Candidates are visited so that the days of full weight only grow. Those are pooled once, and each candidate
adds just the days on its edges and starts from the γ of the one before.
"""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.compiled import inlined, inner_kernel
from kompute_dask.stats.impc.selection import FIRST_GAMMA
from kompute_dask.stats.impc.window import FLOOR, SHARPNESSES, edge_curve, rescaled_weight, uncovered
from kompute_dask.stats.impc.window_score import CANDIDATE_LENGTH, FITTED, MICE, RESIDUALS, STEP, winner
from kompute_dask.stats.lmm.days import RADIX_ROOM, Days, cell_at, mice_on, mutant_count, order_by_distance
from kompute_dask.stats.lmm.design import INTERCEPT, RESPONSE, WITH_SEX
from kompute_dask.stats.lmm.lanes import Matrix, add_scaled, lane, load, row, times, total
from kompute_dask.stats.lmm.solver import Fit, Groups, Problem, empty_problem, fit, with_day, with_pooled_day

MAX_WIDTHS = 500
MICE_PER_PEAK_AND_SEX = 35
SHARPEST = len(SHARPNESSES) - 1

# The last Newton step is applied to first order, so its error is the square of the tolerance. Tighter values
# for both change the window of 1 blood analysis in 2,000.
FULL_WEIGHT = 1 - 1e-4
SEARCH_TOLERANCE = 4e-2

# This many logistic scales outside the window, a peak's share of a weight is a thousandth of the floor.
_VANISHED = math.log(1000 / FLOOR)
_CURVES = edge_curve(SHARPNESSES)


class Search(NamedTuple):
    """Room for one search at a time. Arrays of days run from the nearest to the farthest from a peak."""

    distance: Integers  # by day
    order: Integers
    peak_times: Integers
    weight: Floats
    unweight: Floats  # 1/w of each group
    widths: Integers
    candidates: Floats


def allocate_search(room: Days) -> Search:
    days = len(room.time)
    return Search(
        np.zeros(days, np.int64),
        np.zeros(2 * days + RADIX_ROOM, np.int64),
        np.zeros(len(room.peak), np.int64),
        np.zeros(days),
        np.zeros(days),
        np.zeros(MAX_WIDTHS, np.int64),
        np.zeros((MAX_WIDTHS, CANDIDATE_LENGTH)),
    )


@inlined
def weigh_days(days: Days, search: Search, first: int, width: int, sharpness: int) -> int:
    """Weigh the days from this rank on. Returns the rank from which they all have no weight."""
    curve, peak_times = _CURVES[sharpness], search.peak_times[: len(days.peak)]
    reach = width + _VANISHED / SHARPNESSES[sharpness]
    end, most_uncovered = first, 0.0
    while end < len(days.time) and search.distance[search.order[end]] <= reach:
        search.weight[end] = uncovered(days.time[search.order[end]], peak_times, width, curve)
        most_uncovered = max(most_uncovered, search.weight[end])
        end += 1
    if end < len(days.time):
        most_uncovered = 1.0
    for rank in range(first, end):
        search.weight[rank] = rescaled_weight(search.weight[rank], most_uncovered)
    return end


@inlined
def _record_moments(
    problem: Problem, groups: Groups, weights: Floats, within: Matrix, fitted: Fit, candidate: Floats
) -> None:
    """Unweighted means and variances. A day's predicted effect leaves the share h of its mean residual."""
    gamma = fitted.gamma + fitted.remaining_step
    residual = fitted.solution.residual + fitted.remaining_step * fitted.residual_slope
    raw, once = row(within, RESPONSE), times(within, residual)
    twice = once
    for group in range(problem.groups):
        kept = 1.0 / (1.0 + gamma * groups.size[group])
        between, unweight = load(groups.between, group), weights[group]
        with_residual = times(between, residual)
        raw = add_scaled(raw, unweight, row(between, RESPONSE))
        once = add_scaled(once, unweight * kept, with_residual)
        twice = add_scaled(twice, unweight * kept * kept, with_residual)
    mice, residual_sum, residual_squares = problem.mice, lane(once, INTERCEPT), total(twice * residual)
    fitted_sum = lane(raw, INTERCEPT) - residual_sum
    fitted_squares = lane(raw, RESPONSE) - 2.0 * lane(once, RESPONSE) + residual_squares
    candidate[MICE] = mice
    candidate[RESIDUALS], candidate[FITTED] = residual_sum / mice, fitted_sum / mice
    candidate[RESIDUALS + 1] = (residual_squares - residual_sum**2 / mice) / (mice - 1.0)
    candidate[FITTED + 1] = (fitted_squares - fitted_sum**2 / mice) / (mice - 1.0)


@inner_kernel
def _fit_candidates(
    days: Days, groups: Groups, search: Search, terms: int, widths: Integers, vary_k: bool
) -> int:
    """Fit each width at the sharpest k, or one width at each k, ascending. Returns the number fitted."""
    core, pooled, gamma, count = empty_problem(), 0, FIRST_GAMMA, 0
    last_fitted_core = -1.0  # its mice, if the last candidate had no edge days
    for step in range(len(SHARPNESSES) if vary_k else len(widths)):
        width, sharpness = (widths[0], step) if vary_k else (widths[step], SHARPEST)
        end = weigh_days(days, search, pooled, width, sharpness)
        while pooled < end and search.weight[pooled] >= FULL_WEIGHT:
            if mice_on(days, search.order[pooled]) > 1:
                search.unweight[core.groups] = 1.0
                core = with_pooled_day(core, groups, cell_at(days.table, days.row[search.order[pooled]]))
            pooled += 1

        problem, unweighted_within = core, core.within
        for rank in range(pooled, end):
            if search.weight[rank] >= FLOOR and mice_on(days, search.order[rank]) > 1:
                day = cell_at(days.table, days.row[search.order[rank]])
                search.unweight[problem.groups] = 1.0 / search.weight[rank]
                problem = with_day(problem, groups, day, day.size, search.weight[rank])
                unweighted_within += day.within

        candidate = search.candidates[count]
        if problem.mice == core.mice == last_fitted_core:
            for field in range(CANDIDATE_LENGTH):
                candidate[field] = search.candidates[count - 1, field]
        else:
            fitted = fit(problem, groups, terms, True, gamma, SEARCH_TOLERANCE)
            if math.isnan(fitted.solution.squares):
                continue
            gamma = fitted.gamma + fitted.remaining_step
            _record_moments(problem, groups, search.unweight, unweighted_within, fitted, candidate)
            last_fitted_core = core.mice if problem.mice == core.mice else -1.0
        candidate[STEP] = step
        count += 1
    return count


@inlined
def _least_mice(days: Days, terms: int) -> float:
    """The mice that a window must hold: the mutants, and so many more for each peak."""
    mice, mutants, peaks = 0.0, mutant_count(days), len(days.peak)
    for day in range(len(days.time)):
        mice += mice_on(days, day)
    if peaks > 1:
        per_peak = MICE_PER_PEAK_AND_SEX * (2.0 if terms & WITH_SEX else 1.0)
    else:
        per_peak = max(math.pi * math.sqrt(mice), MICE_PER_PEAK_AND_SEX)
    return min(math.ceil(min(mice, max(mutants, peaks * per_peak))) + mutants, mice)


@inlined
def _list_widths(days: Days, search: Search, least_mice: float) -> tuple[Integers, int]:
    """The distinct whole numbers of a geometric grid, less those too narrow to win; and the grid's last."""
    first, last = days.time[0], days.time[-1]
    widest = max(days.time[days.peak[-1]] - first, last - days.time[days.peak[0]], 1)
    steps = max(min(MAX_WIDTHS, last - first), 1)
    rank, mice = 0, mice_on(days, search.order[0])
    while mice < least_mice:
        rank += 1
        mice += mice_on(days, search.order[rank])
    narrowest = search.distance[search.order[rank]] - 1  # at the sharpest k, a window ends one day past l

    growth, exact, count = float(widest) ** (1.0 / max(steps - 1, 1)), 1.0, 0
    for _ in range(steps):
        width = int(exact + 0.5)
        exact *= growth
        if width >= narrowest:
            search.widths[count] = width
            narrowest, count = width + 1, count + 1
    return search.widths[:count], widest


@inlined
def _reverse(candidates: Floats) -> None:
    for early in range(len(candidates) // 2):
        one, other = candidates[early], candidates[len(candidates) - 1 - early]
        for field in range(CANDIDATE_LENGTH):
            one[field], other[field] = other[field], one[field]


@inner_kernel
def find_window(days: Days, groups: Groups, search: Search, terms: int) -> tuple[int, int]:
    """The window's l, and the place of its k in `SHARPNESSES`."""
    order_by_distance(days.time, days.peak, search.distance, search.order)
    for peak, day in enumerate(days.peak):
        search.peak_times[peak] = days.time[day]

    least_mice = _least_mice(days, terms)
    widths, width = _list_widths(days, search, least_mice)
    candidates = search.candidates[: _fit_candidates(days, groups, search, terms, widths, False)]
    best = winner(candidates, least_mice)
    if best >= 0:
        width = widths[int(candidates[best, STEP])]

    search.widths[0] = width
    candidates = search.candidates[: _fit_candidates(days, groups, search, terms, search.widths[:1], True)]
    _reverse(candidates)  # the method compares from the sharpest k down
    best = winner(candidates, 0.0)
    return width, int(candidates[best, STEP]) if best >= 0 else SHARPEST
