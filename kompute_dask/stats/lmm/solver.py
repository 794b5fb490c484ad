"""Fit y = Xβ + day effect + error, by maximum likelihood or REML, from sums over days.

With γ = σ²_day/σ², a day of size N (its mice's summed weights) keeps the share h = 1/(1 + γN) of its mean's
information, so ZᵀV⁻¹Z = M(γ) = W + Σ h·B, where W sums the cross-products within days and B = N·mean·meanᵀ.
Days of equal size share h, so they are pooled into one group. Sweeping M on a model's terms gives β, its
covariance and the residual sum of squares; Newton's method on the exact derivatives finds γ.
"""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.jit import lanes
from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.jit.lanes import Matrix, Vector, add_scaled, lane, outer, row, times, total
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.lmm.design import RESPONSE, Cell, indicator, term_count, unit

# A column with less than this share of its sum of squares left is a combination of the others.
ALIASED = 1e-11
MAX_GAMMA = 1e8
MAX_STEPS = 60
MAX_STEP_FACTOR = 8.0


class Groups(NamedTuple):
    """Preallocated buffers for day groups, reused between fits."""

    size: Floats  # N of each of the group's days
    days: Floats
    between: Floats  # ΣB
    of_size: Integers  # where days with so many mice were last pooled


class Problem(NamedTuple):
    """Days to fit: the first `groups` entries of a `Groups`, and what they share."""

    groups: int
    days: float
    mice: float
    within: Matrix


class Solution(NamedTuple):
    """Generalised least squares at one γ. A model that cannot be fitted has NaN for `squares`."""

    residual: Vector  # (−β, 1), which turns z into a residual
    inverse: Matrix  # (XᵀV⁻¹X)⁻¹, zero outside the model's terms
    squares: float


