"""Refit the models that the IMPC's analysis chose, for the further figures that its release files hold."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc

from kompute_dask.jit.compiled import kernel
from kompute_dask.jit.lanes import lane, row
from kompute_dask.stats.comparisons import FEMALE, MALE, Comparisons, Floats, Integers, Mice, owners, restrict
from kompute_dask.stats.impc.selection import FIRST_GAMMA, _nlme_df
from kompute_dask.stats.impc.variances import Model, Variances, fit_model
from kompute_dask.stats.impc.window import CURVES, FLOOR, SHARPNESSES, rescaled_weight, uncovered
from kompute_dask.stats.impc.window_search import MICE_PER_PEAK_AND_SEX
from kompute_dask.stats.lmm import design
from kompute_dask.stats.lmm.days import ControlDays, Days, allocate, cell_at, first_days, merge_line
from kompute_dask.stats.lmm.design import RESPONSE, WITH_GENOTYPE, WITH_INTERCEPT, unit
from kompute_dask.stats.lmm.solver import Groups, empty_problem, freedom, with_day, with_pooled_day
from kompute_dask.stats.normality import shapiro_p
from kompute_dask.stats.result_columns import Columns, two_sided_p

# A fit is a table with a row for each term: its covariances, estimate and df. Its last row is γ and log ρ.
_ESTIMATE, _DF = RESPONSE, RESPONSE + 1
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
    fits = _Refits(controls, lines, models)
    final, everyone = fits.fit(models.terms), np.full(len(fits.weighted.line), True)
    columns = _coefficients(final, models.terms, centre, usual_weight)
    residuals = fits.residuals(final, everyone)
    start = np.append(0, np.cumsum(np.bincount(2 * fits.weighted.line + fits.is_mutant)))
    normal = shapiro_p(residuals, start)
    columns |= {f"group_{group + 1}_residuals_normality_test": normal[group::2] for group in range(2)}
    columns["response_sd"] = fits.sd(fits.value, everyone)
    columns["effect_size"], plain_estimate = fits.effect_size(None)
    weights = fits.weighted.weight
    is_whole = np.bincount(fits.weighted.line) == len(controls.day) + np.diff(lines.start)
    columns["has_idle_window"] = (is_whole & (fits.sd(1 - weights, everyone) ** 2 < FLOOR)) + 0 * models.width
    if len(np.unique(controls.sex)) > 1:
        for sex, name in ((FEMALE, "female"), (MALE, "male")):
            columns[f"{name}_effect_size"], _ = fits.effect_size(sex)
    else:
        columns["percentage_change"] = 100 * plain_estimate / columns["response_sd"]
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


class _Refits:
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
        self.is_mutant, self.value = mouse >= n_controls, mice.value[mouse]
        self._sex, self._body_weight = mice.sex[mouse], mice.weight[mouse]

    def fit(self, terms: Integers, sex: int | None = None) -> Floats:
        controls, lines = self._controls, self._lines
        if sex is not None:
            controls, lines = restrict(controls, lines, terms >= 0, lambda mice: mice.sex == sex)
        shared, buffers, groups = allocate(controls, lines)
        models = np.column_stack([terms, self._models.day_effect, self._models.own_variance]).astype(np.int64)
        fits = np.zeros((self._size, RESPONSE + 1, _DF + 1))
        _fit_each(controls, shared, lines, models, self._time, self._by_day, buffers, groups, fits)
        return fits

    def residuals(self, fit: Floats, rows: NDArray[np.bool_], has_covariates: bool = True) -> Floats:
        """Less the fixed effects and the predicted effect of each day."""
        line, cell, is_mutant = self.weighted.line[rows], self._cell[rows], self.is_mutant[rows]
        beta, (gamma, log_ratio) = fit[:, :RESPONSE, _ESTIMATE].T, fit[:, RESPONSE, :2].T
        left = self.value[rows] - beta[design.INTERCEPT][line] - beta[design.GENOTYPE][line] * is_mutant
        if has_covariates:
            left -= self._sex[rows] * (beta[design.SEX][line] + beta[design.INTERACTION][line] * is_mutant)
            left -= self._body_weight[rows] * beta[design.WEIGHT][line]
        precision = gamma[line] * np.where(is_mutant, np.exp(log_ratio)[line], self.weighted.weight[rows])
        return left - (np.bincount(cell, precision * left) / (1 + np.bincount(cell, precision)))[cell]

    def sd(self, values: Floats, rows: NDArray[np.bool_]) -> Floats:
        line = self.weighted.line[rows]
        n, sums, squares = (np.bincount(line, own, self._size) for own in (None, values, values * values))
        return np.sqrt((squares - sums * sums / n) / (n - 1))

    @np.errstate(all="ignore")
    def effect_size(self, sex: int | None) -> tuple[Floats, Floats]:
        """The plain means' difference over the SD of the residuals of `y ~ genotype`; and its coefficient."""
        rows = self._sex >= 0 if sex is None else self._sex == sex
        fit = self.fit(np.full(self._size, WITH_INTERCEPT | WITH_GENOTYPE), sex)
        group = (2 * self.weighted.line + self.is_mutant)[rows]
        means = np.bincount(group, self.value[rows], 2 * self._size) / np.bincount(
            group, None, 2 * self._size
        )
        spread = self.sd(self.residuals(fit, rows, has_covariates=False), rows)
        return (means[1::2] - means[::2]) / spread, fit[:, design.GENOTYPE, _ESTIMATE]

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
def _fit_each(
    controls: Mice,
    shared: ControlDays,
    lines: Comparisons,
    models: Integers,
    time: Integers,
    weights: Floats,
    buffers: Days,
    groups: Groups,
    fits: Floats,
) -> None:
    for line in range(len(models)):
        day_count, peak_count = merge_line(controls, shared, lines, line, buffers)
        days, others = first_days(buffers, day_count, peak_count), empty_problem()
        # Days of full weight are pooled, which must come first.
        for is_full in (True, False):
            place = peak = 0
            for day in range(day_count):
                while time[place] < days.time[day]:
                    place += 1
                weight, cell = weights[line, place], cell_at(days.table, days.row[day])
                if peak < peak_count and days.peak[peak] == day:
                    peak += 1
                elif is_full and weight >= _FULL_WEIGHT:
                    others = with_pooled_day(others, groups, cell)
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
        fits[line, RESPONSE, 0], fits[line, RESPONSE, 1] = variances.gamma, variances.log_ratio
