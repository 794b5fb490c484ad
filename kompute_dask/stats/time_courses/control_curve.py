"""Fit the controls' mean curve by a cubic smoothing spline, and mark where it is well determined."""

from dataclasses import dataclass

import numpy as np

from kompute_dask.stats.comparisons import Floats, Integers

MOST_KNOTS = 64
_GRID = 200
_REACH = 0.05  # beyond the controls' times, as a share of their span
_CLIP_SDS, _LEAST_TO_CLIP = 5, 8
_POINTS_PER_LOADING, _CLEAR_F = 10, 2.5
_ROUGHNESSES = np.logspace(-2, 8, 21)
_LINE_VARIANCE = 1e5  # as good as unbounded, in units of the noise


@dataclass(frozen=True)
class ControlCurve:
    times: Floats
    means: Floats
    variance_ratios: Floats  # the variance of each mean, over the most that is acceptable

    def at(self, time: Floats) -> Floats:
        """The curve's value at each time; NaN where the controls determine it too poorly."""
        is_known = np.interp(time, self.times, self.variance_ratios, left=np.inf, right=np.inf) <= 1
        return np.where(is_known, np.interp(time, self.times, self.means), np.nan)


def control_curve(time: Floats, value: Floats, mouse: Integers) -> ControlCurve:
    """Fit the curve to some controls' points, less each mouse's own level so that gaps do not bend it."""
    knot, knots = _knots(time)
    value = _clipped(value, knot)
    if len(knots) == 1:
        return ControlCurve(knots, value.mean(keepdims=True), np.zeros(1))
    start, span = time.min(), np.ptp(time)
    evenly = start + span * np.linspace(-_REACH, 1 + _REACH, _GRID)
    times = np.union1d(np.append(knots, evenly), [start, time.max()])
    x, grid = (knots - start) / span, (times - start) / span
    first, _ = _spline(x, knot, value, x)
    residual = value - first[knot]
    n_points = np.bincount(mouse)
    level = np.where(n_points > 1, np.bincount(mouse, residual) / np.maximum(n_points, 1), 0)[mouse]
    means, variances = _spline(x, knot, value - level + level.mean(), grid)
    # As well known as where the controls were measured, or to a quarter of the noise.
    acceptable = max(2 * np.quantile(np.interp(time, times, variances), 0.95), 1 / 16)
    return ControlCurve(times, means, variances / acceptable)


def height_loadings(time: Floats, residual: Floats, mouse: Integers) -> tuple[Floats, Floats]:
    """Some times, and h at each in the model residual = a·h(time) + noise, where a is a mouse's height.

    h is each point's covariance with the height that the mouse's other points give. It stays 1, a parallel
    shift, unless its F ratio between times is clear, and is then shrunk towards 1 by 1/F.
    """
    knot, knots = _knots(time, min(max(len(time) // _POINTS_PER_LOADING, 1), MOST_KNOTS))
    loadings, counts, residual = np.ones(len(knots)), np.bincount(knot), _clipped(residual, knot)
    for _ in range(3 if len(knots) > 1 else 0):
        h = loadings[knot]
        sums, squares = (np.bincount(mouse, terms)[mouse] - terms for terms in (h * residual, h * h))
        products = residual * sums / np.where(squares > 1e-9, squares, np.inf)
        means, overall = np.bincount(knot, products) / counts, products.mean()
        between = counts @ (means - overall) ** 2 / (len(knots) - 1)
        within = np.square(products - means[knot]).sum() / (len(time) - len(knots))
        differ_in_height = overall > 2 * products.std() / np.sqrt(len(np.unique(mouse)))
        if not (differ_in_height and between > _CLEAR_F * within):
            break
        loadings = np.maximum(1 + (means / overall - 1) * (1 - within / between), 0.05)
    return knots, loadings


def _knots(time: Floats, most: int = MOST_KNOTS) -> tuple[Integers, Floats]:
    """The distinct times or, if they are many, the mean times of equally full bins."""
    knots, knot, counts = np.unique(time, return_inverse=True, return_counts=True)
    if len(knots) > most:
        bins = (np.cumsum(counts) - counts) * most // len(time)
        knot = np.unique(bins, return_inverse=True)[1][knot]
        knots = np.bincount(knot, time) / np.bincount(knot)
    return knot, knots


def _clipped(value: Floats, knot: Integers) -> Floats:
    """Clip outliers at each knot. A mean of normal values stays; that of mostly zeros stays near zero."""
    clipped = value.copy()
    for rows in np.split(np.argsort(knot.astype(np.int8), kind="stable"), np.cumsum(np.bincount(knot))[:-1]):
        if len(rows) >= _LEAST_TO_CLIP:
            middle = np.median(value[rows])
            margin = _CLIP_SDS * 1.4826 * np.median(abs(value[rows] - middle))
            clipped[rows] = value[rows].clip(middle - margin, middle + margin)
    return clipped


def _spline(x: Floats, knot: Integers, value: Floats, grid: Floats) -> tuple[Floats, Floats]:
    """The posterior mean and variance/σ² of y = a + bx + √λ σ ∫W + σε, at the likeliest λ (Wahba 1978)."""
    counts = np.bincount(knot)
    line = np.polynomial.Polynomial.fit(x[knot], value, 1)
    rest = value - line(x)[knot]
    means = np.bincount(knot, rest) / counts
    within = np.square(rest - means[knot]).sum()
    covariances = _covariance(x[:, None], x, _ROUGHNESSES[:, None, None]) + np.diag(1 / counts)
    weights = np.linalg.solve(covariances, means[None, :, None])[..., 0]
    squares = np.maximum(within + weights @ means, np.finfo(float).tiny)
    best = np.argmin(np.linalg.slogdet(covariances)[1] + (len(value) - 2) * np.log(squares))
    across = _covariance(grid[:, None], x, _ROUGHNESSES[best])
    explained = (across * np.linalg.solve(covariances[best], across.T).T).sum(axis=1)
    return line(grid) + across @ weights[best], _covariance(grid, grid, _ROUGHNESSES[best]) - explained


def _covariance(s: Floats, t: Floats, roughness: Floats) -> Floats:
    least = np.minimum(s, t) + _REACH
    return roughness * least**2 * (least / 3 + abs(s - t) / 2) + _LINE_VARIANCE * (1 + s * t)
