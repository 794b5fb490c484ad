"""Weight the controls to predict a line's mutants, and compute the variance of the difference.

The mutants' mean is compared with a weighted mean of the controls, for each sex. Littermates take their
weight first, day-mates next and neighbours in time last, each as far as their share of the variance warrants
(the best linear prediction). The weights are then adjusted until the controls' sex and covariates match.
"""

from typing import NamedTuple

from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.exact.cell_sums import FITTED, MICE, RESPONSE, VALUE
from kompute_dask.stats.exact.design_arrays import ControlStrata, MutantDesign, Positions
from kompute_dask.stats.exact.shares import DAY, DRIFT, KIN, LITTER, ResidualSums

DRIFT_DAYS = 60.0  # over which the correlation of the drift falls by a factor of e

# The columns of `Work.dates`. The first three come in pairs, for the females' comparison and the males'.
_CONTRAST, _WEIGHT, _SMOOTH, _MICE, _DAY_TAKES, _PRECISION, _LINK, _UPPER = 0, 2, 4, 6, 7, 8, 9, 10
DATE_COLUMNS = 11
# The column of `Work.families` after _CONTRAST and _WEIGHT.
_KINSHIP = 4
FAMILY_COLUMNS = 5
# The entries of the two sexes' covariance matrix.
FEMALES, MALES, BETWEEN_SEXES = range(3)


class Work(NamedTuple):
    """Scratch space. Dates are the days of the controls and of one line."""

    dates: Floats
    families: Floats
    cells: Floats  # x sex: the weight of each of a cell's controls
    gaps: Floats  # sex x column of the design
    date_of_day: Positions
    date_of_mutant: Positions


@inner_kernel
def merge_dates(days: Integers, mutant_days: Integers, fade: Floats, work: Work) -> int:
    """Clear a row of `work.dates` for each date, link it to the one before, and count them."""
    day = mutant = count = previous = 0
    while day < len(days) or mutant < len(mutant_days):
        is_day_next = mutant == len(mutant_days) or (day < len(days) and days[day] <= mutant_days[mutant])
        date = days[day] if is_day_next else mutant_days[mutant]
        if is_day_next:
            work.date_of_day[day] = count
            day += 1
        while mutant < len(mutant_days) and mutant_days[mutant] == date:
            work.date_of_mutant[mutant] = count
            mutant += 1
        for column in range(DATE_COLUMNS):
            work.dates[count, column] = 0.0
        if count:
            work.dates[count, _LINK] = fade[min(date - previous, len(fade) - 1)]
        count, previous = count + 1, date
    return count


@inner_kernel
def weigh_relatives(
    cells: ControlStrata,
    groups: ResidualSums,
    mutants: MutantDesign,
    first: int,
    end: int,
    shares: Floats,
    work: Work,
    own: Floats,
) -> None:
    """Weigh littermates and day-mates. Fills `own`: the variance that they leave to a mutant of each sex."""
    dates, families, known = work.dates, work.families, len(groups.families)
    residual = 1 - shares[DRIFT] - shares[DAY] - shares[LITTER]
    for family in range(known + end - first):
        for column in range(_KINSHIP):
            families[family, column] = 0.0
        families[family, _KINSHIP] = groups.families[family, KIN] if family < known else 0.0
    for day in range(len(groups.days)):
        date, size = work.date_of_day[day], groups.days[day, MICE]
        if size > 0:
            variance = shares[DAY] * size**2 + shares[LITTER] * groups.days[day, KIN] + residual * size
            precision = size**2 / variance
            dates[date, _MICE], dates[date, _PRECISION] = size, precision
            dates[date, _DAY_TAKES] = shares[DAY] * precision
    for mouse in range(first, end):
        sex, family, share = mutants.sex[mouse], mutants.family[mouse], mutants.share[mouse]
        date = work.date_of_mutant[mouse - first]
        mates = groups.families[family, MICE] if family < known else 0.0
        per_mate = shares[LITTER] / (residual + shares[LITTER] * mates)
        families[family, _CONTRAST + sex] += share
        families[family, _WEIGHT + sex] += share * per_mate
        families[family, _KINSHIP] = mutants.kinship[mouse]
        dates[date, _CONTRAST + sex] += share
        dates[date, _WEIGHT + sex] += share
        unknown = shares[LITTER] * (1 - per_mate * mates) + shares[DAY] * (1 - dates[date, _DAY_TAKES])
        own[sex] += share * (residual + unknown)
    for unit in range(len(groups.units)):
        date, family = work.date_of_day[cells.unit_day[unit]], cells.unit_family[unit]
        for sex in range(2):
            dates[date, _WEIGHT + sex] -= groups.units[unit, MICE] * families[family, _WEIGHT + sex]


