"""Fit levels, covariates and a local baseline by Huber's robust regression (step 3)."""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.jit.compiled import INDEX, inner_kernel, kernel
from kompute_dask.stats.calibrated.algebra import ALIASED, cross_products, dot, quantile, sweep
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.calibrated.sample import Sample
from kompute_dask.stats.comparisons import Floats

MUTANTS = 2  # A mouse's cell is its sex, plus this for a mutant.
CELLS = 4
CLIP, CLIPPED_VARIANCE = 1.5, 0.7785  # Huber's limit, and the variance of a standard normal clipped there
ROUNDS = 2
# With more ties than this Huber's scale falls to 0, and rounding errors would pass for variation.
MOST_TIED = 1 - CLIPPED_VARIANCE / CLIP**2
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
    """Sums over the days of each day's segment, with weights exp(−|Δt|/days), of each row."""
    sums, decay = by_day.copy(), np.zeros(len(sample.time) + 1)
    for day in range(1, len(sample.time)):
        is_joined = sample.segment[day] == sample.segment[day - 1]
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
def _cell_medians(sample: Sample, design: Floats) -> Floats:
    """The first guess at the coefficients."""
    medians, room = np.zeros(len(design)), np.zeros(len(sample.value) + 1)
    for cell in range(CELLS):
        count, is_mutant = 0, cell >= MUTANTS
        for mouse in range(sample.controls * is_mutant, len(sample.value) if is_mutant else sample.controls):
            room[INDEX(count)] = sample.value[INDEX(mouse)]
            count += design[cell, INDEX(mouse)] > 0.0
        medians[cell] = quantile(room[:count], 0.5) if count else 0.0
    return medians


@kernel
def _design(sample: Sample) -> Floats:
    """By column and mouse: the four cells, the covariates, and the values, which become the residuals."""
    design = np.zeros((CELLS + len(sample.covariates) + 1, len(sample.value)))
    for mouse in range(len(sample.value)):
        design[sample.sex[mouse] + MUTANTS * (mouse >= sample.controls), mouse] = 1.0
    for column in range(CELLS, len(design)):
        values = sample.covariates[column - CELLS] if column < len(design) - 1 else sample.value
        for mouse in range(len(values)):
            design[column, mouse] = values[mouse]
    return design


@inner_kernel
def _take_out(design: Floats, column: int, amount: float) -> None:
    residual, values = design[-1], design[column]
    for mouse in range(len(residual)):
        residual[mouse] -= amount * values[mouse]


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
def _update_scales(sample: Sample, design: Floats, scale: Floats, constants: Constants) -> None:
    """Huber's scale of each sex. The two are drawn together unless they clearly differ."""
    residual, squares, count = design[-1], np.zeros(2), np.zeros(2)
    clipped, limits = np.zeros(len(residual)), (CLIP * scale[0], CLIP * scale[1])
    for mouse in range(len(residual)):
        clipped[mouse] = min(abs(residual[mouse]), limits[1] if sample.sex[mouse] else limits[0]) ** 2
    for cell in range(CELLS):
        squares[cell % 2] += dot(design[cell], clipped)
        count[cell % 2] += dot(design[cell], design[cell])
    per_df = len(residual) / max(len(residual) - (len(design) - 1.0), 1.0) / CLIPPED_VARIANCE
    pooled = math.sqrt((squares[0] + squares[1]) / len(residual) * per_df)
    if not pooled > 0.0:
        return
    gap = 0.0
    if min(squares[0], squares[1]) > 0.0:
        gap = 0.5 * math.log(squares[1] / count[1] * count[0] / squares[0])
        gap *= gap * gap / (gap * gap + constants.sex_scale_shrinkage * (0.5 / count[0] + 0.5 / count[1]))
    scale[0] = pooled * math.sqrt(len(residual) / (count[0] + count[1] * math.exp(2.0 * gap)))
    scale[1] = scale[0] * math.exp(gap)


@kernel
def _regress(sample: Sample, design: Floats, scale: Floats, coefficients: Floats) -> None:
    """One step of Huber's regression, taken out of the residuals."""
    residual, weighted = design[-1], np.zeros(design.shape)
    weight, limits = weighted[-1], (CLIP * scale[0], CLIP * scale[1])
    for mouse in range(len(residual)):
        limit = limits[1] if sample.sex[mouse] else limits[0]
        weight[mouse] = limits[0] * limits[1] / (limit * max(limit, abs(residual[mouse])))
    for column in range(len(design) - 1):
        for mouse in range(len(residual)):
            weighted[column, mouse] = weight[mouse] * design[column, mouse]
    for mouse in range(len(residual)):
        weight[mouse] *= residual[mouse]
    products, floors = cross_products(design, weighted), np.zeros(len(design))
    for column in range(CELLS, len(design)):
        floors[column] = ALIASED * products[column, column] + 1e-12 * (products[0, 0] + products[1, 1])
    sweep(products, floors)
    for column in range(len(design) - 1):
        coefficients[column] += products[column, -1]
        _take_out(design, column, products[column, -1])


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
    size, design = len(sample.value), _design(sample)
    level, residual, scale = _cell_medians(sample, design), design[-1], np.zeros(2)
    slopes = level[CELLS:-1]
    for cell in range(CELLS):
        _take_out(design, cell, level[cell])
    scale[0] = scale[1] = _first_scale(residual, level)
    ties = 0
    for mouse in range(sample.controls):
        ties += residual[mouse] == 0.0
    controls_vary = ties < MOST_TIED * sample.controls
    if scale[0] == 0.0:
        return FirstFit(residual, residual, scale, scale, slopes, 1.0)
    for _ in range(ROUNDS):
        if controls_vary:
            _update_scales(sample, design, scale, constants)
        _regress(sample, design, scale, level)
    baseline = _local_means(sample, residual, scale, constants)
    before = scale.copy()
    for mouse in range(size):
        residual[mouse] -= baseline[sample.day[mouse]] * scale[sample.sex[mouse]]
    _regress(sample, design, scale, level)
    if controls_vary:
        _update_scales(sample, design, scale, constants)
    females, males = scale[0], scale[1]
    for mouse in range(size):
        residual[mouse] /= males if sample.sex[mouse] else females
    for day in range(len(baseline)):
        baseline[day] *= math.sqrt(before[0] * before[1] / (scale[0] * scale[1]))
    shift = np.zeros(2)
    for sex in range(2):
        shift[sex] = level[MUTANTS + sex] - level[sex]
    return FirstFit(residual, baseline, shift, scale, slopes, ties / sample.controls)
