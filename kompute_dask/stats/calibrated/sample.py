"""Select a line's mutants and the controls nearest in time, in groups of siblings (step 2)."""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.jit.compiled import INDEX, inner_kernel, kernel
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.comparisons import FEMALE, MALE, NO_LITTER, Floats, Integers
from kompute_dask.stats.outcomes import NEAR_DAYS

FAR = 1 << 40
UNKNOWN_KIN = -1
# Up to this many named litters, or cages, each is followed across days; beyond it, only those with a mutant.
MOST_FOLLOWED_LITTERS = 32


class Cohort(NamedTuple):
    """The controls of a series, or the mutants of its lines, each in order of day and litter."""

    day: Integers  # its place among the series' days
    segment: Integers
    sex: Integers
    raw: Floats
    value: Floats  # on its segment's scale
    unit: Floats  # of that scale, in the parameter's units
    kin: Integers  # the named litter or cage, else the colony, else UNKNOWN_KIN
    named: Integers  # by factor (litter, cage) and mouse; only the factors that the input names
    covariates: Floats  # by column and mouse


class Calendar(NamedTuple):
    """The days of a series on which any mouse was tested."""

    time: Integers
    segment: Integers  # of a day with controls
    start: Integers  # of its controls
    controls: Integers  # by sex and day


class Sample(NamedTuple):
    """The controls come first. A sibling group is the mice of one litter and sex tested on one day."""

    controls: int
    source: Integers  # each mouse's place in its cohort
    sex: Integers
    value: Floats
    unit: Floats  # by mutant
    sibling_group: Integers
    day: Integers
    covariates: Floats  # by column and mouse
    followed: Integers  # by factor and mouse: its litter's or cage's random effect, from 0; else NO_LITTER
    group_day: Integers
    group_kin: Integers  # UNKNOWN_KIN also for a followed litter
    group_size: Floats
    group_share: Floats  # of the litter variance: 1 for a known litter, less for what may be several
    time: Integers
    segment: Integers


@kernel
def _distances(calendar: Calendar, days: Integers, segments: Integers) -> Integers:
    """From each day to the nearest mutant of its segment."""
    distance = np.zeros(len(calendar.time), np.int64)
    for day in range(len(distance)):
        distance[day] = FAR
    for mutant in range(len(days)):
        if mutant == 0 or days[mutant] != days[mutant - 1]:
            time, segment = calendar.time[days[mutant]], segments[mutant]
            for day in range(len(distance)):
                gap = abs(calendar.time[day] - time) if calendar.segment[day] == segment else FAR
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
def _follow(sample: Sample, litter: Integers, effects: int) -> int:
    """Give litters, or cages, random effects in place of their sibling groups'. Returns the new total."""
    last = NO_LITTER
    for mouse in range(len(litter)):
        last = max(last, litter[mouse])
    number, count, with_mutants = np.zeros(last + 1, np.int64), 0, 0  # from 1, and the mutants' litters first
    for mouse in range(len(litter) - 1, -1, -1):
        if litter[mouse] != NO_LITTER and not number[litter[mouse]]:
            number[litter[mouse]] = count = count + 1
            with_mutants = count if mouse >= sample.controls else with_mutants
    kept = count if count <= MOST_FOLLOWED_LITTERS else with_mutants
    for mouse in range(len(litter)):
        if litter[mouse] != NO_LITTER and number[litter[mouse]] <= kept:
            litter[mouse] = effects + number[litter[mouse]] - 1
            sample.group_share[sample.sibling_group[mouse]], sample.group_kin[sample.sibling_group[mouse]] = (
                0.0,
                UNKNOWN_KIN,
            )
        else:
            litter[mouse] = NO_LITTER
    return effects + kept


@kernel
def _choose(
    calendar: Calendar, mutants: Cohort, first: int, end: int, is_out: Integers, wanted: float
) -> Integers:
    """The controls of the nearest whole days, then the mutants, each by its place in its cohort."""
    distance = _distances(calendar, mutants.day[first:end], mutants.segment[first:end])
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
    """Each of the series' days' place among those of the sample; and the times and segments of these."""
    place, time, segment = np.zeros((3, len(calendar.time)), np.int64)
    for at in range(count):
        day = controls.day[source[at]]
        place[day], segment[day] = 1, calendar.segment[day]
    for at in range(count, len(source)):
        day = mutants.day[source[at]]
        place[day], segment[day] = 1, mutants.segment[source[at]]
    days = 0
    for day in range(len(place)):
        time[days], segment[days] = calendar.time[day], segment[day]
        place[day], days = days, days + place[day]
    return place, time[:days], segment[:days]


@inner_kernel
def _put(
    cohort: Cohort, place: Integers, first: int, end: int, groups: int, usual_size: float, sample: Sample
) -> int:
    """Copy some mice into a sample, with groups after those that it has. Returns how many it then has."""
    last_day = last_key = -FAR
    size, first_group = 0.0, groups
    for at in range(INDEX(first), INDEX(end)):
        mouse = sample.source[at]
        day, kin, sex = place[cohort.day[mouse]], cohort.kin[mouse], cohort.sex[mouse]
        is_new = (day != last_day) | (2 * kin + sex != last_key)
        groups, size = groups + is_new, size * (1 - is_new) + 1.0
        last_day, last_key, group = day, 2 * kin + sex, INDEX(groups - 1)
        sample.sex[at], sample.value[at] = sex, cohort.value[mouse]
        sample.sibling_group[at], sample.day[at], sample.group_day[group], sample.group_kin[group] = (
            group,
            day,
            day,
            kin,
        )
        sample.group_size[group] = size
    for group in range(INDEX(first_group), INDEX(groups)):
        most = usual_size if sample.group_kin[group] == UNKNOWN_KIN else math.inf
        sample.group_share[group] = min(most / sample.group_size[group], 1.0)
    for column in range(len(sample.covariates)):
        for at in range(INDEX(first), INDEX(end)):
            sample.covariates[column, at] = cohort.covariates[column, sample.source[at]]
    for factor in range(len(sample.followed)):
        for at in range(INDEX(first), INDEX(end)):
            sample.followed[factor, at] = cohort.named[factor, sample.source[at]]
    return groups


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
    place, time, segment = _number_days(calendar, controls, mutants, source, count)
    sex, group, day, group_day = np.zeros((4, size), INDEX)
    followed, group_kin = np.zeros((len(controls.named), size), np.int64), np.zeros(size, np.int64)
    value, group_size, group_share = np.zeros((3, size))
    mice = (
        count,
        source,
        sex,
        value,
        mutants.unit[first:end],
        group,
        day,
        np.zeros((len(controls.covariates), size)),
        followed,
    )
    room = Sample(*mice, group_day, group_kin, group_size, group_share, time, segment)
    groups = _put(controls, place, 0 * count, count, 0 * count, constants.control_group, room)
    groups = _put(mutants, place, count, size, groups, constants.mutant_group, room)
    effects = 0
    for factor in range(len(followed)):
        effects = _follow(room, followed[factor], effects)
    return Sample(
        *mice,
        group_day[:groups],
        group_kin[:groups],
        group_size[:groups],
        group_share[:groups],
        time,
        segment,
    )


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


@inner_kernel
def are_siblings(sample: Sample, group: int) -> bool:
    """Whether this group and the next hold the females and the males of one litter, on one day."""
    return (
        sample.group_day[group] == sample.group_day[group + 1]
        and sample.group_kin[group] == sample.group_kin[group + 1]
    )
