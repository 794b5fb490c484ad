"""Compute Fisher's exact test of genotype against any number of categories.

Given the margins, a table with x mutants among a category's c mice has a probability proportional to
Π C(c, x). The p-value sums the tables that are no likelier than the observed one. As in Mehta and Patel's
network algorithm, tables are built a category at a time, and a partial table is settled as soon as all its
completions fall on one side.
"""

import math

import numpy as np

from kompute_dask.jit.compiled import inner_kernel, kernel
from kompute_dask.stats.comparisons import Floats, Integers

_TIE = 1e-7  # tables this close in log probability are equally likely, as in R
# Bounds the work on tables with many mutants in many well-filled categories, whose number is astronomical.
_WORK_PER_CATEGORY = 1 << 26
_FEW_CATEGORIES = 12  # With more, the whole table gets less work than one with this many.
_FEWEST_KEPT = 64
_WAYS, _LEAST, _MOST, _TOTAL = range(4)
_PAST, _MASS = range(2)


def fisher_tests(mutants: Integers, controls: Integers) -> Floats:
    """Two-sided p-values, from each genotype's counts. The last axis runs over the categories."""
    mice = (mutants + controls).reshape(-1, mutants.shape[-1])
    order = np.argsort(mice, axis=1, stable=True)
    ordered = [np.take_along_axis(counts, order, axis=1) for counts in (mutants.reshape(mice.shape), mice)]
    p = np.ones(len(mice))
    _sum_tables(ordered[0], ordered[1], ordered[0].sum(axis=1), (mice == 0).sum(axis=1), p)
    return np.minimum(p, 1).reshape(mutants.shape[:-1])


@kernel
def _sum_tables(mutants: Integers, mice: Integers, sizes: Integers, unused: Integers, p: Floats) -> None:
    """Fill `p` for each table. A row's categories ascend in size, so the first `unused` are empty."""
    for i in range(len(p)):
        size, categories = sizes[i], mice.shape[1] - unused[i]
        if categories < 2:
            continue
        logs = np.zeros((4, categories, size + 1))
        observed = _log_ways(mutants[i, unused[i] :], mice[i, unused[i] :], logs[_WAYS]) + _TIE
        _completions(logs)
        work = int(_WORK_PER_CATEGORY * min(1.0, _FEW_CATEGORIES / categories) ** 2)
        limit = max(_FEWEST_KEPT, work // (size + 1) ** 2)
        # Partial tables with j mutants still to place are rows start[j] to start[j + 1]. Each has its log
        # number of ways so far and, as its mass, the probability of all its completions.
        tables, start = np.zeros((1, 2)), np.zeros(size + 2, np.int64)
        tables[0, _MASS], start[size + 1], p[i] = 1.0, 1, 0.0
        for c in range(categories - 1):
            settled, tables, start = _extend(tables, start, logs, c, observed, limit)
            p[i] += settled


@inner_kernel
def _log_ways(mutants: Integers, mice: Integers, ways: Floats) -> float:
    """Fill log C(c, x) for each category, and give its sum for the observed table."""
    observed = 0.0
    for c in range(len(ways)):
        for x in range(ways.shape[1] - 1):
            ways[c, x + 1] = ways[c, x] + math.log((mice[c] - x) / (x + 1)) if x < mice[c] else -np.inf
        observed += ways[c, mutants[c]]
    return observed


@inner_kernel
def _completions(logs: Floats) -> None:
    """Fill the least, greatest and summed ways to place j mutants in the categories from c on."""
    ways, least, most, total = logs[_WAYS], logs[_LEAST], logs[_MOST], logs[_TOTAL]
    last = len(ways) - 1
    for j in range(ways.shape[1]):
        least[last, j] = most[last, j] = total[last, j] = ways[last, j]
    for c in range(last - 1, -1, -1):
        # No mutant is placed before the first category.
        for j in range(0 if c else ways.shape[1] - 1, ways.shape[1]):
            low, high, peak, summed = np.inf, -np.inf, -np.inf, 0.0
            for x in range(j + 1):
                if ways[c, x] + most[c + 1, j - x] > -np.inf:
                    low = min(low, ways[c, x] + least[c + 1, j - x])
                    high = max(high, ways[c, x] + most[c + 1, j - x])
                    peak = max(peak, ways[c, x] + total[c + 1, j - x])
            for x in range(j + 1):
                summed += math.exp(ways[c, x] + total[c + 1, j - x] - peak)
            least[c, j], most[c, j] = low, high
            total[c, j] = peak + math.log(summed) if peak > -np.inf else peak


@kernel
def _extend(
    tables: Floats, start: Integers, logs: Floats, c: int, observed: float, limit: int
) -> tuple[float, Floats, Integers]:
    """Fill category c. Gives the mass now known to count, and the partial tables still open."""
    places = logs.shape[2]
    extended = np.zeros((len(tables) + min(len(tables), limit) * places, 2))
    new_start, settled, end = np.zeros(places + 1, np.int64), 0.0, 0
    for left in range(places):
        for before in range(left, places):
            added = logs[_WAYS, c, before - left]
            if start[before] == start[before + 1] or added + logs[_TOTAL, c + 1, left] == -np.inf:
                continue
            share = math.exp(added + logs[_TOTAL, c + 1, left] - logs[_TOTAL, c, before])
            for i in range(start[before], start[before + 1]):
                past, mass = tables[i, _PAST] + added, tables[i, _MASS] * share
                if past + logs[_MOST, c + 1, left] <= observed:
                    settled += mass
                elif past + logs[_LEAST, c + 1, left] <= observed:
                    extended[end, _PAST], extended[end, _MASS] = past, mass
                    end += 1
        first = new_start[left]
        if end - first > limit:
            end = first + _merge(extended[first:end], np.zeros((limit, 2)))
        new_start[left + 1] = end
    return settled, extended[:end], new_start


@inner_kernel
def _merge(tables: Floats, groups: Floats) -> int:
    """Merge, in place, the partial tables that are most alike, into at most as many as `groups` has rows."""
    low, high = np.inf, -np.inf
    for i in range(len(tables)):
        low, high = min(low, tables[i, _PAST]), max(high, tables[i, _PAST])
    step = max((high - low) / (len(groups) - 1), _TIE)
    for i in range(len(tables)):
        group = int((tables[i, _PAST] - low) / step)
        groups[group, _PAST] += tables[i, _MASS] * tables[i, _PAST]
        groups[group, _MASS] += tables[i, _MASS]
    kept = 0
    for group in range(len(groups)):
        mass = groups[group, _MASS]
        if mass > 0:
            tables[kept, _PAST], tables[kept, _MASS] = groups[group, _PAST] / mass, mass
            kept += 1
    return kept
