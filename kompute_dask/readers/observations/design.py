"""Test how a column varies across mice, days, cages and lines. Codes count from 0; −1 is unknown."""

import numpy as np
from numpy.typing import NDArray

from kompute_dask.readers.tables.groups import Codes, group_rows

CONTROLS = 0  # among the codes of lines
_BY_CHANCE = 1e-3
_STRAY_SHARE = 0.1
_SHARP_SHARES, _SHARP_RANKS = 0.4, 0.3
_SHARP_Z = 3


def joined(*columns: Codes) -> Codes:
    """A code for each combination, in which unknown is a value like any other."""
    return group_rows(column + 1 for column in columns)[0]


def distinct_rows(*columns: Codes) -> Codes:
    """The first row of each combination of known values."""
    rows = np.flatnonzero(np.logical_and.reduce([column >= 0 for column in columns]))
    return rows[group_rows(column[rows] for column in columns)[1]]


def n_values(groups: Codes, values: Codes) -> Codes:
    """How many different values each group has."""
    return np.bincount(groups[distinct_rows(groups, values)], minlength=groups.max(initial=0) + 1)


def follows(values: Codes, units: Codes, mice: Codes, lines: Codes, sexes: Codes) -> bool:
    """Whether the mice of a day or a cage share their value, far more than their line and sex explain."""
    rows = distinct_rows(mice, units, values, lines)
    value, cell, peers = values[rows], joined(units[rows], lines[rows]), joined(lines[rows], sexes[rows])
    is_uniform = (n_values(cell, value) == 1)[cell]
    usual_share = _sizes(joined(peers, value)) / _sizes(peers)
    # The first mouse of a cell cannot disagree with it.
    surprise = -np.log(usual_share) * (1 - 1 / _sizes(cell))
    return bool(
        surprise[is_uniform].sum() > -np.log(_BY_CHANCE)
        and surprise[~is_uniform].sum() <= _STRAY_SHARE * surprise.sum()
    )


def differs_sharply(values: Codes, is_ordered: bool, mice: Codes, lines: Codes) -> bool:
    """Whether some line's share of a category, or its mean rank, is far from the controls'."""
    rows = distinct_rows(mice, values, lines)
    value, line = values[rows], lines[rows]
    sizes = np.bincount(line, minlength=1)
    if not sizes[CONTROLS] or not sizes[1:].any():
        return False
    counts = np.bincount(value)
    ranks = ((np.cumsum(counts) - counts / 2) / len(value))[value]
    scores = [ranks] if is_ordered else [value == level for level in np.flatnonzero(counts)]
    n_mice = np.maximum(sizes, 1)
    least_z = np.sqrt(_SHARP_Z**2 + 2 * np.log(np.count_nonzero(sizes[1:])))
    for score in scores:
        means = np.bincount(line, score) / n_mice
        chance = least_z * score.std() * np.sqrt(1 / n_mice + 1 / n_mice[CONTROLS])
        sharp = np.maximum(chance, _SHARP_RANKS if is_ordered else _SHARP_SHARES)
        if (abs(means - means[CONTROLS]) > sharp)[sizes > 0].any():
            return True
    return False


def varies_within_mice(values: Codes, mice: Codes, series: Codes) -> bool:
    """Whether, for some parameter, at least half of the mice have several values."""
    rows = distinct_rows(series, mice, values)
    courses, first = group_rows([series[rows], mice[rows]])
    owners, is_varied = series[rows][first], np.bincount(courses) > 1
    return bool((2 * np.bincount(owners, is_varied) >= np.maximum(np.bincount(owners), 1)).any())


def is_schedule(values: Codes, mice: Codes) -> bool:
    """Whether the mice go through much the same values equally often, as with trials, zones or weeks."""
    counts, known = n_values(mice, values), (values >= 0) & (mice >= 0)
    if not counts.any() or np.median(counts[counts > 0]) < 2:
        return False
    sizes = np.bincount(joined(mice[known], values[known]))
    is_even = np.bincount(sizes).max() >= 0.85 * len(sizes)
    return bool(is_even and len(np.unique(values[known])) <= 1.5 * counts.max())


def determines(units: Codes, values: Codes) -> bool:
    """Whether no unit has two values."""
    return bool(n_values(units, values).max(initial=0) <= 1)


def ids_are_reused(mice: Codes, identities: Codes, is_mutant: NDArray[np.bool_]) -> bool:
    """Whether too many ids stand for mice of different sexes, lines or litters for it to be a typo."""
    is_shared = n_values(mice, identities) > 1
    among = (np.unique(mice[rows & (mice >= 0)]) for rows in (is_mutant, ~is_mutant))
    return any(is_shared[ids].sum() >= max(2, len(ids) / 2) for ids in among)


def _sizes(groups: Codes) -> Codes:
    return np.bincount(groups)[groups]
