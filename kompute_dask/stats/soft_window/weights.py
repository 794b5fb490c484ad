"""Compute a window's weights: 1 around each peak, falling to 0 along a distribution function."""

# The paper calls a window's half-width l.
# ruff: noqa: E741

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from kompute_dask.stats.comparisons import Floats
from kompute_dask.stats.impc.floors import LEAST_RANGE
from kompute_dask.stats.soft_window.times import lengths, times_and_peaks

Edges = Literal["logistic", "gaussian", "cauchy", "laplace"]
Sides = tuple[float, float]


def _logistic(x: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x))


def _gaussian(x: Floats) -> Floats:
    from scipy.special import ndtr  # slow to import, and `show` draws only logistic edges

    return ndtr(x)


def _cauchy(x: Floats) -> Floats:
    return np.arctan2(1, -x) / np.pi


def _laplace(x: Floats) -> Floats:
    tail = np.exp(-np.abs(x)) / 2
    return np.where(x < 0, tail, 1 - tail)


_DISTRIBUTIONS: dict[str, Callable[[Floats], Floats]] = {
    "logistic": _logistic,
    "gaussian": _gaussian,
    "cauchy": _cauchy,
    "laplace": _laplace,
}


def window_weights(
    times: ArrayLike, peaks: ArrayLike, l: Any, k: Any, *, edges: Edges = "logistic"
) -> Floats:
    """The soft window's weight, from 0 to 1, at each time; NaN where the time is missing.

    Parameters
    ----------
    times
        Numbers or dates, in any order. Dates are counted in days.
    peaks
        The times at which the window is centred, or a boolean for each of `times`.
    l
        The distance from a peak at which the weight has halved: one value, or (left, right).
    k
        The sharpness of the edges, per unit of time: one value, or (left, right).
    edges
        The distribution whose shape the edges have.

    Examples
    --------
    >>> window_weights([0, 5, 10, 20], peaks=[0], l=10, k=1).round(2).tolist()
    [1.0, 0.99, 0.5, 0.0]
    """
    points, centres = times_and_peaks(times, peaks)
    known = ~np.isnan(points)
    distinct, place = np.unique(points[known], return_inverse=True)
    weights = np.full(len(points), np.nan)
    weights[known] = stretched(coverage(distinct, centres, _sides(l, "l"), _sides(k, "k"), edges))[place]
    return weights


def coverage(times: Floats, peaks: Floats, l: Sides, k: Sides, edges: Edges = "logistic") -> Floats:
    """1 − Π(1 − c) over the peaks m, where c = F(k(t − m + l))·F(k(m − t + l)) is scaled to a top of 1."""
    if edges.lower() not in _DISTRIBUTIONS:
        raise ValueError(f"edges cannot be {edges!r}: choose one of {', '.join(_DISTRIBUTIONS)}.")
    cdf, uncovered = _DISTRIBUTIONS[edges.lower()], np.ones(len(times))
    for peak in peaks:
        bump = cdf(k[0] * (times - peak + l[0])) * cdf(k[1] * (peak - times + l[1]))
        if bump.any():
            uncovered *= 1 - bump / bump.max()
    return 1 - uncovered


def stretched(weights: Floats, among: Floats | None = None) -> Floats:
    """Rescale so that the weights, or those `among`, span 0 to 1, unless they are all but equal."""
    among = weights if among is None else among
    spread = np.ptp(among)
    return np.clip((weights - among.min()) / spread, 0, 1) if spread > LEAST_RANGE else weights


def _sides(value: Any, name: str) -> Sides:
    numbers = lengths(value, name)
    if len(numbers) > 2:
        raise ValueError(f"{name} is one value, or two: (left, right).")
    return numbers[0], numbers[-1]
