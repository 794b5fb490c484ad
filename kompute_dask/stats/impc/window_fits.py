"""Fit the full model in each candidate window, eight windows at a time.

Windows are visited so that the days of full weight only grow. Those are pooled once, and each batch of eight
adds just the days on its windows' edges and starts from the γ of the batch before.
"""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.jit.lanes import LANES, Vector, at_least, everywhere, lane, load, row, store, total
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.impc.selection import FIRST_GAMMA
from kompute_dask.stats.impc.window import CURVES, EDGE_DAYS, FLOOR, LEAST_RANGE, REACHES, SHARPEST
from kompute_dask.stats.impc.window_score import CANDIDATE_LENGTH, FITTED, MICE, RESIDUALS, STEP
from kompute_dask.stats.lmm import simd_solver as solver
from kompute_dask.stats.lmm.days import RADIX_ROOM, Days, cell_at, mice_on
from kompute_dask.stats.lmm.design import INTERCEPT, RESPONSE
from kompute_dask.stats.lmm.simd_solver import Extent, Workspace, row_times, sum_groups
from kompute_dask.stats.lmm.solver import aligned_zeros

MAX_WIDTHS = 500
# The last Newton step is applied to first order, so its error is the square of the tolerance. Tighter values
# for both change the window of 1 blood analysis in 2,000.
FULL_WEIGHT = 1 - 1e-4
SEARCH_TOLERANCE = 4e-2

