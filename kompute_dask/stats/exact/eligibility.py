"""Decide which comparisons can be tested, and which of their mice enter."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kompute_dask.stats.comparisons import NO_COLONY, Comparisons, Floats, Integers, Mice, owners, plain_mice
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
    is_dated: bool

    @property
    def size(self) -> int:
        return len(self.n_mutants)

    def mutant_sums(self, values: Floats | Booleans) -> Floats:
        return sums_by_sex(self.line, self.lines.mutants.sex, self.size, values)

    def mutant_means(self, values: Floats | Booleans) -> Floats:
        return self.mutant_sums(values) / self.n_mutants

    def control_sums(self, values: Floats) -> Floats:
        """Sum values over the controls that each comparison keeps."""
        sex, left_out = self.controls.sex, self.lines.left_out
        everyone = np.bincount(sex, values, minlength=2) * (self.n_controls[:, :BOTH] > 0)
        return with_both(everyone) - sums_by_sex(self.left_by, sex[left_out], self.size, values[left_out])

    def averaged(self, by_sex: Floats) -> Floats:
        """Each sex's figure, and their mean over the mutants."""
        size = self.n_mutants[:, :BOTH]
        return np.column_stack([by_sex, np.where(size > 0, size * by_sex, 0).sum(axis=1) / size.sum(axis=1)])

    def as_one_batch(self) -> "Eligible":
        """The same mice as Fisher's test sees them: without days, litters or covariates."""

        def alike(mice: Mice) -> Mice:
            colony = np.full(len(mice.day), NO_COLONY)
            return plain_mice(0 * mice.day, mice.sex, mice.value, mice.weight, colony)

        lines = self.lines._replace(mutants=alike(self.lines.mutants))
        return self._replace(controls=alike(self.controls), lines=lines, is_dated=False)

    def lacks_near_controls(self) -> Booleans:
        """Whether most of a comparison's mutants have no control within NEAR_DAYS."""
        days, day = np.unique(self.lines.mutants.day, return_inverse=True)
        bounds = np.searchsorted(self.controls.day, [days - NEAR_DAYS, days + NEAR_DAYS + 1])[:, day]
        near = np.zeros(len(day), np.int64)
        for sex in range(BOTH):
            first, end = np.append(0, np.cumsum(self.controls.sex == sex))[bounds]
            near += (end - first) * (self.n_controls[self.line, sex] > 0)
        # Only where so few are near can a comparison have left them all out.
        few, total = near <= np.diff(self.lines.left_out_start)[self.line], len(self.controls.day)
        first, end = np.searchsorted(
            self.left_by * total + self.lines.left_out, self.line[few] * total + bounds[:, few]
        )
        near[few] -= end - first
        return 2 * self.mutant_sums(near == 0)[:, BOTH] > self.n_mutants[:, BOTH]


class MouseCounts(NamedTuple):
    """Each comparison's status and mice, by FEMALE, MALE and BOTH. An untestable one counts all its mice."""

    status: Integers
    n_mutants: Integers
    n_controls: Integers
    n_mutant_days: Integers


def eligible_mice(
    controls: Mice, comparisons: Comparisons, min_mice: int, is_dated: bool
) -> tuple[MouseCounts, Eligible]:
    """Keep the sexes that have both genotypes, if together they have `min_mice` of each genotype."""
    mutants, size = comparisons.mutants, len(comparisons.start) - 1
    line, left_by = owners(comparisons.start), owners(comparisons.left_out_start)
    left_sex = controls.sex[comparisons.left_out]
    n_mutants = sums_by_sex(line, mutants.sex, size)[:, :BOTH]
    n_controls = np.bincount(controls.sex, minlength=2) - sums_by_sex(left_by, left_sex, size)[:, :BOTH]
    tested = (n_mutants > 0) & (n_controls > 0)
    is_ok = np.minimum((n_mutants * tested).sum(axis=1), (n_controls * tested).sum(axis=1)) >= min_mice
    tested &= is_ok[:, None]
    status = np.select(
        [is_ok, n_controls.sum(axis=1) == 0, n_mutants.sum(axis=1) < min_mice],
        [Status.OK, Status.NO_CONTROLS, Status.TOO_FEW_MUTANTS],
        Status.TOO_FEW_CONTROLS,
    )
    counted = tested | ~is_ok[:, None]
    is_counted = counted[line, mutants.sex]
    days = _distinct_days(line[is_counted], mutants.day[is_counted], size)
    counts = MouseCounts(status, with_both(n_mutants * counted), with_both(n_controls * counted), days)

    kept, still_left = tested[line, mutants.sex], tested[left_by, left_sex]
    renumbered, numbers = np.cumsum(is_ok) - 1, np.arange(is_ok.sum() + 1)
    line, left_by = renumbered[line[kept]], renumbered[left_by[still_left]]
    lines = Comparisons(
        mutants.take(kept),
        np.searchsorted(line, numbers),
        comparisons.left_out[still_left],
        np.searchsorted(left_by, numbers),
    )
    sizes = counts.n_mutants[is_ok], counts.n_controls[is_ok]
    return counts, Eligible(controls, lines, *sizes, line, left_by, is_dated)


def _distinct_days(line: Integers, day: Integers, size: int) -> Integers:
    starts_day = (np.diff(line, prepend=-1) != 0) | (np.diff(day, prepend=0) != 0)
    return np.bincount(line[starts_day], minlength=size)


def sums_by_sex(
    line: Integers, sex: Integers, size: int, values: Floats | Booleans | None = None
) -> NDArray[Any]:
    """Sum values, or count mice, into comparison x (FEMALE, MALE, BOTH)."""
    return with_both(np.bincount(2 * line + sex, values, minlength=2 * size).reshape(size, 2))


def with_both(by_sex: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([by_sex, by_sex.sum(axis=1, keepdims=True)], axis=1)
