"""The mice of one calibrated analysis: a line and the controls nearest to it in time, by day and litter."""

from typing import NamedTuple

import numpy as np

from kompute_dask.stats.comparisons import FEMALE, MALE, NO_COLONY, Comparisons, Floats, Integers, Mice
from kompute_dask.stats.compiled import INDEX, inlined, kernel
from kompute_dask.stats.lmm.days import NEVER, ControlDays

# Of each sex. More would sharpen the ranks a little, but come from ever less similar times.
NEAREST_CONTROLS = 500

# Kinds of litter. A day's controls of unknown colony form one group of unrelated mice.
UNRELATED, CONTROL_LITTER, MUTANT_LITTER = range(3)


class Neighbours(NamedTuple):
    """Mice in order of day and litter. A litter is the mice of one colony that were tested on one day."""

    sex: Integers
    mutant: Floats
    value: Floats
    weight: Floats
    litter_start: Integers  # in mice
    litter_kind: Integers
    day_start: Integers  # in litters
    time: Integers


class Gathering(NamedTuple):
    """The controls in order of day and colony, and room to choose among them."""

    by_colony: Integers
    left_out: Integers  # 1 for each control that the current comparison leaves out
    day_size: Integers  # by sex and day
    distance: Integers
    room: Neighbours


def allocate_gathering(controls: Mice, shared: ControlDays, comparisons: Comparisons) -> Gathering:
    mice = len(controls.day) + int(np.diff(comparisons.start).max()) + 1
    sex, litter_start, litter_kind, day_start = np.zeros((4, mice), INDEX)
    time = np.zeros(mice, np.int64)
    mutant, value, weight = np.zeros((3, mice))
    males = np.add.reduceat(controls.sex, shared.start[:-1])
    return Gathering(
        np.lexsort((controls.colony, controls.day)).astype(INDEX),
        np.zeros(len(controls.day), np.int64),
        np.array([np.diff(shared.start) - males, males]),
        np.zeros(len(shared.time), np.int64),
        Neighbours(sex, mutant, value, weight, litter_start, litter_kind, day_start, time),
    )


@inlined
def mice_of_day(mice: Neighbours, day: int) -> range:
    return range(mice.litter_start[mice.day_start[day]], mice.litter_start[mice.day_start[day + 1]])


@inlined
def mutants_of_day(mice: Neighbours, day: int) -> range:
    """A day's mutants are its last litter."""
    last, end = mice.day_start[day + 1] - 1, mice.litter_start[mice.day_start[day + 1]]
    return range(mice.litter_start[last] if mice.litter_kind[last] == MUTANT_LITTER else end, end)


@inlined
def controls_of_day(mice: Neighbours, day: int) -> range:
    return range(mice_of_day(mice, day).start, mutants_of_day(mice, day).start)


@inlined
def _measure_distances(time: Integers, mutant_days: Integers, distance: Integers) -> None:
    after = 0
    for day in range(len(time)):
        while after < len(mutant_days) - 1 and mutant_days[after] < time[day]:
            after += 1
        distance[day] = min(
            abs(mutant_days[after] - time[day]), abs(time[day] - mutant_days[max(after - 1, 0)])
        )


@inlined
def _reach(distance: Integers, day_size: Integers) -> int:
    """The least distance within which there are enough controls, or all of them."""
    short, enough = -1, 0
    for day in range(len(distance)):
        enough = max(enough, distance[day] * (day_size[day] > 0))
    while enough - short > 1:
        middle, count = (short + enough) // 2, 0
        for day in range(len(distance)):
            count += day_size[day] * (distance[day] <= middle)
        short, enough = (short, middle) if count >= NEAREST_CONTROLS else (middle, enough)
    return enough


@inlined
def _put_mouse(room: Neighbours, place: int, mice: Mice, mouse: int, mutant: float) -> None:
    room.sex[place], room.mutant[place] = mice.sex[mouse], mutant
    room.value[place], room.weight[place] = mice.value[mouse], mice.weight[mouse]


@inlined
def _leave_out(controls: Mice, shared: ControlDays, left_out: Integers, work: Gathering, mark: int) -> None:
    day = 0
    for mouse in left_out:
        while shared.time[day] < controls.day[mouse]:
            day += 1
        work.left_out[mouse] = mark
        work.day_size[controls.sex[mouse], day] += 1 - 2 * mark


@kernel
def gather(
    controls: Mice, shared: ControlDays, comparisons: Comparisons, index: int, work: Gathering
) -> Neighbours:
    """A comparison's mutants and the controls of the nearest whole days."""
    mutants, room = comparisons.mutants, work.room
    mutant, last_mutant = comparisons.start[index], comparisons.start[index + 1]
    left_out = comparisons.left_out[comparisons.left_out_start[index] : comparisons.left_out_start[index + 1]]
    _leave_out(controls, shared, left_out, work, 1)
    _measure_distances(shared.time, mutants.day[mutant:last_mutant], work.distance)
    females, males = work.day_size[FEMALE], work.day_size[MALE]
    reach = max(_reach(work.distance, females), _reach(work.distance, males))

    day = mice = litters = days = 0
    while True:
        while day < len(shared.time) and (work.distance[day] > reach or females[day] + males[day] == 0):
            day += 1
        control_time = shared.time[day] if day < len(shared.time) else NEVER
        time = min(control_time, mutants.day[mutant] if mutant < last_mutant else NEVER)
        room.day_start[days], room.litter_start[litters] = litters, mice
        if time == NEVER:
            break
        room.time[days], days = time, days + 1
        if time == control_time:
            colony = NO_COLONY - 1
            for mouse in work.by_colony[shared.start[day] : shared.start[day + 1]]:
                if not work.left_out[mouse]:
                    # Written for every mouse, but kept only where a litter begins: this spares a branch.
                    room.litter_start[litters] = mice
                    room.litter_kind[litters] = (
                        UNRELATED if controls.colony[mouse] == NO_COLONY else CONTROL_LITTER
                    )
                    litters += controls.colony[mouse] != colony
                    _put_mouse(room, mice, controls, mouse, 0.0)
                    colony, mice = controls.colony[mouse], mice + 1
            day += 1
        if mutant < last_mutant and mutants.day[mutant] == time:
            room.litter_start[litters], room.litter_kind[litters], litters = mice, MUTANT_LITTER, litters + 1
            while mutant < last_mutant and mutants.day[mutant] == time:
                _put_mouse(room, mice, mutants, mutant, 1.0)
                mutant, mice = mutant + 1, mice + 1
    _leave_out(controls, shared, left_out, work, 0)
    return Neighbours(
        room.sex[:mice],
        room.mutant[:mice],
        room.value[:mice],
        room.weight[:mice],
        room.litter_start[: litters + 1],
        room.litter_kind[:litters],
        room.day_start[: days + 1],
        room.time[:days],
    )
