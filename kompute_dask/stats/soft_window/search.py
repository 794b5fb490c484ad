"""Search for the soft window of a linear model: first its half-width l, then its sharpness k."""

# The paper calls a window's half-width l.
# ruff: noqa: E741

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from kompute_dask.stats.comparisons import Floats
from kompute_dask.stats.impc.window import FLOOR, SHARPNESSES
from kompute_dask.stats.impc.window_search import MAX_WIDTHS, MICE_PER_PEAK_AND_SEX
from kompute_dask.stats.soft_window.drift import Drift, estimate_drift, exposure
from kompute_dask.stats.soft_window.fit import LinearFit, fit_weighted
from kompute_dask.stats.soft_window.rules import RULES, Candidate, Rule
from kompute_dask.stats.soft_window.times import lengths, times_and_peaks
from kompute_dask.stats.soft_window.weights import Edges, coverage, stretched

MAX_STEPS = 10_000
INSIDE = 0.05  # the least weight of the rows from which drift is estimated


@dataclass(frozen=True, eq=False)
class SoftWindow:
    """The window that `soft_window` chose, and the model fitted in it.

    Attributes
    ----------
    l, k
        The window's half-width and sharpness, in the units of the times (days for dates).
    n_incomplete
        Rows left out because the response, a column of the design or the time was missing.
    coefficients, unwindowed
        `estimate`, `se`, `df` and `p_value` for each column of the design: in the window, and without one.
    data
        Each row's `time`, `response`, `is_peak` and `weight`; the weight of an incomplete row is NaN.
    candidates
        The windows that were tried, with their `score`; within each `search` the lowest eligible one won.
    """

    l: float
    k: float
    n_incomplete: int
    coefficients: pd.DataFrame
    unwindowed: pd.DataFrame = field(repr=False)
    data: pd.DataFrame = field(repr=False)
    candidates: pd.DataFrame = field(repr=False)

    @property
    def weights(self) -> Floats:
        return self.data["weight"].to_numpy()


class _Model:
    """The complete rows, in order of time."""

    def __init__(self, response: Floats, design: Floats, times: Floats, peaks: Floats, edges: Edges) -> None:
        self.response, self.design, self.peaks, self.edges = response, design, peaks, edges
        self.times, self.place = np.unique(times, return_inverse=True)

    def weights(self, l: float, k: float) -> Floats:
        return stretched(coverage(self.times, self.peaks, (l, l), (k, k), self.edges))[self.place]

    def fit(self, l: float, k: float) -> tuple[LinearFit | None, NDArray[np.bool_]]:
        """The fit in a window, and the rows that it used."""
        weights = self.weights(l, k)
        kept = weights >= FLOOR
        return fit_weighted(self.response[kept], self.design[kept], weights[kept]), kept

    def drift(self, l: float, k: float) -> Drift:
        inside = self.weights(l, k) >= INSIDE
        return estimate_drift(self.response[inside], self.design[inside], self.times[self.place[inside]])

    def exposure(self, fit: LinearFit, kept: NDArray[np.bool_]) -> Floats:
        return exposure(fit.influence, self.times[self.place[kept]], self.peaks)

    def fits(self, windows: Iterable[tuple[float, float]], drift_rate: float) -> Iterator[Candidate]:
        """Fit each window in turn, and skip those that cannot be fitted."""
        for l, k in windows:
            fit, kept = self.fit(l, k)
            if fit is not None:
                drift_variance = drift_rate and drift_rate * self.exposure(fit, kept)
                yield Candidate(l, k, fit, self.response[kept], drift_variance)


