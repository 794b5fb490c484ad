"""Fit levels, covariates and a local baseline by Huber's robust regression (step 3)."""

import math
from typing import NamedTuple

from kompute_dask.jit.compiled import INDEX, inner_kernel
from kompute_dask.stats.calibrated.algebra import ALIASED, dot, quantile, sums_by_sex, sweep
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.calibrated.sample import Sample
from kompute_dask.stats.calibrated.scratch import floats, table, zeros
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


@inner_kernel
def smooth(sample: Sample, by_day: Floats) -> Floats:
    """Sums over the days of each day's segment, with weights exp(−|Δt|/`local_days`)."""
    sums, decay = zeros(sample.scratch, len(by_day)), sample.decay
    earlier = later = 0.0
    for day in range(len(by_day)):
        back = INDEX(len(by_day) - 1 - day)
        earlier, later = earlier * decay[day] + by_day[day], later * decay[back + INDEX(1)]
        sums[day] += earlier
        sums[back] += later
        later += by_day[back]
    return sums


@inner_kernel
def _cell_sums(sample: Sample, values: Floats) -> tuple[float, float, float, float]:
    controls = sums_by_sex(sample.male, values[: sample.controls])
    mutants = sums_by_sex(sample.male[sample.controls :], values[sample.controls :])
    return controls[0], controls[1], mutants[0], mutants[1]


@inner_kernel
def _cell_medians(sample: Sample, room: Floats) -> Floats:
    """The first guess at the coefficients: of the four cells, and then of the covariates."""
    medians = zeros(sample.scratch, CELLS + len(sample.covariates))
    for cell in range(0, CELLS, MUTANTS):
        first, end = (sample.controls, len(room)) if cell else (0, sample.controls)
        females, males = 0, end - first  # which fill the room from its two ends
        for mouse in range(INDEX(first), INDEX(end)):
            room[INDEX(females)] = room[INDEX(males - 1)] = sample.value[mouse]
            females, males = females + 1 - sample.sex[mouse], males - sample.sex[mouse]
        for sex in range(2):
            values = room[females : end - first] if sex else room[:females]
            medians[cell + sex] = quantile(values, 0.5) if len(values) else 0.0
    return medians


@inner_kernel
def _take_out(sample: Sample, residual: Floats, amounts: Floats) -> None:
    """Subtract so much of each cell's level and each covariate."""
    for cell in range(0, CELLS, MUTANTS):
        first, end = (sample.controls, len(residual)) if cell else (0, sample.controls)
        own, male, females, males = (
            residual[first:end],
            sample.male[first:end],
            amounts[cell],
            amounts[cell + 1],
        )
        for mouse in range(len(own)):
            own[mouse] -= males if male[mouse] else females
    for column in range(len(sample.covariates)):
        amount, values = amounts[CELLS + column], sample.covariates[column]
        for mouse in range(len(residual)):
            residual[mouse] -= amount * values[mouse]


@inner_kernel
def _first_scale(sample: Sample, residual: Floats, level: Floats, room: Floats) -> float:
    """From the 80th percentile of the absolute residuals.

    If ties make that 0, it is their mean or, if the mutants differ and nothing else does, a tenth
    of their shift.
    """
    for mouse in range(len(residual)):
        room[mouse] = abs(residual[mouse])
    females, males = sums_by_sex(sample.male, room)
    shift = max(abs(level[MUTANTS] - level[0]), abs(level[MUTANTS + 1] - level[1]))
    return quantile(room, 0.8) / 1.28 or (females + males) / len(residual) or shift / 10


@inner_kernel
def _update_scales(
    sample: Sample, residual: Floats, scale: Floats, room: Floats, constants: Constants
) -> None:
    """Huber's scale of each sex. The two are drawn together unless they clearly differ."""
    of_females, of_males = CLIP * scale[0], CLIP * scale[1]
    for mouse in range(len(residual)):
        room[mouse] = min(abs(residual[mouse]), of_males if sample.male[mouse] else of_females) ** 2
    squares, males = sums_by_sex(sample.male, room), dot(sample.male, sample.male)
    count, terms = (len(residual) - males, males), CELLS + len(sample.covariates)
    per_df = len(residual) / max(len(residual) - terms, 1.0) / CLIPPED_VARIANCE
    pooled = math.sqrt((squares[0] + squares[1]) / len(residual) * per_df)
    if not pooled > 0.0:
        return
    gap = 0.0
    if min(squares[0], squares[1]) > 0.0:
        gap = 0.5 * math.log(squares[1] / count[1] * count[0] / squares[0])
        gap *= gap * gap / (gap * gap + constants.sex_scale_shrinkage * (0.5 / count[0] + 0.5 / count[1]))
    scale[0] = pooled * math.sqrt(len(residual) / (count[0] + count[1] * math.exp(2.0 * gap)))
    scale[1] = scale[0] * math.exp(gap)