@inner_kernel
def weigh_neighbours(dates: Floats, drift: float) -> None:
    """Turn what littermates left of each date's weight into the weight of each of its controls.

    The drift's inverse covariance is tridiagonal, so smoothing is one sweep forwards and one back.
    """
    upper = females = males = lower = 0.0
    diagonal = 1.0
    for date in range(len(dates)):
        link = dates[date + 1, _LINK] if date + 1 < len(dates) else 0.0
        stiffness, left = 1 / (1 - link * link), drift * (1 - dates[date, _DAY_TAKES])
        pivot = 1 / (diagonal + stiffness - 1 + drift * dates[date, _PRECISION] - lower * upper)
        females = (left * dates[date, _WEIGHT] + lower * females) * pivot
        males = (left * dates[date, _WEIGHT + 1] + lower * males) * pivot
        diagonal, lower = stiffness, link * stiffness
        upper = lower * pivot
        dates[date, _SMOOTH], dates[date, _SMOOTH + 1], dates[date, _UPPER] = females, males, upper
    for date in range(len(dates) - 1, -1, -1):
        females = dates[date, _SMOOTH] + dates[date, _UPPER] * females
        males = dates[date, _SMOOTH + 1] + dates[date, _UPPER] * males
        each = 1 / max(dates[date, _MICE], 1.0)
        takes, precision = each * dates[date, _DAY_TAKES], each * dates[date, _PRECISION]
        dates[date, _WEIGHT] = takes * dates[date, _WEIGHT] + precision * females
        dates[date, _WEIGHT + 1] = takes * dates[date, _WEIGHT + 1] + precision * males


@inner_kernel
def weigh_cells(cells: ControlStrata, sums: Floats, work: Work, near: Floats) -> None:
    """Fill sex x (MICE, RESPONSE, FITTED): the weighted sums of the relatives and neighbours."""
    for sex in range(2):
        mice = response = fitted = 0.0
        for cell in range(len(sums)):
            unit = cells.unit[cell]
            weight = work.dates[work.date_of_day[cells.unit_day[unit]], _WEIGHT + sex]
            weight += work.families[cells.unit_family[unit], _WEIGHT + sex]
            work.cells[cell, sex] = weight
            mice += weight * sums[cell, MICE]
            response += weight * sums[cell, RESPONSE]
            fitted += weight * sums[cell, FITTED]
        near[sex, MICE], near[sex, RESPONSE], near[sex, FITTED] = mice, response, fitted


@inner_kernel
def match_design(design: Floats, sums: Floats, inverse: Floats, target: Floats, work: Work) -> None:
    """Change the weights as little as will give the controls the mutants' mean design."""
    weights, gaps = work.cells, work.gaps
    for a in range(len(inverse)):
        females, males = target[0, a], target[1, a]
        for cell in range(len(sums)):
            females -= weights[cell, 0] * sums[cell, MICE] * design[cell, a]
            males -= weights[cell, 1] * sums[cell, MICE] * design[cell, a]
        gaps[0, a], gaps[1, a] = females, males
    for a in range(len(inverse)):
        females = males = 0.0
        for b in range(len(inverse)):
            females, males = females + inverse[a, b] * gaps[0, b], males + inverse[a, b] * gaps[1, b]
        for cell in range(len(sums)):
            weights[cell, 0] += females * design[cell, a]
            weights[cell, 1] += males * design[cell, a]


@inner_kernel
def subtract_controls(cells: ControlStrata, sums: Floats, work: Work, matched: Floats, noise: Floats) -> None:
    """Complete the contrasts. Fills sex x (RESPONSE, VALUE) with weighted means, and `noise` with Σw²."""
    for cell in range(len(sums)):
        unit, size = cells.unit[cell], sums[cell, MICE]
        date, family = work.date_of_day[cells.unit_day[unit]], cells.unit_family[unit]
        for sex in range(2):
            weight = work.cells[cell, sex]
            work.dates[date, _CONTRAST + sex] -= size * weight
            work.families[family, _CONTRAST + sex] -= size * weight
            matched[sex, RESPONSE] += weight * sums[cell, RESPONSE]
            matched[sex, VALUE] += weight * sums[cell, VALUE]
            noise[sex] += size * weight * weight
        noise[BETWEEN_SEXES] += size * work.cells[cell, 0] * work.cells[cell, 1]


@inner_kernel
def shared_variance(dates: Floats, families: Floats, shares: Floats, variance: Floats) -> None:
    """What drift, days and litters add to the variance of the contrasts."""
    females = males = between = earlier_f = earlier_m = 0.0
    for date in range(len(dates)):
        f, m = dates[date, _CONTRAST], dates[date, _CONTRAST + 1]
        earlier_f, earlier_m = earlier_f * dates[date, _LINK], earlier_m * dates[date, _LINK]
        females += f * ((shares[DAY] + shares[DRIFT]) * f + 2 * shares[DRIFT] * earlier_f)
        males += m * ((shares[DAY] + shares[DRIFT]) * m + 2 * shares[DRIFT] * earlier_m)
        between += (shares[DAY] + shares[DRIFT]) * f * m + shares[DRIFT] * (f * earlier_m + m * earlier_f)
        earlier_f, earlier_m = earlier_f + f, earlier_m + m
    for family in range(len(families)):
        f, m = families[family, _CONTRAST], families[family, _CONTRAST + 1]
        litter = shares[LITTER] * families[family, _KINSHIP]
        females, males, between = females + litter * f * f, males + litter * m * m, between + litter * f * m
    variance[FEMALES], variance[MALES], variance[BETWEEN_SEXES] = females, males, between