def soft_window(
    response: ArrayLike,
    design: ArrayLike,
    times: ArrayLike,
    peaks: ArrayLike,
    *,
    edges: Edges = "logistic",
    l: Any = None,
    k: Any = None,
    min_obs: int | None = None,
    rule: Rule = "stable",
) -> SoftWindow:
    """Find the window around the peaks within which a linear model is stable, and fit the model there.

    Parameters
    ----------
    response, times
        One entry per observation, matched by position. Times are numbers or dates, in any order.
    design
        The design matrix, its intercept included. A DataFrame's columns name the coefficients.
    peaks
        The times of interest, or a boolean for each observation.
    l, k
        Values to try, in the units of the times. By default the paper's grids, scaled to the times' spacing.
    min_obs
        The fewest observations in a window. By default those at the peaks, and 35 or more for each peak.
    rule
        "stable" takes the most precise window that agrees with all smaller ones, and its standard errors
        allow for the drift that is left there. "paper" is SmoothWin's rule, which takes the window that
        differs most from the next and allows for nothing.
    """
    if rule not in RULES:
        raise ValueError(f"rule must be one of {', '.join(RULES)}, not {rule!r}.")
    points, centres = times_and_peaks(times, peaks)
    values, matrix = _numeric(response, "response", len(points)), _numeric(design, "design", len(points))
    if values.shape[1] != 1:
        raise ValueError("The response must be one column.")
    y, x = values.to_numpy()[:, 0], matrix.to_numpy()
    complete = ~np.isnan(points + y + x.sum(axis=1))
    rows = np.flatnonzero(complete)[np.argsort(points[complete], stable=True)]
    model = _Model(y[rows], x[rows], points[rows], centres, edges)
    unwindowed = fit_weighted(model.response, model.design, np.ones(complete.sum()))
    if unwindowed is None:
        raise ValueError(
            "The design needs more complete rows than columns, and no column that others add up to."
        )
    span = np.ptp(model.times)
    if centres[0] < model.times[0] - span or centres[-1] > model.times[-1] + span:
        raise ValueError("A peak lies far outside the times. Peaks are times, not row numbers.")

    is_peak = np.isin(points, centres)
    if min_obs is None:
        min_obs = _least_observations(len(model.response), int(is_peak[complete].sum()), len(centres))
    best_l, best_k, candidates = _search(model, l, k, min_obs, rule, drift_rate=0.0)
    drift = model.drift(best_l, best_k) if rule == "stable" else Drift()
    if drift.is_evident:
        best_l, best_k, candidates = _search(model, l, k, min_obs, rule, drift.rate)
    windowed, kept = model.fit(best_l, best_k)
    if windowed is None:
        raise ValueError("No window holds enough observations to fit the design. Allow a larger l.")
    windowed = windowed.with_variance(drift.rate * model.exposure(windowed, kept), drift.df)
    weights = np.full(len(points), np.nan)
    weights[rows] = model.weights(best_l, best_k)
    data = pd.DataFrame(
        {"time": pd.Series(times).array, "response": y, "is_peak": is_peak, "weight": weights}
    )
    return SoftWindow(
        l=best_l,
        k=best_k,
        n_incomplete=int((~complete).sum()),
        coefficients=_coefficients(windowed, matrix.columns),
        unwindowed=_coefficients(unwindowed, matrix.columns),
        data=data.set_axis(values.index),
        candidates=candidates,
    )


def _numeric(values: ArrayLike, name: str, rows: int) -> pd.DataFrame:
    try:
        frame = pd.DataFrame(values).astype(float)
    except (ValueError, TypeError):
        raise ValueError(f"The {name} must be numbers; pandas.get_dummies codes categories.") from None
    if len(frame) != rows:
        raise ValueError(f"The {name} has {len(frame):,} rows, but there are {rows:,} times.")
    if frame.empty or np.isinf(frame.to_numpy()).any():
        raise ValueError(f"The {name} must hold finite numbers.")
    return frame


def _least_observations(n: int, at_peaks: int, peaks: int) -> int:
    per_peak = MICE_PER_PEAK_AND_SEX if peaks > 1 else max(math.pi * math.sqrt(n), MICE_PER_PEAK_AND_SEX)
    return min(math.ceil(max(at_peaks, peaks * per_peak)) + at_peaks, n)


def _time_step(times: Floats) -> float:
    """The unit of the paper's grids, in place of a day: a short gap between observations."""
    if len(times) < 2:
        return 1.0
    return float(max(np.quantile(np.diff(times), 0.1, method="lower"), np.ptp(times) / MAX_STEPS))


def _widths(model: _Model, step: float) -> Floats:
    widest = max(model.peaks[-1] - model.times[0], model.times[-1] - model.peaks[0], step) / step
    count = np.clip(round(np.ptp(model.times) / step), 1, MAX_WIDTHS)
    return np.unique(np.geomspace(1, widest, count).round()) * step


def _search(
    model: _Model, l: Any, k: Any, min_obs: int, rule: Rule, drift_rate: float
) -> tuple[float, float, pd.DataFrame]:
    step = _time_step(model.times)
    widths = _widths(model, step) if l is None else np.unique(lengths(l, "l"))
    sharpnesses = (SHARPNESSES / step if k is None else np.unique(lengths(k, "k")))[::-1]
    by_width = RULES[rule](model.fits(product(widths, sharpnesses[:1]), drift_rate), min_obs)
    best_l = _winner(by_width, "l", widths[-1])
    by_sharpness = RULES[rule](model.fits(product([best_l], sharpnesses), drift_rate), 0)
    tried = pd.concat([by_width.assign(search="l"), by_sharpness.assign(search="k")], ignore_index=True)
    return best_l, _winner(by_sharpness, "k", sharpnesses[0]), tried


def _winner(candidates: pd.DataFrame, column: str, otherwise: float) -> float:
    scores = candidates["score"][candidates["eligible"]].dropna()
    return float(candidates[column][scores.idxmin()] if len(scores) else otherwise)


def _coefficients(fit: LinearFit, names: pd.Index) -> pd.DataFrame:
    return pd.DataFrame({"estimate": fit.estimate, "se": fit.se, "df": fit.df, "p_value": fit.p_value}, names)
