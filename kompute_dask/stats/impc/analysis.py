"""Run the IMPC's standard and soft-windowed analyses of many comparisons, in one compiled loop."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kompute_dask.jit.compiled import INDEX, inner_kernel, kernel
from kompute_dask.stats.comparisons import Comparisons, Floats, Mice
from kompute_dask.stats.impc.selection import REPORT_LENGTH, select_and_report
from kompute_dask.stats.impc.window import FLOOR, SHARPNESSES
from kompute_dask.stats.impc.window_fits import Search, allocate_search
from kompute_dask.stats.impc.window_search import find_windows, weigh_days
from kompute_dask.stats.lmm.days import ControlDays, Days, allocate, cell_at, first_days, merge_line
from kompute_dask.stats.lmm.packed import Pool, pool_day, unpacked
from kompute_dask.stats.lmm.simd_solver import Workspace, allocate_workspace
from kompute_dask.stats.lmm.solver import Groups, Problem, allocate_groups, with_day

WINDOW_L, WINDOW_K = REPORT_LENGTH, REPORT_LENGTH + 1

# Pooling days this close to weight 1 moves no reported figure by more than that.
_FULL_WEIGHT = 1 - 1e-10


def impc_reports(
    controls: Mice, comparisons: Comparisons, terms: int, windowed: Sequence[bool], also_published: bool
) -> Floats:
    """For each analysis, a row per comparison, laid out as `selection` reports and followed by the window.

    `also_published` adds a last analysis, with the IMPC's own window. It is NaN where that is the same.
    """
    shared, buffers = allocate(controls, comparisons)
    reports = np.full((len(windowed) + also_published, len(comparisons.start) - 1, REPORT_LENGTH + 2), np.nan)
    days = len(buffers.time)
    groups, search = allocate_groups(days), allocate_search(days)
    work = allocate_workspace(days, int(np.diff(shared.start).max() + np.diff(comparisons.start).max()))
    _analyse_each(
        controls, shared, comparisons, terms, np.array(windowed), buffers, groups, search, work, reports
    )
    return reports


@inner_kernel
def _control_days(days: Days, pool: Pool, groups: Groups) -> Problem:
    """Pool the days without mutants, unweighted, into a problem for the solver."""
    count = first = 0
    for peak in range(len(days.peak) + 1):
        end = days.peak[peak] if peak < len(days.peak) else len(days.time)
        for day in range(INDEX(first), INDEX(end)):
            count = pool_day(pool, 0, count, days.table.packed[INDEX(days.row[day])])
        first = end + 1
    return unpacked(pool, count, groups)


@inner_kernel
def _weighted_control_days(days: Days, pool: Pool, groups: Groups, search: Search, end: int) -> Problem:
    """Pool the same days with their weights, down to `FLOOR`."""
    count, row = 0, search.ranked.row
    for rank in range(INDEX(len(days.peak)), INDEX(end)):
        if search.weight[rank] >= _FULL_WEIGHT:
            count = pool_day(pool, 0, count, days.table.packed[row[rank]])
    problem = unpacked(pool, count, groups)
    for rank in range(len(days.peak), end):
        if FLOOR < search.weight[rank] < _FULL_WEIGHT:
            day = cell_at(days.table, row[rank])
            problem = with_day(problem, groups, day, day.size, search.weight[rank])
    return problem


@inner_kernel
def _weight_variance(days: Days, search: Search, end: int) -> float:
    """The variance of the weights over mice."""
    mice = shortfall = squares = 0.0
    for rank in range(len(days.time)):
        count, short = search.ranked.mice[rank], 1.0 - search.weight[rank] if rank < end else 1.0
        mice, shortfall, squares = mice + count, shortfall + count * short, squares + count * short * short
    return (squares - shortfall * shortfall / mice) / (mice - 1.0)


@inner_kernel
def _analyse_one(
    days: Days,
    terms: int,
    width: int,
    sharpness: int,
    pool: Pool,
    groups: Groups,
    search: Search,
    report: Floats,
) -> None:
    """A width of 0 gives the standard analysis."""
    weighted, windowed, end = False, width > 0, 0
    if windowed:
        report[WINDOW_L], report[WINDOW_K] = width, SHARPNESSES[sharpness]
        end = weigh_days(days, search, width, sharpness)
        weighted = _weight_variance(days, search, end) >= FLOOR
    other_days = (
        _weighted_control_days(days, pool, groups, search, end)
        if weighted
        else _control_days(days, pool, groups)
    )
    # Where the window holds everything, the IMPC falls back on the standard model with all of its terms.
    select_and_report(other_days, groups, days, terms, not weighted, weighted or not windowed, report)


@kernel
def _analyse_each(
    controls: Mice,
    shared: ControlDays,
    comparisons: Comparisons,
    terms: int,
    windowed: NDArray[np.bool_],
    buffers: Days,
    groups: Groups,
    search: Search,
    work: Workspace,
    reports: Floats,
) -> None:
    for index in range(reports.shape[1]):
        day_count, peak_count = merge_line(controls, shared, comparisons, index, buffers)
        days = first_days(buffers, day_count, peak_count)
        windows = (0, 0, 0, 0)
        for analysis in range(len(reports)):
            is_published = analysis == len(windowed)
            if not is_published and windowed[analysis]:
                windows = find_windows(days, search, work, terms, len(reports) > len(windowed))
            width, sharpness = (windows[2], windows[3]) if is_published else (windows[0], windows[1])
            if not is_published or width != windows[0] or sharpness != windows[1]:
                _analyse_one(
                    days, terms, width, sharpness, work.pool, groups, search, reports[analysis, index]
                )
