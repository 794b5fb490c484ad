"""Compute the null distribution of a line's number of events, its p-values and an interval for its rate.

Fisher's one-sided test is a Pólya urn that starts from the controls and learns from each mutant drawn. Here
there are two: one across the line's days, for the variance of the baseline rate, and one within each day, for
what day-mates and littermates share.
"""

import math

import numpy as np

from kompute_dask.jit.compiled import inner_kernel, kernel
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.exact.eligibility import BOTH

# The columns of `counts`: the mutants, their events and the baseline rate r; the variance of r over r(1 − r),
# which correlates any two mutants; their mean correlation from all else; and the most of that within a day.
MUTANTS, EVENTS, RATE, RATE_VARIANCE, SHARED, WITHIN_DAY = range(6)
# The columns of `answers`.
EXCESS_P, DEFICIT_P, TWO_SIDED_P, LOWER, UPPER = range(5)

LEVEL = 0.05
_HALVINGS = 12
_TAIL_WEIGHT = 0.4
_MOST_CORRELATION = 0.999


@kernel
def judge_counts(
    chosen: Integers, start: Integers, day: Integers, sex: Integers, counts: Floats, answers: Floats
) -> None:
    """Fill `answers` from `counts`, both comparison x (FEMALE, MALE, BOTH) x column; bounds if they fit."""
    for i in chosen:
        scratch = np.zeros((3, start[i + 1] - start[i] + 1))
        for stratum in range(3):
            count, answer = counts[i, stratum], answers[i, stratum]
            if count[MUTANTS] == 0:
                continue
            sizes, chances, today = scratch[0], scratch[1, : int(count[MUTANTS]) + 1], scratch[2]
            days = _day_sizes(day[start[i] : start[i + 1]], sex[start[i] : start[i + 1]], stratum, sizes)
            _draw_days(sizes[:days], count, chances, today)
            answer[EXCESS_P], answer[DEFICIT_P], answer[TWO_SIDED_P] = _tails(chances, count)
            for side in range(len(answer) - LOWER):
                is_beyond = answer[TWO_SIDED_P] < LEVEL and answer[side] < 0.5
                answer[LOWER + side] = _bound(count, side, is_beyond, chances)


@inner_kernel
def _day_sizes(day: Integers, sex: Integers, stratum: int, sizes: Floats) -> int:
    days = previous = 0
    for mouse in range(len(day)):
        if stratum == BOTH or sex[mouse] == stratum:
            if days == 0 or day[mouse] != previous:
                sizes[days], days, previous = 0.0, days + 1, day[mouse]
            sizes[days - 1] += 1
    return days


@inner_kernel
def _draw_days(sizes: Floats, count: Floats, chances: Floats, today: Floats) -> None:
    """Fill the chance of 0, 1, 2... events in all."""
    mutants, pairs = count[MUTANTS], 0.0
    for size in sizes:
        pairs += size * (size - 1)
    mates = pairs / max(mutants * (mutants - 1), 1.0)  # the share of pairs that are day-mates
    within = min(count[WITHIN_DAY], count[SHARED] / mates) if pairs else 0.0
    support = 1 / min(count[RATE_VARIANCE] + count[SHARED] - mates * within, _MOST_CORRELATION) - 1
    worth = mutants / (mutants + pairs * within)  # of one mutant, in independent mice
    for events in range(len(chances)):
        chances[events] = events == 0
    drawn = 0
    for day in range(len(sizes)):
        size, known = int(sizes[day]), support + worth * drawn
        # A shared normal liability fills a whole group with rare events more often than a beta would.
        alike = within * (4 * count[RATE] * (1 - count[RATE])) ** (-_TAIL_WEIGHT * (1 - 2 / size) ** 2)
        for so_far in range(drawn, -1, -1):
            rate = (support * count[RATE] + worth * so_far) / known
            _beta_binomial(rate, alike + (1 - alike) / (known + 1), today[: size + 1])
            for events in range(size, 0, -1):
                chances[so_far + events] += chances[so_far] * today[events]
            chances[so_far] *= today[0]
        drawn += size


@inner_kernel
def _beta_binomial(rate: float, correlation: float, chances: Floats) -> None:
    """Fill the beta-binomial probabilities, outwards from the mean so that none that matters underflows."""
    size, strength = len(chances) - 1, 1 / min(correlation, _MOST_CORRELATION) - 1
    a, b, middle = strength * rate, strength * (1 - rate), int(size * rate + 0.5)
    chances[middle] = total = chance = 1.0
    for x in range(middle, size):
        chance *= (size - x) * (a + x) / ((x + 1) * (b + (size - x - 1)))
        chances[x + 1], total = chance, total + chance
    chance = 1.0
    for x in range(middle - 1, -1, -1):
        chance *= (x + 1) * (b + (size - x - 1)) / ((size - x) * (a + x))
        chances[x], total = chance, total + chance
    scale = 1 / total
    for x in range(size + 1):
        chances[x] *= scale


@inner_kernel
def _tails(chances: Floats, count: Floats) -> tuple[float, float, float]:
    """The chances of more events and of fewer, each with half that of as many (mid-p), and the two-sided p.

    The lesser tail is doubled only as far as the other side could be as unlikely, or the controls are few.
    """
    events = count[EVENTS]
    more = fewer = chances[int(events)] / 2
    for x in range(len(chances)):
        more += chances[x] * (x > events)
        fewer += chances[x] * (x < events)
    tail, opposite = (more, chances[0] / 2) if more < fewer else (fewer, chances[len(chances) - 1] / 2)
    doubling = min(tail / max(opposite, 1e-300) + count[MUTANTS] * count[RATE_VARIANCE], 1.0)
    return more, fewer, tail * (1 + doubling)


@inner_kernel
def _bound(count: Floats, side: int, is_beyond_baseline: bool, chances: Floats) -> float:
    """The lower (side 0) or upper confidence limit of the rate, by one beta-binomial for the whole line."""
    if count[EVENTS] == side * count[MUTANTS]:
        return float(side)
    baseline = count[RATE]
    rejected, accepted = (baseline, 1.0 - side) if is_beyond_baseline else (float(side), baseline)
    for _ in range(_HALVINGS):
        rate = (rejected + accepted) / 2
        # A shared liability makes two events the more alike, the nearer their rate is to a half.
        scale = math.sqrt(rate * (1 - rate) / (baseline * (1 - baseline)))
        # The controls' noise does not shrink as the mutants' rate nears 0 or 1.
        _beta_binomial(rate, count[RATE_VARIANCE] / min(scale, 1.0) ** 2 + scale * count[SHARED], chances)
        more, fewer, p = _tails(chances, count)
        if p < LEVEL and (fewer < more) == side:
            rejected = rate
        else:
            accepted = rate
    return (rejected + accepted) / 2
