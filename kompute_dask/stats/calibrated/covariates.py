"""Centre and scale body weight and other covariates, and fill in their missing values."""

import math
from typing import NamedTuple

from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.stats.calibrated.algebra import dot, sums_by_sex
from kompute_dask.stats.calibrated.sample import Sample
from kompute_dask.stats.calibrated.scratch import floats, table, zeros
from kompute_dask.stats.comparisons import Floats


class Gaps(NamedTuple):
    """What filling in leaves uncertain."""

    is_filled: Floats  # by column and mutant
    spread: Floats  # by column: the variance of the covariate among mice of one sex and genotype
    is_known: bool  # whether each column is known for some mutant and some control


@inner_kernel
def fill_covariates(sample: Sample) -> Gaps:
    """A missing value becomes the mean of the mouse's sex among the controls, plus its line's mean excess."""
    columns, size = sample.covariates.shape
    controls, scratch = sample.controls, sample.scratch
    is_filled, spread, is_known = table(scratch, columns, size - controls), zeros(scratch, columns), True
    has_value, male = floats(scratch, size), sample.male
    for column in range(columns):
        values = sample.covariates[column]
        for mouse in range(size):
            has_value[mouse] = not math.isnan(values[mouse])
            values[mouse] = values[mouse] if has_value[mouse] else 0.0
        total, count = sums_by_sex(male, values[:controls]), sums_by_sex(male, has_value[:controls])
        overall = (total[0] + total[1]) / (count[0] + count[1])
        of_females = total[0] / count[0] if count[0] else overall
        of_males = total[1] / count[1] if count[1] else overall
        for mouse in range(size):
            values[mouse] = (
                values[mouse] - (of_males if male[mouse] else of_females) if has_value[mouse] else 0.0
            )
        has_own = has_value[controls:]
        squares, excess, known = dot(values, values), dot(has_own, values[controls:]), dot(has_own, has_own)
        is_known &= known > 0.0
        everyone = count[0] + count[1] + known
        per_unit = math.sqrt(everyone / squares) if squares > 1e-20 * everyone * overall**2 else 0.0
        spread[column] = (squares - excess**2 / known) / everyone * per_unit**2
        for mutant in range(len(has_own)):
            if not has_own[mutant]:
                values[controls + mutant], is_filled[column, mutant] = excess / known, 1.0
        for mouse in range(size):
            values[mouse] *= per_unit
    return Gaps(is_filled, spread, is_known)


@inner_kernel
def filling_variance(gaps: Gaps, slopes: Floats, weight: Floats) -> float:
    """What the unknown covariates add to the variance of a sum of the mutants' scores with these weights."""
    variance = 0.0
    for column in range(len(slopes)):
        filled = total = squares = 0.0
        for mutant in range(len(weight)):
            part = gaps.is_filled[column, mutant] * weight[mutant]
            filled, total, squares = (
                filled + gaps.is_filled[column, mutant],
                total + part,
                squares + part * part,
            )
        variance += (
            slopes[column] ** 2 * gaps.spread[column] * (squares + total * total / (len(weight) - filled))
        )
    return variance


@inner_kernel
def squared_adjustment(sample: Sample, slopes: Floats, weight: Floats, columns: int) -> float:
    """Σ(β·x̄)² over the first columns: how much adjusting for each moves a weighted mean of the mutants."""
    squares = 0.0
    for column in range(columns):
        squares += (slopes[column] * dot(weight, sample.covariates[column, sample.controls :])) ** 2
    return squares
