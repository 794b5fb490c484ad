"""Estimate the residual variance and skewness of a control's score near the line's test days."""

from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.stats.calibrated.algebra import dot, sums_by_sex
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.calibrated.first_fit import smooth
from kompute_dask.stats.calibrated.model import SCORES, Fitted
from kompute_dask.stats.calibrated.sample import Sample
from kompute_dask.stats.calibrated.scratch import floats, table
from kompute_dask.stats.calibrated.variances import ControlSums
from kompute_dask.stats.comparisons import Floats

# Controls that are all alike cannot show that none ever differs: as if one had a score of 2.
LEAST_SQUARES = 4.0


@inner_kernel
def _local_ratio(sample: Sample, sums: ControlSums, constants: Constants) -> float:
    """The variance within the controls' groups around the mutants' days, over that of all their groups."""
    by_day, squares, df = table(sample.scratch, 2, len(sample.time)), 0.0, 0.0
    for group in range(len(sums.squares)):
        by_day[0, sample.group_day[group]] += sums.squares[group]
        by_day[1, sample.group_day[group]] += sample.group_size[group] - 1.0
        squares, df = squares + sums.squares[group], df + sample.group_size[group] - 1.0
    if not squares > 1e-9:
        return 1.0
    near_squares, near_df = smooth(sample, by_day[0]), smooth(sample, by_day[1])
    prior, total = constants.local_variance_df, 0.0
    for mouse in range(sample.controls, len(sample.day)):
        day = sample.day[mouse]
        total += (near_squares[day] * df / squares + prior) / (near_df[day] + prior)
    return total / (len(sample.day) - sample.controls)


@inner_kernel
def null_spread(
    sample: Sample, centred: Floats, sums: ControlSums, fitted: Fitted, constants: Constants
) -> tuple[float, float]:
    """σ², and the third moment of the scores about the baseline."""
    females, males = sums_by_sex(sample.male, centred[: sample.controls])
    mean = (females + males) / sample.controls
    deviation, squared = floats(sample.scratch, len(centred)), floats(sample.scratch, len(centred))
    for mouse in range(len(centred)):
        deviation[mouse], squared[mouse] = centred[mouse] - mean, (centred[mouse] - mean) ** 2
    squares, cubes = dot(deviation[: sample.controls], deviation), dot(deviation, squared)
    variance = (fitted.swept[SCORES, SCORES] + max(LEAST_SQUARES - squares, 0.0)) / max(fitted.df, 1.0)
    return variance * _local_ratio(sample, sums, constants), constants.skewness * cubes / len(centred)
