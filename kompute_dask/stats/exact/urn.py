"""The null distribution of a line's number of events, and the p-values that follow from it.

Fisher's one-sided test is a Pólya urn that starts from the controls and learns from each mutant drawn. Here
there are two: one across the line's days, for doubt about the baseline, and one within each day, for what
day-mates and littermates share.
"""

import math

import numpy as np

from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.compiled import inner_kernel, kernel
from kompute_dask.stats.exact.baseline import CORRELATION, RATE, SUPPORT
from kompute_dask.stats.exact.eligibility import BOTH, Booleans

_SIZE = 2  # with RATE and CORRELATION, what is kept of a day's mutants
_TIE = 1 + 1e-7


@kernel
def score_lines(
    chosen: Integers,
    start: Integers,
    day: Integers,
    sex: Integers,
    has_event: Booleans,
    baseline: Floats,
    n_controls: Integers,
    scores: Floats,
) -> None:
    """Fill the chosen comparisons' upper tail, two-sided p, excess share and its standard error."""
    for i in chosen:
        mice = slice(start[i], start[i + 1])
        for tested in range(3):
            if n_controls[i, tested] == 0:
                continue
            days = np.zeros((start[i + 1] - start[i], 3))
            count, size, events, support = _by_day(
                day[mice], sex[mice], has_event[mice], baseline[mice], tested, days
            )
            chances = np.zeros(size + 1)
            _draw_days(days[:count], min(support, n_controls[i, tested]), chances, np.zeros(size + 1))
            mean, variance = _moments(chances)
            scores[0, i, tested], scores[1, i, tested] = _tails(chances, events)
            scores[2, i, tested] = (events - mean) / size
            scores[3, i, tested] = _share_error(events, size, mean, variance)


@inner_kernel
def _by_day(
    day: Integers, sex: Integers, has_event: Booleans, baseline: Floats, tested: int, days: Floats
) -> tuple[int, int, int, float]:
    """Average the baseline by day. Gives the days, mutants and events, and the harmonic mean support."""
    last, previous, size, events, doubt = -1, 0, 0, 0, 0.0
    for mouse in range(len(day)):
        if tested == BOTH or sex[mouse] == tested:
            if last < 0 or day[mouse] != previous:
                last, previous = last + 1, day[mouse]
            days[last, _SIZE] += 1
            for column in (RATE, CORRELATION):
                days[last, column] += (baseline[mouse, column] - days[last, column]) / days[last, _SIZE]
            size, events, doubt = size + 1, events + has_event[mouse], doubt + 1 / baseline[mouse, SUPPORT]
    return last + 1, size, events, size / doubt


@inner_kernel
def _draw_days(days: Floats, support: float, chances: Floats, today: Floats) -> None:
    """Fill `chances`, which is zero, with the chance of 0, 1, 2... events in all."""
    clustered = 0.0
    for day in range(len(days)):
        clustered += days[day, _SIZE] * (1 + (days[day, _SIZE] - 1) * days[day, CORRELATION])
    worth = (len(chances) - 1) / clustered  # of one mutant, in independent mice
    chances[0], drawn = 1.0, 0
    for day in range(len(days)):
        size = int(days[day, _SIZE])
        for so_far in range(drawn, -1, -1):
            learned = (support * days[day, RATE] + worth * so_far) / (support + worth * drawn)
            _beta_binomial(size, learned, days[day, CORRELATION], today)
            for events in range(size, 0, -1):
                chances[so_far + events] += chances[so_far] * today[events]
            chances[so_far] *= today[0]
        drawn += size


@inner_kernel
def _beta_binomial(size: int, rate: float, correlation: float, chances: Floats) -> None:
    """Fill chances[0] to chances[size], outwards from the mean so that nothing that matters underflows."""
    strength = 1 / correlation - 1
    a, b, middle = strength * rate, strength * (1 - rate), int(size * rate + 0.5)
    chances[middle] = total = 1.0
    for x in range(middle, size):
        chances[x + 1] = chances[x] * (size - x) * (a + x) / ((x + 1) * (b + (size - x - 1)))
        total += chances[x + 1]
    for x in range(middle - 1, -1, -1):
        chances[x] = chances[x + 1] * (x + 1) * (b + (size - x - 1)) / ((size - x) * (a + x))
        total += chances[x]
    for x in range(size + 1):
        chances[x] /= total


@inner_kernel
def _moments(chances: Floats) -> tuple[float, float]:
    mean = variance = 0.0
    for events in range(len(chances)):
        mean += events * chances[events]
    for events in range(len(chances)):
        variance += (events - mean) ** 2 * chances[events]
    return mean, variance


@inner_kernel
def _share_error(events: int, size: int, mean: float, variance: float) -> float:
    """The binomial standard error of the observed share, widened as the null distribution is."""
    share, design_effect = (events + 0.5) / (size + 1), variance / (mean * (1 - mean / size))
    return math.sqrt(design_effect * share * (1 - share) / size)


@inner_kernel
def _tails(chances: Floats, events: int) -> tuple[float, float]:
    """The upper tail, and Blaker's two-sided p: the smaller tail plus the largest opposite one within it."""
    upper = lower = opposite = 0.0
    for count in range(len(chances)):
        upper += chances[count] * (count >= events)
        lower += chances[count] * (count <= events)
    for step in range(len(chances)):
        chance = chances[step] if upper <= lower else chances[len(chances) - 1 - step]
        if opposite + chance > min(upper, lower) * _TIE:
            break
        opposite += chance
    return upper, min(upper, lower) + opposite
