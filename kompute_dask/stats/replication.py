"""Halve lines by test day, and judge whether a shift in one set of mice recurs in another."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

from kompute_dask.stats.comparisons import (
    FEMALE,
    MALE,
    NO_LITTER,
    Comparisons,
    Floats,
    Integers,
    Mice,
    owners,
)

NEAREST_CONTROLS = 50
RECURRING_Z = 1.6449  # one-sided p < 0.05


def half_of(lines: Comparisons) -> Integers:
    """Each mutant's half, 0 or 1. A line's days take turns; those that share a litter or cage are one."""
    mice, line = lines.mutants, owners(lines.start)
    day = _numbered(line, mice.day)
    links = []
    for group in (mice.litter, mice.cage):
        named = np.flatnonzero(group != NO_LITTER)
        _, first, member = np.unique(
            (line << 32)[named] + group[named], return_index=True, return_inverse=True
        )
        links.append([day[named], day[named[first][member]]])
    ends, days = np.hstack(links), day.max(initial=-1) + 1
    _, block = connected_components(coo_array((np.ones(ends.shape[1]), tuple(ends)), (days, days)), False)
    # Mice are in order of line and day, so a block's first mouse gives its turn.
    _, first, place = np.unique(block[day], return_index=True, return_inverse=True)
    turn = np.argsort(np.argsort(first))[place]
    return (turn - turn[lines.start[line]]) % 2


def judge_z(controls: Mice, lines: Comparisons, *, is_categorical: bool) -> Floats:
    """A Z-score for each line that rests on no model, and so favours no analysis.

    Each mutant gets the normal score of its rank among the controls of its sex that were tested just before
    and after it. Each day counts as one mouse, with the mean of its scores, so odd days and litters do not
    widen the score's spread. A category counts as 0 if it is the controls' commonest, else as 1.
    """
    mutants, scores = lines.mutants, np.full(len(lines.mutants.day), np.nan)
    theirs, ours = controls.value, mutants.value
    if is_categorical:
        usual = np.bincount(theirs.astype(np.int64), minlength=1).argmax()
        theirs, ours = 1.0 * (theirs != usual), 1.0 * (ours != usual)
    for sex in (FEMALE, MALE):
        own, days, values = mutants.sex == sex, controls.day[controls.sex == sex], theirs[controls.sex == sex]
        if count := min(NEAREST_CONTROLS, len(days)):
            middle = sum(np.searchsorted(days, mutants.day[own], side) for side in ("left", "right")) // 2  # type: ignore[call-overload]
            nearest = values[np.clip(middle - count // 2, 0, len(days) - count)[:, None] + np.arange(count)]
            balance = np.sign(ours[own, None] - nearest).sum(axis=1)
            scores[own] = ndtri(0.5 + balance / (2 * count + 2))
    known = ~np.isnan(scores)
    line = owners(lines.start)[known]
    day = _numbered(line, mutants.day[known])
    share = 1 / np.bincount(day)[day]
    sums, n_days = (np.bincount(line, part, len(lines.start) - 1) for part in (share * scores[known], share))
    with np.errstate(invalid="ignore"):
        return sums / np.sqrt(n_days)


def recurs(own_z: Floats, other_z: Floats) -> NDArray[np.bool_]:
    """Whether the other mice are clearly shifted the way that these are."""
    return np.sign(own_z) * other_z > RECURRING_Z


def _numbered(line: Integers, day: Integers) -> Integers:
    return np.unique((line << 32) + day, return_inverse=True)[1]