@inner_kernel
def _regress(sample: Sample, residual: Floats, scale: Floats, coefficients: Floats, room: Floats) -> None:
    """One step of Huber's regression, taken out of the residuals."""
    size, of_females, of_males = len(coefficients) + 1, CLIP * scale[0], CLIP * scale[1]
    products, floors = table(sample.scratch, size, size), zeros(sample.scratch, size)
    weight = floats(sample.scratch, len(residual))
    for mouse in range(len(residual)):
        limit = of_males if sample.male[mouse] else of_females
        weight[mouse] = of_females * of_males / (limit * max(limit, abs(residual[mouse])))
    sums = _cell_sums(sample, weight)
    for cell in range(CELLS):
        products[cell, cell] = sums[cell]
    for column in range(CELLS, size):
        values = sample.covariates[column - CELLS] if column < size - 1 else residual
        for mouse in range(len(residual)):
            room[mouse] = weight[mouse] * values[mouse]
        sums = _cell_sums(sample, room)
        for other in range(min(column + 1, size - 1)):
            product = sums[other] if other < CELLS else dot(room, sample.covariates[other - CELLS])
            products[column, other] = products[other, column] = product
        floors[column] = ALIASED * products[column, column] + 1e-12 * (products[0, 0] + products[1, 1])
    sweep(products, floors)
    for column in range(size - 1):
        coefficients[column] += products[-1, column]
    _take_out(sample, residual, products[-1])


@inner_kernel
def _local_means(sample: Sample, residual: Floats, scale: Floats, room: Floats) -> Floats:
    """The controls' clipped residuals, averaged over the days around each day."""
    total, count = zeros(sample.scratch, len(sample.time)), zeros(sample.scratch, len(sample.time))
    of_females, of_males = 1.0 / scale[0], 1.0 / scale[1]
    for mouse in range(len(residual)):
        room[mouse] = min(
            max(residual[mouse] * (of_males if sample.male[mouse] else of_females), -CLIP), CLIP
        )
    for mouse in range(sample.controls):
        total[sample.day[mouse]] += room[mouse]
    for group in range(sample.sibling_group[sample.controls - 1] + 1):
        count[sample.group_day[group]] += sample.group_size[group]
    for day in range(len(total)):
        share = 1.0 / (count[day] + DAY_SATURATION)
        total[day], count[day] = share * total[day], share * count[day]
    total, count = smooth(sample, total), smooth(sample, count)
    for day in range(len(total)):
        total[day] /= count[day] + 1e-3  # far from every control, it fades to 0
    return total


@inner_kernel
def first_fit(sample: Sample, constants: Constants) -> FirstFit:
    size, scratch = len(sample.value), sample.scratch
    residual, room, scale, shift = (
        floats(scratch, size),
        floats(scratch, size),
        zeros(scratch, 2),
        zeros(scratch, 2),
    )
    level = _cell_medians(sample, room)
    for mouse in range(size):
        residual[mouse] = sample.value[mouse]
    _take_out(sample, residual, level)
    scale[0] = scale[1] = _first_scale(sample, residual, level, room)
    ties = 0
    for mouse in range(sample.controls):
        ties += residual[mouse] == 0.0
    controls_vary = ties < MOST_TIED * sample.controls
    if scale[0] == 0.0:
        return FirstFit(residual, residual, scale, scale, level[CELLS:], 1.0)
    for _ in range(ROUNDS):
        if controls_vary:
            _update_scales(sample, residual, scale, room, constants)
        _regress(sample, residual, scale, level, room)
    baseline, before = _local_means(sample, residual, scale, room), scale[0] * scale[1]
    for mouse in range(size):
        residual[mouse] -= baseline[sample.day[mouse]] * scale[sample.sex[mouse]]
    _regress(sample, residual, scale, level, room)
    if controls_vary:
        _update_scales(sample, residual, scale, room, constants)
    females, males = scale[0], scale[1]
    for mouse in range(size):
        residual[mouse] /= males if sample.male[mouse] else females
    for day in range(len(baseline)):
        baseline[day] *= math.sqrt(before / (females * males))
    for sex in range(2):
        shift[sex] = level[MUTANTS + sex] - level[sex]
    return FirstFit(residual, baseline, shift, scale, level[CELLS:], ties / sample.controls)
