"""Which mice of each comparison are tested."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kompute_dask.stats.comparisons import FEMALE, MALE, Comparisons, Floats, Integers, Mice
from kompute_dask.stats.outcomes import NEAR_DAYS, Status

Booleans = NDArray[np.bool_]

BOTH = 2  # the index, after FEMALE and MALE, of a result for both sexes together


class Eligible(NamedTuple):
    """The comparisons that can be made, with only the mice of their tested sexes."""

    controls: Mice
    lines: Comparisons
    n_mutants: Integers  # comparison x (FEMALE, MALE, BOTH); 0 for an untested sex
    n_controls: Integers
    line: Integers  # the comparison of each mutant
    left_by: Integers  # the comparison of each entry of `lines.left_out`

    @property
    def size(self) -> int:
        return len(self.n_mutants)

    def mutant_sums(self, values: Floats | Booleans) -> Floats:
        return sums_by_sex(self.line, self.lines.mutants.sex, self.size, values)

    def left_out_sums(self, values: Floats | Booleans) -> Floats:
        return sums_by_sex(self.left_by, self.controls.sex[self.lines.left_out], self.size, values)

    def lacks_near_controls(self) -> Booleans:
        """Whether most of a comparison's mutants have no control within NEAR_DAYS."""
        day, total = self.lines.mutants.day, len(self.controls.day)
        bounds = np.searchsorted(self.controls.day, [day - NEAR_DAYS, day + NEAR_DAYS + 1])
        near = np.zeros(len(day), np.int64)
        for sex in (FEMALE, MALE):
            found = np.searchsorted(np.flatnonzero(self.controls.sex == sex), bounds)
            near += (found[1] - found[0]) * (self.n_controls[self.line, sex] > 0)
        left_out = np.searchsorted(self.left_by * total + self.lines.left_out, self.line * total + bounds)
        return 2 * self.mutant_sums(near == left_out[1] - left_out[0])[:, BOTH] > self.n_mutants[:, BOTH]


class MouseCounts(NamedTuple):
    """Every comparison. The counts, by FEMALE, MALE and BOTH, are of all mice where none is eligible."""

    status: Integers
    n_mutants: Integers
    n_controls: Integers
    n_mutant_days: Integers


def eligible_mice(controls: Mice, comparisons: Comparisons, min_mice: int) -> tuple[MouseCounts, Eligible]:
    """A sex is tested if it has `min_mice` of each genotype."""
    mutants, size = comparisons.mutants, len(comparisons.start) - 1
    line, left_by = (
        np.repeat(np.arange(size), np.diff(s)) for s in (comparisons.start, comparisons.left_out_start)
    )
    left_sex = controls.sex[comparisons.left_out]
    n_mutants = sums_by_sex(line, mutants.sex, size)[:, :BOTH]
    n_controls = np.bincount(controls.sex, minlength=2) - sums_by_sex(left_by, left_sex, size)[:, :BOTH]
    tested = (n_mutants >= min_mice) & (n_controls >= min_mice)
    is_ok = tested.any(axis=1)
    status = np.select(
        [is_ok, n_controls.sum(axis=1) == 0, (n_mutants < min_mice).all(axis=1)],
        [Status.OK, Status.NO_CONTROLS, Status.TOO_FEW_MUTANTS],
        Status.TOO_FEW_CONTROLS,
    )
    counted = tested | ~is_ok[:, None]
    is_counted = counted[line, mutants.sex]
    days = _distinct_days(line[is_counted], mutants.day[is_counted], size)
    census = MouseCounts(status, with_both(n_mutants * counted), with_both(n_controls * counted), days)

    kept, still_left = tested[line, mutants.sex], tested[left_by, left_sex]
    renumbered, numbers = np.cumsum(is_ok) - 1, np.arange(is_ok.sum() + 1)
    line, left_by = renumbered[line[kept]], renumbered[left_by[still_left]]
    lines = Comparisons(
        mutants.take(kept),
        np.searchsorted(line, numbers),
        comparisons.left_out[still_left],
        np.searchsorted(left_by, numbers),
    )
    return census, Eligible(controls, lines, census.n_mutants[is_ok], census.n_controls[is_ok], line, left_by)


def _distinct_days(line: Integers, day: Integers, size: int) -> Integers:
    starts_day = (np.diff(line, prepend=-1) != 0) | (np.diff(day, prepend=0) != 0)
    return np.bincount(line[starts_day], minlength=size)


def sums_by_sex(
    line: Integers, sex: Integers, size: int, values: Floats | Booleans | None = None
) -> NDArray[Any]:
    """Comparison x (FEMALE, MALE, BOTH). Without values, the numbers of mice."""
    return with_both(np.bincount(2 * line + sex, values, minlength=2 * size).reshape(size, 2))


def with_both(by_sex: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([by_sex, by_sex.sum(axis=1, keepdims=True)], axis=1)
