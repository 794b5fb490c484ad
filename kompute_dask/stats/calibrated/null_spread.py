"""Estimate the residual variance and skewness of a control's score near the line's test days."""

import numpy as np

from kompute_dask.jit.compiled import kernel
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.calibrated.first_fit import smooth
from kompute_dask.stats.calibrated.model import SCORES, Fitted
from kompute_dask.stats.calibrated.sample import Sample
from kompute_dask.stats.calibrated.variances import ControlSums
from kompute_dask.stats.comparisons import Floats

# Controls that are all alike cannot show that none ever differs: as if one had a score of 2.
LEAST_SQUARES = 4.0


@kernel
def _local_ratio(sample: Sample, sums: ControlSums, constants: Constants) -> float:
    """The variance within the controls' groups around the mutants' days, over that of all their groups."""
    by_day, squares, df = np.zeros((2, len(sample.time))), 0.0, 0.0
    for group in range(len(sums.squares)):
        by_day[0, sample.group_day[group]] += sums.squares[group]
        by_day[1, sample.group_day[group]] += sample.group_size[group] - 1.0
        squares, df = squares + sums.squares[group], df + sample.group_size[group] - 1.0
    if not squares > 1e-9:
        return 1.0
    near, prior, total = smooth(sample, by_day, constants.local_days), constants.local_variance_df, 0.0
    for mouse in range(sample.controls, len(sample.day)):
        day = sample.day[mouse]
        total += (near[0, day] * df / squares + prior) / (near[1, day] + prior)
    return total / (len(sample.day) - sample.controls)


@kernel
def null_spread(
    sample: Sample, centred: Floats, sums: ControlSums, fitted: Fitted, constants: Constants
) -> tuple[float, float]:
    """σ², and the third moment of the scores about the baseline."""
    mean = squares = cubes = 0.0
    for mouse in range(sample.controls):
        mean += centred[mouse]
    mean /= sample.controls
    for mouse in range(len(centred)):
        deviation = centred[mouse] - mean
        squares, cubes = squares + deviation**2 * (mouse < sample.controls), cubes + deviation**3
    variance = (fitted.swept[SCORES, SCORES] + max(LEAST_SQUARES - squares, 0.0)) / max(fitted.df, 1.0)
    return variance * _local_ratio(sample, sums, constants), constants.skewness * cubes / len(centred)
