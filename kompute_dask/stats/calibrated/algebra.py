"""Dot products, the sweep operator and quantiles for the calibrated model's kernels."""

import math

import numpy as np

from kompute_dask.jit.compiled import INDEX, inner_kernel, kernel
from kompute_dask.jit.lanes import LANES, everywhere, load_run, total
from kompute_dask.stats.comparisons import Floats

# A column with less than this share of its sum of squares left is a combination of the others.
ALIASED = 1e-5


@inner_kernel
def dot(left: Floats, right: Floats) -> float:
    """A running sum in each lane, since the compiler may not reorder one."""
    sums, rest, whole = everywhere(0.0), 0.0, len(left) // LANES * LANES
    for i in range(0, whole, LANES):
        sums += load_run(left, i) * load_run(right, i)
    for i in range(INDEX(whole), INDEX(len(left))):
        rest += left[i] * right[i]
    return total(sums) + rest


@inner_kernel
def sums_by_sex(male: Floats, values: Floats) -> tuple[float, float]:
    """Of the females' values and the males'. `male` is 0 or 1."""
    females = males = everywhere(0.0)
    female_rest = male_rest = 0.0
    whole = len(values) // LANES * LANES
    for i in range(0, whole, LANES):
        part = load_run(male, i) * load_run(values, i)
        females, males = females + (load_run(values, i) - part), males + part
    for i in range(INDEX(whole), INDEX(len(values))):
        female_rest, male_rest = female_rest + (1.0 - male[i]) * values[i], male_rest + male[i] * values[i]
    return total(females) + female_rest, total(males) + male_rest


@inner_kernel
def sweep(products: Floats, floors: Floats) -> int:
    """Regress the last column on the others, in place. Returns their rank.

    That leaves −(XᵀX)⁻¹, bordered by the coefficients, with the residual sum of squares in the corner.
    A column whose pivot is under its floor is aliased, and gets zeros. Each floor becomes its pivot, or 1.
    """
    size, rank = len(products), 0
    for k in range(size - 1):
        pivot = products[k, k]
        inverse = 1.0 / pivot if pivot > floors[k] else 0.0
        rank, floors[k] = rank + (inverse > 0.0), pivot if inverse else 1.0
        for i in range(size):
            factor = products[i, k] * inverse
            if factor and i != k:
                for j in range(size):
                    if j != k:
                        products[i, j] -= factor * products[k, j]
        for i in range(size):
            products[i, k] = products[k, i] = products[i, k] * inverse
        products[k, k] = -inverse
    return rank


@inner_kernel
def _partition(values: Floats, low: int, high: int, pivot: float) -> int:
    """Move what is under the pivot to the front, without a branch to guess wrongly. Gives where it ends."""
    for place in range(low, high):
        value = values[INDEX(place)]
        values[INDEX(place)], values[INDEX(low)] = values[INDEX(low)], value
        low += value < pivot
    return low


@kernel
def quantile(values: Floats, share: float) -> float:
    """By linear interpolation. Quickselect, which reorders the values."""
    position = share * (len(values) - 1)
    wanted, low, high, above = int(position), 0, len(values), math.inf
    while high - low > 1:
        a, b, c = values[low], values[wanted], values[high - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        split = _partition(values, low, high, pivot)
        if split == low:  # the pivot is the least, and may be tied
            split = _partition(values, low, high, np.nextafter(pivot, math.inf))
            if wanted + 1 < split or split == low:
                return pivot
            for place in range(split, high if wanted < split else split):
                above = min(above, values[place])
            low, high = (wanted, split) if wanted < split else (split, high)
        elif wanted < split:
            high, above = split, pivot
        else:
            low = split
    return (
        values[wanted] + (position - wanted) * (above - values[wanted])
        if position > wanted
        else values[wanted]
    )
