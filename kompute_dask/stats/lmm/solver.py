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
from kompute_dask.jit.compiled import INDEX, inner_kernel
from kompute_dask.jit.lanes import Matrix, Vector, add_scaled, lane, outer, row, times, total
from kompute_dask.jit.unrolled import Traced, unrolled
from kompute_dask.stats.comparisons import Floats
from kompute_dask.stats.lmm.design import INTERCEPT, RESPONSE, Cell, indicator, term_count, unit

# A column with less than this share of its sum of squares left is a combination of the others.
ALIASED = 1e-11
MAX_GAMMA = 1e8
MAX_STEPS = 60
MAX_STEP_FACTOR = 8.0

Sums = tuple[Matrix, Matrix, Matrix]  # M, −M′ and M″/2


class Groups(NamedTuple):
    """Preallocated buffers for day groups, reused between fits."""

    size: Floats  # N of each of the group's days
    days: Floats
    between: Floats  # ΣB
    # A fit starts from the last one's γ, and most groups are the same in both, so their sums at it are kept.
    kept_sums: Floats
    kept_for: Floats  # that γ, and how many groups those are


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


def allocate_groups(days: int) -> Groups:
    between = aligned_zeros(days, lanes.ROWS, lanes.LANES)
    return Groups(
        np.zeros(days), np.zeros(days), between, aligned_zeros(3, lanes.ROWS, lanes.LANES), np.zeros(2)
    )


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
def hold_groups(problem: Problem, groups: Groups) -> None:
    """Declare that the problems to be fitted next all begin with this one's groups."""
    groups.kept_for[0], groups.kept_for[1] = math.nan, problem.groups


@inner_kernel
def _with_groups(sums: Sums, groups: Groups, first: int, end: int, gamma: float) -> Sums:
    products, fall, bend = sums
    for group in range(INDEX(first), INDEX(end)):
        kept = 1.0 / (1.0 + gamma * groups.size[group])
        precision = groups.size[group] * kept
        between = lanes.load(groups.between, group)
        products = add_scaled(products, kept, between)
        fall = add_scaled(fall, kept * precision, between)
        bend = add_scaled(bend, kept * precision * precision, between)
    return products, fall, bend


@inner_kernel
def _derivatives(
    problem: Problem, groups: Groups, terms: int, restricted: bool, gamma: float
) -> tuple[Solution, float, float]:
    """The solution at γ, and the first two derivatives of the profiled deviance."""
    kept, held, zero = groups.kept_sums, int(groups.kept_for[1]), lanes.zero_matrix()
    if gamma != groups.kept_for[0]:
        groups.kept_for[0] = gamma
        products, fall, bend = _with_groups((zero, zero, zero), groups, 0 * held, held, gamma)
        lanes.store(kept, 0, products)
        lanes.store(kept, 1, fall)
        lanes.store(kept, 2, bend)
    sums = (problem.within + lanes.load(kept, 0), lanes.load(kept, 1), lanes.load(kept, 2))
    products, fall, bend = _with_groups(sums, groups, held, problem.groups, gamma)
    # The intercept's own entries are Σ N·h and Σ (N·h)² over the days.
    slope, curvature = lane(row(products, INTERCEPT), INTERCEPT), -lane(row(fall, INTERCEPT), INTERCEPT)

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


def newton_target(gamma: Traced, noise: Traced, slope: Traced, curvature: Traced) -> Traced:
    """The minimum of c·log(u) + a/u, u = γ + noise, with these derivatives: exact for equal days."""
    spread = gamma + noise
    bend = slope + curvature * spread
    factor = ((bend > 0.0) & (bend + slope > 0.0)).choose(
        (bend / (bend + slope)).at_least(1.0 / MAX_STEP_FACTOR).at_most(MAX_STEP_FACTOR),
        (slope < 0.0).choose(MAX_STEP_FACTOR, 1.0 / MAX_STEP_FACTOR),
    )
    return (spread * factor - noise).at_least(0.0).at_most(MAX_GAMMA)


_newton_target = unrolled(newton_target)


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
        target = lane(_newton_target(gamma, noise, slope, curvature), 0)
        if abs(target - gamma) <= tolerance * (gamma + noise):
            return Fit(gamma, solution)
        gamma = target if below < target < above else 0.5 * (max(below, 0.0) + above)
    return Fit(gamma, Solution(solution.residual, solution.inverse, math.nan))


@inner_kernel
def ml_deviance(problem: Problem, groups: Groups, fitted: Fit) -> float:
    """−2 logL = n·log(RSS) + Σ log(1 + γN), less what depends on the mice and their weights alone."""
    deviance = problem.mice * math.log(fitted.solution.squares)
    product = 1.0  # of single days, to save logarithms
    for group in range(problem.groups):
        factor = 1.0 + fitted.gamma * groups.size[group]
        if groups.days[group] == 1.0 and product < 1e200:
            product *= factor
        else:
            deviance += groups.days[group] * math.log(factor)
    return deviance + math.log(product)


@inner_kernel
def contrast(solution: Solution, coefficients: Vector, residual_df: float) -> tuple[float, float]:
    """cᵀβ and its standard error."""
    variance = total(times(solution.inverse, coefficients) * coefficients) * solution.squares / residual_df
    return -total(solution.residual * coefficients), math.sqrt(variance)
