"""Test a shift of the mutants, and invert that test for the estimate and its interval (step 8)."""

import math
from typing import NamedTuple

from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.stats.calibrated.algebra import dot
from kompute_dask.stats.calibrated.scores import score, unsaturated_score
from kompute_dask.stats.calibrated.scratch import Scratch, floats, table
from kompute_dask.stats.comparisons import FEMALE, MALE, Floats, Integers

# Scores are bounded. A limit beyond this share of the largest statistic is reached by extrapolation.
REACHABLE = 0.85
_TOLERANCE = 1e-5


# The columns of `TestedMice.rows`: the residual, from what is expected of a control; its change with the
# shift; the day's effect in its score, as far as the day's controls show it; and the weight.
_RESIDUAL, _PER_UNIT, _DAY_EFFECT, _WEIGHT, _COLUMNS = range(5)


class TestedMice(NamedTuple):
    """The mutants that have weight in a test."""

    rows: Floats  # the females first
    females: int
    rate: float  # Σ weight·per_unit
    squared_weights: float
    cubed_weights: float
    estimate: Floats  # one number, which `find_estimate` fills in: the shift at which the sum is 0


class ShiftTest(NamedTuple):
    """A weighted sum of scores, in which the tested mutants' move with the shift."""

    curve: Floats
    rest: float  # of the sum
    variance: float  # of the sum, if the mutants vary as the controls do
    inverse_df: float  # 1/df
    expected_spread: float  # the variance among the mutants' scores, likewise
    third_moment: float  # of a control's score
    adjustment_variance: float  # what the uncertain adjustment for weight and age adds to a sum near 0
    slope: float  # of the scores in the residual, there
    mice: TestedMice


@inner_kernel
def tested_mice(
    scratch: Scratch, sex: Integers, residual: Floats, per_unit: Floats, day_effect: Floats, weight: Floats
) -> TestedMice:
    rows, estimate = table(scratch, len(sex) + 1, _COLUMNS), floats(scratch, 1)
    estimate[0], count, females = math.nan, 0, 0
    for own in (FEMALE, MALE):
        females = count
        for mutant in range(len(sex)):
            row = rows[count]
            row[_RESIDUAL], row[_PER_UNIT] = residual[mutant], per_unit[mutant]
            row[_DAY_EFFECT], row[_WEIGHT] = day_effect[mutant], weight[mutant]
            count += (sex[mutant] == own) & (weight[mutant] != 0.0)
    cubes = 0.0
    for mutant in range(len(sex)):
        cubes += weight[mutant] ** 3
    return TestedMice(rows[:count], females, dot(weight, per_unit), dot(weight, weight), cubes, estimate)


@inner_kernel
def statistic(test: ShiftTest, shift: float, own_spread: float, limit: float) -> tuple[float, float, float]:
    """The sum once a shift is taken from the mutants, its standard error, and 1/df.

    With `own_spread` 1, the error grows by however much the mutants vary more than is expected.
    With a `limit`, their scores rise steadily as far as that: scores that saturate hide a wide spread.
    """
    rows, females, rate, squared_weights, cubed_weights, estimate = test.mice
    total, female_sum, male_sum, squares, males = test.rest, 0.0, 0.0, 0.0, len(rows) - females
    for mutant in range(len(rows)):
        moved = rows[mutant, _RESIDUAL] - shift * rows[mutant, _PER_UNIT]
        moved = (
            min(max(unsaturated_score(test.curve, moved), -limit), limit)
            if limit
            else score(test.curve, moved)
        )
        total, own = total + rows[mutant, _WEIGHT] * moved, moved - rows[mutant, _DAY_EFFECT]
        squares += own * own
        if mutant < females:
            female_sum += own
        else:
            male_sum += own
    # Reciprocals, which need not wait for the sums: the search for a shift is a chain of these calls.
    df = max(females - 1, 0) + max(males - 1, 0)
    per_df, per_female, per_male = 1.0 / max(df, 1), 1.0 / max(females, 1), 1.0 / max(males, 1)
    squares -= female_sum**2 * per_female + male_sum**2 * per_male
    extra = own_spread * squared_weights * max(squares * per_df - test.expected_spread, 0.0) if df else 0.0
    variance = test.variance + extra
    if test.adjustment_variance:
        # Scores saturate, so far from the estimate an error in the adjustment moves the sum less.
        saturation = abs(total) / (abs(estimate[0] - shift) * test.slope * rate)
        variance += test.adjustment_variance * (saturation**2 if saturation < 1.0 else 1.0)
    # The larger the excess, the more of the mutants' whole spread rests on their own degrees of freedom.
    own = extra + min(extra, squared_weights * test.expected_spread)
    inverse_df = test.inverse_df * (1.0 - extra / variance) ** 2 + (own / variance) ** 2 * per_df
    # Bernstein's bound, on the side to which ties leave the scores skewed.
    variance += max(test.third_moment * cubed_weights / (3.0 * test.variance) * total, 0.0)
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
    return math.sqrt(test.variance) / (test.slope * test.mice.rate)


@inner_kernel
def find_estimate(test: ShiftTest, start: float) -> None:
    test.mice.estimate[0] = math.nan
    is_zero = statistic(test, 0.0, 0.0, 0.0)[0] == 0.0
    test.mice.estimate[0] = 0.0 if is_zero else solve(test, 0.0, start, shift_error(test), 0.0)


@inner_kernel
def interval_end(test: ShiftTest, side: float, own_spread: float) -> float:
    """The lower (side −1) or upper (1) end. It is on the far side of 0 just when a shift of 0 passes."""
    estimate, step = test.mice.estimate[0], shift_error(test)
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
    rows, logs, product = test.mice.rows, 0.0, 1.0
    for mutant in range(len(rows)):
        product *= 1.0 + abs(
            unsaturated_score(test.curve, rows[mutant, _RESIDUAL] - shift * rows[mutant, _PER_UNIT])
        )
        if product > 1e50:
            logs, product = logs + math.log(product), 1.0
    return 2.0 * math.exp((logs + math.log(product)) / len(rows))
