"""Flag results that rest on one mouse or one day, from each mutant's residual and score."""

import numpy as np

from kompute_dask.stats.comparisons import Comparisons, Floats, owners

# Of normal scores: about 1 control in 700 lies beyond the first on a side, and 1 in 40 beyond the second.
OUTLYING, UNUSUAL = 3.0, 2.0
FAR_SDS, LEANING = 4.0, 0.8  # for a subgroup; the second is a mean score
# A sibling group is odd if its mice are all this many SD out, and so many times farther than the rest.
ODD_SDS, ODD_RATIO = 10.0, 4.0


def one_mouse_drives(lines: Comparisons, score: Floats) -> Floats:
    """One mutant is outlying, and on that side the others are unusual neither singly nor together."""
    line, first = owners(lines.start), lines.start[:-1]
    others = np.maximum(np.diff(lines.start) - 1, 1)
    found = np.zeros(len(first), bool)
    for side in (score, -score):
        farthest = np.maximum.reduceat(side, first)
        is_alone = np.bincount(line, side > UNUSUAL) == 1
        found |= (
            (farthest > OUTLYING)
            & is_alone
            & (np.bincount(line, side) - farthest < UNUSUAL * np.sqrt(others))
        )
    return found.astype(float)


def has_subgroup(lines: Comparisons, score: Floats, residual: Floats) -> Floats:
    """On several days some mutants lie far out on one side, while a third or more do not lean there."""
    line, size = owners(lines.start), np.diff(lines.start)
    found = np.zeros(len(size), bool)
    for side in (1, -1):
        is_far = (side * score > OUTLYING) & (side * residual > FAR_SDS)
        days = np.bincount(np.unique(((line << 32) + lines.mutants.day)[is_far]) >> 32, minlength=len(size))
        rest, leaning = (np.bincount(line, ~is_far * part, len(size)) for part in (1, side * score))
        found |= (days > 1) & (rest >= size / 3) & (leaning < LEANING * rest)
    return found.astype(float)


def has_odd_day(lines: Comparisons, residual: Floats) -> Floats:
    """Two or more mutants of one sex and day all lie far beyond the line's others (of that sex, if any)."""
    line, sex, size = owners(lines.start), lines.mutants.sex, np.abs(residual)
    first = np.flatnonzero(np.diff(((line << 32) + lines.mutants.day) * 2 + sex, prepend=-1 << 40))
    count, total = np.diff(first, append=len(line)), np.add.reduceat(size, first)

    def others(group: np.ndarray) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            rest = np.bincount(group)[group[first]] - count
            return np.where(rest, (np.bincount(group, size)[group[first]] - total) / rest, np.nan)

    usual = others(2 * line + sex)
    usual = np.where(np.isnan(usual), others(line), usual)
    is_odd = (count > 1) & (np.minimum.reduceat(size, first) > np.maximum(ODD_SDS, ODD_RATIO * usual))
    return np.minimum(np.bincount(line[first], is_odd), 1.0)
