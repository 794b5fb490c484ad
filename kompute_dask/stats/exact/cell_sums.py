"""Sum one comparison's controls by cell. The response is an event (0 or 1), or a normal score."""

import numpy as np

from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.exact.design_arrays import ControlStrata, Levels, Positions

# A cell's columns: its controls, and the sums of their responses, fitted responses and measured values.
MICE, RESPONSE, FITTED, VALUE = range(4)

# 4.91·(p^0.14 − (1 − p)^0.14) is close to Φ⁻¹(p), and needs only one table for any number of controls.
_SCALE, _EXPONENT = 4.91, 0.14


def rank_powers(controls: int) -> Floats:
    return np.power(np.arange(2 * controls + 3), _EXPONENT, dtype=float)


@inner_kernel
def mark_events(levels: Levels, limits: Floats, response: Floats) -> None:
    """Set each level's response to 1 if it is at or beyond either limit of its sex, else to 0."""
    for level in range(len(response)):
        value, sex = levels.value[level], levels.sex[level]
        response[level] = value <= limits[sex, 0] or value >= limits[sex, 1]


@inner_kernel
def score_ranks(
    levels: Levels, left_out: Positions, kept: Integers, powers: Floats, below: Integers, response: Floats
) -> None:
    """Fill `below`, the controls kept before each level, and each level's score among those of its sex."""
    for level in range(len(response)):
        below[level + 1] = levels.start[level + 1] - levels.start[level]
    for control in range(len(left_out)):
        below[left_out[control, 1] + 1] -= 1
    for level in range(len(response)):
        sex = levels.sex[level]
        below[level + 1] = below[level] + (below[level + 1] if kept[sex] else 0)
        twice_rank = below[level] + below[level + 1] - (2 * kept[0] if sex else 0)
        response[level] = normal_score(twice_rank, 2 * kept[sex], powers) if kept[sex] else 0.0


@inner_kernel
def normal_score(part: int, whole: int, powers: Floats) -> float:
    return _SCALE * (powers[part] - powers[whole - part]) / powers[whole]


@inner_kernel
def sum_cells(
    cells: ControlStrata, levels: Levels, left_out: Positions, kept: Integers, response: Floats, sums: Floats
) -> float:
    """Fill cell x (MICE, RESPONSE, VALUE), and give the sum of the squared responses."""
    for cell in range(len(sums)):
        is_kept = kept[cells.sex[cell]] > 0
        sums[cell, MICE], sums[cell, VALUE] = cells.size[cell] * is_kept, cells.total[cell] * is_kept
        sums[cell, RESPONSE] = 0.0
    squares = 0.0
    for level in range(len(response)):
        y = response[level]
        if y != 0 and kept[levels.sex[level]]:
            squares += y * y * (levels.start[level + 1] - levels.start[level])
            for member in range(levels.start[level], levels.start[level + 1]):
                sums[levels.cell[member], RESPONSE] += y
    for control in range(len(left_out)):
        cell, level = left_out[control, 0], left_out[control, 1]
        sums[cell, MICE] -= 1
        sums[cell, RESPONSE] -= response[level]
        sums[cell, VALUE] -= levels.value[level]
        squares -= response[level] ** 2
    return squares


@inner_kernel
def regress(design: Floats, inverse: Floats, sums: Floats, products: Floats) -> float:
    """Fill FITTED by least squares on sex and covariates, and give the sum of squares that they explain."""
    for a in range(len(products)):
        product = 0.0
        for cell in range(len(sums)):
            product += design[cell, a] * sums[cell, RESPONSE]
        products[a] = product
    explained = 0.0
    for a in range(len(products)):
        slope = 0.0
        for b in range(len(products)):
            slope += inverse[a, b] * products[b]
        explained += slope * products[a]
        for cell in range(len(sums)):
            so_far = sums[cell, FITTED] if a else 0.0
            sums[cell, FITTED] = so_far + slope * design[cell, a] * sums[cell, MICE]
    return explained
