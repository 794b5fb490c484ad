"""Refit the models that the IMPC's analysis chose, for the further figures that its release files hold."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc

from kompute_dask.jit.compiled import inner_kernel, kernel
from kompute_dask.jit.lanes import lane, row, times, total
from kompute_dask.stats.comparisons import FEMALE, MALE, Comparisons, Floats, Integers, Mice, owners, restrict
from kompute_dask.stats.impc.selection import FIRST_GAMMA, _nlme_df
from kompute_dask.stats.impc.variances import Model, Variances, fit_model
from kompute_dask.stats.impc.window import CURVES, FLOOR, SHARPNESSES, rescaled_weight, uncovered
from kompute_dask.stats.impc.window_search import MICE_PER_PEAK_AND_SEX
from kompute_dask.stats.lmm import design
from kompute_dask.stats.lmm.days import (
    CONTROLS_ONLY,
    MUTANTS_ONLY,
    ControlDays,
    Days,
    allocate,
    cell_at,
    first_days,
    merge_line,
)
from kompute_dask.stats.lmm.design import RESPONSE, WITH_GENOTYPE, WITH_INTERCEPT, empty_cell, merged, unit
from kompute_dask.stats.lmm.packed import Pool, allocate_pool, pool_day, unpacked
from kompute_dask.stats.lmm.solver import Fit, Groups, allocate_groups, freedom, with_day
from kompute_dask.stats.normality import shapiro_p
from kompute_dask.stats.result_columns import Columns, two_sided_p

# A fit is a table with a row for each term: its covariances, estimate and df. Its last row has these figures.
_ESTIMATE, _DF = RESPONSE, RESPONSE + 1
_GAMMA, _LOG_RATIO, _EFFECT_SIZE, _RESPONSE_SD, _WEIGHT_VARIANCE = range(5)
_FULL_WEIGHT = 1 - 1e-10


class ChosenModels(NamedTuple):
    """With an entry per line. `width` and `sharpness`, the window's l and k, are NaN without one."""

    terms: Integers
    day_effect: NDArray[np.bool_]
    own_variance: NDArray[np.bool_]
    width: Floats
    sharpness: Floats


class Weighted(NamedTuple):
    """A row for each mouse with a weight in each line's fit, by line, with its controls first."""

    line: Integers
    mouse: Integers  # its place among the controls and then the mutants
    weight: Floats


def model_details(controls: Mice, lines: Comparisons, models: ChosenModels) -> tuple[Columns, Weighted]:
    """The figures by the IMPC's names. All these mice enter, and have a body weight if it was a covariate."""
    centre, usual_weight = controls.value.mean(), np.nan_to_num(controls.weight).mean()
    controls, mutants = (
        mice._replace(value=mice.value - centre, weight=np.nan_to_num(mice.weight - usual_weight))
        for mice in (controls, lines.mutants)
    )
    lines = lines._replace(mutants=mutants)
    fits = Refits(controls, lines, models)
    final = fits.fit(models.terms)
    columns = _coefficients(final, models.terms, centre, usual_weight)
    residuals = fits.residuals(final)
    start = np.append(0, np.cumsum(np.bincount(2 * fits.weighted.line + fits.is_mutant)))
    normal = shapiro_p(residuals, start)
    columns |= {f"group_{group + 1}_residuals_normality_test": normal[group::2] for group in range(2)}
    # Effect sizes come from refitting `y ~ genotype`, to all mice and to each sex.
    plain_terms = np.full(len(models.terms), WITH_INTERCEPT | WITH_GENOTYPE)
    plain, spread = fits.fit(plain_terms), final[:, RESPONSE, _RESPONSE_SD]
    columns |= {"response_sd": spread, "effect_size": plain[:, RESPONSE, _EFFECT_SIZE]}
    columns["has_idle_window"] = (final[:, RESPONSE, _WEIGHT_VARIANCE] < FLOOR) + 0 * models.width
    if len(np.unique(controls.sex)) > 1:
        for sex, name in ((FEMALE, "female"), (MALE, "male")):
            columns[f"{name}_effect_size"] = fits.fit(plain_terms, sex)[:, RESPONSE, _EFFECT_SIZE]
    else:
        columns["percentage_change"] = 100 * plain[:, design.GENOTYPE, _ESTIMATE] / spread
    return columns | fits.window_columns(), fits.weighted


