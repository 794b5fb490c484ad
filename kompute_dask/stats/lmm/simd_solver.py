"""Fit the model by REML for eight weightings of the same days at once, one in each SIMD lane.

A symmetric matrix is packed: its 21 entries, in four blocks of six. Controls have sums in the first two
blocks alone, which is what makes this several times as fast as eight fits in turn.
"""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.jit import lanes
from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.jit.lanes import LANES, ROWS, Vector, at_least, everywhere, load, store
from kompute_dask.stats.comparisons import Floats
from kompute_dask.stats.lmm.design import GENOTYPE, INTERACTION, INTERCEPT, RESPONSE, term_count
from kompute_dask.stats.lmm.solver import ALIASED, MAX_STEPS, aligned_zeros, newton_target

_PAIRS = sorted(
    ((i, j) for i in range(ROWS) for j in range(i, ROWS)),
    key=lambda pair: (GENOTYPE in pair or INTERACTION in pair, INTERCEPT in pair),
)
CONTROL_ENTRIES, ENTRIES, PACKED = 10, len(_PAIRS), 4 * ROWS
LEFT, RIGHT = (np.array(side, np.uint8) for side in zip(*_PAIRS, strict=True))
PLACE = np.array([[_PAIRS.index((min(i, j), max(i, j))) for j in range(ROWS)] for i in range(ROWS)], np.uint8)
_MULTIPLICITY = np.where(LEFT == RIGHT, 1.0, 2.0)

# Where each matrix begins in `Workspace.matrices`: W, M, −M′, M″/2, and M once swept. Then vectors, likewise.
WITHIN, PRODUCTS, FALL, BEND, SWEPT = range(0, 5 * PACKED, PACKED)
RESIDUAL, PULL, RESIDUAL_SLOPE = range(5 * PACKED, 5 * PACKED + 3 * ROWS, ROWS)
_VECTORS = RESIDUAL_SLOPE + ROWS
# The rows of `Workspace.state`.
GAMMA, STEP, BELOW, ABOVE, SLOPE, CURVATURE, IS_SOUND, MICE, DAYS, _STATE = range(10)


class Workspace(NamedTuple):
    """Preallocated buffers for day groups, those with mutants first. The sums are without weights."""

    size: Floats  # the mice on each of a group's days
    days: Floats
    between: Floats  # ΣB, packed
    within: Floats
    weight: Floats  # by group and lane
    kept: Floats  # likewise; room for what multiplies each group in a sum
    falling: Floats
    bending: Floats
    matrices: Floats
    state: Floats


class Extent(NamedTuple):
    with_mutants: int
    groups: int


def allocate_workspace(days: int) -> Workspace:
    (size, count), (between, within) = np.zeros((2, days)), np.zeros((2, days, PACKED))
    weight, kept, falling, bending = aligned_zeros(4, days, LANES)
    matrices, state = aligned_zeros(_VECTORS, LANES), aligned_zeros(_STATE, LANES)
    return Workspace(size, count, between, within, weight, kept, falling, bending, matrices, state)


@inner_kernel
def _block(sums: Floats, group: int, at: int) -> Vector:
    one = sums[group]
    return lanes.vector((one[at], one[at + 1], one[at + 2], one[at + 3], one[at + 4], one[at + 5]))


@inner_kernel
def sum_groups(
    sums: Floats, factors: Floats, extent: Extent, matrices: Floats, addend: int, result: int
) -> None:
    """result = addend + Σ factor·sums. A negative `addend` is none."""
    for at in range(0, PACKED, 2 * ROWS):
        first, second = lanes.zero_matrix(), lanes.zero_matrix()
        for group in range(extent.with_mutants if at else extent.groups):
            factor = load(factors, group)
            first = lanes.add_outer(first, _block(sums, group, at), factor)
            second = lanes.add_outer(second, _block(sums, group, at + ROWS), factor)
        for entry in range(ROWS):
            for place, total in (
                (at + entry, lanes.row(first, entry)),
                (at + ROWS + entry, lanes.row(second, entry)),
            ):
                store(
                    matrices, result + place, total if addend < 0 else total + load(matrices, addend + place)
                )


@inner_kernel
def row_times(matrices: Floats, matrix: int, index: int, values: int) -> Vector:
    """One number of M·v."""
    total = everywhere(0.0)
    for column in range(ROWS):
        total += load(matrices, matrix + PLACE[index, column]) * load(matrices, values + column)
    return total


@inner_kernel
def quadratic_form(matrices: Floats, matrix: int, values: int) -> Vector:
    total = everywhere(0.0)
    for index in range(ROWS):
        total += row_times(matrices, matrix, index, values) * load(matrices, values + index)
    return total


@inner_kernel
def _eliminate(matrices: Floats, column: int, is_term: int) -> Vector:
    """Sweep on a column, or just clear it. Leaves minus its edge as the residual, and gives the pivot."""
    pivot = load(matrices, SWEPT + PLACE[column, column])
    for other in range(ROWS):
        store(matrices, RESIDUAL + other, 0.0 - load(matrices, SWEPT + PLACE[column, other]))
        store(matrices, SWEPT + PLACE[column, other], everywhere(0.0))
    store(matrices, RESIDUAL + column, everywhere(1.0))
    if is_term:
        inverse = 1.0 / pivot
        for entry in range(ENTRIES):
            change = load(matrices, RESIDUAL + LEFT[entry]) * load(matrices, RESIDUAL + RIGHT[entry])
            store(matrices, SWEPT + entry, load(matrices, SWEPT + entry) - change * inverse)
    return pivot


