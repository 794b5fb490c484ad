"""Step 3, the first fit: what each mouse is expected to measure, found so that no wild value matters."""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.stats.calibrated.algebra import ALIASED, cross_products, quantile, sweep
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.calibrated.sample import Sample
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.compiled import kernel

MUTANTS = 2  # A mouse's cell is its sex, plus this for a mutant.
CLIP, CLIPPED_VARIANCE = 1.5, 0.7785  # Huber's limit, and the variance of a standard normal clipped there
ROUNDS = 2
# In the local baseline, a day of n controls counts n/(n + this): they share a day effect.
DAY_SATURATION = 2.0


class FirstFit(NamedTuple):
    residual: Floats  # by mouse, in its sex's scale
    baseline: Floats  # by day, likewise
    shift: Floats  # by sex: the mutants' level less the controls'
    scale: Floats  # by sex
    slopes: Floats  # by covariate
    tied: float  # the share of the controls that lie on their sex's median


@kernel
def smooth(sample: Sample, by_day: Floats, days: float) -> Floats:
    """Sums over the days of each day's era, with weights exp(−|Δt|/days), of each row."""
    sums, decay = by_day.copy(), np.zeros(len(sample.time) + 1)
    for day in range(1, len(sample.time)):
        is_joined = sample.era[day] == sample.era[day - 1]
        decay[day] = math.exp((sample.time[day - 1] - sample.time[day]) / days) if is_joined else 0.0
    for row in range(len(sums)):
        earlier = later = 0.0
        for day in range(len(sample.time)):
            back = len(sample.time) - 1 - day
            earlier, later = earlier * decay[day], later * decay[back + 1]
            sums[row, day] += earlier
            sums[row, back] += later
            earlier, later = earlier + by_day[row, day], later + by_day[row, back]
    return sums