def _coefficients(fit: Floats, terms: Integers, centre: float, usual_weight: float) -> Columns:
    estimate, covariance, df = (
        fit[:, :RESPONSE, _ESTIMATE],
        fit[:, :RESPONSE, :RESPONSE],
        fit[:, :RESPONSE, _DF],
    )
    at_zero = np.array([1, 0, 0, 0, -usual_weight])
    columns = {
        "intercept_estimate": centre + estimate @ at_zero,
        "intercept_estimate_stderr_estimate": np.sqrt(covariance @ at_zero @ at_zero),
    }
    for name, term in (("sex", design.SEX), ("weight", design.WEIGHT), ("interaction", design.INTERACTION)):
        se = np.where(terms >> term & 1, np.sqrt(covariance[:, term, term]), np.nan)
        columns[f"{name}_effect_p_value"] = two_sided_p(estimate[:, term] / se, df[:, term])
        if term != design.INTERACTION:
            columns[f"{name}_effect_parameter_estimate"] = estimate[:, term] + 0 * se
            columns[f"{name}_effect_stderr_estimate"] = se
    # The test of both sexes' effects together, where the model has one for each.
    g, i = design.GENOTYPE, design.INTERACTION
    (a, b), (gg, gi, ii) = estimate[:, [g, i]].T, covariance[:, [g, g, i], [g, i, i]].T
    with np.errstate(all="ignore"):
        statistic = (a * a * ii - 2 * a * b * gi + b * b * gg) / (gg * ii - gi * gi) / 2
    return columns | {"joint_p": fdtrc(2, df[:, g], statistic)}


class Refits:
    """Fits models with each line's window and variances. Arrays of mice go row for row with `weighted`."""

    def __init__(self, controls: Mice, lines: Comparisons, models: ChosenModels) -> None:
        self._controls, self._lines, self._models, self._size = controls, lines, models, len(models.terms)
        mice = Mice._make(map(np.concatenate, zip(controls, lines.mutants, strict=True)))
        self._time, day = np.unique(mice.day, return_inverse=True)
        n_controls, owner = len(controls.day), owners(lines.start)
        self._is_peak = np.zeros((self._size, len(self._time)), bool)
        self._is_peak[owner, day[n_controls:]] = True
        self._by_day = np.ones(self._is_peak.shape)
        has_controls, widths = np.isin(self._time, controls.day), np.nan_to_num(models.width).astype(np.int64)
        curve = np.abs(SHARPNESSES - np.nan_to_num(models.sharpness)[:, None]).argmin(axis=1)
        _weigh_each(self._time, has_controls, self._is_peak, widths, curve, CURVES, self._by_day)
        line, mouse = np.nonzero((self._by_day > FLOOR)[:, day[:n_controls]])
        ends = np.searchsorted(line, owner, side="right")
        line, mouse = np.insert(line, ends, owner), np.insert(mouse, ends, np.arange(n_controls, len(day)))
        self._cell = line * len(self._time) + day[mouse]
        self.weighted = Weighted(line, mouse, self._by_day.ravel()[self._cell])
        self.is_mutant = mouse >= n_controls
        is_mutant = np.arange(len(day)) >= n_controls
        self._design = np.column_stack(
            [0 * day + 1, is_mutant, mice.sex, is_mutant * mice.sex, mice.weight, mice.value]
        )

    def fit(self, terms: Integers, sex: int | None = None) -> Floats:
        controls, lines = self._controls, self._lines
        if sex is not None:
            controls, lines = restrict(controls, lines, terms >= 0, lambda mice: mice.sex == sex)
        shared, buffers = allocate(controls, lines)
        groups, pool = allocate_groups(len(buffers.time)), allocate_pool(len(buffers.time), len(controls.day))
        models = np.column_stack([terms, self._models.day_effect, self._models.own_variance]).astype(np.int64)
        fits = np.zeros((self._size, RESPONSE + 1, _DF + 1))
        _fit_each(controls, shared, lines, models, self._time, self._by_day, buffers, pool, groups, fits)
        return fits

    def residuals(self, fit: Floats) -> Floats:
        """Each mouse's value, less the fixed effects and the predicted effect of its day."""
        residuals = np.empty(len(self._cell))
        _subtract_each(
            fit, self._design, self.weighted, self._cell, np.zeros((2, self._is_peak.size)), residuals
        )
        return residuals

    def window_columns(self) -> Columns:
        mutants, peaks = np.diff(self._lines.start), self._is_peak.sum(axis=1)
        mice, n_sexes = mutants + len(self._controls.day), len(np.unique(self._controls.sex))
        for_one = np.maximum(np.pi * np.sqrt(mice), MICE_PER_PEAK_AND_SEX)
        wanted = np.maximum(mutants, peaks * np.where(peaks > 1, MICE_PER_PEAK_AND_SEX * n_sexes, for_one))
        by_day = np.bincount(self._cell, minlength=self._is_peak.size).reshape(self._is_peak.shape)
        columns = {
            "min_obs_required": np.ceil(np.minimum(mice, wanted)),
            "total_obs_or_weight": (by_day * (by_day > 1)).sum(axis=1),
            "number_of_doe": peaks,
            "threshold": FLOOR,
        }
        return {f"soft_windowing_{name}": own + 0 * self._models.width for name, own in columns.items()}


