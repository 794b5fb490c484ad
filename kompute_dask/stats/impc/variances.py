"""Fit the mixed model with a separate residual variance for the mutants, σ²/ρ, and compute its AICc."""

import math
from typing import NamedTuple

from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.jit.lanes import outer, times, total, zero_matrix
from kompute_dask.stats.lmm.days import CONTROLS_ONLY, MUTANTS_ONLY, Days, cell_at, mice_on, mutant_count
from kompute_dask.stats.lmm.design import merged, term_count
from kompute_dask.stats.lmm.solver import Fit, Groups, Problem, fit, freedom, ml_deviance, with_day

MAX_LOG_RATIO = 18.0
MAX_RATIO_STEP = 2.0
MAX_RATIO_STEPS = 50

# The deviance is quadratic near its minimum, so comparing models needs less precision than reporting one.
COMPARING_TOLERANCE = 1e-4
REPORTING_TOLERANCE = 1e-7


class Model(NamedTuple):
    terms: int
    day_effect: bool
    own_variance: bool


class Variances(NamedTuple):
    gamma: float
    log_ratio: float  # log ρ


@inner_kernel
def with_peaks(other_days: Problem, groups: Groups, days: Days, ratio: float) -> Problem:
    """Add the mutants' days, with weight ρ on each mutant."""
    problem = other_days
    for day in days.peak:
        controls = cell_at(days.table, days.row[day] + CONTROLS_ONLY)
        mutants = cell_at(days.table, days.row[day] + MUTANTS_ONLY)
        problem = with_day(problem, groups, merged(controls, mutants, ratio), mice_on(days, day), 1.0)
    return problem


@inner_kernel
def _mutant_misfit(days: Days, fitted: Fit, ratio: float, residual_df: float, restricted: bool) -> float:
    """ρ·Σ E(residual²)/σ² over the mutants, which equals their number at the best ρ."""
    scatter, uncertainty = zero_matrix(), 0.0
    for day in days.peak:
        controls = cell_at(days.table, days.row[day] + CONTROLS_ONLY)
        mutants = cell_at(days.table, days.row[day] + MUTANTS_ONLY)
        effect_variance = fitted.gamma / (1.0 + fitted.gamma * (controls.size + ratio * mutants.size))
        day_effect = effect_variance * (controls.size * controls.mean + ratio * mutants.size * mutants.mean)
        gap = mutants.mean - day_effect
        scatter += mutants.within + outer(gap, mutants.size * gap)
        uncertainty += mutants.size * effect_variance
    solution = fitted.solution
    if restricted:
        uncertainty += total(solution.inverse * scatter)
    squares = total(times(scatter, solution.residual) * solution.residual)
    return ratio * (squares * residual_df / solution.squares + uncertainty)


@inner_kernel
def fit_model(
    other_days: Problem, groups: Groups, days: Days, model: Model, restricted: bool, start: Variances
) -> tuple[Problem, Fit, Variances]:
    """Fit γ at each log ρ, and move log ρ by secant steps until the mutants' misfit equals their number."""
    tolerance = REPORTING_TOLERANCE if restricted else COMPARING_TOLERANCE
    gamma = start.gamma if model.day_effect else 0.0
    log_ratio = start.log_ratio if model.own_variance else 0.0
    previous_log_ratio = previous_excess = math.nan
    below, above = -math.inf, math.inf
    for steps in range(MAX_RATIO_STEPS + 1):
        ratio = math.exp(log_ratio)
        problem = with_peaks(other_days, groups, days, ratio)
        fitted = fit(
            problem, groups, model.terms, restricted, gamma, tolerance if model.day_effect else math.inf
        )
        gamma = fitted.gamma
        if not model.own_variance or steps == MAX_RATIO_STEPS:
            break
        misfit = _mutant_misfit(days, fitted, ratio, freedom(problem, model.terms, restricted), restricted)
        excess = math.log(misfit / mutant_count(days))
        if not abs(excess) > tolerance or (abs(log_ratio) >= MAX_LOG_RATIO and excess * log_ratio < 0.0):
            break
        below, above = (log_ratio, above) if excess < 0.0 else (below, log_ratio)
        slope = (excess - previous_excess) / (log_ratio - previous_log_ratio) if steps else 1.0
        step = -excess / slope if slope > 0.0 else -math.copysign(MAX_RATIO_STEP, excess)
        target = log_ratio + min(max(step, -MAX_RATIO_STEP), MAX_RATIO_STEP)
        previous_log_ratio, previous_excess = log_ratio, excess
        log_ratio = target if below < target < above else 0.5 * (below + above)
    return problem, fitted, Variances(gamma, log_ratio)


@inner_kernel
def aicc(
    other_days: Problem, groups: Groups, days: Days, model: Model, start: Variances
) -> tuple[float, Variances]:
    """AICc = −2 logL + 2Kn/(n − K − 1) under maximum likelihood, up to a constant; NaN if the fit fails."""
    problem, fitted, variances = fit_model(other_days, groups, days, model, False, start)
    deviance = ml_deviance(problem, groups, fitted) - mutant_count(days) * variances.log_ratio
    parameters = term_count(model.terms) + 1 + model.day_effect + model.own_variance
    spare = problem.mice - parameters - 1
    return deviance + (2 * parameters * problem.mice / spare if spare > 0 else math.inf), variances
