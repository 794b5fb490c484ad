"""Step 2, the sample: a line's mutants and the controls nearest to them in time, by day and litter."""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.comparisons import FEMALE, MALE, NO_LITTER, Floats, Integers
from kompute_dask.stats.compiled import INDEX, inlined, inner_kernel, kernel
from kompute_dask.stats.outcomes import NEAR_DAYS

FAR = 1 << 40
UNKNOWN_KIN = -1
# Up to this many named litters, each is followed across days. Beyond it, only those with a mutant are.
MOST_FOLLOWED_LITTERS = 32


class Cohort(NamedTuple):
    """The controls of a series, or the mutants of its lines, each in order of day and litter."""

    day: Integers  # its place among the series' days
    era: Integers
    sex: Integers
    raw: Floats
    value: Floats  # on its era's scale
    unit: Floats  # of that scale, in the parameter's units
    kin: Integers  # the named litter, else the colony, else UNKNOWN_KIN
    litter: Integers
    covariates: Floats  # by column and mouse


class Calendar(NamedTuple):
    """The days of a series on which any mouse was tested."""

    time: Integers
    era: Integers  # of a day with controls
    start: Integers  # of its controls
    controls: Integers  # by sex and day


class Sample(NamedTuple):
    """The controls come first. A cage is the mice of one litter and sex that were tested on one day."""

    controls: int
    source: Integers  # each mouse's place in its cohort
    sex: Integers
    value: Floats
    unit: Floats  # by mutant
    cage: Integers
    day: Integers
    covariates: Floats  # by column and mouse
    followed: Integers  # the number of the mouse's litter among those followed across days, else NO_LITTER
    cage_day: Integers
    cage_kin: Integers  # UNKNOWN_KIN also for a followed litter
    cage_size: Floats
    cage_share: Floats  # of the litter variance: 1 for a known litter, less for what may be several
    time: Integers
    era: Integers


@kernel
def _distances(calendar: Calendar, days: Integers, eras: Integers) -> Integers:
    """From each day to the nearest mutant of its era."""
    distance = np.zeros(len(calendar.time), np.int64)
    for day in range(len(distance)):
        distance[day] = FAR
    for mutant in range(len(days)):
        if mutant == 0 or days[mutant] != days[mutant - 1]:
            time, era = calendar.time[days[mutant]], eras[mutant]
            for day in range(len(distance)):
                gap = abs(calendar.time[day] - time) if calendar.era[day] == era else FAR
                distance[day] = min(distance[day], gap)
    return distance


@inner_kernel
def _reach(distance: Integers, controls: Integers, wanted: float) -> int:
    """The least distance within which there are enough controls, or all of them."""
    short, enough = -1, 0
    for day in range(len(distance)):
        enough = max(enough, distance[day] if distance[day] < FAR and controls[day] > 0 else 0)
    while enough - short > 1:
        middle, count = (short + enough) // 2, 0
        for day in range(len(distance)):
            count += controls[day] * (distance[day] <= middle)
        short, enough = (short, middle) if count >= wanted else (middle, enough)
    return enough


@inner_kernel
def _leave_out(
    controls: Cohort, calendar: Calendar, left_out: Integers, is_out: Integers, change: int
) -> None:
    for mouse in left_out:
        is_out[mouse] += change
        calendar.controls[controls.sex[mouse], controls.day[mouse]] -= change


@kernel
def _follow_litters(sample: Sample) -> None:
    """Number the named litters that get an effect of their own, which then replaces their cages'."""
    litter, last = sample.followed, NO_LITTER
    for mouse in range(len(litter)):
        last = max(last, litter[mouse])
    if last == NO_LITTER:
        return
    number, count, with_mutants = np.zeros(last + 1, np.int64), 0, 0  # from 1, and the mutants' litters first
    for mouse in range(len(litter) - 1, -1, -1):
        if litter[mouse] != NO_LITTER and not number[litter[mouse]]:
            number[litter[mouse]] = count = count + 1
            with_mutants = count if mouse >= sample.controls else with_mutants
    kept = count if count <= MOST_FOLLOWED_LITTERS else with_mutants
    for mouse in range(len(litter)):
        if litter[mouse] != NO_LITTER and number[litter[mouse]] <= kept:
            litter[mouse] = number[litter[mouse]] - 1
            sample.cage_share[sample.cage[mouse]], sample.cage_kin[sample.cage[mouse]] = 0.0, UNKNOWN_KIN
        else:
            litter[mouse] = NO_LITTER


@kernel
def _choose(
    calendar: Calendar, mutants: Cohort, first: int, end: int, is_out: Integers, wanted: float
) -> Integers:
    """The controls of the nearest whole days, then the mutants, each by its place in its cohort."""
    distance = _distances(calendar, mutants.day[first:end], mutants.era[first:end])
    reach = max(
        _reach(distance, calendar.controls[FEMALE], wanted), _reach(distance, calendar.controls[MALE], wanted)
    )
    size = end - first
    for day in range(len(distance)):
        size += (calendar.controls[FEMALE, day] + calendar.controls[MALE, day]) * (distance[day] <= reach)
    source, at = np.zeros(size, INDEX), 0
    for day in range(len(distance)):
        for mouse in range(
            INDEX(calendar.start[day]), INDEX(calendar.start[day + 1] * (distance[day] <= reach))
        ):
            source[INDEX(at)] = mouse
            at += 1 - is_out[mouse]
    for mutant in range(first, end):
        source[at + mutant - first] = mutant
    return source


