"""The null distribution of a line's number of events, and the p-values that follow from it.

Fisher's one-sided test is a Pólya urn that starts from the controls and learns from each mutant drawn. Here
there are two: one across the line's days, for doubt about the baseline, and one within each day, for what
day-mates and littermates share.
"""

import math

import numpy as np

from kompute_dask.stats.comparisons import Floats
from kompute_dask.stats.compiled import kernel
from kompute_dask.stats.exact.baseline import Baseline, fit_baseline
from kompute_dask.stats.exact.sample import BOTH, Booleans, Pool, Sample

# What `score_event` gives for each of FEMALE, MALE and BOTH.
EXCESS_P, TWO_SIDED_P, EXCESS_SHARE, SHARE_SE, EVENTS = range(5)
_TIE = 1 + 1e-7


@kernel
def score_event(pool: Pool, sample: Sample, control_events: Floats, has_event: Booleans) -> Floats:
    """Compare the mutants' events with the controls' (day x sex). The row of an untested sex is NaN."""
    baseline = fit_baseline(pool, sample, control_events)
    scores = np.full((3, 5), np.nan)
    for sex in range(3):
        if sex != BOTH and not sample.tested[sex]:
            continue
        events = 0
        for i in range(len(has_event)):
            events += has_event[i] and (sex == BOTH or sample.sex[i] == sex)
        chances = event_distribution(*_by_day(sample, baseline, sex))
        mean, sd = _moments(chances)
        mutants = len(chances) - 1
        scores[sex, EXCESS_P], scores[sex, TWO_SIDED_P] = _tails(chances, events)
        scores[sex, EXCESS_SHARE], scores[sex, SHARE_SE] = (events - mean) / mutants, sd / mutants
        scores[sex, EVENTS] = events
    return scores


@kernel
def _by_day(sample: Sample, baseline: Baseline, sex: int) -> tuple[Floats, Floats, Floats, float]:
    """Each day's mutants, mean rate and mean correlation, and the harmonic mean of their support."""
    size, rate, correlation = np.zeros(len(sample.day)), np.zeros(len(sample.day)), np.zeros(len(sample.day))
    last, previous, doubt = -1, 0, 0.0
    for i in range(len(sample.day)):
        if sex == BOTH or sample.sex[i] == sex:
            if last < 0 or sample.day[i] != previous:
                last, previous = last + 1, sample.day[i]
            size[last] += 1
            rate[last] += (baseline.rate[i] - rate[last]) / size[last]
            correlation[last] += (baseline.correlation[i] - correlation[last]) / size[last]
            doubt += 1 / baseline.support[i]
    support = size.sum() / doubt
    if sex != BOTH:
        support = min(support, sample.controls[sex])
    return size[: last + 1], rate[: last + 1], correlation[: last + 1], support


@kernel
def event_distribution(size: Floats, rate: Floats, correlation: Floats, support: float) -> Floats:
    """The chance of 0, 1, 2... events in all, from each day's mutants, rate and correlation."""
    mutants, clustered = int(size.sum()), 0.0
    for day in range(len(size)):
        clustered += size[day] * (1 + (size[day] - 1) * correlation[day])
    worth = mutants / clustered  # of one mutant, in independent mice
    chances, today, drawn = np.zeros(mutants + 1), np.empty(mutants + 1), 0
    chances[0] = 1.0
    for day in range(len(size)):
        count = int(size[day])
        for so_far in range(drawn, -1, -1):
            learned = (support * rate[day] + worth * so_far) / (support + worth * drawn)
            _beta_binomial(count, learned, correlation[day], today)
            for events in range(count, 0, -1):
                chances[so_far + events] += chances[so_far] * today[events]
            chances[so_far] *= today[0]
        drawn += count
    return chances


@kernel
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


@kernel
def _moments(chances: Floats) -> tuple[float, float]:
    mean = variance = 0.0
    for events in range(len(chances)):
        mean += events * chances[events]
    for events in range(len(chances)):
        variance += (events - mean) ** 2 * chances[events]
    return mean, math.sqrt(variance)


@kernel
def _tails(chances: Floats, events: int) -> tuple[float, float]:
    """The upper tail, and Blaker's two-sided p: the smaller tail plus the largest opposite one within it."""
    upper, lower = chances[events:].sum(), chances[: events + 1].sum()
    smaller, opposite = min(upper, lower), 0.0
    for step in range(len(chances)):
        chance = chances[step] if upper <= lower else chances[len(chances) - 1 - step]
        if opposite + chance > smaller * _TIE:
            break
        opposite += chance
    return min(upper, 1.0), min(smaller + opposite, 1.0)
