"""Tell whether a line's calibrated or windowed result gave any weight to the controls of some days."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kompute_dask.analyses import PUBLISHED
from kompute_dask.interpret.columns import numbers
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.calibrated.segments import find_segments
from kompute_dask.stats.comparisons import Comparisons, Floats, Integers, Mice, owners
from kompute_dask.stats.impc.window import FLOOR

_CONSTANTS = Constants()


def reach_in_days(controls: Mice, lines: Comparisons, results: pa.Table, *, is_calibrated: bool) -> Floats:
    """How far from its nearest mutant day a control can be, and have weight in either of a line's results."""
    peaks = np.diff(lines.start)  # at most
    of_windows = [
        numbers(results, f"{name}_l") + np.log(2 * peaks / FLOOR) / numbers(results, f"{name}_k")
        for name in ("window", PUBLISHED)
    ]
    return np.fmax.reduce([*of_windows, _calibrated_reach(controls, lines) if is_calibrated else 0 * peaks])


def distances(days: Integers, lines: Comparisons) -> Integers:
    """From each line's nearest mutant day to the nearest of these days."""
    days, day = np.sort(days), lines.mutants.day
    after = np.minimum(np.searchsorted(days, day), len(days) - 1)
    gaps = np.minimum(np.abs(days[after] - day), np.abs(days[np.maximum(after - 1, 0)] - day))
    return np.minimum.reduceat(gaps, lines.start[:-1])


def _calibrated_reach(controls: Mice, lines: Comparisons) -> Integers:
    """The distance within which each of the line's sexes has enough controls, in the mutants' segments."""
    reach = np.zeros(len(lines.start) - 1, np.int64)
    sexes = np.bitwise_or.reduceat(1 << lines.mutants.sex, lines.start[:-1])
    for bits in np.unique(sexes):
        own = controls.take(bits >> controls.sex & 1 > 0)
        if not len(own.day):
            continue
        segments, (days, day) = (
            find_segments(own, _CONSTANTS.segment_step),
            np.unique(own.day, return_inverse=True),
        )
        of_day, of_mutant = (
            np.searchsorted(segments.last_day, days),
            segments.of_mice(lines.mutants, owners(lines.start)),
        )
        counts = np.bincount(own.sex * len(days) + day, minlength=2 * len(days)).reshape(2, -1)
        for line in np.flatnonzero(sexes == bits):
            mutants = slice(*lines.start[line : line + 2])
            gaps = np.abs(days[:, None] - lines.mutants.day[mutants])
            distance = np.where(of_day[:, None] == of_mutant[mutants], gaps, np.inf).min(axis=1)
            reach[line] = max(_enough(distance, of_sex) for of_sex in counts)
    return reach


def _enough(distance: NDArray[np.float64], counts: Integers) -> float:
    order = np.argsort(distance)
    order = order[np.isfinite(distance[order]) & (counts[order] > 0)]
    within = order[: np.searchsorted(np.cumsum(counts[order]), _CONSTANTS.nearest_controls) + 1]
    return distance[within].max(initial=0)
