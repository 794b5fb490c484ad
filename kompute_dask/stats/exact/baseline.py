"""How likely an event (an abnormal score, a value out of range) is for a control on each mutant's day.

The controls' rate may differ by sex, drift over time and vary from day to day.
"""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.stats.comparisons import Floats
from kompute_dask.stats.compiled import kernel
from kompute_dask.stats.exact.sample import BANDWIDTHS, Pool, Sample, count_below, position_in

LITTER_CORRELATION = 0.2  # of littermates' liabilities, as measured on numeric parameters
_MOST_DAY_CORRELATION = 0.9
_BETTER = 1 - 1e-9  # a narrower bandwidth must gain more than rounding error
_OBSERVED, _EXPECTED, _MICE = range(3)


class Baseline(NamedTuple):
    """One entry per mutant."""

    rate: Floats
    correlation: Floats  # with the events of that day's other mutants
    support: Floats  # how many independent controls the rate is worth


@kernel
def fit_baseline(pool: Pool, sample: Sample, events: Floats) -> Baseline:
    """`events` counts the controls' events by day and sex."""
    by_sex, overall = _overall_rates(sample, events)
    sums = _daily_sums(sample.per_day, events, by_sex)
    before, after = _neighbours(sums, pool.decay)
    band = _best_bandwidth(sums, before, after)
    day_correlation = max(
        _day_correlation(sums, before[:, band], after[:, band]), _litter_correlation(overall)
    )
    design_effect = 1 + day_correlation * (_mean_day_size(sums) - 1)

    mutants = len(sample.day)
    baseline = Baseline(np.empty(mutants), np.empty(mutants), np.empty(mutants))
    for i in range(mutants):
        observed, expected, mice = _around(pool, sums, before, after, band, sample.day[i])
        rate = _adjusted(by_sex[sample.sex[i]], observed, expected, mice, 1.0, 1.0)
        prior_mice = 1 / min(overall, 1 - overall)
        baseline.support[i] = min(mice + prior_mice, sample.controls.sum()) / design_effect
        # The day's own controls reveal some of its effect; nothing reveals a litter's.
        strength, today = 1 / day_correlation - 1, position_in(pool.days, sample.day[i])
        if today >= 0 and sums[today, _MICE] > 0:
            found, usual, size = sums[today, _OBSERVED], sums[today, _EXPECTED], sums[today, _MICE]
            local = _adjusted(usual / size, observed, expected, mice, 1.0, 1.0)
            rate = _adjusted(rate, found, local * size, size, strength * local, strength * (1 - local))
            strength += size
        litter = _litter_correlation(rate)
        baseline.rate[i], baseline.correlation[i] = rate, litter + (1 - litter) / (strength + 1)
    return baseline


@kernel
def _overall_rates(sample: Sample, events: Floats) -> tuple[Floats, float]:
    """Each sex's rate and the pooled one, with one event more than was seen, as in Fisher's test."""
    by_sex, pooled, controls = np.empty(2), 0.0, sample.controls.sum()
    for sex in range(2):
        extra = 0.5 if sample.tested[1 - sex] else 1.0
        by_sex[sex] = (events[:, sex].sum() + extra) / (sample.controls[sex] + 2 * extra)
        pooled += by_sex[sex] * sample.controls[sex] / controls
    return by_sex, pooled


@kernel
def _daily_sums(per_day: Floats, events: Floats, by_sex: Floats) -> Floats:
    sums = np.empty((len(per_day), 3))
    for day in range(len(per_day)):
        sums[day, _OBSERVED] = events[day, 0] + events[day, 1]
        sums[day, _EXPECTED] = per_day[day, 0] * by_sex[0] + per_day[day, 1] * by_sex[1]
        sums[day, _MICE] = per_day[day, 0] + per_day[day, 1]
    return sums


