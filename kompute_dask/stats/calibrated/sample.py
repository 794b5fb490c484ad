"""Select a line's mutants and the controls nearest in time, in groups of siblings (step 2)."""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.jit.compiled import INDEX, inner_kernel
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.calibrated.scratch import Scratch, floats, indices, integers, table, zeros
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
    group: Integers  # differs between neighbours unless they share a day, kin and sex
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

    scratch: Scratch
    controls: int
    sex: Integers
    male: Floats  # the same, to multiply by
    value: Floats
    unit: Floats  # by mutant
    sibling_group: Integers
    day: Integers
    covariates: Floats  # by column and mouse
    followed: Integers  # by factor and mouse: its litter's or cage's random effect, from 0; else NO_LITTER
    group_first: Integers  # its first mouse
    group_day: Integers
    group_kin: Integers  # UNKNOWN_KIN also for a followed litter
    group_size: Floats
    group_share: Floats  # of the litter variance: 1 for a known litter, less for what may be several
    time: Integers
    segment: Integers
    decay: Floats  # by day and one more: what the day before counts in a local mean


@inner_kernel
def _distances(scratch: Scratch, calendar: Calendar, days: Integers, segments: Integers) -> Integers:
    """From each day to the nearest mutant of its segment."""
    distance = integers(scratch, len(calendar.time))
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


@inner_kernel
def _follow(sample: Sample, litter: Integers, effects: int) -> int:
    """Give litters, or cages, random effects in place of their sibling groups'. Returns the new total."""
    last = NO_LITTER
    for mouse in range(len(litter)):
        last = max(last, litter[mouse])
    number, count, with_mutants = (
        integers(sample.scratch, last + 1),
        0,
        0,
    )  # from 1, and the mutants' litters first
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


@inner_kernel
def _controls_taken(scratch: Scratch, calendar: Calendar, distance: Integers, wanted: float) -> Integers:
    """By day: all the controls of the nearest days, and none of the others."""
    females, males = calendar.controls[FEMALE], calendar.controls[MALE]
    reach = max(_reach(distance, females, wanted), _reach(distance, males, wanted))
    taken = integers(scratch, len(distance))
    for day in range(len(distance)):
        taken[day] = (females[day] + males[day]) * (distance[day] <= reach)
    return taken


@inner_kernel
def _choose(
    scratch: Scratch, calendar: Calendar, taken: Integers, first: int, end: int, is_out: Integers
) -> Integers:
    """Those controls, then the mutants, each by its place in its cohort."""
    size, at = end - first, 0
    for day in range(len(taken)):
        size += taken[day]
    source = indices(scratch, size + 1)
    for day in range(len(taken)):
        if taken[day]:
            for mouse in range(INDEX(calendar.start[day]), INDEX(calendar.start[day + 1])):
                source[INDEX(at)] = mouse
                at += 1 - is_out[mouse]
    for mutant in range(first, end):
        source[at + mutant - first] = mutant
    return source[:size]


@inner_kernel
def _number_days(
    scratch: Scratch, calendar: Calendar, taken: Integers, mutant_days: Integers, mutant_segments: Integers
) -> tuple[Integers, Integers, Integers]:
    """Each of the series' days' place among those of the sample; and the times and segments of these."""
    place, time, segment = (
        indices(scratch, len(taken)),
        integers(scratch, len(taken)),
        integers(scratch, len(taken)),
    )
    for day in range(len(place)):
        place[day], segment[day] = taken[day] > 0, calendar.segment[day]
    for mutant in range(len(mutant_days)):
        place[mutant_days[mutant]], segment[mutant_days[mutant]] = 1, mutant_segments[mutant]
    days = 0
    for day in range(len(place)):
        time[INDEX(days)], segment[INDEX(days)] = calendar.time[day], segment[day]
        place[day], days = days, days + place[day]
    return place, time[:days], segment[:days]


@inner_kernel
def _decays(scratch: Scratch, time: Integers, segment: Integers, local_days: float) -> Floats:
    decay = zeros(scratch, len(time) + 1)
    for day in range(1, len(time)):
        if segment[day] == segment[day - 1]:
            decay[day] = math.exp((time[day - 1] - time[day]) / local_days)
    return decay


