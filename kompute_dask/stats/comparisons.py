"""The arrays that every test takes: a series' controls, and the lines to compare with them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Columns = dict[str, Floats]
Integers = NDArray[np.int64]

FEMALE, MALE = 0, 1
NO_COLONY = NO_LITTER = -1


class Mice(NamedTuple):
    """Contiguous arrays with one entry per mouse."""

    day: Integers  # since 1970-01-01
    sex: Integers  # FEMALE or MALE
    value: Floats  # finite; for a categorical parameter, the category's number from 0
    weight: Floats  # body weight, NaN where unknown
    colony: Integers  # equal for mice of one colony, else NO_COLONY
    litter: Integers  # equal for mice that the input names as littermates, of any genotype; else NO_LITTER
    covariates: Floats  # by mouse and column; a category is several columns of 0 and 1; NaN where unknown
    cage: Integers  # as `litter`, for mice that the input names as cage mates
    age: Floats  # in any unit; NaN where unknown

    def take(self, rows: NDArray[np.int64] | NDArray[np.bool_] | slice) -> "Mice":
        return Mice._make(column[rows] for column in self)


Chooser = Callable[[Mice], NDArray[np.bool_]]


class Comparisons(NamedTuple):
    """Lines to test against one set of controls, which is sorted by day.

    Comparison ``i`` tests ``mutants[start[i]:start[i + 1]]``, sorted by day, against all controls but those
    at the ascending positions ``left_out[left_out_start[i]:left_out_start[i + 1]]``. A real line leaves none
    out. A resampled line leaves out the controls that it relabelled, so a test cannot tell the two apart.
    """

    mutants: Mice
    start: Integers
    left_out: Integers
    left_out_start: Integers


def real_lines(mutants: Mice, start: Integers) -> Comparisons:
    """Comparisons that use every control."""
    return Comparisons(mutants, start, np.empty(0, np.int64), np.zeros(len(start), np.int64))


def plain_mice(day: Integers, sex: Integers, value: Floats, weight: Floats, colony: Integers) -> Mice:
    """Mice without named litters, cages, ages or covariates."""
    unnamed, unknown = np.full(len(day), NO_LITTER), np.full(len(day), np.nan)
    return Mice(day, sex, value, weight, colony, unnamed, np.empty((len(day), 0)), unnamed, unknown)


def owners(start: Integers) -> Integers:
    """The comparison to which each entry belongs."""
    return np.repeat(np.arange(len(start) - 1), np.diff(start))


def count_by_sex(
    controls: Mice, comparisons: Comparisons, chooses: Chooser | None = None
) -> tuple[Integers, Integers]:
    """The controls and the mutants, each by comparison and sex: all of them, or those chosen."""

    def count(start: Integers, sex: Integers, chosen: NDArray[np.bool_]) -> Integers:
        return np.bincount((2 * owners(start) + sex)[chosen], minlength=2 * len(start) - 2).reshape(-1, 2)

    mutants, left_out = comparisons.mutants, comparisons.left_out
    of_controls, of_mutants = (chooses(mice) if chooses else mice.sex >= 0 for mice in (controls, mutants))
    lost = count(comparisons.left_out_start, controls.sex[left_out], of_controls[left_out])
    return np.bincount(controls.sex[of_controls], minlength=2) - lost, count(
        comparisons.start, mutants.sex, of_mutants
    )


def restrict(
    controls: Mice, comparisons: Comparisons, chosen: NDArray[np.bool_], enters: Chooser
) -> tuple[Mice, Comparisons]:
    """The chosen comparisons, with only the mice that enter their models."""

    def starts(kept: NDArray[np.bool_], start: Integers) -> Integers:
        before = np.concatenate([[0], np.cumsum(kept)])
        return np.append(before[start[:-1][chosen]], before[-1])

    control_kept = enters(controls)
    mutant_kept = enters(comparisons.mutants) & chosen[owners(comparisons.start)]
    left_out_kept = control_kept[comparisons.left_out] & chosen[owners(comparisons.left_out_start)]
    return controls.take(control_kept), Comparisons(
        comparisons.mutants.take(mutant_kept),
        starts(mutant_kept, comparisons.start),
        (np.cumsum(control_kept) - 1)[comparisons.left_out[left_out_kept]],
        starts(left_out_kept, comparisons.left_out_start),
    )
