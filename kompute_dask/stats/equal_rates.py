"""Measure an analysis's power at the threshold where its measured false-positive rate is a given one."""

import numpy as np

from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.rates import rate_intervals

# Bins widen with −log10 p: near 0.001 each spans a factor of 1.5, and 1e-300 is in bin 131.
_BINS_PER_DOUBLING = 16
N_BINS = 132
LEAST_FALSE_CALLS = 5


def bins_of(p: Floats) -> Integers:
    return (_BINS_PER_DOUBLING * np.log2(1 - np.log10(np.maximum(p, 1e-300)))).astype(np.int64)


def power_at_equal_rates(null: Floats, planted: Floats, rates: Floats) -> Floats:
    """For each false-positive rate, from the largest: its threshold, the power there, and 95% limits.

    `null` and `planted` count p-values by period and bin. Within a bin, a share of the p-values is called.
    The limits add two errors in quadrature: that of the power at a known threshold, and that of the
    threshold, which is the rate's own interval carried over to the power (Woodruff's method).
    """
    null, planted = (counts[counts.any(axis=1), ::-1] for counts in (null, planted))
    if not len(null) or not len(planted):
        return np.full((len(rates), 4), np.nan)
    edges = np.arange(N_BINS + 1)

    def below(counts: Floats, places: Floats) -> Floats:
        return counts @ np.clip(places - edges[:-1, None], 0, 1)

    def place_of(shares: Floats) -> Floats:
        return np.interp(shares, np.append(0, null.sum(axis=0).cumsum()) / null.sum(), edges)

    def power_at(places: Floats) -> Floats:
        return below(planted, places).sum(axis=0) / planted.sum()

    def limits(counts: Floats) -> Floats:
        return np.concatenate(rate_intervals(counts.sum(axis=1), below(counts, places), np.array([0])))  # type: ignore[arg-type]

    power = power_at(places := place_of(rates))
    by_threshold = np.array([power_at(place_of(end)) for end in limits(null)])
    down, up = np.hypot(by_threshold - power, limits(planted) - power)
    threshold = 10 ** (1 - 2 ** ((N_BINS - places) / _BINS_PER_DOUBLING))
    found = np.column_stack([threshold, power, np.maximum(power - down, 0), np.minimum(power + up, 1)])
    return np.where((rates * null.sum() >= LEAST_FALSE_CALLS)[:, None], found, np.nan)