@inner_kernel
def _put(
    cohort: Cohort,
    source: Integers,
    place: Integers,
    first: int,
    groups: int,
    usual_size: float,
    sample: Sample,
) -> int:
    """Copy the mice from `first` on into a sample, with groups after its own. Gives how many it then has."""
    last, first_group = -1, groups
    for at in range(INDEX(first), INDEX(len(source))):
        mouse = source[at]
        sample.group_first[INDEX(groups)] = at  # which stays only if the mouse begins a group
        groups, last = groups + (cohort.group[mouse] != last), cohort.group[mouse]
        sample.sex[at], sample.value[at] = cohort.sex[mouse], cohort.value[mouse]
        sample.sibling_group[at], sample.day[at] = groups - 1, place[cohort.day[mouse]]
    sample.group_first[groups] = len(source)
    for group in range(INDEX(first_group), INDEX(groups)):
        at = sample.group_first[group]
        sample.group_day[group], sample.group_kin[group] = sample.day[at], cohort.kin[source[at]]
        sample.group_size[group] = size = float(sample.group_first[group + INDEX(1)] - at)
        sample.group_share[group] = (
            min(usual_size / size, 1.0) if sample.group_kin[group] == UNKNOWN_KIN else 1.0
        )
    for column in range(len(sample.covariates)):
        for at in range(INDEX(first), INDEX(len(source))):
            sample.covariates[column, at] = cohort.covariates[column, source[at]]
    for factor in range(len(sample.followed)):
        for at in range(INDEX(first), INDEX(len(source))):
            sample.followed[factor, at] = cohort.named[factor, source[at]]
    return groups


@inner_kernel
def gather(
    scratch: Scratch,
    controls: Cohort,
    calendar: Calendar,
    mutants: Cohort,
    first: int,
    end: int,
    left_out: Integers,
    is_out: Integers,
    constants: Constants,
) -> tuple[Sample, float]:
    """The mutants from `first` to `end` with their controls, and the mean of those controls' raw values.

    `is_out` is room, all 0, to mark controls.
    """
    own_days, own_segments = mutants.day[first:end], mutants.segment[first:end]
    distance = _distances(scratch, calendar, own_days, own_segments)
    _leave_out(controls, calendar, left_out, is_out, 1)
    taken = _controls_taken(scratch, calendar, distance, constants.nearest_controls)
    source = _choose(scratch, calendar, taken, first, end, is_out)
    _leave_out(controls, calendar, left_out, is_out, -1)
    place, time, segment = _number_days(scratch, calendar, taken, own_days, own_segments)
    size, count, factors = len(source), len(source) - (end - first), len(controls.named)
    mice = (
        scratch,
        count,
        indices(scratch, size),
        floats(scratch, size),
        floats(scratch, size),
        mutants.unit[first:end],
        indices(scratch, size),
        indices(scratch, size),
        table(scratch, len(controls.covariates), size),
        integers(scratch, factors * size).reshape((factors, size)),
        indices(scratch, size + 1),
    )
    day, kin = indices(scratch, size), floats(scratch, size).view(np.int64)
    sizes, share = floats(scratch, size), floats(scratch, size)
    days = (time, segment, _decays(scratch, time, segment, constants.local_days))
    room = Sample(*mice, day, kin, sizes, share, *days)
    groups = _put(controls, source[:count], place, 0 * count, 0 * count, constants.control_group, room)
    groups = _put(mutants, source, place, count, groups, constants.mutant_group, room)
    effects, raw = 0 * count, 0.0
    for factor in range(factors):
        effects = _follow(room, room.followed[factor], effects)
    for mouse in range(size):
        room.male[mouse] = room.sex[mouse]
    for mouse in range(count):
        raw += controls.raw[source[mouse]]
    return Sample(*mice, day[:groups], kin[:groups], sizes[:groups], share[:groups], *days), raw / count


@inner_kernel
def lacks_near_controls(sample: Sample) -> bool:
    """Whether most mutants have no control within NEAR_DAYS."""
    balance, group, last = 0, 0, int(sample.sibling_group[sample.controls - 1])
    for mouse in range(sample.controls, len(sample.day)):
        time = sample.time[sample.day[mouse]]
        while group < last and sample.time[sample.group_day[INDEX(group)]] < time - NEAR_DAYS:
            group += 1
        balance += 1 if abs(sample.time[sample.group_day[group]] - time) <= NEAR_DAYS else -1
    return balance < 0


@inner_kernel
def are_siblings(sample: Sample, group: int) -> bool:
    """Whether this group and the next hold the females and the males of one litter, on one day."""
    return (
        sample.group_day[group] == sample.group_day[group + 1]
        and sample.group_kin[group] == sample.group_kin[group + 1]
    )
