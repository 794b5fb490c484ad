"""Estimate the shares of the controls' variance that are due to drift, day and litter."""

import math
from typing import NamedTuple

from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.exact.cell_sums import FITTED, MICE, RESPONSE
from kompute_dask.stats.exact.design_arrays import ControlStrata

DRIFT, DAY, LITTER = range(3)
# The shares that hold until the controls show otherwise: for numbers, and for a category's liability.
USUAL_IN_NUMBERS, USUAL_IN_CATEGORIES = (0.1, 0.1, 0.2), (0.05, 0.15, 0.1)
NOTHING_SHARED = (0.0, 0.0, 0.0)
NEIGHBOUR_DAYS = 14.0  # drift is the correlation of controls about this far apart
_MOST_SHARED = 0.95
_RESIDUAL, KIN = 1, 2


class ResidualSums(NamedTuple):
    """Sums as group x (MICE, residuals, KIN). KIN counts a day's ordered pairs of littermates, selves too."""

    units: Floats
    days: Floats
    families: Floats  # KIN is 1 ÷ the litters of the family


@inner_kernel
def event_scale(rate: float, correlation: float) -> float:
    """Roughly the correlation of two events at this rate, over that of their normal liabilities."""
    return 2 / math.pi * (4 * rate * (1 - rate)) ** (0.8 * (1 - correlation) / (1 + correlation))


@inner_kernel
def sum_groups(cells: ControlStrata, sums: Floats, groups: ResidualSums) -> None:
    units, days, families = groups
    for rows in (units, days, families):
        for row in range(len(rows)):
            rows[row, MICE] = rows[row, _RESIDUAL] = rows[row, KIN] = 0.0
    for cell in range(len(sums)):
        units[cells.unit[cell], MICE] += sums[cell, MICE]
        units[cells.unit[cell], _RESIDUAL] += sums[cell, RESPONSE] - sums[cell, FITTED]
    for unit in range(len(units)):
        day, family, size = cells.unit_day[unit], cells.unit_family[unit], units[unit, MICE]
        kinship = 1 / max(math.ceil(size / cells.litter_size[family]), 1)
        units[unit, KIN], families[family, KIN] = kinship, kinship
        families[family, MICE] += size
        days[day, MICE] += size
        days[day, _RESIDUAL] += units[unit, _RESIDUAL]
        days[day, KIN] += size * size * kinship


@inner_kernel
def estimate_shares(
    groups: ResidualSums, dates: Integers, fade: Floats, squares: float, shares: Floats
) -> None:
    """Update `shares`, which holds the usual ones. `squares` is the residual sum of squares.

    `fade` is exp(−gap / NEIGHBOUR_DAYS) by gap; it is empty for a study without dates.
    """
    n_days, mice, between_days, _ = _sums_of_squares(groups.days)
    n_units, _, between_units, litters = _sums_of_squares(groups.units)
    pairs = kin_pairs = litter_size = 0.0
    for day in range(len(groups.days)):
        size, kin = groups.days[day, MICE], groups.days[day, KIN]
        pairs, kin_pairs = pairs + size * (size - 1), kin_pairs + kin - size
        litter_size += kin / max(size, 1.0)
    kinship = max(kin_pairs, 0.0) / pairs if pairs else 1.0  # the chance that day-mates are littermates
    variance = squares / (mice - 1)  # NaN where nothing varies, which leaves the usual shares

    drift = 0.0
    if len(fade):
        found, error = _neighbours(groups.days, dates, fade, variance)
        drift = min(_blend(found, error, shares[DRIFT], shares[DRIFT]), _MOST_SHARED - 0.05)
    # One-way analysis of variance between days, and then between the families of a day.
    leverage = mice - pairs / mice - n_days
    found, error = (between_days / variance - (n_days - 1)) / leverage, math.sqrt(2 * (n_days - 1)) / leverage
    usual = shares[DAY] + kinship * shares[LITTER]
    daily = _blend(found - drift, error, usual, usual)
    df, within = n_units - n_days, (squares - between_days) / (mice - n_days) / variance
    leverage = litters - litter_size - df * (mice - litter_size) / (mice - n_days)
    found = ((between_units - between_days) / variance - df * within) / leverage
    error, usual = math.sqrt(2 * df) / leverage, shares[LITTER]
    # An inherited abnormality can make litters far more alike than is usual.
    litter = _blend(found, error, usual, max(usual, found - usual - 2 * error))
    # Littermates cannot be more alike than the likeness of day-mates allows.
    litter = min(litter, daily / kinship)
    days_own = max(daily - kinship * litter, 0.0)
    room = min((_MOST_SHARED - drift) / (days_own + litter), 1.0)
    shares[DRIFT], shares[DAY], shares[LITTER] = drift, room * days_own, room * litter


@inner_kernel
def _sums_of_squares(rows: Floats) -> tuple[float, float, float, float]:
    """The groups with mice, the mice, the sum of squares between the groups, and Σ mice × KIN."""
    count = mice = between = kin = 0.0
    for row in range(len(rows)):
        size = rows[row, MICE]
        if size > 0:
            count, mice, kin = count + 1, mice + size, kin + size * rows[row, KIN]
            between += rows[row, _RESIDUAL] ** 2 / size
    return count, mice, between, kin


@inner_kernel
def _neighbours(days: Floats, dates: Integers, fade: Floats, variance: float) -> tuple[float, float]:
    """The correlation of controls of different days, each pair weighted by `fade`, and its standard error."""
    products = weights = squared_weights = residuals = mice = squared_mice = 0.0
    for day in range(1, len(days)):
        weight = fade[min(dates[day] - dates[day - 1], len(fade) - 1)]
        residuals = weight * (residuals + days[day - 1, _RESIDUAL])
        mice = weight * (mice + days[day - 1, MICE])
        squared_mice = weight * weight * (squared_mice + days[day - 1, MICE])
        products += residuals * days[day, _RESIDUAL]
        weights += mice * days[day, MICE]
        squared_weights += squared_mice * days[day, MICE]
    return products / weights / variance, math.sqrt(squared_weights) / weights


@inner_kernel
def _blend(found: float, error: float, usual: float, spread: float) -> float:
    """An estimate and the usual value, whose error is `spread`, weighted by their precisions."""
    if not (1e-9 < error < 1e9 and math.isfinite(found) and usual > 0):
        return usual
    return (max(found, 0.0) * spread**2 + usual * error**2) / (spread**2 + error**2)
