"""The input of every test: a series' controls, and the lines to compare with them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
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

    def take(self, rows: NDArray[np.int64] | NDArray[np.bool_] | slice) -> "Mice":
        return Mice._make(column[rows] for column in self)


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
    """Mice without named litters or covariates."""
    return Mice(day, sex, value, weight, colony, np.full(len(day), NO_LITTER), np.empty((len(day), 0)))
