"""The little linear algebra that the model needs, for any number of columns."""

import math

import numpy as np

from kompute_dask.stats.comparisons import Floats
from kompute_dask.stats.compiled import inner_kernel, kernel

# A column with less than this share of its sum of squares left is a combination of the others.
ALIASED = 1e-5


@inner_kernel
def dot(left: Floats, right: Floats) -> float:
    """Four running sums, since the compiler may not reorder one."""
    a = b = c = d = 0.0
    whole = len(left) // 4 * 4
    for i in range(0, whole, 4):
        a, b = a + left[i] * right[i], b + left[i + 1] * right[i + 1]
        c, d = c + left[i + 2] * right[i + 2], d + left[i + 3] * right[i + 3]
    for i in range(whole, len(left)):
        a += left[i] * right[i]
    return (a + b) + (c + d)


@kernel
def cross_products(left: Floats, right: Floats) -> Floats:
    """left·rightᵀ, where that is symmetric."""
    products = np.zeros((len(left), len(left)))
    for i in range(len(left)):
        for j in range(i + 1):
            products[i, j] = products[j, i] = dot(left[i], right[j])
    return products


@kernel
def sweep(products: Floats, floors: Floats) -> tuple[int, float]:
    """Regress the last column on the others, in place. Returns their rank and log determinant.

    That leaves −(XᵀX)⁻¹, bordered by the coefficients, with the residual sum of squares in the corner.
    A column whose pivot is under its floor is aliased, and gets zeros.
    """
    size, rank, log_determinant = len(products), 0, 0.0
    for k in range(size - 1):
        pivot = products[k, k]
        inverse = 1.0 / pivot if pivot > floors[k] else 0.0
        rank, log_determinant = (
            rank + (inverse > 0.0),
            log_determinant + (math.log(pivot) if inverse else 0.0),
        )
        for i in range(size):
            if i != k:
                factor = products[i, k] * inverse
                for j in range(size):
                    if j != k:
                        products[i, j] -= factor * products[k, j]
        for i in range(size):
            products[i, k] = products[k, i] = products[i, k] * inverse
        products[k, k] = -inverse
    return rank, log_determinant


@kernel
def quantile(values: Floats, share: float) -> float:
    """By linear interpolation. Hoare's selection, which reorders the values."""
    position = share * (len(values) - 1)
    wanted, low, high = int(position), 0, len(values) - 1
    while low < high:
        pivot, left, right = values[wanted], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low, high = (left if right < wanted else low), (right if wanted < left else high)
    above = values[min(wanted + 1, len(values) - 1)]
    for place in range(wanted + 2, len(values)):
        above = min(above, values[place])
    return values[wanted] + (position - wanted) * (above - values[wanted])
