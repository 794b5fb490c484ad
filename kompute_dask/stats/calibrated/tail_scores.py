"""Scores for a line that lies beyond all of a few controls, where ranks cannot tell how far."""

import math

from kompute_dask.stats.calibrated.ranks import Ranking
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.compiled import inlined, inner_kernel

# Past the last control, the chance of a value is taken to fall with this power of its distance, as in
# Student's t with three degrees of freedom.
TAIL_POWER = 3.0
# The score of a mouse beyond 500 controls. Real litters do lie that far out, and rarer events go unseen.
HIGHEST_EXTENDED_SCORE = 3.0


@inlined
def _overshoot(order: Integers, ordered: Floats, mutant: Floats) -> float:
    """The median mutant's distance from the controls' middle over the outermost control's; at least 1."""
    if len(order) == 0 or mutant[order[0]] == 0.0:
        return 1.0
    mutants = beyond = 0
    for place in range(len(order)):
        mutants += mutant[order[place]] != 0.0
        beyond += mutants > place
    if 2 * beyond <= mutants:
        return 1.0
    middle = ordered[beyond + (len(order) - beyond) // 2]
    ratio = (ordered[mutants // 2] - middle) / (ordered[beyond] - middle)
    return ratio if math.isfinite(ratio) else 1.0


@inlined
def _gain_of_one_sex(order: Integers, ordered: Floats, mutant: Floats, scores: Floats) -> float:
    low, high = _overshoot(order, ordered, mutant), _overshoot(order[::-1], ordered[::-1], mutant)
    if low == high:
        return 0.0
    last = scores[order[0] if low > high else order[-1]]
    extended = min(math.sqrt(last**2 + 2.0 * TAIL_POWER * math.log(max(low, high))), HIGHEST_EXTENDED_SCORE)
    return math.copysign(max(extended - abs(last), 0.0), last)


@inner_kernel
def gains_beyond_controls(
    ranking: Ranking, females: int, mutant: Floats, scores: Floats
) -> tuple[float, float]:
    """What each sex's mutants add to their scores if most lie beyond every control.

    A normal tail falls as exp(−z²/2), so a chance that is R^TAIL_POWER times smaller adds 2·TAIL_POWER·log R
    to z².
    """
    order, ordered, mice = ranking.order, ranking.ordered, len(mutant)
    return (
        _gain_of_one_sex(order[:females], ordered[:females], mutant, scores),
        _gain_of_one_sex(order[females:mice], ordered[females:mice], mutant, scores),
    )