@kernel
def _weigh_each(
    time: Integers,
    has_controls: NDArray[np.bool_],
    is_peak: NDArray[np.bool_],
    widths: Integers,
    curve: Integers,
    curves: Floats,
    weights: Floats,
) -> None:
    peak_times = np.empty(len(time), np.int64)
    for line in range(len(widths)):
        peaks, most = 0, 0.0
        for day in range(len(time) if widths[line] else 0):
            peak_times[peaks] = time[day]
            peaks += is_peak[line, day]
        for day in range(len(time) if widths[line] else 0):
            weights[line, day] = uncovered(time[day], peak_times[:peaks], widths[line], curves[curve[line]])
            most = max(most, weights[line, day] * has_controls[day])
        for day in range(len(time) if widths[line] else 0):
            weights[line, day] = rescaled_weight(weights[line, day], most)


@kernel
def _subtract_each(
    fits: Floats, mice: Floats, weighted: Weighted, cell: Integers, sums: Floats, residuals: Floats
) -> None:
    for pair in range(len(cell)):
        line, mouse = weighted.line[pair], weighted.mouse[pair]
        left = mice[mouse, RESPONSE]
        for term in range(RESPONSE):
            left -= fits[line, term, _ESTIMATE] * mice[mouse, term]
        is_mutant, gamma = mice[mouse, design.GENOTYPE] > 0, fits[line, RESPONSE, _GAMMA]
        precision = gamma * (
            math.exp(fits[line, RESPONSE, _LOG_RATIO]) if is_mutant else weighted.weight[pair]
        )
        sums[0, cell[pair]] += precision * left
        sums[1, cell[pair]] += precision
        residuals[pair] = left
    for pair in range(len(cell)):
        residuals[pair] -= sums[0, cell[pair]] / (1.0 + sums[1, cell[pair]])


