"""Pack the sums of days into short rows, and pool the days that are equal in size.

A symmetric matrix has 21 entries, and that of controls only 10. A packed row holds those 10 of B, then the 6
of W that are not 0, and for a day with mutants the other 11 of B. Entries with body weight follow the others,
so that a model without it can skip them.
"""

from typing import NamedTuple

import numpy as np

from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.jit.lanes import LANES, ROWS, load, load_run, store, store_run, zero_matrix
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.lmm.design import GENOTYPE, INTERACTION, INTERCEPT, WEIGHT
from kompute_dask.stats.lmm.solver import Groups, Problem, aligned_zeros

PAIRS = sorted(
    ((i, j) for i in range(ROWS) for j in range(i, ROWS)),
    key=lambda pair: (GENOTYPE in pair or INTERACTION in pair, WEIGHT in pair),
)
CONTROL_ENTRIES = 10
WITHIN_PAIRS = [pair for pair in PAIRS[:CONTROL_ENTRIES] if INTERCEPT not in pair]
# Where the parts of a row begin.
OF_WEIGHT, OF_WITHIN, OF_MUTANTS, PACKED = ROWS, CONTROL_ENTRIES, 2 * LANES, 4 * LANES
_PAIR_AT = PAIRS[:CONTROL_ENTRIES] + WITHIN_PAIRS + PAIRS[CONTROL_ENTRIES:]
LEFT, RIGHT = (np.array(side, np.uint8) for side in zip(*_PAIR_AT, strict=True))
PLACE = {pair: _PAIR_AT.index(pair) for pair in PAIRS}  # of each entry of B


class Pool(NamedTuple):
    """Preallocated buffers for groups of days."""

    size: Floats  # the mice on each of a group's days
    days: Floats
    sums: Floats  # packed
    of_size: Integers  # where days with so many mice were last pooled


def allocate_pool(days: int, largest_day: int) -> Pool:
    return Pool(
        np.zeros(days), np.zeros(days), aligned_zeros(days, PACKED), np.zeros(largest_day + 1, np.uint64)
    )


@inner_kernel
def pack(size: float, mean: Floats, within: Floats, row: Floats) -> None:
    """Fill a row, as far as it goes, with a day's sums."""
    for at in range(min(len(row), len(LEFT))):
        i, j = LEFT[at], RIGHT[at]
        row[at] = within[i, j] if OF_WITHIN <= at < OF_MUTANTS else size * mean[i] * mean[j]


@inner_kernel
def put_group(pool: Pool, group: int, day: Floats) -> None:
    """Begin a group with a packed day of controls, whose first entry is its size."""
    at = np.uint64(group)
    pool.size[at], pool.days[at] = day[0], 1.0
    for part in (0, LANES):
        store_run(pool.sums[at], part, load_run(day, part))


@inner_kernel
def pool_day(pool: Pool, first: int, groups: int, day: Floats) -> int:
    """Add a day to the group of its size, from `first` on, or begin one. Gives the new count.

    A day with mutants must be packed where its own group would be.
    """
    group = pool.of_size[np.uint64(day[0])]
    if first <= np.int64(group) < groups and pool.size[group] == day[0]:
        pool.days[group] += 1.0
        for part in range(0, PACKED, LANES):
            if part < OF_MUTANTS or len(day) == PACKED:
                store_run(pool.sums[group], part, load_run(pool.sums[group], part) + load_run(day, part))
        return groups
    pool.of_size[np.uint64(day[0])] = groups
    put_group(pool, groups, day)
    return groups + 1


@inner_kernel
def unpacked(pool: Pool, count: int, groups: Groups) -> Problem:
    """The first groups of a pool of controls, as a problem for the solver."""
    days = mice = 0.0
    for group in range(count + 1):
        store(groups.between, group, zero_matrix())
    within = groups.between[count]  # which no group uses yet
    for group in range(count):
        groups.size[group], groups.days[group] = pool.size[group], pool.days[group]
        days, mice = days + pool.days[group], mice + pool.sums[group, 0]
        for at in range(OF_WITHIN):
            i, j = LEFT[at], RIGHT[at]
            groups.between[group, i, j] = groups.between[group, j, i] = pool.sums[group, at]
        for at in range(OF_WITHIN, OF_MUTANTS):
            i, j = LEFT[at], RIGHT[at]
            within[i, j] = within[j, i] = within[i, j] + pool.sums[group, at]
    return Problem(count, days, mice, load(groups.between, count))
