"""Transform residuals to normal scores, by a curve g fitted to the controls (step 4).

It is a straight line between nodes, which lie close together near 0 and ever farther apart towards ±∞.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from kompute_dask.jit.compiled import INDEX, inner_kernel
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.calibrated.first_fit import FirstFit
from kompute_dask.stats.calibrated.sample import Sample
from kompute_dask.stats.calibrated.scratch import Scratch, floats, zeros
from kompute_dask.stats.comparisons import Floats

MIDDLE = 32
_SQUASH = 2.0
_SHARES = np.arange(-MIDDLE, MIDDLE + 1) / MIDDLE
NODES = _SQUASH * _SHARES / np.maximum(1 - np.abs(_SHARES), 0.25 / MIDDLE)
# Before any control has spoken, residuals are normal to 2 SD. Beyond, their tails fall with the fourth power.
_SIZES = np.abs(NODES)
PRIOR_TAILS = ndtr(-np.where(_SIZES < 2, _SIZES, np.sqrt(4 + 8 * np.log(np.maximum(_SIZES / 2, 1)))))
# Φ⁻¹ of a tail is nearly straight in √(−2·log(tail)), so a table in that serves.
_ROOT_STEP = 1 / 64
_QUANTILES = -ndtri(np.exp(-0.5 * (np.arange(1, 641) * _ROOT_STEP) ** 2))


class Scores(NamedTuple):
    curve: Floats  # g at each node
    slope: float  # its mean among the controls
    centred: Floats  # by mouse: g of its residual
    with_baseline: Floats  # which the mixed model then estimates afresh, with its uncertainty


@inner_kernel
def _position(residual: float) -> float:
    """Among the nodes."""
    return MIDDLE * (1.0 + residual / (_SQUASH + abs(residual)))


@inner_kernel
def _node_below(position: float) -> tuple[int, float]:
    """The node just below a position, and the share of the way from it to the next."""
    below = position if position < 2 * MIDDLE - 1 else 2.0 * MIDDLE - 1.0  # also if it is NaN
    return INDEX(below), position - np.floor(below)


@inner_kernel
def _score_at(curve: Floats, position: float) -> float:
    node, share = _node_below(position)
    return curve[node] + share * (curve[node + INDEX(1)] - curve[node])


@inner_kernel
def score(curve: Floats, residual: float) -> float:
    return _score_at(curve, _position(residual))


@inner_kernel
def unsaturated_score(curve: Floats, residual: float) -> float:
    """g as far as a score of 2, and from there the straight line through 0."""
    side, node = 1 if residual > 0.0 else -1, MIDDLE
    while side * NODES[node] < abs(residual) and 0 < node < 2 * MIDDLE:
        if side * curve[node] >= 2.0 and node != MIDDLE:
            return residual * curve[node] / NODES[node]
        node += side
    return score(curve, residual)


@inner_kernel
def _normal_quantile(below: float) -> float:
    position = math.sqrt(-2.0 * math.log(min(below, 1.0 - below))) / _ROOT_STEP - 1.0
    step = int(position)
    return math.copysign(
        _QUANTILES[step] + (position - step) * (_QUANTILES[step + 1] - _QUANTILES[step]), below - 0.5
    )


@inner_kernel
def _score_curve(scratch: Scratch, positions: Floats, constants: Constants) -> tuple[Floats, float]:
    """g at each node, from the positions of the controls' residuals, and its mean slope among them."""
    counts, curve = zeros(scratch, len(NODES)), zeros(scratch, len(NODES))
    for position in positions:
        node, share = _node_below(position)
        counts[node] += 1.0 - share
        counts[node + INDEX(1)] += share
    for side in (-1, 1):
        beyond = 0.0
        for step in range(MIDDLE, -1, -1):
            node = MIDDLE + side * step
            tail = beyond + 0.5 * counts[node] + constants.prior_controls * PRIOR_TAILS[node]
            z = -_normal_quantile(tail / (len(positions) + constants.prior_controls))
            curve[node] = side * min(z, constants.knee + constants.beyond_knee * (z - constants.knee))
            beyond += counts[node]
        for step in range(1, MIDDLE + 1):
            node = MIDDLE + side * step
            steepest = side * curve[node - side] + constants.steepest * abs(NODES[node] - NODES[node - side])
            curve[node] = side * min(side * curve[node], steepest)
    slope = 0.0
    for node in range(1, len(NODES) - 1):
        slope += counts[node] * (curve[node + 1] - curve[node - 1]) / (NODES[node + 1] - NODES[node - 1])
    return curve, slope / len(positions)


@inner_kernel
def scores_of(sample: Sample, first: FirstFit, constants: Constants) -> Scores:
    centred, with_baseline = floats(sample.scratch, len(sample.day)), floats(sample.scratch, len(sample.day))
    for mouse in range(len(centred)):
        centred[mouse] = _position(first.residual[mouse])
    curve, slope = _score_curve(sample.scratch, centred[: sample.controls], constants)
    for mouse in range(len(centred)):
        centred[mouse] = _score_at(curve, centred[mouse])
        with_baseline[mouse] = centred[mouse] + slope * first.baseline[sample.day[mouse]]
    return Scores(curve, slope, centred, with_baseline)
