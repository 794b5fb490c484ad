"""Draw null lines by relabelling controls in a real line's pattern of days and sexes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kompute_dask.jit.compiled import inner_kernel, kernel
from kompute_dask.stats.comparisons import NO_COLONY, Comparisons, Integers, Mice
from kompute_dask.stats.resampling.streams import FIRST_TIE, SHIFT, Streams, uniform

_FAR = 1 << 40


class _Calendar(NamedTuple):
    """The controls by day. Cell ``2 * d + sex`` holds ``members[cell_start[cell]:cell_start[cell + 1]]``."""

    days: Integers
    day_start: Integers
    cell_start: Integers
    members: Integers
    cell_of: Integers


def structured_lines(
    controls: Mice, real: Comparisons, lines: Integers, streams: Streams, *, empty_days: bool = False
) -> Comparisons:
    """One resample of ``real``'s line ``lines[i]`` for each stream ``i``.

    The line's days are shifted together, and each mutant becomes the nearest unused control of its sex; one
    for which none is left is dropped. With ``empty_days``, a day that stands for a real day without controls
    loses its other controls.
    """
    calendar = _calendar(controls)
    mutants = real.mutants
    chosen, start, is_lone = _relabel(calendar, mutants.day, mutants.sex, real.start, lines, streams)
    if not empty_days:
        return relabelled(controls, chosen, start)
    left_out, left_out_start = _with_day_mates(calendar, chosen, start, is_lone)
    return relabelled(controls, chosen, start)._replace(left_out=left_out, left_out_start=left_out_start)


def relabelled(controls: Mice, chosen: Integers, start: Integers) -> Comparisons:
    """Present controls as mutants, which like real ones have no colony in common with the controls."""
    mutants = controls.take(chosen)._replace(colony=np.full(len(chosen), NO_COLONY))
    return Comparisons(mutants, start, chosen, start)


def _calendar(controls: Mice) -> _Calendar:
    days, first, day_of = np.unique(controls.day, return_index=True, return_inverse=True)
    cell_of = 2 * day_of + controls.sex
    cell_start = np.append(0, np.cumsum(np.bincount(cell_of, minlength=2 * len(days))))
    day_start, members = np.append(first, len(day_of)), np.argsort(cell_of, stable=True)
    return _Calendar(days, day_start, cell_start, members, cell_of)


@kernel
def _relabel(
    calendar: _Calendar, day: Integers, sex: Integers, real_start: Integers, lines: Integers, streams: Streams
) -> tuple[Integers, Integers, NDArray[np.bool_]]:
    """Each resample's controls, ascending, and whether each stands for a real day without controls."""
    capacity = 0
    for line in lines:
        capacity += real_start[line + 1] - real_start[line]
    chosen, is_lone = np.empty(capacity, np.int64), np.empty(capacity, np.bool_)
    start = np.zeros(len(lines) + 1, np.int64)
    used, taken = np.zeros(len(calendar.members), np.bool_), np.zeros(len(calendar.cell_start), np.int64)
    days, end = calendar.days, 0
    for i in range(len(lines)):
        first, stop = real_start[lines[i]], real_start[lines[i] + 1]
        shift = _draw_shift(days[0] - day[first], days[-1] - day[stop - 1], streams[i])
        for mutant in range(first, stop):
            tie = uniform(streams[i], FIRST_TIE + mutant - first)
            control = _nearest_unused(calendar, used, taken, day[mutant] + shift, sex[mutant], tie)
            if control >= 0:
                used[control] = True
                taken[calendar.cell_of[control]] += 1
                lone = days[min(_first_from(days, day[mutant]), len(days) - 1)] != day[mutant]
                _insert(chosen, is_lone, start[i], end, control, lone)
                end += 1
        for position in range(start[i], end):
            used[chosen[position]] = False
            taken[calendar.cell_of[chosen[position]]] = 0
        start[i + 1] = end
    return chosen[:end], start, is_lone[:end]


@inner_kernel
def _draw_shift(aligns_first: int, aligns_last: int, stream: Any) -> int:
    """Uniform between the shift that aligns the first days and the one that aligns the last."""
    choices = abs(aligns_last - aligns_first) + 1
    return min(aligns_first, aligns_last) + int(uniform(stream, SHIFT) * choices)


@inner_kernel
def _first_from(days: Integers, day: int) -> int:
    """As `np.searchsorted`, which would take a second longer to compile."""
    low, high = 0, len(days)
    while low < high:
        middle = (low + high) // 2
        if days[middle] < day:
            low = middle + 1
        else:
            high = middle
    return low


@inner_kernel
def _unused(calendar: _Calendar, taken: Integers, cell: int) -> int:
    return calendar.cell_start[cell + 1] - calendar.cell_start[cell] - taken[cell]


@inner_kernel
def _nearest_unused(
    calendar: _Calendar, used: NDArray[np.bool_], taken: Integers, day: int, sex: int, tie: float
) -> int:
    """Pick at random among the unused controls of this sex nearest to the day; -1 if there is none."""
    days = calendar.days
    after = _first_from(days, day)
    before = after - 1
    while after < len(days) and _unused(calendar, taken, 2 * after + sex) == 0:
        after += 1
    while before >= 0 and _unused(calendar, taken, 2 * before + sex) == 0:
        before -= 1
    gap_before = day - days[before] if before >= 0 else _FAR
    gap_after = days[after] - day if after < len(days) else _FAR
    gap = min(gap_before, gap_after)
    if gap == _FAR:
        return -1
    n_before = _unused(calendar, taken, 2 * before + sex) if gap_before == gap else 0
    n_after = _unused(calendar, taken, 2 * after + sex) if gap_after == gap else 0
    rank = int(tie * (n_before + n_after))
    cell, rank = (2 * before + sex, rank) if rank < n_before else (2 * after + sex, rank - n_before)
    position = calendar.cell_start[cell] - 1
    while rank >= 0:
        position += 1
        if not used[calendar.members[position]]:
            rank -= 1
    return calendar.members[position]


@inner_kernel
def _insert(
    chosen: Integers, is_lone: NDArray[np.bool_], first: int, end: int, control: int, lone: bool
) -> None:
    """Insert a control so that ``chosen[first:end + 1]`` ascends. They arrive nearly sorted, so few move."""
    while end > first and chosen[end - 1] > control:
        chosen[end], is_lone[end] = chosen[end - 1], is_lone[end - 1]
        end -= 1
    chosen[end], is_lone[end] = control, lone


def _with_day_mates(
    calendar: _Calendar, chosen: Integers, start: Integers, is_lone: NDArray[np.bool_]
) -> tuple[Integers, Integers]:
    """The chosen controls, and all others from the days of those marked lone."""
    n_controls, n_days = len(calendar.members), len(calendar.days)
    resample = np.repeat(np.arange(len(start) - 1), np.diff(start))
    emptied = np.unique((resample * n_days + calendar.cell_of[chosen] // 2)[is_lone])
    owner, day = np.divmod(emptied, n_days)
    sizes = np.diff(calendar.day_start)[day]
    offsets = owner * n_controls + calendar.day_start[day] - (np.cumsum(sizes) - sizes)
    mates = np.repeat(offsets, sizes) + np.arange(sizes.sum())
    # One number, resample * n_controls + control, orders by both.
    merged = np.sort(np.concatenate([mates, resample * n_controls + chosen]), stable=True)
    merged = merged[np.diff(merged, prepend=-1) > 0]
    return merged % n_controls, np.searchsorted(merged, np.arange(len(start)) * n_controls)
