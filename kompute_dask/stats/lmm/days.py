"""Sum the mice by day: the controls once, and for each comparison only the days that it changes."""

from typing import NamedTuple

import numpy as np

from kompute_dask.jit.compiled import inner_kernel, kernel
from kompute_dask.jit.lanes import LANES, ROWS, load, store
from kompute_dask.stats.comparisons import Comparisons, Floats, Integers, Mice
from kompute_dask.stats.lmm.design import Cell, design_row, empty_cell, grown, merged
from kompute_dask.stats.lmm.packed import OF_MUTANTS, pack
from kompute_dask.stats.lmm.solver import aligned_zeros

# A day that a comparison changes takes three rows of the table, at these offsets.
ALL_MICE, CONTROLS_ONLY, MUTANTS_ONLY = range(3)
NEVER = np.iinfo(np.int64).max


class CellTable(NamedTuple):
    size: Floats
    mean: Floats
    within: Floats
    packed: Floats  # the part that controls have


class ControlDays(NamedTuple):
    """The controls of day ``time[d]`` are those from ``start[d]`` to ``start[d + 1]``."""

    time: Integers
    start: Integers


class Days(NamedTuple):
    """The days of one comparison, ascending, and the row of each in the table."""

    table: CellTable
    time: Integers
    row: Integers
    peak: Integers  # which of these days have mutants


def allocate_table(rows: int) -> CellTable:
    shapes = ((), (LANES,), (ROWS, LANES), (OF_MUTANTS,))
    return CellTable(*(aligned_zeros(rows, *shape) for shape in shapes))


def allocate(controls: Mice, comparisons: Comparisons) -> tuple[ControlDays, Days]:
    """Allocate buffers that fit any of the comparisons, with the controls' sums in the table's first rows."""
    time, first = np.unique(controls.day, return_index=True)
    shared = ControlDays(time, np.append(first, len(controls.day)))
    mutants = int(np.diff(comparisons.start).max())
    peaks = min(mutants, len(np.unique(comparisons.mutants.day)))
    changed = peaks + min(int(np.diff(comparisons.left_out_start).max()), len(shared.time))
    rows, days = len(shared.time) + 3 * changed, len(shared.time) + peaks
    table = allocate_table(rows)
    _sum_controls(controls, shared, table)
    buffers = Days(table, np.zeros(days, np.int64), np.zeros(days, np.int64), np.zeros(peaks, np.int64))
    return shared, buffers


@inner_kernel
def cell_at(table: CellTable, index: int) -> Cell:
    return Cell(table.size[index], load(table.mean, index), load(table.within, index))


@inner_kernel
def put_cell(table: CellTable, index: int, cell: Cell) -> None:
    table.size[index] = cell.size
    store(table.mean, index, cell.mean)
    store(table.within, index, cell.within)


@inner_kernel
def pack_cell(table: CellTable, index: int, row: Floats) -> None:
    pack(table.size[index], table.mean[index], table.within[index], row)


@inner_kernel
def _with_mouse(cell: Cell, mice: Mice, mouse: int, genotype: float) -> Cell:
    return grown(cell, 1.0, design_row(genotype, mice.sex[mouse], mice.weight[mouse], mice.value[mouse]))


@kernel
def _sum_controls(controls: Mice, shared: ControlDays, table: CellTable) -> None:
    for day in range(len(shared.time)):
        cell = empty_cell()
        for mouse in range(shared.start[day], shared.start[day + 1]):
            cell = _with_mouse(cell, controls, mouse, 0.0)
        put_cell(table, day, cell)
        pack_cell(table, day, table.packed[day])


@inner_kernel
def merge_line(
    controls: Mice, shared: ControlDays, comparisons: Comparisons, index: int, buffers: Days
) -> tuple[int, int]:
    """Merge a comparison's mutants into the controls' days. Returns the numbers of days and of peaks."""
    mutants, left_out = comparisons.mutants, comparisons.left_out
    mutant, last_mutant = comparisons.start[index], comparisons.start[index + 1]
    skip, last_skip = comparisons.left_out_start[index], comparisons.left_out_start[index + 1]
    day = days = peaks = 0
    free_row = len(shared.time)
    while day < len(shared.time) or mutant < last_mutant:
        control_time = shared.time[day] if day < len(shared.time) else NEVER
        mutant_time = mutants.day[mutant] if mutant < last_mutant else NEVER
        buffers.time[days] = time = min(control_time, mutant_time)
        if time < mutant_time and (skip == last_skip or left_out[skip] >= shared.start[day + 1]):
            buffers.row[days] = day
            day, days = day + 1, days + 1
            continue

        kept, line = empty_cell(), empty_cell()
        if time == control_time:
            for mouse in range(shared.start[day], shared.start[day + 1]):
                if skip < last_skip and left_out[skip] == mouse:
                    skip += 1
                else:
                    kept = _with_mouse(kept, controls, mouse, 0.0)
            day += 1
        while mutant < last_mutant and mutants.day[mutant] == time:
            line = _with_mouse(line, mutants, mutant, 1.0)
            mutant += 1
        if line.size > 0:
            buffers.peak[peaks] = days
            peaks += 1
        if kept.size + line.size > 0:
            put_cell(buffers.table, free_row + ALL_MICE, merged(kept, line, 1.0))
            put_cell(buffers.table, free_row + CONTROLS_ONLY, kept)
            put_cell(buffers.table, free_row + MUTANTS_ONLY, line)
            if line.size == 0:
                pack_cell(buffers.table, free_row, buffers.table.packed[free_row])
            buffers.row[days] = free_row
            free_row, days = free_row + 3, days + 1
    return days, peaks


@kernel
def first_days(buffers: Days, days: int, peaks: int) -> Days:
    return Days(buffers.table, buffers.time[:days], buffers.row[:days], buffers.peak[:peaks])


@inner_kernel
def mice_on(days: Days, day: int) -> float:
    return days.table.size[days.row[day]]


@inner_kernel
def mutant_count(days: Days) -> float:
    count = 0.0
    for day in days.peak:
        count += days.table.size[days.row[day] + MUTANTS_ONLY]
    return count
