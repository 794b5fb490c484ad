"""Compute each day's soft-window weight from its distances to the peaks, the days with mutants."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.impc.floors import LEAST_RANGE

FLOOR = 10 * LEAST_RANGE  # a day with less weight is left out

SHARPNESSES = np.geomspace(0.5, 10, 50)

# Days and l are whole numbers, so F(k·x) is a table. Past this many days it is 0 or 1 to rounding at any k.
EDGE_DAYS = 76


def edge_curve(k: ArrayLike) -> Floats:
    """The logistic F(k·x) for x from −EDGE_DAYS to EDGE_DAYS, in a row for each k."""
    return expit(np.multiply.outer(k, np.arange(-EDGE_DAYS, EDGE_DAYS + 1.0)))


CURVES, SHARPEST = edge_curve(SHARPNESSES), len(SHARPNESSES) - 1
# This many days outside the window, a peak's share of a weight is a thousandth of the floor.
REACHES = math.log(1000 / FLOOR) / SHARPNESSES


@inner_kernel
def edge(curve: Floats, x: int) -> float:
    return curve[min(max(x, -EDGE_DAYS), EDGE_DAYS) + EDGE_DAYS]


@inner_kernel
def uncovered(time: int, peak_times: Integers, width: int, curve: Floats) -> float:
    """1 − w = Π(1 − c) over the peaks, with c = F(k(l + x))·F(k(l − x)) scaled to 1 at its peak."""
    per_height = 1.0 / edge(curve, width) ** 2
    product = 1.0
    for peak in peak_times:
        distance = abs(time - peak)
        product *= 1.0 - edge(curve, width + distance) * edge(curve, width - distance) * per_height
    return product


@inner_kernel
def rescaled_weight(uncovered_share: float, most_uncovered: float) -> float:
    """Stretch the weights to [0, 1]. A peak has weight 1, so only the lower end moves."""
    return 1.0 - (uncovered_share / most_uncovered if most_uncovered > LEAST_RANGE else uncovered_share)
