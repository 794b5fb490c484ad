"""Fit the full model in each candidate window, eight windows at a time.

Windows are visited so that the days of full weight only grow. Those are pooled once, and each batch of eight
adds just the days on its windows' edges and starts from the γ of the batch before.
"""

from typing import NamedTuple

import numpy as np

from kompute_dask.jit.compiled import INDEX, inner_kernel
from kompute_dask.jit.lanes import (
    LANES,
    Vector,
    add_scaled,
    any_lane,
    at_least,
    everywhere,
    load,
    load_run,
    store,
)
from kompute_dask.stats.comparisons import Floats
from kompute_dask.stats.impc.ranking import Ranking, allocate_ranking
from kompute_dask.stats.impc.selection import FIRST_GAMMA
from kompute_dask.stats.impc.window import CURVES, EDGE_DAYS, FLOOR, LEAST_RANGE, REACHES, SHARPEST
from kompute_dask.stats.impc.window_score import CANDIDATE_LENGTH, MICE, RESIDUALS, STEP
from kompute_dask.stats.lmm import simd_solver as solver
from kompute_dask.stats.lmm.days import Days, pack_cell
from kompute_dask.stats.lmm.packed import LEFT, OF_MUTANTS, RIGHT, pool_day, put_group
from kompute_dask.stats.lmm.simd_solver import Extent, Workspace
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
    """Preallocated buffers for the window search."""

    ranked: Ranking
    weight: Floats  # by rank, in the chosen window
    uncovered: Floats  # by rank and lane
    widths: Floats
    candidates: Floats  # by field and candidate


def allocate_search(days: int) -> Search:
    room = MAX_WIDTHS + LANES
    return Search(
        allocate_ranking(days),
        np.zeros(days),
        aligned_zeros(days, LANES),
        aligned_zeros(room),
        np.zeros((CANDIDATE_LENGTH, room)),
    )


@inner_kernel
def _sharp_edges(x: Vector) -> Vector:
    """F(k·x) at the sharpest k."""
    level = everywhere(0.0)
    for rise in range(len(_SHARP_RISES)):
        level = add_scaled(level, _SHARP_RISES[rise], at_least(x, everywhere(rise - 2.0)))
    return level


@inner_kernel
def _uncover_by_width(search: Search, peaks: int, first: int, step: int) -> int:
    """1 − w in the eight widths from this step on, for the ranks from `first` to that returned."""
    ranked, widths, margin = search.ranked, load_run(search.widths, step), REACHES[SHARPEST]
    height, end = _sharp_edges(widths), INDEX(first)
    per_height, reach = 1.0 / (height * height), int(search.widths[step + LANES - 1] + margin)
    while ranked.distance[end] <= reach:
        x = ranked.distance[end]
        uncovered = 1.0 - _sharp_edges(widths - float(x)) * per_height
        # Nearly always, only the near edge of the nearest peak's window counts.
        if ranked.runner_up[end] <= x + 2.0 * margin or x + search.widths[step] <= margin:
            uncovered = everywhere(1.0)
            for peak in range(peaks):
                gap = float(abs(ranked.time[end] - ranked.time[peak]))
                if gap <= x + 2.0 * margin:
                    uncovered *= 1.0 - _sharp_edges(widths + gap) * _sharp_edges(widths - gap) * per_height
        store(search.uncovered, end, uncovered)
        end = INDEX(end + 1)
    return int(end)


@inner_kernel
def _uncover_by_sharpness(search: Search, peaks: int, first: int, step: int) -> int:
    """Likewise in eight sharpnesses, at the first width."""
    ranked, width, middle = (
        search.ranked,
        int(search.widths[0]),
        step // LANES * (2 * EDGE_DAYS + 1) + EDGE_DAYS,
    )
    height, end = load(_SIDE_BY_SIDE, middle + min(width, EDGE_DAYS)), INDEX(first)
    per_height, reach = 1.0 / (height * height), int(width + REACHES[step])
    while ranked.distance[end] <= reach:
        uncovered = everywhere(1.0)
        for peak in range(peaks):
            x = abs(ranked.time[end] - ranked.time[peak])
            near = load(_SIDE_BY_SIDE, middle + min(max(width - x, -EDGE_DAYS), EDGE_DAYS))
            uncovered *= 1.0 - load(_SIDE_BY_SIDE, middle + min(width + x, EDGE_DAYS)) * near * per_height
        store(search.uncovered, end, uncovered)
        end = INDEX(end + 1)
    return int(end)


