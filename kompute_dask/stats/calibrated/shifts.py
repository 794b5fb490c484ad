"""Test a shift of the mutants, and invert that test for the estimate and its interval (step 8)."""

import math
from typing import NamedTuple

from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.stats.calibrated.algebra import dot
from kompute_dask.stats.calibrated.scores import score, unsaturated_score
from kompute_dask.stats.comparisons import Floats, Integers

# Scores are bounded. A limit beyond this share of the largest statistic is reached by extrapolation.
REACHABLE = 0.85
_TOLERANCE = 1e-5


class ShiftTest(NamedTuple):
    """A weighted sum of scores, in which the tested mutants' move with the shift. Arrays are by mutant."""

    curve: Floats
    sex: Integers
    residual: Floats  # from what is expected of a control
    day_effect: Floats  # in its score, as far as the day's controls show it
    weight: Floats  # 0 for a mutant that is not tested
    rest: float  # of the sum
    variance: float  # of the sum, if the mutants vary as the controls do
    inverse_df: float  # 1/df
    expected_spread: float  # the variance among the mutants' scores, likewise
    third_moment: float  # of a control's score
    adjustment_variance: float  # what the uncertain adjustment for weight and age adds to a sum near 0
    slope: float  # of the scores in the residual, there
    per_unit: Floats  # the change of the residual with the shift
    estimate: Floats  # one number, which `find_estimate` fills in: the shift at which the sum is 0


@inner_kernel
def statistic(test: ShiftTest, shift: float, own_spread: float, limit: float) -> tuple[float, float, float]:
    """The sum once a shift is taken from the mutants, its standard error, and 1/df.

    With `own_spread` 1, the error grows by however much the mutants vary more than is expected.
    With a `limit`, their scores rise steadily as far as that: scores that saturate hide a wide spread.
    """
    total = test.rest
    females = males = female_sum = male_sum = squares = squared_weights = cubed_weights = rate = 0.0
    for mutant in range(len(test.sex)):
        weight = test.weight[mutant]
        if weight:
            moved = test.residual[mutant] - shift * test.per_unit[mutant]
            moved = (
                min(max(unsaturated_score(test.curve, moved), -limit), limit)
                if limit
                else score(test.curve, moved)
            )
            total, own, male = total + weight * moved, moved - test.day_effect[mutant], test.sex[mutant]
            rate += weight * test.per_unit[mutant]
            females, female_sum = females + 1 - male, female_sum + own * (1 - male)
            males, male_sum, squares = males + male, male_sum + own * male, squares + own * own
            squared_weights, cubed_weights = squared_weights + weight * weight, cubed_weights + weight**3
    df = max(females - 1.0, 0.0) + max(males - 1.0, 0.0)
    squares -= female_sum**2 / max(females, 1.0) + male_sum**2 / max(males, 1.0)
    extra = own_spread * squared_weights * max(squares / df - test.expected_spread, 0.0) if df else 0.0
    # Scores saturate, so far from the estimate an error in the adjustment moves the sum less.
    saturation = abs(total / (test.estimate[0] - shift)) / (test.slope * rate)
    adjustment = test.adjustment_variance * (saturation**2 if saturation < 1.0 else 1.0)
    variance = test.variance + extra + adjustment
    # The larger the excess, the more of the mutants' whole spread rests on their own degrees of freedom.
    own = extra + min(extra, squared_weights * test.expected_spread)
    inverse_df = test.inverse_df * (1.0 - extra / variance) ** 2 + (own / variance) ** 2 / max(df, 1.0)
    # Bernstein's bound, on the side to which ties leave the scores skewed.
    variance += max(test.third_moment * cubed_weights * total / test.variance, 0.0) / 3.0
    return total, math.sqrt(variance), inverse_df


@inner_kernel
def critical_t(inverse_df: float) -> float:
    """The 97.5% point of Student's t, as a series in 1/df."""
    return 1.959964 + inverse_df * (
        2.372272 + inverse_df * (2.822499 + inverse_df * (2.555850 + inverse_df * 1.589533))
    )


@inner_kernel
def _above_limit(test: ShiftTest, shift: float, side: float, own_spread: float) -> float:
    """The statistic less its upper limit (side −1), its lower one (1) or 0. It falls as the shift rises."""
    total, error, inverse_df = statistic(test, shift, own_spread, 0.0)
    above = total + side * critical_t(inverse_df) * error
    return above if abs(above) > _TOLERANCE * error else 0.0


@inner_kernel
def solve(test: ShiftTest, side: float, start: float, step: float, own_spread: float) -> float:
    """The shift at which `_above_limit` is 0: bracketed by doubling steps, then by the Illinois method."""
    near = far = start
    at_near = at_far = _above_limit(test, start, side, own_spread)
    tolerance, step = _TOLERANCE * step, math.copysign(step, at_near)
    while at_near * at_far > 0.0 and math.isfinite(step):
        near, at_near, far, step = far, at_far, far + step, 2.0 * step
        at_far = _above_limit(test, far, side, own_spread)
    for _ in range(100):
        if not abs(far - near) > tolerance or at_far == 0.0:
            break
        middle = far - at_far * (far - near) / (at_far - at_near)
        at_middle = _above_limit(test, middle, side, own_spread)
        near, at_near = (far, at_far) if at_middle * at_far < 0.0 else (near, 0.5 * at_near)
        far, at_far = middle, at_middle
    return far


@inner_kernel
def shift_error(test: ShiftTest) -> float:
    """About one standard error of the shift."""
    return math.sqrt(test.variance) / (test.slope * dot(test.weight, test.per_unit))


@inner_kernel
def find_estimate(test: ShiftTest, start: float) -> None:
    test.estimate[0] = math.nan
    is_zero = statistic(test, 0.0, 0.0, 0.0)[0] == 0.0
    test.estimate[0] = 0.0 if is_zero else solve(test, 0.0, start, shift_error(test), 0.0)


@inner_kernel
def interval_end(test: ShiftTest, side: float, own_spread: float) -> float:
    """The lower (side −1) or upper (1) end. It is on the far side of 0 just when a shift of 0 passes."""
    estimate, step = test.estimate[0], shift_error(test)
    largest, error, inverse_df = statistic(test, side * 1e12 * step, own_spread, 0.0)
    stretch = max(critical_t(inverse_df) * error / (REACHABLE * abs(largest)), 1.0)
    excludes_zero = side * _above_limit(test, 0.0, side, own_spread) < 0.0
    end = solve(test, side / stretch, estimate, 2.5 * step, own_spread)
    if excludes_zero != (side * end < 0.0) and stretch == 1.0:  # the test passes in several stretches
        end = solve(test, side, 0.0, step, own_spread)
    end = estimate + stretch * (end - estimate)
    return end if excludes_zero == (side * end < 0.0) else -side * _TOLERANCE * step * excludes_zero


@inner_kernel
def clipping_limit(test: ShiftTest, shift: float) -> float:
    """Twice the geometric mean of 1 + |score|: it follows the line's spread, but not one wild mouse."""
    logs = count = 0.0
    for mutant in range(len(test.sex)):
        if test.weight[mutant]:
            logs, count = (
                logs
                + math.log1p(
                    abs(unsaturated_score(test.curve, test.residual[mutant] - shift * test.per_unit[mutant]))
                ),
                count + 1.0,
            )
    return 2.0 * math.exp(logs / count)
