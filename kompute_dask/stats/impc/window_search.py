"""Search for a line's soft window: first its half-width l, then its sharpness k."""

import math

from kompute_dask.jit.compiled import INDEX, inner_kernel
from kompute_dask.jit.lanes import LANES
from kompute_dask.stats.comparisons import Floats
from kompute_dask.stats.impc.ranking import rank_days
from kompute_dask.stats.impc.window import CURVES, REACHES, SHARPEST, SHARPNESSES, rescaled_weight, uncovered
from kompute_dask.stats.impc.window_fits import MAX_WIDTHS, Search, fit_candidates
from kompute_dask.stats.impc.window_score import CANDIDATE_LENGTH, STEP, winner
from kompute_dask.stats.lmm.days import Days, mutant_count
from kompute_dask.stats.lmm.design import WITH_SEX
from kompute_dask.stats.lmm.simd_solver import Workspace

MICE_PER_PEAK_AND_SEX = 35


@inner_kernel
def weigh_days(days: Days, search: Search, width: int, sharpness: int) -> int:
    """Weigh the days. Returns the rank from which they all have no weight."""
    ranked, curve, reach = search.ranked, CURVES[sharpness], width + REACHES[sharpness]
    end, most_uncovered = 0, 0.0
    while ranked.distance[end] <= reach:
        # So far inside, the edge's curve is 1 to rounding.
        is_deep = (width - ranked.distance[end]) * SHARPNESSES[sharpness] > 40.0
        share = 0.0 if is_deep else uncovered(ranked.time[end], ranked.time[: len(days.peak)], width, curve)
        search.weight[end], most_uncovered, end = share, max(most_uncovered, share), end + 1
    if end < len(days.time):
        most_uncovered = 1.0
    for rank in range(end):
        search.weight[rank] = rescaled_weight(search.weight[rank], most_uncovered)
    return end


@inner_kernel
def _least_mice(days: Days, search: Search, terms: int) -> float:
    """The mice that a window must hold: the mutants, and so many more for each peak."""
    mice, mutants, peaks = 0.0, mutant_count(days), len(days.peak)
    for rank in range(len(days.time)):
        mice += search.ranked.mice[rank]
    if peaks > 1:
        per_peak = MICE_PER_PEAK_AND_SEX * (2.0 if terms & WITH_SEX else 1.0)
    else:
        per_peak = max(math.pi * math.sqrt(mice), MICE_PER_PEAK_AND_SEX)
    return min(math.ceil(min(mice, max(mutants, peaks * per_peak))) + mutants, mice)


@inner_kernel
def _list_widths(days: Days, search: Search, least_mice: float) -> tuple[int, int]:
    """List those whole numbers of a geometric grid that could win. Gives their count, and its last."""
    first, last = days.time[0], days.time[-1]
    widest = max(days.time[days.peak[-1]] - first, last - days.time[days.peak[0]], 1)
    steps = max(min(MAX_WIDTHS, last - first), 1)
    distance, widths = search.ranked.distance, search.widths
    rank, mice = 0, search.ranked.mice[0]
    while mice < least_mice:
        rank += 1
        mice += search.ranked.mice[rank]
    previous = distance[rank] - 2  # at the sharpest k, a window ends one day past l

    growth = math.log(widest) / max(steps - 1, 1)
    skipped = min(int(math.log(max(previous, 1)) / growth), steps) if growth else 0
    exact, factor, count = math.exp(skipped * growth), math.exp(growth), 0
    for _ in range(skipped, steps):
        width = int(exact + 0.5)
        exact *= factor
        if width > previous:
            # Two steps without a branch, which would be guessed wrongly, are mostly enough.
            rank += distance[INDEX(rank)] < previous
            rank += distance[INDEX(rank)] < previous
            while distance[INDEX(rank)] < previous:
                rank += 1
            # A window that holds just what the next one does cannot differ most from it.
            count -= (count > 0) & (rank < len(days.time)) & (distance[INDEX(rank)] > width + 1)
            widths[INDEX(count)], previous, count = width, width, count + 1
    for spare in range(count, count + LANES):
        widths[spare] = max(previous, 1)
    return count, widest


@inner_kernel
def _reverse(candidates: Floats, count: int) -> None:
    for early in range(count // 2):
        one, other = candidates[early], candidates[count - 1 - early]
        for field in range(CANDIDATE_LENGTH):
            one[field], other[field] = other[field], one[field]


@inner_kernel
def _best_width(search: Search, count: int, least_mice: float, widest: int, as_published: bool) -> int:
    best = winner(search.candidates.T, count, least_mice, as_published)
    step = int(search.candidates[STEP, max(best, 0)])
    return int(search.widths[step]) if best >= 0 else widest


@inner_kernel
def find_windows(
    days: Days, search: Search, work: Workspace, terms: int, also_published: bool
) -> tuple[int, int, int, int]:
    """The window's l and the place of its k in `SHARPNESSES`: by the paper's score, and by the IMPC's."""
    rank_days(days, search.ranked)
    least_mice = _least_mice(days, search, terms)
    count, widest = _list_widths(days, search, least_mice)
    count = fit_candidates(days, search, work, terms, count, False)
    width = _best_width(search, count, least_mice, widest, False)
    other_width = _best_width(search, count, least_mice, widest, True) if also_published else width

    candidates, sharpness, other_sharpness = search.candidates.T, SHARPEST, SHARPEST
    for turn in range(1 + also_published):
        if turn == 0 or other_width != width:
            search.widths[0] = other_width if turn else width
            count = fit_candidates(days, search, work, terms, SHARPEST + 1, True)
            _reverse(candidates, count)  # the method compares from the sharpest k down
        best = winner(candidates, count, 0.0, turn == 1)
        other_sharpness = int(candidates[best, STEP]) if best >= 0 else SHARPEST
        sharpness = sharpness if turn else other_sharpness
    return width, sharpness, other_width, other_sharpness
