"""What the calibrated analysis fits: clipped values for an effect's size, and scores for its test."""

import math

from kompute_dask.stats.calibrated.neighbours import Neighbours, controls_of_day, mice_of_day
from kompute_dask.stats.calibrated.ranks import Ranking, fences, normal_scores, sort_within_sex
from kompute_dask.stats.calibrated.smoothing import Smoother, smooth
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.compiled import inlined, inner_kernel

# A control's body weight this many mean deviations from its sex's mean is a slip of the pen.
MAX_WEIGHT_DEVIATIONS = 8.0
# In the local baseline, a day counts n/(n + this): its mice share a day effect.
DAY_SATURATION = 2.0


@inlined
def _control_mean(values: Floats, mutant: Floats, members: Integers) -> tuple[float, float]:
    """The mean over the controls among these mice, and their number."""
    total = count = 0.0
    for mouse in members:
        total, count = total + (1.0 - mutant[mouse]) * values[mouse], count + 1.0 - mutant[mouse]
    return total / count, count


@inlined
def _median(ordered: Floats) -> float:
    return 0.5 * (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2])


@inner_kernel
def standardise(mice: Neighbours, members: Integers, clipped: Floats, spare: Floats) -> float:
    """Put one sex, given in order of value, on its controls' scale, clipped and not. Returns the scale.

    For mutants the fences are widened by the line's median shift, so a shifted line keeps its shift.
    """
    controls, mutants = 0, len(members)
    for mouse in members:
        if mice.mutant[mouse] == 0.0:
            spare[controls], controls = mice.value[mouse], controls + 1
        else:
            spare[mutants - 1], mutants = mice.value[mouse], mutants - 1
    low, high = fences(spare[:controls])
    middle = _median(spare[:controls])
    shift = _median(spare[controls : len(members)]) - middle
    line_low, line_high = low + min(shift, 0.0), high + max(shift, 0.0)

    total = squares = 0.0
    for value in spare[:controls]:
        deviation = min(max(value, low), high) - middle
        total, squares = total + deviation, squares + deviation * deviation
    centre, scale = (
        middle + total / controls,
        math.sqrt((squares - total * total / controls) / (controls - 1)),
    )
    scale = scale if scale > 0.0 else 1.0
    per_scale = 1.0 / scale
    for mouse in members:
        least, most = (line_low, line_high) if mice.mutant[mouse] else (low, high)
        clipped[mouse] = (min(max(mice.value[mouse], least), most) - centre) * per_scale
        mice.value[mouse] = (mice.value[mouse] - centre) * per_scale
    return scale


@inner_kernel
def centre_weights(mice: Neighbours, members: Integers) -> None:
    """Centre one sex's body weights on its controls."""
    mean, controls = _control_mean(mice.weight, mice.mutant, members)
    deviations = 0.0
    for mouse in members:
        mice.weight[mouse] -= mean
        deviations += (1.0 - mice.mutant[mouse]) * abs(mice.weight[mouse])
    limit = MAX_WEIGHT_DEVIATIONS * deviations / controls
    for mouse in members:
        if mice.mutant[mouse] == 0.0:
            mice.weight[mouse] = min(max(mice.weight[mouse], -limit), limit)


@inner_kernel
def subtract_weight_slope(mice: Neighbours, clipped: Floats) -> bool:
    """Take the controls' slope on body weight out of the values. False if their weights are all alike."""
    products = squares = 0.0
    for mouse in range(len(mice.value)):
        weight = (1.0 - mice.mutant[mouse]) * mice.weight[mouse]
        products, squares = products + weight * clipped[mouse], squares + weight * weight
    if squares < 1e-12:
        return False
    for mouse in range(len(mice.value)):
        mice.value[mouse] -= products / squares * mice.weight[mouse]
        clipped[mouse] -= products / squares * mice.weight[mouse]
    return True


@inner_kernel
def rank_around_baseline(mice: Neighbours, scores: Floats, ranking: Ranking, smoother: Smoother) -> None:
    """Make the scores' deviations from a local baseline normal too, leaving the baseline in them.

    Under drift, a mouse can be extreme for its time without being so in the whole series.
    """
    for day in range(len(mice.time)):
        total = 0.0
        for mouse in controls_of_day(mice, day):
            total += scores[mouse]
        controls = len(controls_of_day(mice, day))
        smoother.total[day], smoother.size[day] = (
            total / (controls + DAY_SATURATION),
            controls / (controls + DAY_SATURATION),
        )
    smooth(smoother, len(mice.time))

    baseline, squares, controls = smoother.total, 0.0, 0
    for day in range(len(mice.time)):
        # Far from every control, the baseline fades to their mean.
        baseline[day] /= smoother.size[day] + 1e-3
        for mouse in mice_of_day(mice, day):
            scores[mouse] -= baseline[day]
            squares += (1.0 - mice.mutant[mouse]) * scores[mouse] ** 2
        controls += len(controls_of_day(mice, day))
    spread = math.sqrt(squares / controls)
    normal_scores(ranking, sort_within_sex(scores[: len(mice.sex)], mice.sex, ranking), mice.mutant, scores)
    for day in range(len(mice.time)):
        for mouse in mice_of_day(mice, day):
            scores[mouse] = spread * scores[mouse] + baseline[day]