@inner_kernel
def _stretch(uncovered: Floats, first: int, end: int) -> Vector:
    """What takes the least weight to 0, as in `rescaled_weight`, in windows that reach every day."""
    most = everywhere(0.0)
    for rank in range(first, end):
        most += at_least(load(uncovered, rank), most) * (load(uncovered, rank) - most)
    is_stretched = at_least(most, everywhere(LEAST_RANGE))
    return 1.0 / (is_stretched * most + (1.0 - is_stretched))


@inner_kernel
def _put_peaks(days: Days, work: Workspace) -> int:
    """Pool the peaks by size. Like any other day, one with a single mouse stays out of the search."""
    pool, state, groups = work.pool, work.state, 0
    for at in range(OF_MUTANTS, len(LEFT)):
        store(state, solver.MUTANTS_WITHIN + at, everywhere(0.0))
    for day in days.peak:
        row = days.row[day]
        if days.table.size[row] > 1:
            pack_cell(days.table, row, pool.sums[groups])
            groups = pool_day(pool, 0, groups, pool.sums[groups])
            for at in range(OF_MUTANTS, len(LEFT)):
                within = days.table.within[row, LEFT[at], RIGHT[at]]
                store(state, solver.MUTANTS_WITHIN + at, load(state, solver.MUTANTS_WITHIN + at) + within)
    return groups


@inner_kernel
def _group_days(
    days: Days, search: Search, work: Workspace, last: Extent, pooled: int, step: int, vary_k: bool
) -> tuple[Extent, int]:
    """Weigh the days from rank `pooled` on, as `weigh_days` does, but round weights near 0 and 1 to those.

    The last batch's groups of full weight stay. Gives the new groups, and the rank at which those now end.
    """
    ranked, packed, peaks, full = search.ranked, days.table.packed, len(days.peak), last.of_full_weight
    deep = (
        search.widths[0 if vary_k else step] - 0.8 * REACHES[step if vary_k else SHARPEST]
    )  # 1 − w < 2·10⁻⁸
    while ranked.distance[INDEX(pooled)] <= deep:
        if ranked.mice[INDEX(pooled)] > 1:
            full = pool_day(work.pool, last.with_mutants, full, packed[ranked.row[INDEX(pooled)]])
        pooled += 1
    if vary_k:
        end = _uncover_by_sharpness(search, peaks, pooled, step)
    else:
        end = _uncover_by_width(search, peaks, pooled, step)
    stretch = _stretch(search.uncovered, pooled, end) if end == len(days.time) else everywhere(1.0)
    groups = full
    for rank in range(INDEX(pooled), INDEX(end)):
        weight = 1.0 - load(search.uncovered, rank) * stretch
        is_full, day = at_least(weight, everywhere(FULL_WEIGHT)), packed[ranked.row[rank]]
        if rank == pooled and not any_lane(1.0 - is_full):
            if ranked.mice[rank] > 1:
                groups = full = pool_day(work.pool, last.with_mutants, full, day)
            pooled += 1
        else:
            weight = is_full + (at_least(weight, everywhere(FLOOR)) - is_full) * weight
            put_group(work.pool, groups, day)
            store(work.weight, groups, weight)
            groups += (ranked.mice[rank] > 1) & any_lane(weight)
    for group in range(last.of_full_weight if step else 0, full):
        store(work.weight, group, everywhere(1.0))
    return Extent(last.with_mutants, full, groups), pooled


@inner_kernel
def fit_candidates(days: Days, search: Search, work: Workspace, terms: int, steps: int, vary_k: bool) -> int:
    """Fit so many widths at the sharpest k, or the first at each k, ascending. Returns the number fitted."""
    state, candidates, with_mutants = work.state, search.candidates, _put_peaks(days, work)
    extent = Extent(with_mutants, with_mutants, with_mutants)
    pooled, gamma, count = len(days.peak), FIRST_GAMMA, 0
    last_whole = -1.0  # the last candidate's mice, if it had no edge days
    for step in range(0, steps, LANES):
        extent, pooled = _group_days(days, search, work, extent, pooled, step, vary_k)
        solver.fit_lanes(work, extent, terms, gamma, SEARCH_TOLERANCE)
        for index in range(min(LANES, steps - step)):
            mice, is_whole, at = (
                state[solver.MICE, index],
                not state[solver.PARTIAL_DAYS, index],
                INDEX(count),
            )
            if is_whole and mice == last_whole:  # the same fit, which must tie exactly
                for field in range(STEP):
                    candidates[field, at] = candidates[field, at - 1]
            elif state[solver.IS_SOUND, index]:
                candidates[MICE, at], gamma = mice, state[solver.GAMMA, index]
                for moment in range(4):
                    candidates[RESIDUALS + moment, at] = state[solver.MOMENTS + moment, index]
                last_whole = mice if is_whole else -1.0
            else:
                continue
            candidates[STEP, at], count = step + index, count + 1
    return count
