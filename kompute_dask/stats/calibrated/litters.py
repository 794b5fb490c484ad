"""Litters: how alike littermates are, and days' means that allow for it.

With a litter variance λσ², a litter of n mice keeps the share 1/(1 + λn) of its mean's information, just as a
day does in the solver.
"""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.stats.calibrated.drift import DayMeans
from kompute_dask.stats.calibrated.neighbours import CONTROL_LITTER, MUTANT_LITTER, UNRELATED, Neighbours
from kompute_dask.stats.comparisons import Floats
from kompute_dask.stats.compiled import inner_kernel
from kompute_dask.stats.lmm.design import INTERCEPT, RESPONSE, design_row, indicator
from kompute_dask.stats.lmm.lanes import LANES, Matrix, add_outer, lane, load, store, zero_matrix
from kompute_dask.stats.lmm.solver import aligned_zeros

# λ before any control has spoken, and how many degrees of freedom that belief is worth. Among blood
# parameters λ has a median of about 0.2 and a standard deviation of about 0.1, which is what 50 implies.
USUAL_LITTER_VARIANCE = 0.2
USUAL_LITTER_DF = 50.0
USUAL_LITTER_SIZE = 3.5


class LitterSums(NamedTuple):
    """By litter: Σz, and the squares of the response about its mean."""

    sums: Floats
    squares: Floats


class Likeness(NamedTuple):
    """What the controls say of variation within a day."""

    residual_variance: float  # within litters; NaN if no litter has two mice
    litter_variance: float  # λ
    litter_variance_error: float  # the standard error of λ


def allocate_litter_sums(litters: int) -> LitterSums:
    return LitterSums(aligned_zeros(litters, LANES), np.zeros(litters))


@inner_kernel
def sum_litters(mice: Neighbours, response: Floats, litters: LitterSums) -> Matrix:
    """Fill in each litter's sums. Returns Σz·zᵀ over all mice."""
    products = zero_matrix()
    for litter in range(len(mice.litter_kind)):
        sums, squares = indicator(0), 0.0
        for mouse in range(mice.litter_start[litter], mice.litter_start[litter + 1]):
            z = design_row(mice.mutant[mouse], mice.sex[mouse], mice.weight[mouse], response[mouse])
            sums, squares, products = sums + z, squares + response[mouse] ** 2, add_outer(products, z, z)
        store(litters.sums, litter, sums)
        litters.squares[litter] = squares - lane(sums, RESPONSE) ** 2 / lane(sums, INTERCEPT)
    return products


@inner_kernel
def estimate_likeness(mice: Neighbours, litters: LitterSums) -> Likeness:
    """Analysis of variance between and within the control litters of each day, pooled with the usual λ."""
    within = within_df = other_within = other_df = between = between_df = per_litter_variance = 0.0
    for day in range(len(mice.time)):
        count = size = squared_sizes = total = explained = 0.0
        for litter in range(mice.day_start[day], mice.day_start[day + 1]):
            n, litter_total = litters.sums[litter, INTERCEPT], litters.sums[litter, RESPONSE]
            if mice.litter_kind[litter] == CONTROL_LITTER:
                within, within_df = within + litters.squares[litter], within_df + n - 1.0
                count, size, squared_sizes = count + 1.0, size + n, squared_sizes + n * n
                total, explained = total + litter_total, explained + litter_total * litter_total / n
            elif mice.litter_kind[litter] == UNRELATED:
                other_within, other_df = other_within + litters.squares[litter], other_df + n - 1.0
        if count > 1.0:
            between, between_df = between + explained - total * total / size, between_df + count - 1.0
            per_litter_variance += size - squared_sizes / size

    estimate = df = 0.0
    if within > 1e-9 and between_df > 0.0:
        estimate = max((between * within_df / within - between_df) / per_litter_variance, 0.0)
        df = 1.0 / (1.0 / within_df + 1.0 / between_df)
    pooled = (df * estimate + USUAL_LITTER_DF * USUAL_LITTER_VARIANCE) / (df + USUAL_LITTER_DF)
    error = (pooled + 1.0 / USUAL_LITTER_SIZE) * math.sqrt(2.0 / (df + USUAL_LITTER_DF))
    return Likeness((within + other_within) / (within_df + other_df), pooled, error)


@inner_kernel
def average_days(
    mice: Neighbours, litters: LitterSums, products: Matrix, litter_variance: float, days: DayMeans
) -> Matrix:
    """Fill in each day's size and mean, with and without mutants. Returns the products within days."""
    within = products
    for day in range(len(mice.time)):
        day_sums, days.control_size[day] = indicator(0), 0.0
        for litter in range(mice.day_start[day], mice.day_start[day + 1]):
            sums, shared = (
                load(litters.sums, litter),
                litter_variance * (mice.litter_kind[litter] != UNRELATED),
            )
            kept = 1.0 / (1.0 + shared * lane(sums, INTERCEPT))
            within = add_outer(within, sums, -shared * kept * sums)
            day_sums += kept * sums
            if mice.litter_kind[litter] != MUTANT_LITTER:
                days.control_size[day], days.control_mean[day] = (
                    lane(day_sums, INTERCEPT),
                    lane(day_sums, RESPONSE),
                )
        days.size[day] = lane(day_sums, INTERCEPT)
        days.control_mean[day] /= days.control_size[day]
        mean = day_sums / days.size[day]
        store(days.mean, day, mean)
        within = add_outer(within, day_sums, -1.0 * mean)
    return within
