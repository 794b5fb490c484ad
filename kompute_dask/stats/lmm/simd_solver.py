"""Fit the model by REML for eight weightings of the same days at once, one in each SIMD lane.

The days' sums are packed, and most days have controls alone, which is what makes this many times as fast as
eight fits in turn. Days with mutants have weight 1 in every lane.
"""

import math
from typing import Any, NamedTuple

from kompute_dask.jit import lanes
from kompute_dask.jit.compiled import INDEX, inner_kernel
from kompute_dask.jit.lanes import LANES, ROWS, Matrix, Vector, add_outer, at_least, everywhere, load, store
from kompute_dask.jit.unrolled import Traced, TracedRows, unrolled
from kompute_dask.stats.comparisons import Floats
from kompute_dask.stats.lmm.design import INTERCEPT, RESPONSE, WITH_WEIGHT, term_count
from kompute_dask.stats.lmm.packed import (
    OF_MUTANTS,
    OF_WEIGHT,
    OF_WITHIN,
    PACKED,
    PAIRS,
    PLACE,
    WITHIN_PAIRS,
    Pool,
    allocate_pool,
)
from kompute_dask.stats.lmm.solver import ALIASED, MAX_STEPS, aligned_zeros, newton_target

# The rows of `Workspace.state`. First come packed matrices: three sums of B, and the W of the mutants' days.
_FIRST, _SECOND, _THIRD, MUTANTS_WITHIN = range(0, 4 * PACKED, PACKED)
# Then the rest of W, with weights and without; (−β, 1) and its slope in γ; and which columns are terms.
_WITHIN, _PLAIN_WITHIN, _RESIDUAL, _RESIDUAL_SLOPE, _IS_TERM, _END = range(
    4 * PACKED, 4 * PACKED + 6 * ROWS, ROWS
)
GAMMA, _STEP, _BELOW, _ABOVE, IS_SOUND, MICE, _DAYS, PARTIAL_DAYS = range(_END, _END + 8)
# The unweighted mean and variance of the residuals, then of the fitted values.
MOMENTS = _END + 8

_Symmetric = dict[tuple[int, int], Any]


class Workspace(NamedTuple):
    """Preallocated buffers. The sums are without weights."""

    pool: Pool
    weight: Floats  # by group and lane; 0 leaves a group out
    state: Floats


class Extent(NamedTuple):
    """Where the groups of each kind end. Any after those of full weight are single days."""

    with_mutants: int
    of_full_weight: int
    groups: int


def allocate_workspace(days: int, largest_day: int) -> Workspace:
    return Workspace(
        allocate_pool(days, largest_day), aligned_zeros(days, LANES), aligned_zeros(MOMENTS + 4, LANES)
    )


@inner_kernel
def _block(sums: Floats, group: int, at: int) -> Vector:
    one = sums[group][at:]
    return lanes.vector((one[0], one[1], one[2], one[3], one[4], one[5]))


@inner_kernel
def _put_rows(state: Floats, at: int, rows: Matrix) -> None:
    for index in range(ROWS):
        store(state, at + index, lanes.row(rows, index))


@inner_kernel
def _sum_within(work: Workspace, extent: Extent) -> None:
    """Sum W, and count each lane's mice, days, and days with part of the full weight."""
    pool, full, mice, days, partial = (
        work.pool,
        everywhere(0.0),
        everywhere(0.0),
        everywhere(0.0),
        everywhere(0.0),
    )
    for group in range(extent.of_full_weight):
        full += lanes.load_run(pool.sums[group], OF_WITHIN)
        mice, days = mice + pool.sums[group, 0], days + pool.days[group]
    weighted = plain = lanes.outer(full, everywhere(1.0))
    for group in range(INDEX(extent.of_full_weight), INDEX(extent.groups)):
        weight, block = load(work.weight, group), _block(pool.sums, group, OF_WITHIN)
        inside = 1.0 - at_least(everywhere(0.0), weight)
        weighted, plain = add_outer(weighted, block, weight), add_outer(plain, block, inside)
        mice, days = lanes.add_scaled(mice, pool.size[group], inside), days + inside
        partial += inside - weight
    _put_rows(work.state, _WITHIN, weighted)
    _put_rows(work.state, _PLAIN_WITHIN, plain)
    for place, count in ((MICE, mice), (_DAYS, days), (PARTIAL_DAYS, partial)):
        store(work.state, place, count)