# The edge curves of eight sharpnesses side by side, for each batch and x.
_PADDED = np.minimum(np.arange(-(-len(CURVES) // LANES) * LANES), SHARPEST).reshape(-1, LANES)
_SIDE_BY_SIDE = np.ascontiguousarray(CURVES[_PADDED].transpose(0, 2, 1)).reshape(-1, LANES)
# The sharpest curve as steps, from x = −2 to 3.
_SHARP_RISES = np.diff(CURVES[SHARPEST, EDGE_DAYS - 3 : EDGE_DAYS + 4])


class Search(NamedTuple):
    """Preallocated buffers for the window search. Days are ranked by their distance from a peak."""

    distance: Integers  # by day
    order: Integers  # the day of each rank
    peak_times: Integers
    weight: Floats  # by rank, in the chosen window
    weights: Floats  # by rank and lane
    group_of_size: Integers  # where days with so many mice were last pooled
    widths: Floats  # by batch and lane
    candidates: Floats


def allocate_search(buffers: Days, largest_day: int) -> tuple[Search, Workspace]:
    days = len(buffers.time)
    search = Search(
        np.zeros(days, np.int64),
        np.zeros(2 * days + RADIX_ROOM, np.int64),
        np.zeros(len(buffers.peak), np.int64),
        np.zeros(days),
        aligned_zeros(days, LANES),
        np.zeros(largest_day + 1, np.int64),
        aligned_zeros(MAX_WIDTHS // LANES + 2, LANES),
        np.zeros((MAX_WIDTHS, CANDIDATE_LENGTH), order="F"),
    )
    return search, solver.allocate_workspace(days)


@inner_kernel
def _edges(search: Search, step: int, vary_k: bool, x: int) -> Vector:
    """F(k·(l + x)) of the batch that begins at this step."""
    if vary_k:
        place = min(max(int(search.widths[0, 0]) + x, -EDGE_DAYS), EDGE_DAYS) + EDGE_DAYS
        return load(_SIDE_BY_SIDE, step // LANES * (2 * EDGE_DAYS + 1) + place)
    reached, level = load(search.widths, step // LANES) + float(x), everywhere(0.0)
    for rise in range(len(_SHARP_RISES)):
        level += _SHARP_RISES[rise] * at_least(reached, everywhere(rise - 2.0))
    return level


@inner_kernel
def _weigh(days: Days, search: Search, first: int, step: int, vary_k: bool) -> int:
    """Weigh the days in eight windows, as `weigh_days` does, but round weights near 0 and 1 to those."""
    margin = REACHES[step if vary_k else SHARPEST]
    reach = (search.widths[0, 0] if vary_k else search.widths[step // LANES, -1]) + margin
    height = _edges(search, step, vary_k, 0)
    deep = search.widths[0 if vary_k else step // LANES, 0] - 0.8 * margin  # where 1 − w < 2·10⁻⁸
    end, per_height, most = first, 1.0 / (height * height), everywhere(0.0)
    while end < len(days.time) and search.distance[search.order[end]] <= reach:
        day = search.order[end]
        is_edge = search.distance[day] > deep
        uncovered = everywhere(1.0 * is_edge)
        for peak in search.peak_times[: len(days.peak) * is_edge]:
            x = abs(days.time[day] - peak)
            if x <= (reach if vary_k else search.distance[day] + 2.0 * margin):
                covered = _edges(search, step, vary_k, x) * _edges(search, step, vary_k, -x)
                uncovered *= 1.0 - covered * per_height
        store(search.weights, end, uncovered)
        end, most = end + 1, most + at_least(uncovered, most) * (uncovered - most)
    is_stretched = at_least(most, everywhere(LEAST_RANGE if end == len(days.time) else math.inf))
    stretch = 1.0 / (is_stretched * most + (1.0 - is_stretched))
    for rank in range(first, end):
        weight = 1.0 - load(search.weights, rank) * stretch
        is_full = at_least(weight, everywhere(FULL_WEIGHT))
        store(search.weights, rank, is_full + (at_least(weight, everywhere(FLOOR)) - is_full) * weight)
    return end


@inner_kernel
def _put_day(days: Days, day: int, work: Workspace, group: int, entries: int, is_new: bool) -> None:
    """Add a day's sums to a group. The intercept's products, which follow a block of others, are 0 within."""
    cell, between, within = cell_at(days.table, days.row[day]), work.between[group], work.within[group]
    work.size[group], work.days[group] = cell.size, 1.0 if is_new else 1.0 + work.days[group]
    for entry in range(entries):
        i, j = solver.LEFT[entry], solver.RIGHT[entry]
        product = cell.size * lane(cell.mean, i) * lane(cell.mean, j)
        between[entry] = product if is_new else product + between[entry]
        if is_new or i != INTERCEPT:
            product = lane(row(cell.within, i), j)
            within[entry] = product if is_new else product + within[entry]
    for entry in range(entries, 2 * solver.ROWS * is_new):
        between[entry] = within[entry] = 0.0


@inner_kernel
def _pool(days: Days, day: int, search: Search, work: Workspace, core: Extent) -> Extent:
    """Add a day of controls, of full weight, to the group of its size."""
    size = mice_on(days, day)
    group = search.group_of_size[int(size)]
    if core.with_mutants <= group < core.groups and work.size[group] == size:
        _put_day(days, day, work, group, solver.CONTROL_ENTRIES, False)
        return core
    search.group_of_size[int(size)] = core.groups
    _put_day(days, day, work, core.groups, solver.CONTROL_ENTRIES, True)
    store(work.weight, core.groups, everywhere(1.0))
    return Extent(core.with_mutants, core.groups + 1)


@inner_kernel
def _count(work: Workspace, groups: int) -> Vector:
    """Note each window's mice and days, and give its number of days with part of the full weight."""
    mice = days = partial = everywhere(0.0)
    for group in range(groups):
        weight = load(work.weight, group)
        inside = work.days[group] * at_least(weight, everywhere(FLOOR))
        mice, days = mice + work.size[group] * inside, days + inside
        partial += inside * (1.0 - at_least(weight, everywhere(1.0)))
    store(work.state, solver.MICE, mice)
    store(work.state, solver.DAYS, days)
    return partial


@inner_kernel
def _moments(work: Workspace, extent: Extent) -> tuple[Vector, Vector, Vector, Vector]:
    """The unweighted mean and variance of the residuals, then of the fitted values.

    A day's predicted effect leaves the share h of its mean residual.
    """
    matrices, gamma, mice = work.matrices, load(work.state, solver.GAMMA), load(work.state, solver.MICE)
    once, twice, raw_sum, raw_squares = solver.FALL, solver.BEND, everywhere(0.0), everywhere(0.0)
    for group in range(extent.groups):
        weight = load(work.weight, group)
        inside = at_least(weight, everywhere(FLOOR))
        kept = inside / (1.0 + gamma * weight * work.size[group])
        store(work.kept, group, inside)
        store(work.falling, group, kept)
        store(work.bending, group, kept * kept)
        raw_sum += work.between[group, solver.PLACE[INTERCEPT, RESPONSE]] * inside
        raw_squares += work.between[group, solver.PLACE[RESPONSE, RESPONSE]] * inside
    sum_groups(work.within, work.kept, extent, matrices, -1, solver.WITHIN)
    sum_groups(work.between, work.falling, extent, matrices, solver.WITHIN, once)
    sum_groups(work.between, work.bending, extent, matrices, solver.WITHIN, twice)
    raw_squares += load(matrices, solver.WITHIN + solver.PLACE[RESPONSE, RESPONSE])
    residual_sum = row_times(matrices, once, INTERCEPT, solver.RESIDUAL)
    residual_squares = solver.quadratic_form(matrices, twice, solver.RESIDUAL)
    fitted_sum = raw_sum - residual_sum
    cross = row_times(matrices, once, RESPONSE, solver.RESIDUAL)
    fitted_squares = raw_squares - 2.0 * cross + residual_squares
    return (
        residual_sum / mice,
        (residual_squares - residual_sum * residual_sum / mice) / (mice - 1.0),
        fitted_sum / mice,
        (fitted_squares - fitted_sum * fitted_sum / mice) / (mice - 1.0),
    )


@inner_kernel
def fit_candidates(days: Days, search: Search, work: Workspace, terms: int, steps: int, vary_k: bool) -> int:
    """Fit so many widths at the sharpest k, or the first at each k, ascending. Returns the number fitted."""
    core = Extent(0, 0)
    for day in days.peak:
        if mice_on(days, day) > 1:
            _put_day(days, day, work, core.groups, solver.ENTRIES, True)
            store(work.weight, core.groups, everywhere(1.0))
            core = Extent(core.groups + 1, core.groups + 1)
    pooled, gamma, count = len(days.peak), FIRST_GAMMA, 0
    last_whole = -1.0  # the last candidate's mice, if it had no edge days
    for step in range(0, steps, LANES):
        end = _weigh(days, search, pooled, step, vary_k)
        while pooled < end and total(load(search.weights, pooled)) == LANES:
            if mice_on(days, search.order[pooled]) > 1:
                core = _pool(days, search.order[pooled], search, work, core)
            pooled += 1
        groups = core.groups
        for rank in range(pooled, end):
            if mice_on(days, search.order[rank]) > 1 and total(load(search.weights, rank)) > 0.0:
                _put_day(days, search.order[rank], work, groups, solver.CONTROL_ENTRIES, True)
                store(work.weight, groups, load(search.weights, rank))
                groups += 1
        extent, partial = Extent(core.with_mutants, groups), _count(work, groups)
        solver.fit_lanes(work, extent, terms, gamma, SEARCH_TOLERANCE)
        moments = _moments(work, extent)

        for index in range(min(LANES, steps - step)):
            candidate, mice = search.candidates[count], work.state[solver.MICE, index]
            if mice == last_whole and not lane(partial, index):  # the same fit, which must tie exactly
                for field in range(CANDIDATE_LENGTH):
                    candidate[field] = search.candidates[count - 1, field]
            elif work.state[solver.IS_SOUND, index]:
                candidate[MICE], gamma = mice, work.state[solver.GAMMA, index]
                candidate[RESIDUALS] = lane(moments[0], index)
                candidate[RESIDUALS + 1] = lane(moments[1], index)
                candidate[FITTED], candidate[FITTED + 1] = lane(moments[2], index), lane(moments[3], index)
                last_whole = -1.0 if lane(partial, index) else mice
            else:
                continue
            candidate[STEP], count = step + index, count + 1
    return count
