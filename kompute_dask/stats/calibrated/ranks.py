"""Rank-normal scores and outlier fences within each sex, from one linear-time sort."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.compiled import INDEX, inlined, inner_kernel

# Tukey's "far out" fences lie this many interquartile ranges beyond the quartiles.
FENCE_IQRS = 3.0
# Where ties shrink that range, the fences still hold all but this share of values on either side.
MOST_CLIPPED = 0.025

_BUCKETS = 1024
_QUANTILE_STEPS = 1 << 12
_QUANTILES = ndtri(
    np.clip(np.linspace(0, 1, _QUANTILE_STEPS + 1), 0.25 / _QUANTILE_STEPS, 1 - 0.25 / _QUANTILE_STEPS)
)


class Ranking(NamedTuple):
    """Mice by sex, then by value."""

    order: Integers
    ordered: Floats
    bucket: Integers
    bucket_start: Integers


def allocate_ranking(mice: int) -> Ranking:
    return Ranking(
        np.zeros(mice, INDEX),
        np.zeros(mice),
        np.zeros(mice, INDEX),
        np.zeros(2 * _BUCKETS + 2, INDEX),
    )


@inlined
def _insertion_pass(ranking: Ranking, first: int, end: int, gap: int) -> None:
    order, ordered = ranking.order, ranking.ordered
    for item in range(first + gap, end):
        mouse, value, place = order[item], ordered[item], item
        while place - gap >= first and ordered[place - gap] > value:
            order[place], ordered[place] = order[place - gap], ordered[place - gap]
            place -= gap
        order[place], ordered[place] = mouse, value


@inner_kernel
def sort_within_sex(values: Floats, sex: Integers, ranking: Ranking) -> int:
    """Sort into buckets, then by Shell's method: linear near unit scale. Returns the number of females."""
    bucket, start = ranking.bucket, ranking.bucket_start
    for place in range(len(start)):
        start[place] = 0
    for mouse in range(len(values)):
        squashed = values[mouse] / (1.0 + abs(values[mouse]))
        bucket[mouse] = _BUCKETS * sex[mouse] + int((0.5 + 0.5 * squashed) * (_BUCKETS - 1))
    for mouse in range(len(values)):
        start[bucket[mouse] + 1] += 1
    fullest = before = 0
    for place in range(len(start)):
        fullest, before = max(fullest, start[place]), before + start[place]
        start[place] = before
    females = int(np.int64(start[_BUCKETS]))
    for mouse in range(len(values)):
        place = start[bucket[mouse]]
        ranking.order[place], ranking.ordered[place] = mouse, values[mouse]
        start[bucket[mouse]] = place + 1
    gap = fullest // 8 + 3
    while gap > 1:
        gap = max((gap - 1) // 3, 1)
        _insertion_pass(ranking, 0, females, gap)
        _insertion_pass(ranking, females, len(values), gap)
    return females


@inlined
def _normal_quantile(probability: float) -> float:
    position = probability * _QUANTILE_STEPS
    step = int(position)
    return _QUANTILES[step] + (position - step) * (_QUANTILES[step + 1] - _QUANTILES[step])


@inlined
def _score_one_sex(order: Integers, ordered: Floats, mutant: Floats, scores: Floats) -> float:
    controls = 0
    for mouse in order:
        controls += mutant[mouse] == 0.0
    per_rank, below, lost = 1.0 / (controls + 0.25), 0.0, 0.0
    tie_start, tied_controls, tie_sum, tie_squares = 0, 0.0, 0.0, 0.0
    for place in range(len(order)):
        if mutant[order[place]] == 0.0:
            score = _normal_quantile((below + 0.625) * per_rank)
            below, tied_controls = below + 1.0, tied_controls + 1.0
            tie_sum, tie_squares = tie_sum + score, tie_squares + score * score
        if place + 1 == len(order) or ordered[place + 1] != ordered[place]:
            score = (
                tie_sum / tied_controls
                if tied_controls
                else _normal_quantile((below + 0.625) / (controls + 1.25))
            )
            lost += tie_squares - score * tie_sum
            for tied in range(tie_start, place + 1):
                scores[order[tied]] = score
            tie_start, tied_controls, tie_sum, tie_squares = place + 1, 0.0, 0.0, 0.0
    return lost / max(controls, 1)


@inner_kernel
def normal_scores(ranking: Ranking, females: int, mutant: Floats, scores: Floats) -> float:
    """Φ⁻¹((rank − 3/8)/(n + 1/4)) among a sex's controls, for the mice last sorted; tied mice get their mean.

    Each mutant is ranked as if it were the only one, so that a large effect is not held back by the line's
    own mice. Returns the larger of the two sexes' shares of variance that ties take from the scores.
    """
    order, ordered = ranking.order[: len(mutant)], ranking.ordered[: len(mutant)]
    lost = 0.0
    for first, end in ((0, females), (females, len(mutant))):
        lost = max(lost, _score_one_sex(order[first:end], ordered[first:end], mutant, scores))
    return lost


@inlined
def fences(ordered: Floats) -> tuple[float, float]:
    last = len(ordered) - 1
    quarter, tail = last // 4, math.ceil(MOST_CLIPPED * last)
    low, high = ordered[quarter], ordered[last - quarter]
    margin = FENCE_IQRS * (high - low)
    low, high = min(low - margin, ordered[tail]), max(high + margin, ordered[last - tail])
    return (low, high) if low < high else (-math.inf, math.inf)
