"""The mice of one comparison, with the controls counted by day and sex."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kompute_dask.stats.comparisons import Comparisons, Floats, Integers, Mice
from kompute_dask.stats.compiled import kernel

Booleans = NDArray[np.bool_]

BOTH = 2  # the index, after FEMALE and MALE, of a result for both sexes together
BANDWIDTHS = (np.inf, 256.0, 64.0, 16.0, 4.0)  # days over which a drifting rate may be averaged


class Pool(NamedTuple):
    """A series' controls, prepared once for all its lines."""

    days: Integers  # distinct, ascending
    per_day: Floats  # day x sex
    decay: Floats  # day x bandwidth: exp(−gap / bandwidth) since the day before
    # By control:
    position: Integers  # of its day in `days`
    sex: Integers
    value: Floats


class Sample(NamedTuple):
    tested: Booleans  # by sex
    per_day: Floats  # day x sex: controls that are neither left out nor of an untested sex
    controls: Integers  # by sex
    left_out: Integers
    # By mutant:
    day: Integers
    sex: Integers
    value: Floats


def pool_of(controls: Mice) -> Pool:
    days, position = np.unique(controls.day, return_inverse=True)
    per_day = np.bincount(2 * position + controls.sex, minlength=2 * len(days)).reshape(-1, 2)
    decay = np.exp(-np.diff(days, prepend=days[:1])[:, None] / np.array(BANDWIDTHS))
    return Pool(days, per_day.astype(float), decay, position, controls.sex, controls.value)


@kernel
def sample_of(pool: Pool, lines: Comparisons, i: int, tested: Booleans) -> Sample:
    """Comparison `i`. `lines` holds only mutants of the tested sexes."""
    left_out = lines.left_out[lines.left_out_start[i] : lines.left_out_start[i + 1]]
    per_day, controls = pool.per_day.copy(), np.zeros(2, np.int64)
    for control in left_out:
        per_day[pool.position[control], pool.sex[control]] -= 1
    for day in range(len(per_day)):
        for sex in range(2):
            per_day[day, sex] *= tested[sex]
            controls[sex] += int(per_day[day, sex])
    first, end, mutants = lines.start[i], lines.start[i + 1], lines.mutants
    day, sex, value = mutants.day[first:end], mutants.sex[first:end], mutants.value[first:end]
    return Sample(tested, per_day, controls, left_out, day, sex, value)


@kernel
def is_left_out(sample: Sample, control: int) -> bool:
    return position_in(sample.left_out, control) >= 0


@kernel
def position_in(ascending: Integers, item: int) -> int:
    """Where the item is, or −1."""
    position = count_below(ascending, item)
    return position if position < len(ascending) and ascending[position] == item else -1


@kernel
def count_below(ascending: Integers, item: int) -> int:
    """As numpy.searchsorted, which takes numba far longer to compile."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] < item:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def tally(pool: Pool, sample: Sample, members: Integers, events: Floats) -> None:
    """Count into `events` (day x sex) those of the controls `members` that are in the sample."""
    for control in members:
        if sample.tested[pool.sex[control]] and not is_left_out(sample, control):
            events[pool.position[control], pool.sex[control]] += 1
