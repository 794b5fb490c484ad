"""A lab's study of 48 mice in eight litters and four days, against least squares and the truth."""

import numpy as np
import pandas as pd
import pytest

from kompute_dask.stats.comparisons import NO_COLONY, NO_LITTER, Comparisons, plain_mice, real_lines
from tests.mixed.series import analyse, make_series, with_mutants

LITTER = np.arange(48) // 6
DAY, SEX, IS_MUTANT = LITTER // 2, np.arange(48) % 2, np.arange(48) % 6 >= 3
UNNAMED = np.full(48, NO_LITTER)


def mice_with(value, litter):
    return plain_mice(DAY, SEX, value, np.nan * value, np.full(48, NO_COLONY))._replace(litter=litter)


def result(value, litter=LITTER, is_mutant=IS_MUTANT):
    mice = mice_with(value, litter)
    line = real_lines(mice.take(is_mutant), np.array([0, is_mutant.sum()]))
    return pd.DataFrame(analyse(mice.take(~is_mutant), line, ["calibrated"])).iloc[0]


def least_squares(value, blocks, is_mutant=IS_MUTANT):
    return np.linalg.lstsq(np.column_stack([is_mutant, SEX, np.eye(8)[blocks]]), value)[0][0]


@pytest.mark.parametrize("jump", [5, 20, 1000])
@pytest.mark.parametrize("litter", [LITTER, UNNAMED], ids=["litters", "days"])
def test_one_odd_day_with_its_own_controls_hides_no_effect(jump, litter):
    value = np.random.default_rng(jump).normal(size=48) + 2.5 * IS_MUTANT + jump * (DAY == 1)
    found = result(value, litter)
    assert found.p_value < 1e-4
    assert found.estimate == pytest.approx(least_squares(value, DAY), abs=found.se / 2)


def test_litters_that_differ_widely_cancel_even_if_one_has_no_control():
    rng, is_mutant = np.random.default_rng(0), IS_MUTANT | (LITTER == 3)
    values = [rng.normal(size=48) + 6 * rng.normal(size=8)[LITTER] for _ in range(100)]
    found = pd.DataFrame([result(value, is_mutant=is_mutant) for value in values])
    expected = [least_squares(value, LITTER, is_mutant) for value in values]
    assert (abs(found.estimate - expected) < found.se / 2).mean() >= 0.95
    assert found.se.median() < 0.4
    assert (found.p_value < 0.05).mean() <= 0.1


def test_a_blocked_line_does_not_depend_on_the_other_lines():
    rng = np.random.default_rng(0)
    mice = mice_with(rng.normal(size=48) + 6 * rng.normal(size=8)[LITTER], LITTER)
    first = np.flatnonzero(IS_MUTANT)
    both = mice.take(np.tile(first, 2))
    both.litter[-3:] = 99
    lines = Comparisons(both, np.array([0, 24, 48]), np.empty(0, int), np.zeros(3, int))
    together = analyse(mice.take(~IS_MUTANT), lines, ["calibrated"])
    assert together["p_value"][0] == result(mice.value).p_value != together["p_value"][1]


@pytest.mark.parametrize("affected", [4, 12, 20])
def test_the_effect_on_zeros_and_ones_is_the_difference_of_their_shares(affected):
    value = np.zeros(48)
    value[np.random.default_rng(0).permutation(np.flatnonzero(IS_MUTANT))[:affected]] = 1
    found = result(value, UNNAMED)
    assert found.estimate == pytest.approx(affected / 24, abs=0.05)  # groups of one and two weigh unequally
    assert found.lower < affected / 24 < found.upper


def test_an_effect_is_standardised_by_the_controls_alone():
    noise = np.random.default_rng(0).normal(size=48)
    found = result(noise * np.where(IS_MUTANT, 4, 1) + 10 * IS_MUTANT, UNNAMED)
    assert found.estimate / found.standardised_effect == pytest.approx(noise[~IS_MUTANT].std(), rel=0.2)


def test_a_fold_change_of_very_skewed_values_has_a_useful_interval():
    found = []
    for seed in range(150):
        controls, line = make_series(
            seed,
            control_days=4,
            per_day=4,
            mutants=16,
            day_sd=0,
            litter_sd=0,
            distort=lambda value, *_: np.exp(value),
        )
        found.append(analyse(controls, with_mutants(line, value=3.4 * line.mutants.value), ["calibrated"]))
    lower, upper = (np.concatenate([own[f"fold_{end}"] for own in found]) for end in ("lower", "upper"))
    assert np.mean((lower < 3.4) & (upper > 3.4)) > 0.93
    assert np.quantile(upper, 0.9) < 50
