"""Fisher's exact test of genotype against any number of categories.

Given the margins, a table with x mutants among a category's c mice has a probability proportional to
Π C(c, x). The p-value sums the tables that are no likelier than the observed one. As in Mehta and Patel's
network algorithm, tables are built a category at a time, and a partial table is settled as soon as all its
completions fall on one side.
"""

import math

import numpy as np

from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.compiled import kernel

_TIE = 1e-7  # tables this close in log probability are equally likely, as in R
# Bounds the work on tables with many mutants in many well-filled categories, whose number is astronomical.
_WORK_PER_CATEGORY = 1 << 26
_FEWEST_KEPT = 64


@kernel
def fisher_p(mutants: Integers, controls: Integers) -> float:
    """The two-sided p-value, from each genotype's count in each category."""
    size = mutants.sum()
    ways, observed = _log_ways(mutants, controls)
    least, most, total = _completions(ways)
    limit = max(_FEWEST_KEPT, _WORK_PER_CATEGORY // (size + 1) ** 2)
    # Partial tables with j mutants still to place are those from start[j] to start[j + 1]. Each has its log
    # number of ways so far and, as its mass, the probability of all its completions.
    past, mass, start = np.zeros(1), np.ones(1), np.zeros(size + 2, np.int64)
    start[size + 1] = 1
    p = 0.0
    for c in range(len(ways) - 1):
        settled, past, mass, start = _extend(
            past, mass, start, ways[c], total[c], total[c + 1], least[c + 1], most[c + 1], observed, limit
        )
        p += settled
    return min(p, 1.0) if len(ways) > 1 else 1.0


@kernel
def _log_ways(mutants: Integers, controls: Integers) -> tuple[Floats, float]:
    """log C(c, x) for each category in use, smallest first, and its sum for the observed table."""
    size, mice = mutants.sum(), mutants + controls
    ways = np.full((np.count_nonzero(mice), size + 1), -np.inf)
    observed = 0.0
    for row in range(len(ways) - 1, -1, -1):
        c = mice.argmax()
        ways[row, 0] = 0.0
        for x in range(min(size, mice[c])):
            ways[row, x + 1] = ways[row, x] + math.log((mice[c] - x) / (x + 1))
        observed += ways[row, mutants[c]]
        mice[c] = 0
    return ways, observed + _TIE


@kernel
def _completions(ways: Floats) -> tuple[Floats, Floats, Floats]:
    """The least, greatest and summed ways, as logs, to place j mutants in the categories from c on."""
    least, most, total = ways.copy(), ways.copy(), ways.copy()
    for c in range(len(ways) - 2, -1, -1):
        for j in range(ways.shape[1]):
            low, high, summed = np.inf, -np.inf, 0.0
            for x in range(j + 1):
                if ways[c, x] + most[c + 1, j - x] > -np.inf:
                    low = min(low, ways[c, x] + least[c + 1, j - x])
                    high = max(high, ways[c, x] + most[c + 1, j - x])
            for x in range(j + 1):
                summed += math.exp(ways[c, x] + total[c + 1, j - x] - high)
            least[c, j], most[c, j] = low, high
            total[c, j] = high + math.log(summed) if high > -np.inf else high
    return least, most, total


@kernel
def _extend(
    past: Floats,
    mass: Floats,
    start: Integers,
    ways: Floats,
    total_before: Floats,
    total: Floats,
    least: Floats,
    most: Floats,
    observed: float,
    limit: int,
) -> tuple[float, Floats, Floats, Integers]:
    """Fill one more category. Gives the mass now known to count, and the partial tables still open."""
    room = len(past) + min(len(past), limit) * len(ways)
    new_past, new_mass, new_start = np.empty(room), np.empty(room), np.zeros_like(start)
    settled, end = 0.0, 0
    for left in range(len(ways)):
        for before in range(left, len(ways)):
            added = ways[before - left]
            if start[before] == start[before + 1] or added + total[left] == -np.inf:
                continue
            share = math.exp(added + total[left] - total_before[before])
            for i in range(start[before], start[before + 1]):
                if past[i] + added + most[left] <= observed:
                    settled += mass[i] * share
                elif past[i] + added + least[left] <= observed:
                    new_past[end], new_mass[end] = past[i] + added, mass[i] * share
                    end += 1
        first = new_start[left]
        if end - first > limit:
            end = first + _merge(new_past[first:end], new_mass[first:end], limit)
        new_start[left + 1] = end
    return settled, new_past[:end], new_mass[:end], new_start


@kernel
def _merge(past: Floats, mass: Floats, limit: int) -> int:
    """Merge, in place, the partial tables that are most alike, so that at most `limit` remain."""
    low = past.min()
    step = max((past.max() - low) / (limit - 1), _TIE)
    moment, merged = np.zeros(limit), np.zeros(limit)
    for i in range(len(past)):
        group = int((past[i] - low) / step)
        moment[group] += mass[i] * past[i]
        merged[group] += mass[i]
    kept = 0
    for group in range(limit):
        if merged[group] > 0:
            past[kept], mass[kept] = moment[group] / merged[group], merged[group]
            kept += 1
    return kept
