"""Compute each mouse's mean, slope and curvature, comparable whichever times it was measured at.

A summary is a weighted sum of the mouse's points, f(y) = Σ w y / Σ w², where w is the constant, linear or
quadratic orthogonal polynomial on its own times. A mouse measured at the usual times gets just f(y). Any
other gets f*(m) + k [f(y − m − a h) + a f*(h)], where m is the controls' curve, f* the summary at the usual
times, h the shape in which a high mouse lies above m, and a this mouse's height. Without h, the height of a
curve that lacks an end would leak into its slope. The factor k gives it the variance of a usual mouse, since
a line with a wider spread would be called.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kompute_dask.stats.comparisons import FEMALE, MALE, Floats, Integers
from kompute_dask.stats.time_courses.control_curve import control_curve, height_loadings

SUMMARIES = ("mean", "slope", "curvature")
MOST_VARIANCE = 10  # over that of a usual mouse; beyond it a summary says too little, and is missing

MOST_POINTS = 16  # a denser course is not tested point by point

Mask = NDArray[np.bool_]


class _Fits(NamedTuple):
    """Polynomial fits, by mouse and summary. NaN where the mouse has too few points."""

    summaries: Floats
    squares: Floats  # Σ w²
    residual: Floats  # by mouse: the sum of squares about its mean
    n_points: Integers


def summarise(
    mouse: Integers, time: Floats, value: Floats, is_control: Mask, sex: Integers
) -> tuple[Floats, Mask]:
    """The summaries by mouse, and which points went into them.

    Parameters
    ----------
    mouse, time, value
        By point, sorted by mouse and time. Mice are numbered from 0, and have no time twice.
    is_control, sex
        By mouse.
    """
    n_mice = len(sex)
    summaries = _fit(mouse, time, value, n_mice).summaries
    is_reference = is_control if is_control.any() else np.ones(n_mice, bool)
    usual_times, is_usual = _usual_times(mouse, time, is_reference)
    is_used = is_usual[mouse]
    summaries[~is_usual] = np.nan
    for is_of_sex in (sex == FEMALE, sex == MALE):
        controls, others = is_of_sex & is_reference, is_of_sex & ~is_usual
        if not (controls.any() and others.any()):
            continue
        known = controls[mouse]
        curve = control_curve(time[known], value[known], mouse[known])
        residual = value - curve.at(time)
        points = is_of_sex[mouse] & ~np.isnan(residual)
        own, at, residual = mouse[points], time[points], residual[points]
        knots, loadings = height_loadings(at[controls[own]], residual[controls[own]], own[controls[own]])
        usual, per_height = (
            _fit(np.zeros(len(usual_times), int), usual_times, np.interp(usual_times, *shape), 1)
            for shape in ((curve.times, curve.means), (knots, loadings))
        )
        fits, rest = _fit_with_height(
            own, at, residual, np.interp(at, knots, loadings), per_height.summaries, n_mice
        )
        scales = _scales(fits, _noise_variance(rest, controls), controls, usual.squares)
        adjusted = usual.summaries + fits.summaries * scales
        summaries[others] = adjusted[others]
        is_used |= points
    return summaries, is_used & ~np.isnan(np.fmax.reduce(summaries, axis=1))[mouse]


def single_points(mouse: Integers, time: Floats, value: Floats, is_control: Mask) -> tuple[Floats, Floats]:
    """The times at which at least half of the controls were measured, and each mouse's value at them."""
    times, counts = np.unique(time[is_control[mouse]], return_counts=True)
    times = times[2 * counts >= is_control.sum()]
    times = times if 1 < len(times) <= MOST_POINTS else times[:0]
    values, is_at = np.full((len(is_control), len(times)), np.nan), np.isin(time, times)
    values[mouse[is_at], np.searchsorted(times, time[is_at])] = value[is_at]
    return times, values