@inner_kernel
def _is_aliased(matrices: Floats, column: int, pivot: Vector) -> Vector:
    return at_least(ALIASED * load(matrices, PRODUCTS + PLACE[column, column]), pivot)


@inner_kernel
def _sweep(matrices: Floats, terms: int) -> tuple[Vector, Vector]:
    """As `solver.sweep`. Leaves −(XᵀV⁻¹X)⁻¹ and (−β, 1); gives the residual squares, and 1 if sound."""
    for entry in range(ENTRIES):
        store(matrices, SWEPT + entry, load(matrices, PRODUCTS + entry))
    is_sound = everywhere(1.0)
    for column in range(RESPONSE):
        pivot = _eliminate(matrices, column, terms >> column & 1)
        is_sound *= 1.0 - float(terms >> column & 1) * _is_aliased(matrices, column, pivot)
    squares = _eliminate(matrices, RESPONSE, 0)
    return squares, is_sound * (1.0 - _is_aliased(matrices, RESPONSE, squares))


@inner_kernel
def _derivatives(work: Workspace, extent: Extent, terms: int) -> None:
    """As `solver._derivatives`, but with tr((M⁻¹M′)²) taken for tr(M⁻¹M″/2), as it is for equal days."""
    matrices, gamma = work.matrices, load(work.state, GAMMA)
    slope = curvature = everywhere(0.0)
    for group in range(extent.groups):
        weight = load(work.weight, group)
        kept = weight / (1.0 + gamma * weight * work.size[group])
        precision = work.size[group] * kept
        store(work.kept, group, kept)
        store(work.falling, group, kept * precision)
        store(work.bending, group, kept * precision * precision)
        slope = lanes.add_scaled(slope, work.days[group], precision)
        curvature = lanes.add_scaled(curvature, -work.days[group], precision * precision)
    sum_groups(work.between, work.kept, extent, matrices, WITHIN, PRODUCTS)
    sum_groups(work.between, work.falling, extent, matrices, -1, FALL)
    sum_groups(work.between, work.bending, extent, matrices, -1, BEND)

    squares, is_sound = _sweep(matrices, terms)
    for index in range(ROWS):
        store(matrices, PULL + index, row_times(matrices, FALL, index, RESIDUAL))
    fall, bend = everywhere(0.0), quadratic_form(matrices, BEND, RESIDUAL)
    for index in range(ROWS):
        residual_slope = 0.0 - row_times(matrices, SWEPT, index, PULL)
        store(matrices, RESIDUAL_SLOPE + index, residual_slope)
        fall += load(matrices, PULL + index) * load(matrices, RESIDUAL + index)
        bend -= load(matrices, PULL + index) * residual_slope
    count, fall = load(work.state, MICE) - float(term_count(terms)), fall / squares
    slope, curvature = slope - count * fall, curvature + count * (2.0 * bend / squares - fall * fall)
    for entry in range(ENTRIES):
        minus_inverse = _MULTIPLICITY[entry] * load(matrices, SWEPT + entry)
        slope += minus_inverse * load(matrices, FALL + entry)
        curvature -= minus_inverse * load(matrices, BEND + entry)
    store(work.state, SLOPE, slope)
    store(work.state, CURVATURE, curvature)
    store(work.state, IS_SOUND, is_sound)


@inner_kernel
def _advance(state: Floats, lane: int, tolerance: float) -> bool:
    """Take one lane's Newton step. A step within the tolerance is only noted. Returns whether it is done."""
    gamma, slope, noise = state[GAMMA, lane], state[SLOPE, lane], state[DAYS, lane] / state[MICE, lane]
    state[STEP, lane] = 0.0
    if not (state[IS_SOUND, lane] and abs(slope) * (gamma + noise) > 1e-9):
        return True
    state[BELOW if slope < 0.0 else ABOVE, lane] = gamma
    target = newton_target(gamma, noise, slope, state[CURVATURE, lane])
    if abs(target - gamma) <= tolerance * (gamma + noise):
        state[STEP, lane] = target - gamma
        return True
    below, above = state[BELOW, lane], state[ABOVE, lane]
    state[GAMMA, lane] = target if below < target < above else 0.5 * (max(below, 0.0) + above)
    state[IS_SOUND, lane] = 0.0
    return False


@inner_kernel
def fit_lanes(work: Workspace, extent: Extent, terms: int, gamma: float, tolerance: float) -> None:
    """Fit each lane's γ and (−β, 1), given `MICE` and `DAYS`. The last step is taken to first order."""
    state, matrices = work.state, work.matrices
    for name, start in ((GAMMA, gamma), (BELOW, -1.0), (ABOVE, math.inf)):
        store(state, name, everywhere(start))
    sum_groups(work.within, work.weight, extent, matrices, -1, WITHIN)
    for _ in range(MAX_STEPS):
        _derivatives(work, extent, terms)
        is_done = True
        for lane in range(LANES):
            is_done &= _advance(state, lane, tolerance)
        if is_done:
            break
    step = load(state, STEP)
    store(state, GAMMA, load(state, GAMMA) + step)
    for index in range(ROWS):
        moved = load(matrices, RESIDUAL + index) + step * load(matrices, RESIDUAL_SLOPE + index)
        store(matrices, RESIDUAL + index, moved)
