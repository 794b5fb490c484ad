"""Centre and scale body weight and other covariates, and fill in their missing values."""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.jit.compiled import inner_kernel, kernel
from kompute_dask.stats.calibrated.algebra import dot
from kompute_dask.stats.calibrated.sample import Sample
from kompute_dask.stats.comparisons import Floats


class Gaps(NamedTuple):
    """What filling in leaves uncertain."""

    is_filled: Floats  # by column and mutant
    spread: Floats  # by column: the variance of the covariate among mice of one sex and genotype
    is_known: bool  # whether each column is known for some mutant and some control


@kernel
def fill_covariates(sample: Sample) -> Gaps:
    """A missing value becomes the mean of the mouse's sex among the controls, plus its line's mean excess."""
    columns, size = sample.covariates.shape
    is_filled, spread, is_known = np.zeros((columns, size - sample.controls)), np.zeros(columns), True
    for column in range(columns):
        values = sample.covariates[column]
        total, count = np.zeros(2), np.zeros(2)
        for mouse in range(sample.controls):
            if not math.isnan(values[mouse]):
                total[sample.sex[mouse]] += values[mouse]
                count[sample.sex[mouse]] += 1.0
        overall = (total[0] + total[1]) / (count[0] + count[1])
        for sex in range(2):
            total[sex] = total[sex] / count[sex] if count[sex] else overall
        excess = known = squares = 0.0
        for mouse in range(size):
            values[mouse] -= total[sample.sex[mouse]]
            if not math.isnan(values[mouse]):
                squares += values[mouse] ** 2
                excess, known = (
                    excess + values[mouse] * (mouse >= sample.controls),
                    known + (mouse >= sample.controls),
                )
        is_known &= known > 0.0
        everyone = count[0] + count[1] + known
        per_unit = math.sqrt(everyone / squares) if squares > 1e-20 * everyone * overall**2 else 0.0
        spread[column] = (squares - excess**2 / known) / everyone * per_unit**2
        for mouse in range(size):
            if math.isnan(values[mouse]):
                values[mouse] = excess / known if mouse >= sample.controls else 0.0
                if mouse >= sample.controls:
                    is_filled[column, mouse - sample.controls] = 1.0
            values[mouse] *= per_unit
    return Gaps(is_filled, spread, is_known)


@kernel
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