@inner_kernel
def _describe(
    days: Days, time: Integers, weights: Floats, fitted: Fit, ratio: float, figures: Floats
) -> None:
    """Fill in what needs the unweighted moments of the fitted mice, from their sums by day."""
    controls, mutants, residual = empty_cell(), empty_cell(), fitted.solution.residual
    place = peak = 0
    sums = squares = everyone = shortfall = shortfall_squares = 0.0
    for day in range(len(days.time)):
        while time[place] < days.time[day]:
            place += 1
        weight, own, line = weights[place], cell_at(days.table, days.row[day]), empty_cell()
        everyone, shortfall = everyone + own.size, shortfall + own.size * (1.0 - weight)
        shortfall_squares += own.size * (1.0 - weight) ** 2
        if peak < len(days.peak) and days.peak[peak] == day:
            own = cell_at(days.table, days.row[day] + CONTROLS_ONLY)
            line = cell_at(days.table, days.row[day] + MUTANTS_ONLY)
            mutants, peak = merged(mutants, line, 1.0), peak + 1
        if weight > FLOOR:
            controls = merged(controls, own, 1.0) if own.size > 0.0 else controls
            gap, line_gap = total(own.mean * residual), total(line.mean * residual)
            pull, line_pull = fitted.gamma * weight * own.size, fitted.gamma * ratio * line.size
            effect = (pull * gap + line_pull * line_gap) / (1.0 + pull + line_pull)
            sums += own.size * (gap - effect) + line.size * (line_gap - effect)
            squares += own.size * (gap - effect) ** 2 + line.size * (line_gap - effect) ** 2
            squares += total(times(own.within + line.within, residual) * residual)
    both = merged(controls, mutants, 1.0)
    spread = math.sqrt((squares - sums * sums / both.size) / (both.size - 1.0))
    figures[_EFFECT_SIZE] = lane(mutants.mean - controls.mean, RESPONSE) / spread
    figures[_RESPONSE_SD] = math.sqrt(lane(row(both.within, RESPONSE), RESPONSE) / (both.size - 1.0))
    figures[_WEIGHT_VARIANCE] = (shortfall_squares - shortfall * shortfall / everyone) / (everyone - 1.0)


@kernel
def _fit_each(
    controls: Mice,
    shared: ControlDays,
    lines: Comparisons,
    models: Integers,
    time: Integers,
    weights: Floats,
    buffers: Days,
    pool: Pool,
    groups: Groups,
    fits: Floats,
) -> None:
    for line in range(len(models)):
        day_count, peak_count = merge_line(controls, shared, lines, line, buffers)
        days, pooled = first_days(buffers, day_count, peak_count), 0
        # Days of full weight are pooled, which must come first.
        for is_full in (True, False):
            place, peak, others = 0, 0, unpacked(pool, pooled, groups)
            for day in range(day_count):
                while time[place] < days.time[day]:
                    place += 1
                weight, cell = weights[line, place], cell_at(days.table, days.row[day])
                if peak < peak_count and days.peak[peak] == day:
                    peak += 1
                elif is_full and weight >= _FULL_WEIGHT:
                    pooled = pool_day(pool, 0, pooled, days.table.packed[days.row[day]])
                elif not is_full and FLOOR < weight < _FULL_WEIGHT:
                    others = with_day(others, groups, cell, cell.size, weight)
        model = Model(models[line, 0], models[line, 1] > 0, models[line, 2] > 0)
        problem, fitted, variances = fit_model(others, groups, days, model, True, Variances(FIRST_GAMMA, 0.0))
        solution, variance = fitted.solution, fitted.solution.squares / freedom(problem, model.terms, True)
        for term in range(RESPONSE):
            for other in range(RESPONSE):
                fits[line, term, other] = variance * lane(row(solution.inverse, term), other)
            fits[line, term, _ESTIMATE] = -lane(solution.residual, term)
            fits[line, term, _DF] = _nlme_df(problem, model, unit(design.GENOTYPE), unit(term))
        figures = fits[line, RESPONSE]
        figures[_GAMMA], figures[_LOG_RATIO] = variances.gamma, variances.log_ratio
        _describe(days, time, weights[line], fitted, math.exp(variances.log_ratio), figures)
