"""Rank a comparison's days by their distance from the nearest peak, so that the peaks come first."""

from typing import NamedTuple

import numpy as np

from kompute_dask.jit.compiled import INDEX, inner_kernel
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.lmm.days import Days

FAR = 1 << 60
_DIGIT_BITS = 6
_DIGIT = (1 << _DIGIT_BITS) - 1


class Ranking(NamedTuple):
    """Preallocated buffers, by rank."""

    distance: Integers  # ends with FAR
    runner_up: Integers  # the distance from the second nearest peak
    time: Integers
    row: Integers
    mice: Floats
    peak_times: Integers  # with two far ones at each end
    by_day: Integers  # room for both distances
    order: Integers  # room for two orders
    starts: Integers  # room for those of each digit


def allocate_ranking(days: int) -> Ranking:
    distance, runner_up, time = np.zeros((3, days + 1), np.int64)
    return Ranking(
        distance,
        runner_up,
        time,
        np.zeros(days, INDEX),
        np.zeros(days),
        np.zeros(days + 4, np.int64),
        np.zeros((2, days), np.int64),
        np.zeros((2, days), INDEX),
        np.zeros(_DIGIT + 2, INDEX),
    )


@inner_kernel
def _radix_order(keys: Integers, orders: Integers, starts: Integers) -> int:
    """Find the stable order of keys ≥ 0. Gives which of the two `orders` holds it."""
    largest = shift = current = 0
    for item in range(len(keys)):
        orders[0, item], largest = item, max(largest, keys[item])
    while largest >> shift:
        source, target = orders[current], orders[1 - current]
        for digit in range(len(starts)):
            starts[digit] = 0
        for item in range(len(keys)):
            starts[(keys[item] >> shift & _DIGIT) + 1] += 1
        for digit in range(_DIGIT):
            starts[digit + 1] += starts[digit]
        for place in range(len(keys)):
            digit = keys[source[place]] >> shift & _DIGIT
            target[starts[digit]] = source[place]
            starts[digit] += 1
        shift, current = shift + _DIGIT_BITS, 1 - current
    return current


@inner_kernel
def rank_days(days: Days, ranking: Ranking) -> None:
    count, peaks, times = len(days.time), len(days.peak), ranking.peak_times
    nearest, runner_up = ranking.by_day[0], ranking.by_day[1]
    times[0] = times[1] = -FAR
    times[peaks + 2] = times[peaks + 3] = FAR
    for peak in range(peaks):
        times[peak + 2] = days.time[days.peak[peak]]
    first = 0
    for peak in range(peaks + 1):
        end = days.peak[peak] if peak < peaks else count
        earlier, before, after, later = times[peak], times[peak + 1], times[peak + 2], times[peak + 3]
        for day in range(INDEX(first), INDEX(end)):
            time = days.time[day]
            nearest[day] = min(time - before, after - time)
            runner_up[day] = min(max(time - before, after - time), min(time - earlier, later - time))
        first = end
    order = ranking.order[_radix_order(nearest[:count], ranking.order, ranking.starts)]
    for rank in range(count):
        day = order[rank]
        ranking.distance[rank], ranking.runner_up[rank] = nearest[day], runner_up[day]
        ranking.time[rank], ranking.row[rank] = days.time[day], days.row[day]
        ranking.mice[rank] = days.table.size[ranking.row[rank]]
    ranking.distance[count] = FAR