@inner_kernel
def _sum_between(work: Workspace, extent: Extent, terms: int, is_weighted: bool) -> None:
    """Sum B three times. With weights that gives M − W, −M′ and M″/2; without, ΣB, Σh·B and Σh²·B."""
    gamma = load(work.state, GAMMA)
    for at in (0, OF_WEIGHT, OF_MUTANTS, OF_MUTANTS + ROWS):
        if at == OF_WEIGHT and not terms & WITH_WEIGHT:
            continue
        first = second = third = lanes.zero_matrix()
        for group in range(extent.groups if at < OF_MUTANTS else extent.with_mutants):
            weight, size = load(work.weight, group), work.pool.size[group]
            kept = 1.0 / lanes.add_scaled(everywhere(1.0), size, gamma * weight)
            factor = weight * kept if is_weighted else 1.0 - at_least(everywhere(0.0), weight)
            ratio = size * factor if is_weighted else kept
            block = _block(work.pool.sums, group, at)
            first, second = add_outer(first, block, factor), add_outer(second, block, factor * ratio)
            third = add_outer(third, block, factor * ratio * ratio)
        _put_rows(work.state, _FIRST + at, first)
        _put_rows(work.state, _SECOND + at, second)
        _put_rows(work.state, _THIRD + at, third)


def _read(state: TracedRows, between: int, within: int | None = None) -> _Symmetric:
    matrix = {pair: state[between + PLACE[pair]] for pair in PAIRS}
    for pair in PAIRS if within else ():
        if pair in WITHIN_PAIRS:
            matrix[pair] += state[(within or 0) + WITHIN_PAIRS.index(pair)]
        elif INTERCEPT not in pair:
            matrix[pair] += state[MUTANTS_WITHIN + PLACE[pair]]
    return matrix


def _row(matrix: _Symmetric, index: int, size: int = ROWS) -> list[Any]:
    return [matrix[min(index, other), max(index, other)] for other in range(size)]


def _dot(left: list[Any], right: list[Any]) -> Any:
    return sum(one * other for one, other in zip(left, right, strict=False))


def _times(matrix: _Symmetric, values: list[Any]) -> list[Any]:
    return [_dot(_row(matrix, index), values) for index in range(len(values))]


def _trace(one: _Symmetric, other: _Symmetric) -> Any:
    """Of the product, without the response."""
    halves = sum(one[i, j] * other[i, j] for i, j in PAIRS if i < j < RESPONSE)
    return sum(one[i, i] * other[i, i] for i in range(RESPONSE)) + 2.0 * halves


def _sweep(state: TracedRows) -> tuple[_Symmetric, Traced]:
    """As `solver.sweep`: −(XᵀV⁻¹X)⁻¹, bordered by β and the residual squares; and whether that is sound."""
    products = _read(state, _FIRST, _WITHIN)
    swept, is_sound = dict(products), state[MICE] > 0.0
    for k in range(RESPONSE):
        edge, is_term = _row(swept, k), state[_IS_TERM + k] > 0.0
        is_sound &= is_term.choose(edge[k] - ALIASED * products[k, k], 1.0) > 0.0
        inverse = is_term.choose(1.0 / edge[k], 0.0)
        scaled = [entry * inverse for entry in edge]
        for i, j in PAIRS:
            swept[i, j] = scaled[i + j - k] if k in (i, j) else swept[i, j] - edge[i] * scaled[j]
        swept[k, k] = -inverse
    return swept, is_sound & (swept[RESPONSE, RESPONSE] > ALIASED * products[RESPONSE, RESPONSE])