@kernel
def _cell_medians(sample: Sample, cell: Integers) -> Floats:
    medians, room = np.zeros(4), np.zeros(len(cell) + 1)
    for which in range(4):
        count = 0
        for mouse in range(
            sample.controls * (which // 2), len(cell) if which >= MUTANTS else sample.controls
        ):
            room[count] = sample.value[mouse]
            count += cell[mouse] == which
        medians[which] = quantile(room[:count], 0.5) if count else 0.0
    return medians


@kernel
def _first_scale(residual: Floats, level: Floats) -> float:
    """From the 80th percentile of the absolute residuals.

    If ties make that 0, it is their mean or, if the mutants differ and nothing else does, a tenth
    of their shift.
    """
    sizes, total = np.zeros(len(residual)), 0.0
    for mouse in range(len(residual)):
        sizes[mouse] = abs(residual[mouse])
        total += sizes[mouse]
    shift = max(abs(level[MUTANTS] - level[0]), abs(level[MUTANTS + 1] - level[1]))
    return quantile(sizes, 0.8) / 1.28 or total / len(residual) or shift / 10


@kernel
def _update_scales(
    sample: Sample, residual: Floats, fitted_terms: float, scale: Floats, constants: Constants
) -> None:
    """Huber's scale of each sex. The two are drawn together unless they clearly differ."""
    squares, count = np.zeros(2), np.zeros(2)
    for mouse in range(len(residual)):
        sex = sample.sex[mouse]
        squares[sex] += min(abs(residual[mouse]), CLIP * scale[sex]) ** 2
        count[sex] += 1.0
    per_df = len(residual) / max(len(residual) - fitted_terms, 1.0) / CLIPPED_VARIANCE
    pooled = math.sqrt((squares[0] + squares[1]) / len(residual) * per_df)
    if not pooled > 0.0:
        return
    gap = 0.0
    if min(squares[0], squares[1]) > 0.0:
        gap = 0.5 * math.log(squares[1] / count[1] * count[0] / squares[0])
        gap *= gap * gap / (gap * gap + constants.sex_scale_doubt * (0.5 / count[0] + 0.5 / count[1]))
    scale[0] = pooled * math.sqrt(len(residual) / (count[0] + count[1] * math.exp(2.0 * gap)))
    scale[1] = scale[0] * math.exp(gap)


@kernel
def _regress(
    sample: Sample, cell: Integers, residual: Floats, scale: Floats, level: Floats, slopes: Floats
) -> None:
    """One step of Huber's regression on the cells and covariates, taken out of the residuals."""
    count = len(slopes)
    weight, totals, means = np.zeros(len(cell)), np.zeros(4), np.zeros((count + 1, 4))
    for mouse in range(len(cell)):
        limit = CLIP * scale[sample.sex[mouse]]
        weight[mouse] = 1.0 / (limit * max(limit, abs(residual[mouse])))
        totals[cell[mouse]] += weight[mouse]
    centred, weighted = np.zeros((2, count + 1, len(cell)))
    for column in range(count + 1):
        values = sample.covariates[column] if column < count else residual
        for mouse in range(len(cell)):
            means[column, cell[mouse]] += weight[mouse] * values[mouse]
        for which in range(4):
            means[column, which] /= totals[which] or 1.0
        for mouse in range(len(cell)):
            centred[column, mouse] = values[mouse] - means[column, cell[mouse]]
            weighted[column, mouse] = weight[mouse] * centred[column, mouse]
    products, floors = cross_products(centred, weighted), np.zeros(count)
    for column in range(count):
        floors[column] = ALIASED * products[column, column] + 1e-12 * (totals[0] + totals[1])
    sweep(products, floors)
    for mouse in range(len(cell)):
        residual[mouse] = centred[count, mouse]
    for which in range(4):
        level[which] += means[count, which]
    for column in range(count):
        step = products[column, count]
        slopes[column] += step
        for which in range(4):
            level[which] -= step * means[column, which]
        for mouse in range(len(cell)):
            residual[mouse] -= step * centred[column, mouse]


@kernel
def _local_means(sample: Sample, residual: Floats, scale: Floats, constants: Constants) -> Floats:
    """The controls' clipped residuals, averaged over the days around each day."""
    sums, inverse = np.zeros((2, len(sample.time))), (1.0 / scale[0], 1.0 / scale[1])
    for mouse in range(sample.controls):
        standard = residual[mouse] * inverse[sample.sex[mouse]]
        sums[0, sample.day[mouse]] += min(max(standard, -CLIP), CLIP)
        sums[1, sample.day[mouse]] += 1.0
    for day in range(len(sample.time)):
        share = 1.0 / (sums[1, day] + DAY_SATURATION)
        sums[0, day], sums[1, day] = share * sums[0, day], share * sums[1, day]
    sums = smooth(sample, sums, constants.local_days)
    for day in range(len(sample.time)):
        sums[0, day] *= 1.0 / (sums[1, day] + 1e-3)  # far from every control, it fades to 0
    return sums[0]


@kernel
def first_fit(sample: Sample, constants: Constants) -> FirstFit:
    size = len(sample.value)
    cell, residual = np.zeros(size, np.int64), np.zeros(size)
    for mouse in range(size):
        cell[mouse] = sample.sex[mouse] + MUTANTS * (mouse >= sample.controls)
    level, slopes = _cell_medians(sample, cell), np.zeros(len(sample.covariates))
    for mouse in range(size):
        residual[mouse] = sample.value[mouse] - level[cell[mouse]]
    scale, terms = np.zeros(2), 4.0 + len(slopes)
    scale[0] = scale[1] = _first_scale(residual, level)
    ties = 0
    for mouse in range(sample.controls):
        ties += residual[mouse] == 0.0
    controls_vary = ties < sample.controls
    if scale[0] == 0.0:
        return FirstFit(residual, residual, scale, scale, slopes, 1.0)
    for _ in range(ROUNDS):
        if controls_vary:  # or Huber's scale would collapse
            _update_scales(sample, residual, terms, scale, constants)
        _regress(sample, cell, residual, scale, level, slopes)
    baseline = _local_means(sample, residual, scale, constants)
    before = scale.copy()
    for mouse in range(size):
        residual[mouse] -= baseline[sample.day[mouse]] * scale[sample.sex[mouse]]
    _regress(sample, cell, residual, scale, level, slopes)
    if controls_vary:
        _update_scales(sample, residual, terms, scale, constants)
    for mouse in range(size):
        residual[mouse] /= scale[sample.sex[mouse]]
    for day in range(len(baseline)):
        baseline[day] *= math.sqrt(before[0] * before[1] / (scale[0] * scale[1]))
    shift = np.zeros(2)
    for sex in range(2):
        shift[sex] = level[MUTANTS + sex] - level[sex]
    return FirstFit(residual, baseline, shift, scale, slopes, ties / sample.controls)
