"""Choose the positions of the mice in a plot, and axis limits that outliers cannot stretch."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kompute_dask.report.wording import printable
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.storage.schemas.series import SeriesEntry

_APART, _SPREAD = 0.2, 0.24  # in days or batches: of a group from its day's middle, and within the group
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_CONTROLS_TAIL, _MUTANTS_TAIL = 0.05, 0.5  # of the mutants, only the middle counts
_FEWEST_TO_OUTVOTE = 3
_REACH = 1.5  # beyond the bulk of the mice, in widths of that bulk


class Axis(NamedTuple):
    label: str
    ticks: list[tuple[float, str]]  # places and their names; empty where places are days since 1970-01-01

    @property
    def is_dated(self) -> bool:
        return not self.ticks

    def name(self, day: int) -> str:
        return dict(self.ticks).get(day) or str(np.datetime64(day, "D"))


def time_axis(entry: SeriesEntry, day: Integers, batch: pa.ChunkedArray) -> Axis:
    """Dates, or batches by name; with only one of either, controls beside mutants."""
    days, first = np.unique(day, return_index=True)
    if len(days) == 1:
        label = f"Tested on {days[0].astype('datetime64[D]')}" if entry.is_dated else ""
        return Axis(label, [(float(days[0] - _APART), "controls"), (float(days[0] + _APART), "mutants")])
    if entry.is_dated:
        return Axis("Test date", [])
    names = (printable(name or "none", 16) for name in batch.take(first).to_pylist())
    return Axis("Batch", list(zip(days.astype(float).tolist(), names, strict=True)))


def places(day: Integers, n_controls: int) -> Floats:
    """Within its day or batch a control lies left and a mutant right, so that neither hides the other."""
    side = np.where(np.arange(len(day)) < n_controls, -_APART, _APART)
    return day + side + _SPREAD * scatter(len(day))


def scatter(count: int, *, upwards: bool = False) -> Floats:
    """Offsets from -0.5 to 0.5 that never clump. Those across and those upwards are unrelated."""
    return np.arange(count) * (_GOLDEN_RATIO if upwards else 2**0.5) % 1 - 0.5


def robust_limits(values: Floats, is_mutant: NDArray[np.bool_], group: Integers) -> tuple[float, float]:
    """A range that holds each group's controls and mutants, but that a minority of them cannot stretch."""
    bulks = [_bulk(values[is_mutant], _MUTANTS_TAIL), _bulk(values[~is_mutant], _CONTROLS_TAIL)]
    for members in (group == name for name in np.unique(group)):
        for kind, tail in ((is_mutant, _MUTANTS_TAIL), (~is_mutant, _CONTROLS_TAIL)):
            if np.sum(members & kind) >= _FEWEST_TO_OUTVOTE:
                bulks.append(_bulk(values[members & kind], tail))
    bulk = np.concatenate(bulks)
    reach = _REACH * np.ptp(bulk) or np.inf
    shown = values[(values >= bulk.min() - reach) & (values <= bulk.max() + reach)]
    margin = 0.06 * np.ptp(shown) or 0.5
    return float(shown.min() - margin), float(shown.max() + margin)


def _bulk(values: Floats, tail: float) -> Floats:
    """The ends that are left without each tail, which is at least one value."""
    if not len(values):
        return values
    cut = min(int(np.ceil(tail * (len(values) - 1))), len(values) - 1)
    return np.sort(values)[[cut, -1 - cut]]
