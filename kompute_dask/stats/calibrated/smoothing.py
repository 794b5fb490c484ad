"""Averages over the days near each day."""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.compiled import inner_kernel

# A day this far away counts 1/e as much as the day itself.
LOCAL_DAYS = 30.0


class Smoother(NamedTuple):
    """Arrays by day. Fill `total` and `size`; `smooth` replaces them by their sums over nearby days."""

    total: Floats
    size: Floats
    decay: Floats  # from the day before
    earlier: Floats


def allocate_smoother(days: int) -> Smoother:
    return Smoother(np.zeros(days), np.zeros(days), np.zeros(days), np.zeros((days, 2)))


@inner_kernel
def set_times(smoother: Smoother, time: Integers) -> None:
    for day in range(1, len(time)):
        smoother.decay[day] = math.exp((time[day - 1] - time[day]) / LOCAL_DAYS)


@inner_kernel
def smooth(smoother: Smoother, days: int) -> None:
    """Sums with weights exp(−|Δt|/LOCAL_DAYS), in one pass each way."""
    total = count = 0.0
    for day in range(days):
        total, count = total * smoother.decay[day], count * smoother.decay[day]
        smoother.earlier[day, 0], smoother.earlier[day, 1] = total, count
        total, count = total + smoother.total[day], count + smoother.size[day]
    total = count = 0.0
    for day in range(days - 1, -1, -1):
        total, count = total + smoother.total[day], count + smoother.size[day]
        smoother.total[day], smoother.size[day] = (
            total + smoother.earlier[day, 0],
            count + smoother.earlier[day, 1],
        )
        total, count = total * smoother.decay[day], count * smoother.decay[day]
