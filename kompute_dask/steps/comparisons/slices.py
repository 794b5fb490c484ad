"""Cut the series into slices, and pack those into units of similar cost."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from kompute_dask.methods import METHODS
from kompute_dask.storage.schemas.series import SeriesEntry

# A small job is cut finer, so that its last unit leaves no worker idle for long.
FEW_UNITS, SHORTEST_UNIT_SECONDS = 24, 0.25
# Units grow beyond the usual length only once there is one for each worker of a large cluster.
USUAL_UNIT_SECONDS, MANY_UNITS, LONGEST_UNIT_SECONDS = 0.8, 1200, 4.0
# Each slice reads its series again; that may take at most this share of the slice's time.
SETUP_SHARE = 0.1
BYTES_PER_MOUSE, BYTES_PER_RESULT = 400, 3000


class SeriesSlice(NamedTuple):
    """Some of a series' analyses, by their number within it."""

    entry: SeriesEntry
    analyses: range

    @property
    def seconds(self) -> float:
        return setup_seconds(self.entry) + len(self.analyses) * analysis_seconds(self.entry)


def setup_seconds(entry: SeriesEntry) -> float:
    return 2e-3 + 1e-6 * entry.n_rows


def analysis_seconds(entry: SeriesEntry) -> float:
    """A rough cost on one core. The window search is linear in the days, and much else in the mutants."""
    method, per_mutant = METHODS[entry.method], 1e-6 * entry.n_mutants / max(entry.n_lines, 1)
    return per_mutant + method.seconds + method.seconds_per_day * entry.n_days


def unit_seconds(slices: Sequence[SeriesSlice]) -> float:
    return sum(series_slice.seconds for series_slice in slices)


def unit_memory(slices: Sequence[SeriesSlice]) -> int:
    mice = max((series_slice.entry.n_rows for series_slice in slices), default=0)
    return BYTES_PER_MOUSE * mice + BYTES_PER_RESULT * sum(
        len(series_slice.analyses) for series_slice in slices
    )


def plan_slices(
    catalog: Iterable[SeriesEntry], count: Callable[[SeriesEntry], int]
) -> list[list[SeriesSlice]]:
    """The slices of each unit, in the catalog's order. A series has ``count(entry)`` analyses."""
    whole = [SeriesSlice(_interned(entry), range(count(entry))) for entry in catalog if count(entry)]
    seconds = unit_seconds(whole)
    usual = min(max(seconds / FEW_UNITS, SHORTEST_UNIT_SECONDS), USUAL_UNIT_SECONDS)
    target = min(max(seconds / MANY_UNITS, usual), LONGEST_UNIT_SECONDS)
    units: list[list[SeriesSlice]] = [[]]
    filled = 0.0
    for series_slice in (series_slice for series in whole for series_slice in _split(series, target)):
        if units[-1] and filled + series_slice.seconds / 2 > target:
            units.append([])
            filled = 0.0
        units[-1].append(series_slice)
        filled += series_slice.seconds
    return units


def _interned(entry: SeriesEntry) -> SeriesEntry:
    """The entry with its strings interned, so that pickle sends those that neighbours share once."""
    return SeriesEntry._make(sys.intern(value) if isinstance(value, str) else value for value in entry)


def _split(series: SeriesSlice, target: float) -> Iterator[SeriesSlice]:
    size = len(series.analyses)
    longest = max(target, setup_seconds(series.entry) / SETUP_SHARE)
    slices = min(size, max(1, math.floor(series.seconds / longest + 0.5)))
    for index in range(slices):
        yield SeriesSlice(series.entry, range(size * index // slices, size * (index + 1) // slices))