def _derivatives(state: TracedRows, terms: Traced) -> tuple[Traced, Traced, Traced]:
    """As `solver._derivatives`, but with tr((M⁻¹M′)²) taken for tr(M⁻¹M″/2), as it is for equal days."""
    swept, is_sound = _sweep(state)
    falls, bends = _read(state, _SECOND), _read(state, _THIRD)
    residual = [*(-beta for beta in _row(swept, RESPONSE, RESPONSE)), 1.0]
    pull, per_square = _times(falls, residual), 1.0 / swept[RESPONSE, RESPONSE]
    residual_slope = [-entry for entry in _times(swept, pull[:RESPONSE])]
    count, fall = state[MICE] - terms, _dot(pull, residual) * per_square
    bend = 2.0 * (_dot(_times(bends, residual), residual) - _dot(pull, residual_slope)) * per_square
    slope = state[_FIRST] - count * fall + _trace(swept, falls)
    curvature = count * (bend - fall * fall) - state[_SECOND] - _trace(swept, bends)
    for index in range(RESPONSE):
        state[_RESIDUAL + index], state[_RESIDUAL_SLOPE + index] = residual[index], residual_slope[index]
    return slope, curvature, is_sound


@unrolled
def _advance(state: TracedRows, terms: Traced, tolerance: Traced) -> Traced:
    """Take a Newton step, or only note one that is within the tolerance. Gives 1 in the lanes that moved."""
    slope, curvature, is_sound = _derivatives(state, terms)
    gamma, noise = state[GAMMA], state[_DAYS] / state[MICE]
    is_sloped = is_sound & (abs(slope) * (gamma + noise) > 1e-9)
    below = state[_BELOW] = (slope < 0.0).choose(gamma, state[_BELOW])
    above = state[_ABOVE] = (slope < 0.0).choose(state[_ABOVE], gamma)
    target = newton_target(gamma, noise, slope, curvature)
    moves = is_sloped & (abs(target - gamma) > tolerance * (gamma + noise))
    bracketed = ((below < target) & (target < above)).choose(target, 0.5 * (below.at_least(0.0) + above))
    state[GAMMA] = moves.choose(bracketed, gamma)
    state[_STEP] = moves.choose(0.0, is_sloped.choose(target - gamma, 0.0))
    state[IS_SOUND] = moves.choose(0.0, is_sound.choose(1.0, 0.0))
    return moves.choose(1.0, 0.0)


@unrolled
def _put_moments(state: TracedRows) -> Traced:
    """A day's predicted effect leaves the share h of its mean residual."""
    raw, once, twice = (_read(state, between, _PLAIN_WITHIN) for between in (_FIRST, _SECOND, _THIRD))
    residual = [
        *(state[_RESIDUAL + i] + state[_STEP] * state[_RESIDUAL_SLOPE + i] for i in range(RESPONSE)),
        1.0,
    ]
    left, left_squares = _dot(_row(once, INTERCEPT), residual), _dot(_times(twice, residual), residual)
    fitted_squares = raw[RESPONSE, RESPONSE] - 2.0 * _dot(_row(once, RESPONSE), residual) + left_squares
    mice = state[MICE]
    for at, total, squares in ((0, left, left_squares), (2, raw[INTERCEPT, RESPONSE] - left, fitted_squares)):
        mean = state[MOMENTS + at] = total / mice
        state[MOMENTS + at + 1] = (squares - total * mean) / (mice - 1.0)
    return mice


@inner_kernel
def fit_lanes(work: Workspace, extent: Extent, terms: int, gamma: float, tolerance: float) -> None:
    """Fit each lane, and leave its γ, counts and moments in `state`. The last step is to first order."""
    state = work.state
    for place, start in ((GAMMA, gamma), (_BELOW, -1.0), (_ABOVE, math.inf)):
        store(state, place, everywhere(start))
    for column in range(RESPONSE):
        store(state, _IS_TERM + column, everywhere(terms >> column & 1))
    _sum_within(work, extent)
    for _ in range(MAX_STEPS):
        _sum_between(work, extent, terms, True)
        if not lanes.any_lane(_advance(state, float(term_count(terms)), tolerance)):
            break
    store(state, GAMMA, load(state, GAMMA) + load(state, _STEP))
    _sum_between(work, extent, terms, False)
    _put_moments(state)