@kernel
def _number_days(
    calendar: Calendar, controls: Cohort, mutants: Cohort, source: Integers, count: int
) -> tuple[Integers, Integers, Integers]:
    """Each of the series' days' place among those of the sample; and the times and eras of these."""
    place, time, era = np.zeros((3, len(calendar.time)), np.int64)
    for at in range(count):
        day = controls.day[source[at]]
        place[day], era[day] = 1, calendar.era[day]
    for at in range(count, len(source)):
        day = mutants.day[source[at]]
        place[day], era[day] = 1, mutants.era[source[at]]
    days = 0
    for day in range(len(place)):
        time[days], era[days] = calendar.time[day], era[day]
        place[day], days = days, days + place[day]
    return place, time[:days], era[:days]


@inner_kernel
def _put(
    cohort: Cohort, place: Integers, first: int, end: int, cages: int, usual_size: float, sample: Sample
) -> int:
    """Copy some mice into a sample, with cages after those that it has. Returns how many it then has."""
    last_day = last_key = -FAR
    size, first_cage = 0.0, cages
    for at in range(INDEX(first), INDEX(end)):
        mouse = sample.source[at]
        day, kin, sex = place[cohort.day[mouse]], cohort.kin[mouse], cohort.sex[mouse]
        is_new = (day != last_day) | (2 * kin + sex != last_key)
        cages, size = cages + is_new, size * (1 - is_new) + 1.0
        last_day, last_key, cage = day, 2 * kin + sex, INDEX(cages - 1)
        sample.sex[at], sample.value[at], sample.followed[at] = sex, cohort.value[mouse], cohort.litter[mouse]
        sample.cage[at], sample.day[at], sample.cage_day[cage], sample.cage_kin[cage] = cage, day, day, kin
        sample.cage_size[cage] = size
    for cage in range(INDEX(first_cage), INDEX(cages)):
        most = usual_size if sample.cage_kin[cage] == UNKNOWN_KIN else math.inf
        sample.cage_share[cage] = min(most / sample.cage_size[cage], 1.0)
    for column in range(len(sample.covariates)):
        for at in range(INDEX(first), INDEX(end)):
            sample.covariates[column, at] = cohort.covariates[column, sample.source[at]]
    return cages


@kernel
def gather(
    controls: Cohort,
    calendar: Calendar,
    mutants: Cohort,
    first: int,
    end: int,
    left_out: Integers,
    is_out: Integers,
    constants: Constants,
) -> Sample:
    """The mutants from `first` to `end` with their controls. `is_out` is room, all 0, to mark controls."""
    _leave_out(controls, calendar, left_out, is_out, 1)
    source = _choose(calendar, mutants, first, end, is_out, constants.nearest_controls)
    _leave_out(controls, calendar, left_out, is_out, -1)
    size, count = len(source), len(source) - (end - first)
    place, time, era = _number_days(calendar, controls, mutants, source, count)
    (sex, cage, day, cage_day), (followed, cage_kin) = (
        np.zeros((4, size), INDEX),
        np.zeros((2, size), np.int64),
    )
    value, cage_size, cage_share = np.zeros((3, size))
    mice = (
        count,
        source,
        sex,
        value,
        mutants.unit[first:end],
        cage,
        day,
        np.zeros((len(controls.covariates), size)),
        followed,
    )
    room = Sample(*mice, cage_day, cage_kin, cage_size, cage_share, time, era)
    cages = _put(controls, place, 0 * count, count, 0 * count, constants.control_cage, room)
    cages = _put(mutants, place, count, size, cages, constants.mutant_cage, room)
    _follow_litters(room)
    return Sample(*mice, cage_day[:cages], cage_kin[:cages], cage_size[:cages], cage_share[:cages], time, era)


@inner_kernel
def lacks_near_controls(sample: Sample) -> bool:
    """Whether most mutants have no control within NEAR_DAYS."""
    balance = control = 0
    for mouse in range(sample.controls, len(sample.day)):
        time = sample.time[sample.day[mouse]]
        while control < sample.controls - 1 and sample.time[sample.day[control]] < time - NEAR_DAYS:
            control += 1
        balance += 1 if abs(sample.time[sample.day[control]] - time) <= NEAR_DAYS else -1
    return balance < 0


@inlined
def are_siblings(sample: Sample, cage: int) -> bool:
    """Whether this cage and the next hold the females and the males of one litter, on one day."""
    return (
        sample.cage_day[cage] == sample.cage_day[cage + 1]
        and sample.cage_kin[cage] == sample.cage_kin[cage + 1]
    )