def _fit(mouse: Integers, time: Floats, value: Floats, n_mice: int) -> _Fits:
    n_points = np.bincount(mouse, minlength=n_mice)
    present = np.flatnonzero(n_points)
    counts = n_points[present]
    starts = np.cumsum(counts) - counts

    def total(terms: Floats) -> Floats:
        return np.add.reduceat(terms, starts)

    def spread(by_mouse: Floats) -> Floats:
        return np.repeat(by_mouse, counts)

    rise = value - spread(value[starts])  # so that a flat curve has a slope of exactly 0
    linear = time - spread(total(time) / counts)
    square = linear * linear
    linear_squares = np.where(counts > 1, total(square), np.nan)
    quadratic = (
        square - spread(linear_squares / counts) - linear * spread(total(square * linear) / linear_squares)
    )
    quadratic_squares = np.where(counts > 2, total(quadratic * quadratic), np.nan)
    fits = _Fits(np.full((n_mice, 3), np.nan), np.full((n_mice, 3), np.nan), np.zeros(n_mice), n_points)
    fits.squares[present] = np.column_stack([counts, linear_squares, quadratic_squares])
    sums = np.column_stack([total(value), total(linear * rise), total(quadratic * rise)])
    fits.summaries[present] = sums / fits.squares[present]
    fits.residual[present] = total(rise * rise) - total(rise) ** 2 / counts
    return fits


def _fit_with_height(
    mouse: Integers, time: Floats, residual: Floats, loading: Floats, per_height: Floats, n_mice: int
) -> tuple[_Fits, _Fits]:
    """f(r − a h) + a f*(h) with the inverse of its noise as `squares`; and the fits of r − a h alone."""
    loading_squares = np.bincount(mouse, loading**2, n_mice).clip(np.finfo(float).tiny)[:, None]
    height = np.bincount(mouse, loading * residual, n_mice)[:, None] / loading_squares
    rest = _fit(mouse, time, residual - height[mouse, 0] * loading, n_mice)
    own_per_height = _fit(mouse, time, loading, n_mice).summaries
    noise = 1 / rest.squares + (per_height**2 - own_per_height**2) / loading_squares
    return rest._replace(summaries=rest.summaries + height * per_height, squares=1 / noise), rest


def _usual_times(mouse: Integers, time: Floats, is_reference: Mask) -> tuple[Floats, Mask]:
    """The controls' commonest set of times (in a tie, a middling one), and the mice that have just these."""
    n_points = np.bincount(mouse)
    starts = np.cumsum(n_points) - n_points
    scaled = (time - time.min()) / (np.ptp(time) or 1)
    # Two sets of times with the same sum of this wave are the same.
    keys = np.add.reduceat(np.sin(1 + 1e3 * scaled), starts) + 1j * n_points
    _, first, counts = np.unique(keys[is_reference], return_index=True, return_counts=True)
    tied = np.flatnonzero(is_reference)[first[counts == counts.max()]]
    spans = time[starts + n_points - 1] - time[starts]
    model = tied[np.lexsort((time[starts[tied]], spans[tied], n_points[tied]))[len(tied) // 2]]
    return time[starts[model] : starts[model] + n_points[model]], keys == keys[model]


def _scales(fits: _Fits, noise: float, controls: Mask, usual_squares: Floats) -> Floats:
    """k = √(V*/V), where V = g + σ²/Σw² has a part g between mice and a part from each point's noise."""
    scales = np.full_like(fits.summaries, np.nan)
    for summary, (values, squares) in enumerate(zip(fits.summaries.T, fits.squares.T, strict=True)):
        known = controls & ~np.isnan(values)
        if not known.any():
            continue
        # Weighted, lest a mouse with two close points decide it.
        weights = np.minimum(squares[known], np.median(squares[known])) ** 2
        deviations = values[known] - np.average(values[known], weights=weights)
        between = max(np.average(deviations**2 - noise / squares[known], weights=weights), 0)
        ratio = (between + noise / squares) / (between + noise / usual_squares[0, summary])
        scales[:, summary] = np.where(ratio <= MOST_VARIANCE, ratio**-0.5, np.nan)
    return scales


def _noise_variance(fits: _Fits, controls: Mask) -> float:
    """The controls' variance about their parabolas or, with too few points, their lines or means."""
    explained = np.cumsum(fits.summaries**2 * fits.squares * [0, 1, 1], axis=1)
    for degree in (2, 1, 0):
        mice = controls & (fits.n_points > degree + 1)
        squares = (fits.residual - explained[:, degree])[mice].sum()
        if squares > 0:
            return float(squares / (fits.n_points[mice] - degree - 1).sum())
    return 1.0