class Fit(NamedTuple):
    gamma: float
    solution: Solution


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that loading a row touches only one."""
    count = math.prod(shape)
    padded = np.zeros(count + lanes.LANES)
    start = -padded.ctypes.data // padded.itemsize % lanes.LANES
    return padded[start : start + count].reshape(shape)


def allocate_groups(days: int, largest_day: int) -> Groups:
    between = aligned_zeros(days, lanes.ROWS, lanes.LANES)
    return Groups(np.zeros(days), np.zeros(days), between, np.zeros(largest_day + 1, np.int64))


@inner_kernel
def empty_problem() -> Problem:
    return Problem(0, 0.0, 0.0, lanes.zero_matrix())


@inner_kernel
def with_day(problem: Problem, groups: Groups, day: Cell, mice: float, weight: float) -> Problem:
    """Add a day as a group of its own, with residual variance σ²/weight."""
    size = weight * day.size
    groups.size[problem.groups] = size
    groups.days[problem.groups] = 1.0
    lanes.store(groups.between, problem.groups, outer(day.mean, size * day.mean))
    within = add_scaled(problem.within, weight, day.within)
    return Problem(problem.groups + 1, problem.days + 1.0, problem.mice + mice, within)


@inner_kernel
def with_pooled_day(problem: Problem, groups: Groups, day: Cell) -> Problem:
    """Add a day of weight 1 to the group of its size. This changes the groups that earlier problems share."""
    group = groups.of_size[int(day.size)]
    if group >= problem.groups or groups.size[group] != day.size:
        groups.of_size[int(day.size)] = problem.groups
        return with_day(problem, groups, day, day.size, 1.0)
    groups.days[group] += 1.0
    between = lanes.add_outer(lanes.load(groups.between, group), day.mean, day.size * day.mean)
    lanes.store(groups.between, group, between)
    return Problem(problem.groups, problem.days + 1.0, problem.mice + day.size, problem.within + day.within)


@inner_kernel
def sweep(products: Matrix, terms: int) -> Solution:
    """Regress the response on the terms with the symmetric sweep operator."""
    swept, sound = products, True
    for column in range(RESPONSE):
        if terms >> column & 1:
            pivot_row, others = row(swept, column), 1.0 - unit(column)
            pivot = lane(pivot_row, column)
            sound &= pivot > ALIASED * lane(row(products, column), column)
            edge = pivot_row * others - unit(column)
            swept = add_scaled(swept * outer(others, others), -1.0 / pivot, outer(edge, edge))
    inside, last = indicator(terms), row(swept, RESPONSE)
    squares = lane(last, RESPONSE)
    sound &= squares > ALIASED * lane(row(products, RESPONSE), RESPONSE)
    inverse = swept * outer(inside, 0.0 - inside)
    return Solution(unit(RESPONSE) - last * inside, inverse, squares if sound else math.nan)


@inner_kernel
def freedom(problem: Problem, terms: int, restricted: bool) -> float:
    """The divisor of the residual sum of squares in the estimate of σ²."""
    return problem.mice - term_count(terms) if restricted else problem.mice


@inner_kernel
def _trace_of_square(inverse: Matrix, change: Matrix) -> float:
    """tr(M⁻¹A·M⁻¹A)."""
    products = indicator(0)
    for column in range(RESPONSE):
        products += times(inverse, row(change, column)) * times(change, row(inverse, column))
    return total(products)


@inner_kernel
def _derivatives(
    problem: Problem, groups: Groups, terms: int, restricted: bool, gamma: float
) -> tuple[Solution, float, float]:
    """The solution at γ, and the first two derivatives of the profiled deviance."""
    products, fall, bend = problem.within, lanes.zero_matrix(), lanes.zero_matrix()  # M, −M′ and M″/2
    slope = curvature = 0.0
    for group in range(problem.groups):
        kept = 1.0 / (1.0 + gamma * groups.size[group])
        precision = groups.size[group] * kept
        between = lanes.load(groups.between, group)
        products = add_scaled(products, kept, between)
        fall = add_scaled(fall, kept * precision, between)
        bend = add_scaled(bend, kept * precision * precision, between)
        slope += groups.days[group] * precision
        curvature -= groups.days[group] * precision * precision

    solution = sweep(products, terms)
    residual, per_square = solution.residual, 1.0 / solution.squares
    count = freedom(problem, terms, restricted)
    pull = times(fall, residual)
    residual_slope = times(solution.inverse, pull)  # d(−β)/dγ
    relative_fall = total(pull * residual) * per_square
    relative_bend = 2.0 * total(times(bend, residual) * residual - pull * residual_slope) * per_square
    slope -= count * relative_fall
    curvature += count * (relative_bend - relative_fall * relative_fall)
    if restricted:
        slope -= total(solution.inverse * fall)
        curvature += 2.0 * total(solution.inverse * bend) - _trace_of_square(solution.inverse, fall)
    return solution, slope, curvature


@inner_kernel
def newton_target(gamma: float, noise: float, slope: float, curvature: float) -> float:
    """The minimum of c·log(u) + a/u, u = γ + noise, with these derivatives: exact for equal days."""
    spread = gamma + noise
    bend = curvature * spread + slope
    if bend > 0.0 and bend + slope > 0.0:
        factor = min(max(bend / (bend + slope), 1.0 / MAX_STEP_FACTOR), MAX_STEP_FACTOR)
    else:
        factor = MAX_STEP_FACTOR if slope < 0.0 else 1.0 / MAX_STEP_FACTOR
    return min(max(spread * factor - noise, 0.0), MAX_GAMMA)


@inner_kernel
def fit(
    problem: Problem, groups: Groups, terms: int, restricted: bool, gamma: float, tolerance: float
) -> Fit:
    """Find γ ≥ 0 from a starting value. An infinite tolerance holds γ there."""
    noise = problem.days / problem.mice
    below, above = -1.0, math.inf
    for _ in range(MAX_STEPS):
        solution, slope, curvature = _derivatives(problem, groups, terms, restricted, gamma)
        # A flat deviance means that the data say nothing of γ: one day, say, or one mouse a day.
        if not abs(slope) * (gamma + noise) > 1e-9:
            return Fit(gamma, solution)
        below, above = (gamma, above) if slope < 0.0 else (below, gamma)
        target = newton_target(gamma, noise, slope, curvature)
        if abs(target - gamma) <= tolerance * (gamma + noise):
            return Fit(gamma, solution)
        gamma = target if below < target < above else 0.5 * (max(below, 0.0) + above)
    return Fit(gamma, Solution(solution.residual, solution.inverse, math.nan))


@inner_kernel
def ml_deviance(problem: Problem, groups: Groups, fitted: Fit) -> float:
    """−2 logL = n·log(RSS) + Σ log(1 + γN), less what depends on the mice and their weights alone."""
    deviance = problem.mice * math.log(fitted.solution.squares)
    for group in range(problem.groups):
        deviance += groups.days[group] * math.log(1.0 + fitted.gamma * groups.size[group])
    return deviance


@inner_kernel
def contrast(solution: Solution, coefficients: Vector, residual_df: float) -> tuple[float, float]:
    """cᵀβ and its standard error."""
    variance = total(times(solution.inverse, coefficients) * coefficients) * solution.squares / residual_df
    return -total(solution.residual * coefficients), math.sqrt(variance)
