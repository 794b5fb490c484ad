"""Cut a series into segments at abrupt changes of level or units (step 1)."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kompute_dask.stats.comparisons import FEMALE, MALE, Floats, Integers, Mice

# A change must last for this many controls, of which a day gives at most a sixth: one bad day is no segment.
LEAST_CONTROLS, MOST_OF_A_DAY = 36, 6
IQR_TO_SD = 1 / 1.349


class Segments(NamedTuple):
    """Arrays by segment. The first and last days are those of its controls."""

    first_day: Integers
    last_day: Integers
    centre: Floats  # then by sex
    unit: Floats

    def of_mice(self, mice: Mice, line: Integers) -> Integers:
        """Between two segments, a line joins the later on the first day that its mice are more like it."""
        before = np.maximum(np.searchsorted(self.first_day, mice.day, side="right") - 1, 0)
        after = np.minimum(np.searchsorted(self.last_day, mice.day), len(self.unit) - 1)
        if (before == after).all():
            return before
        _, day = np.unique((line << 32) + mice.day, return_inverse=True)
        far_before, far_after = (
            np.bincount(day, np.abs(self.standardised(mice, segment))) for segment in (before, after)
        )
        nearer = np.where((far_before <= far_after)[day], before, after)
        return np.maximum.accumulate((line << 32) + nearer) - (line << 32)

    def standardised(self, mice: Mice, segment: Integers) -> Floats:
        return (mice.value - self.centre[segment, mice.sex]) / self.unit[segment]


def find_segments(controls: Mice, least_step: float) -> Segments:
    """`least_step` is in standard deviations; the spread must change by a factor half as large again."""
    starts = np.array([0, *_breaks(controls, least_step)])
    ends = np.append(starts[1:], len(controls.day))
    centre, unit = np.zeros((len(starts), 2)), np.ones(len(starts))
    for segment, (start, end) in enumerate(zip(starts, ends, strict=True)):
        value, sex = controls.value[start:end], controls.sex[start:end]
        for which in (FEMALE, MALE):
            centre[segment, which] = _middle(value[sex == which] if (sex == which).any() else value)
        deviations = np.abs(value - centre[segment, sex])
        unit[segment] = _middle(deviations) or deviations.mean() or 1.0
    return Segments(controls.day[starts], controls.day[ends - 1], centre, unit)


def _middle(values: Floats) -> float:
    """The upper median, for a fifth of np.median's overhead."""
    return np.partition(values, len(values) // 2)[len(values) // 2]


def _breaks(controls: Mice, least_step: float) -> list[int]:
    """The first control of each segment but the first."""
    first = np.flatnonzero(np.diff(controls.day, prepend=-1 << 40))
    size = np.diff(first, append=len(controls.day))
    taken = np.minimum(size, MOST_OF_A_DAY)
    place = np.cumsum(taken) - taken
    days = np.flatnonzero((place >= LEAST_CONTROLS) & (place <= taken.sum() - LEAST_CONTROLS))
    if not len(days):
        return []
    day = np.repeat(np.arange(len(first)), taken)
    thinned = controls.value[first[day] + (np.arange(len(day)) - place[day]) * size[day] // taken[day]]
    around = sliding_window_view(thinned, 2 * LEAST_CONTROLS)[place[days] - LEAST_CONTROLS]
    sides = np.sort(around.reshape(-1, 2, LEAST_CONTROLS))
    level, spread = _level_and_spread(sides)
    steps = np.diff(np.unique(thinned))
    spread += _middle(steps) if len(steps) else 1.0  # or ties would make it 0
    least, most = spread.min(axis=1), spread.max(axis=1)
    found = np.flatnonzero(
        (np.abs(level[:, 1] - level[:, 0]) > least_step * least) | (most > 1.5 * least_step * least)
    )
    # Medians see a change from some way off. It lies where cutting leaves the least on both sides.
    left = np.log(np.abs(sides[found] - level[found, :, None]).mean(axis=2) + least[found, None]).sum(axis=1)
    chosen: list[int] = []
    for candidate in days[found[np.argsort(left, kind="stable")]]:
        if all(abs(place[candidate] - place[other]) >= LEAST_CONTROLS for other in chosen):
            chosen.append(candidate)
    return sorted(first[chosen])


def _level_and_spread(ordered: Floats) -> tuple[Floats, Floats]:
    quarter = LEAST_CONTROLS // 4
    level = (ordered[..., 2 * quarter - 1] + ordered[..., 2 * quarter]) / 2
    return level, IQR_TO_SD * (ordered[..., -quarter] - ordered[..., quarter - 1])
