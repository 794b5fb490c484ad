"""Estimate the effect as a difference of means, where most controls have one value (step 9).

A mutation then changes how many mice leave that value, which no shift of them all describes.
"""

import math

from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.stats.calibrated.algebra import dot
from kompute_dask.stats.calibrated.contrasts import BOTH, Contrast
from kompute_dask.stats.calibrated.first_fit import FirstFit
from kompute_dask.stats.calibrated.sample import Sample


@inner_kernel
def _spread(sample: Sample, first: FirstFit, start: int, end: int, stratum: int) -> float:
    """The variance of these mice's residuals within each sex of the stratum."""
    squares = df = 0.0
    for sex in range(2):
        total = count = 0.0
        for mouse in range(start, end):
            if sample.sex[mouse] == sex and (stratum >= BOTH or stratum == sex):
                residual = first.residual[mouse] * first.scale[sex]
                total, squares, count = total + residual, squares + residual**2, count + 1.0
        squares, df = squares - total**2 / max(count, 1.0), df + max(count - 1.0, 0.0)
    return max(squares, 0.0) / max(df, 1.0)


@inner_kernel
def mean_difference(sample: Sample, first: FirstFit, contrast: Contrast, stratum: int) -> tuple[float, float]:
    """aᵀy and its standard error, with the mutants' own spread where that is wider."""
    own = contrast.weight
    of_controls = _spread(sample, first, 0, sample.controls, stratum)
    of_mutants = _spread(sample, first, sample.controls, len(sample.sex), stratum)
    variance = of_controls * contrast.variance + dot(own, own) * max(of_mutants - of_controls, 0.0)
    return contrast.of_values * sample.unit[0], math.sqrt(variance) * sample.unit[0]


@inner_kernel
def reach_of(estimate: float, se: float, critical: float, t: float) -> float:
    """Half the interval's width, which claims no more than the test of the scores, `t`, does."""
    return max(critical * se, abs(estimate) * critical / max(t * math.copysign(1.0, estimate), critical))
