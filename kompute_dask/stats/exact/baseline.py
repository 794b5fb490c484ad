"""How likely an event is for a control on each mutant's day.

The controls' rate may differ by sex, drift over time and vary from day to day.
"""

import math

import numpy as np

from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.compiled import inlined, inner_kernel, kernel
from kompute_dask.stats.exact.tally import EXPECTED, MICE, OBSERVED, Tally, count_days

BANDWIDTHS = (np.inf, 256.0, 64.0, 16.0, 4.0)  # days over which a drifting rate may be averaged
LITTER_CORRELATION = 0.2  # of littermates' liabilities, as measured on numeric parameters
# A mutant's baseline: its chance of the event, the correlation of that with its day's other mutants, and how
# many independent controls the chance is worth.
RATE, CORRELATION, SUPPORT = range(3)
_LEAST_DAY_CORRELATION, _MOST_DAY_CORRELATION = 1e-6, 0.9
_BETTER = 1 - 1e-9  # a narrower bandwidth must gain more than rounding error
_EARLIER, _LATER = range(2)


@kernel
def fit_baselines(
    chosen: Integers,
    tally: Tally,
    decay: Floats,
    start: Integers,
    sex: Integers,
    nearest: Integers,
    gap: Integers,
    baseline: Floats,
) -> None:
    """Fill the baseline of the chosen comparisons' mutants.

    `nearest` numbers the controls' days just before and just after each mutant's, which are `gap` days away.
    """
    sums, by_sex = np.zeros((len(decay), 3)), np.zeros(2)
    sides = np.zeros((2, len(decay), len(BANDWIDTHS), 3))
    for i in chosen:
        count_days(tally, i, sums, by_sex)
        _sum_sides(sums, decay, sides)
        band = _best_bandwidth(sums, sides)
        correlation = _day_correlation(sums, sides, band)
        controls, overall, allowance, day_size = _totals(sums)
        design_effect = 1 + correlation * (day_size - 1)
        for mouse in range(start[i], start[i + 1]):
            observed, expected, mice = _around(sums, sides, band, nearest[mouse], gap[mouse])
            observed += allowance * mice
            rate = _adjusted(by_sex[sex[mouse]], observed, expected, mice, 1.0, 1.0)
            baseline[mouse, SUPPORT] = min(mice + 1 / min(overall, 1 - overall), controls) / design_effect
            # The day's own controls reveal some of its effect; nothing reveals a litter's.
            strength, today = 1 / correlation - 1, nearest[mouse, _EARLIER] + 1
            if today < nearest[mouse, _LATER] and sums[today, MICE] > 0:
                found, size = sums[today, OBSERVED], sums[today, MICE]
                usual = _adjusted(sums[today, EXPECTED] / size, observed, expected, mice, 1.0, 1.0)
                rate = _adjusted(rate, found, usual * size, size, strength * usual, strength * (1 - usual))
                strength += size
            litter = _litter_correlation(rate)
            baseline[mouse, RATE], baseline[mouse, CORRELATION] = rate, litter + (1 - litter) / (strength + 1)


@inner_kernel
def _sum_sides(sums: Floats, decay: Floats, sides: Floats) -> None:
    """Side x day x bandwidth x sum: earlier and later days' sums, weighted by exp(−|Δt| / bandwidth)."""
    before, after = sides[_EARLIER], sides[_LATER]
    for day in range(1, len(sums)):
        back = len(sums) - day
        for band in range(len(BANDWIDTHS)):
            for k in range(3):
                before[day, band, k] = decay[day, band] * (before[day - 1, band, k] + sums[day - 1, k])
                after[back - 1, band, k] = decay[back, band] * (after[back, band, k] + sums[back, k])


@inlined
def _adjusted(
    rate: float, observed: float, expected: float, mice: float, prior_events: float, prior_others: float
) -> float:
    """A rate whose odds are scaled by observed ÷ expected, with some mice added that do just as expected."""
    events = rate * (prior_events + observed) * (prior_others + mice - expected)
    others = (1 - rate) * (prior_others + mice - observed) * (prior_events + expected)
    return events / (events + others)


@inlined
def _predicted(sums: Floats, sides: Floats, day: int, band: int) -> float:
    """The rate of a day's controls, as the other days predict it."""
    observed = sides[_EARLIER, day, band, OBSERVED] + sides[_LATER, day, band, OBSERVED]
    expected = sides[_EARLIER, day, band, EXPECTED] + sides[_LATER, day, band, EXPECTED]
    mice = sides[_EARLIER, day, band, MICE] + sides[_LATER, day, band, MICE]
    return _adjusted(sums[day, EXPECTED] / sums[day, MICE], observed, expected, mice, 1.0, 1.0)


@inner_kernel
def _best_bandwidth(sums: Floats, sides: Floats) -> int:
    """The bandwidth that predicts each day's events with the least squared error."""
    best, least = 0, np.inf
    for band in range(len(BANDWIDTHS)):
        error = 0.0
        for day in range(len(sums)):
            size = sums[day, MICE]
            if size > 0:
                error += (sums[day, OBSERVED] - size * _predicted(sums, sides, day, band)) ** 2 / size
        if error < _BETTER * least:
            best, least = band, error
    return best


@inner_kernel
def _day_correlation(sums: Floats, sides: Floats, band: int) -> float:
    """The correlation of two controls of one day, about its predicted rate."""
    products = variances = 0.0
    for day in range(len(sums)):
        found, size = sums[day, OBSERVED], sums[day, MICE]
        if size > 1:
            rate = _predicted(sums, sides, day, band)
            squares = found * (1 - rate) ** 2 + (size - found) * rate**2
            products += (found - size * rate) ** 2 - squares
            variances += size * (size - 1) * rate * (1 - rate)
    return min(max(products / variances if variances else 0.0, _LEAST_DAY_CORRELATION), _MOST_DAY_CORRELATION)


@inner_kernel
def _litter_correlation(rate: float) -> float:
    """Close to the correlation of two events at this rate, when normal liabilities lie behind them."""
    return 4 / math.pi * LITTER_CORRELATION * math.sqrt(rate * (1 - rate))


@inner_kernel
def _totals(sums: Floats) -> tuple[float, float, float, float]:
    """The controls, their rate, the part of it that is the one extra event, and a control's day size."""
    mice = observed = expected = squares = 0.0
    for day in range(len(sums)):
        mice += sums[day, MICE]
        observed += sums[day, OBSERVED]
        expected += sums[day, EXPECTED]
        squares += sums[day, MICE] ** 2
    return mice, expected / mice, (expected - observed) / mice, squares / mice


@inner_kernel
def _around(
    sums: Floats, sides: Floats, band: int, nearest: Integers, gap: Integers
) -> tuple[float, float, float]:
    """The weighted sums of all days but a mutant's own, which need not have controls."""
    observed = expected = mice = 0.0
    for side in (_EARLIER, _LATER):
        day = nearest[side]
        if 0 <= day < len(sums):
            weight = math.exp(-gap[side] / BANDWIDTHS[band])
            observed += weight * (sums[day, OBSERVED] + sides[side, day, band, OBSERVED])
            expected += weight * (sums[day, EXPECTED] + sides[side, day, band, EXPECTED])
            mice += weight * (sums[day, MICE] + sides[side, day, band, MICE])
    return observed, expected, mice
