"""Define the model's columns, z = (1, genotype, sex, genotype·sex, weight, y), and sum z over mice."""

from typing import NamedTuple

import numpy as np

from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.jit.lanes import LANES, Matrix, Vector, load, outer, vector, zero_matrix
from kompute_dask.stats.comparisons import Floats

INTERCEPT, GENOTYPE, SEX, INTERACTION, WEIGHT, RESPONSE = range(6)

# A set of terms has one bit per column.
WITH_INTERCEPT, WITH_GENOTYPE, WITH_SEX, WITH_INTERACTION, WITH_WEIGHT = (1 << column for column in range(5))

_INDICATORS: Floats = np.array(
    [[terms >> column & 1 for column in range(LANES)] for terms in range(64)], float
)


def full_terms(both_sexes: bool, use_weight: bool) -> int:
    return (
        WITH_INTERCEPT | WITH_GENOTYPE | both_sexes * (WITH_SEX | WITH_INTERACTION) | use_weight * WITH_WEIGHT
    )


@inner_kernel
def indicator(terms: int) -> Vector:
    """One in the columns of these terms, else zero."""
    return load(_INDICATORS, terms)


@inner_kernel
def unit(column: int) -> Vector:
    return load(_INDICATORS, 1 << column)


@inner_kernel
def term_count(terms: int) -> int:
    return (terms & 1) + (terms >> 1 & 1) + (terms >> 2 & 1) + (terms >> 3 & 1) + (terms >> 4 & 1)


@inner_kernel
def design_row(genotype: float, sex: int, weight: float, value: float) -> Vector:
    return vector((1.0, genotype, float(sex), genotype * sex, weight, value))


class Cell(NamedTuple):
    """The sufficient statistics of some mice."""

    size: float  # Σw, the number of mice if each has weight 1
    mean: Vector  # Σw·z / Σw
    within: Matrix  # Σw·(z − mean)(z − mean)ᵀ


@inner_kernel
def empty_cell() -> Cell:
    return Cell(0.0, indicator(0), zero_matrix())


@inner_kernel
def grown(cell: Cell, size: float, mean: Vector) -> Cell:
    """Add a point of some weight. Summing deviations keeps a constant column's variance exactly zero."""
    share = size / (cell.size + size)
    gap = mean - cell.mean
    return Cell(cell.size + size, cell.mean + share * gap, cell.within + outer(gap, cell.size * share * gap))


@inner_kernel
def merged(cell: Cell, other: Cell, weight: float) -> Cell:
    """Add the mice of another cell, each with this weight."""
    both = grown(cell, weight * other.size, other.mean)
    return Cell(both.size, both.mean, both.within + weight * other.within)