@kernel
def _neighbours(sums: Floats, decay: Floats) -> tuple[Floats, Floats]:
    """Day x bandwidth x sum: the earlier and the later days' sums, weighted by exp(−|Δt| / bandwidth)."""
    days = len(sums)
    before, after = np.zeros((days, len(BANDWIDTHS), 3)), np.zeros((days, len(BANDWIDTHS), 3))
    for day in range(1, days):
        back = days - day
        for band in range(len(BANDWIDTHS)):
            for k in range(3):
                before[day, band, k] = decay[day, band] * (before[day - 1, band, k] + sums[day - 1, k])
                after[back - 1, band, k] = decay[back, band] * (after[back, band, k] + sums[back, k])
    return before, after


@kernel
def _adjusted(
    rate: float, observed: float, expected: float, mice: float, prior_events: float, prior_others: float
) -> float:
    """A rate whose odds are scaled by observed ÷ expected, with some mice added that do just as expected."""
    events = rate * (prior_events + observed) * (prior_others + mice - expected)
    others = (1 - rate) * (prior_others + mice - observed) * (prior_events + expected)
    return events / (events + others)


@kernel
def _best_bandwidth(sums: Floats, before: Floats, after: Floats) -> int:
    """The bandwidth at which the other days best predict each day's events."""
    errors = np.zeros(len(BANDWIDTHS))
    for day in range(len(sums)):
        size = sums[day, _MICE]
        if size == 0:
            continue
        usual, found = sums[day, _EXPECTED] / size, sums[day, _OBSERVED] / size
        for band in range(len(BANDWIDTHS)):
            observed = before[day, band, _OBSERVED] + after[day, band, _OBSERVED]
            expected = before[day, band, _EXPECTED] + after[day, band, _EXPECTED]
            mice = before[day, band, _MICE] + after[day, band, _MICE]
            errors[band] += size * (found - _adjusted(usual, observed, expected, mice, 1.0, 1.0)) ** 2
    best = 0
    for band in range(1, len(BANDWIDTHS)):
        if errors[band] < _BETTER * errors[best]:
            best = band
    return best


@kernel
def _day_correlation(sums: Floats, before: Floats, after: Floats) -> float:
    """The correlation of two controls of one day, about the rate that the other days predict."""
    products = variances = 0.0
    for day in range(len(sums)):
        found, size = sums[day, _OBSERVED], sums[day, _MICE]
        if size < 2:
            continue
        observed = before[day, _OBSERVED] + after[day, _OBSERVED]
        expected = before[day, _EXPECTED] + after[day, _EXPECTED]
        mice = before[day, _MICE] + after[day, _MICE]
        rate = _adjusted(sums[day, _EXPECTED] / size, observed, expected, mice, 1.0, 1.0)
        squares = found * (1 - rate) ** 2 + (size - found) * rate**2
        products += (found - size * rate) ** 2 - squares
        variances += size * (size - 1) * rate * (1 - rate)
    return min(products / variances, _MOST_DAY_CORRELATION) if variances > 0 else 0.0


@kernel
def _litter_correlation(rate: float) -> float:
    """Close to the correlation of two events at this rate, when normal liabilities lie behind them."""
    return 4 / math.pi * LITTER_CORRELATION * math.sqrt(rate * (1 - rate))


@kernel
def _mean_day_size(sums: Floats) -> float:
    """How many controls the average control's day has."""
    mice = squares = 0.0
    for day in range(len(sums)):
        mice += sums[day, _MICE]
        squares += sums[day, _MICE] ** 2
    return squares / mice


@kernel
def _around(
    pool: Pool, sums: Floats, before: Floats, after: Floats, band: int, day: int
) -> tuple[float, float, float]:
    """The weighted sums of all days but this one, which need not be a day with controls."""
    earlier, later = count_below(pool.days, day) - 1, count_below(pool.days, day + 1)
    observed = expected = mice = 0.0
    for nearest, beyond in ((earlier, before), (later, after)):
        if 0 <= nearest < len(pool.days):
            weight = math.exp(-abs(pool.days[nearest] - day) / BANDWIDTHS[band])
            observed += weight * (sums[nearest, _OBSERVED] + beyond[nearest, band, _OBSERVED])
            expected += weight * (sums[nearest, _EXPECTED] + beyond[nearest, band, _EXPECTED])
            mice += weight * (sums[nearest, _MICE] + beyond[nearest, band, _MICE])
    return observed, expected, mice
