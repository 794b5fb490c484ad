"""Series unlike the blood that shaped the model, with the truth known."""

import numpy as np
import pytest

from kompute_dask.stats.comparisons import NO_COLONY, plain_mice, real_lines
from kompute_dask.stats.outcomes import CallDirection, EffectSex
from tests.mixed.series import analyse, make_series, with_mutants
from tests.mixed.test_calibration import results

SPREAD_OUT = {"mutants": 14, "mutant_days": [4, 6], "litter_sd": 0.3, "day_sd": 0.3, "series": 6, "lines": 60}


def called(found):
    return found["p_value"] < 1e-4


def holds(found, truth, prefix=""):
    return np.mean((found[f"{prefix}lower"] <= truth) & (truth <= found[f"{prefix}upper"]))


@pytest.mark.parametrize("spread", [2, 4, 8])
def test_a_wider_spread_has_no_direction_and_a_wide_interval(spread):
    def widened(controls, lines):
        extra = np.random.default_rng(controls.day[0]).normal(
            0, np.sqrt(spread**2 - 1), len(lines.mutants.day)
        )
        return controls, with_mutants(lines, value=lines.mutants.value + extra)

    found = results(widened, **SPREAD_OUT | {"series": 12, "lines": 200})
    assert np.mean(called(found) & (found["direction"] != CallDirection.ABNORMAL)) <= 0.005
    assert 0.92 <= holds(found, 0) <= 0.98


@pytest.mark.parametrize("fault", ["a slip in a control", "a slip in a mutant", "half unweighed"])
def test_heavy_mutants_stay_adjusted_for_weight_whatever_the_gaps(fault):
    def heavy(controls, lines):
        weight, place = lines.mutants.weight + 8, np.arange(len(lines.mutants.day)) % 14
        controls.weight[len(controls.weight) // 2] *= 100 if fault == "a slip in a control" else 1
        weight[place == 3] /= 10 if fault == "a slip in a mutant" else 1
        weight[place % 2 == 0] *= np.nan if fault == "half unweighed" else 1
        return controls, with_mutants(lines, weight=weight, value=lines.mutants.value + 0.3 * 8)

    found = results(heavy, weighed=True, **SPREAD_OUT)
    assert not called(found).any()
    assert holds(found, 0) > 0.9
    assert (found["n_incomplete_mutants"] + found["n_incomplete_controls"] >= 1).all()
    assert np.mean(found["unadjusted_p"] < 1e-4) > 0.8
    assert np.median(found["unadjusted_estimate"]) == pytest.approx(2.4, abs=0.3)


@pytest.mark.parametrize("change", [lambda y: y + 12, lambda y: 1000 * (y + 20), lambda y: (y + 20) / 18])
def test_a_step_or_new_units_take_no_call_from_lines_before_it(change):
    def changed(controls, lines):
        controls.value[controls.day > 450] = change(controls.value[controls.day > 450])
        early = np.flatnonzero(lines.mutants.day[lines.start[1:] - 1] < 440)
        mutants = lines.mutants.take((14 * early[:, None] + np.arange(14)).ravel())
        return controls, real_lines(mutants._replace(value=mutants.value + 3), 14 * np.arange(len(early) + 1))

    found = results(changed, **SPREAD_OUT)
    assert called(found).mean() > 0.95
    assert holds(found, 3) > 0.9
    assert np.mean(found["upper"] - found["lower"] < 2.5) > 0.9


def test_a_null_line_that_straddles_a_change_of_units_is_not_called():
    found = results(
        distort=lambda y, day, rng: (y + 20) * np.where(day // 150 % 2, 18, 1), **SPREAD_OUT | {"series": 20}
    )
    assert np.mean(found["p_value"] < 1e-2) < 0.02


def test_what_is_absent_in_the_mutants_or_in_the_controls_is_called():
    controls, line = make_series(0, control_days=100, mutants=14, mutant_days=[5])
    controls, mutants = (
        controls._replace(value=controls.value + 20),
        line.mutants._replace(value=line.mutants.value + 20),
    )
    everyone = analyse(controls, with_mutants(line, value=np.zeros(14)))
    assert (called(everyone), everyone["direction"]) == (True, CallDirection.DECREASED)
    assert everyone["estimate"] == pytest.approx(-20, abs=2)
    females = analyse(controls, with_mutants(line, value=mutants.value * mutants.sex))
    assert (called(females), females["effect_sex"], females["interaction_p"] < 1e-3) == (
        True,
        EffectSex.FEMALE,
        True,
    )
    nothing = controls._replace(value=0 * controls.value)
    assert called(analyse(nothing, line._replace(mutants=mutants)))
    assert analyse(nothing, with_mutants(line, value=1.0 * (np.arange(14) == 3)))["p_value"] > 0.01


def test_every_row_tells_one_story():
    def anything(controls, lines):
        rng, mutants = np.random.default_rng(controls.day[0]), lines.mutants
        by_sex = rng.choice([0, 0, 1, -3, 40], (len(lines.start), 2))[
            np.arange(len(mutants.day)) // 8, mutants.sex
        ]
        return controls, with_mutants(
            lines, value=(mutants.value + by_sex) * rng.choice([1, 50], len(by_sex), p=[0.97, 0.03])
        )

    found = results(anything, series=8, mutants=8, distort=lambda y, day, rng: np.exp(0.4 * y))
    assert (found["z"] * found["estimate"] >= 0).all()
    for prefix, p in (("", "average_p"), ("female_", "female_p"), ("male_", "male_p")):
        lower, estimate, upper = (found[prefix + name] for name in ("lower", "estimate", "upper"))
        assert ((lower < estimate) & (estimate < upper)).all()
        assert (found[p][(lower > 0) | (upper < 0)] < 0.052).all()
    sex = found["effect_sex"].astype(int)
    lower, upper = (
        np.choose(sex, [found[prefix + end] for prefix in ("", "female_", "male_")])
        for end in ("lower", "upper")
    )
    assert (lower[found["direction"] == CallDirection.INCREASED] > 0).all()
    assert (upper[found["direction"] == CallDirection.DECREASED] < 0).all()
    assert set(found["direction"][called(found)]) == set(CallDirection)
    assert (found["least_possible_p"] <= found["p_value"]).all()


def study(rng, effect, *, littermates, mice=28):
    """One day, with litters of four, a diet that most mutants eat, and age. Also least squares' answer."""
    is_mutant, place = np.arange(mice) >= mice // 2, np.arange(mice) % (mice // 2)
    litter, sex = place // 2 if littermates else place // 4 + 10 * is_mutant, place % 2
    covariates = (
        np.column_stack([rng.random(mice) < np.where(is_mutant, 0.7, 0.3), rng.integers(56, 120, mice)]) * 1.0
    )
    value = (
        rng.normal(size=mice)
        + rng.normal(0, 0.45, 30)[litter]
        + covariates @ [3, 0.05]
        + sex
        + effect * is_mutant
    )
    everyone = plain_mice(0 * sex, sex, value, np.nan * value, np.full(mice, NO_COLONY))._replace(
        litter=litter, covariates=covariates
    )
    x = np.column_stack([is_mutant, sex, covariates, litter[:, None] == np.unique(litter)]).astype(float)
    beta, inverse = np.linalg.lstsq(x, value)[0], np.linalg.pinv(x.T @ x)
    se = np.sqrt(inverse[0, 0] * np.sum((value - x @ beta) ** 2) / (mice - x.shape[1]))
    line = real_lines(everyone.take(is_mutant), np.array([0, mice // 2]))
    return analyse(everyone.take(~is_mutant), line, ["calibrated"]) | {
        "squares": [beta[0]],
        "squares_se": [se],
    }


def studies(count, effect, **design):
    found = [study(np.random.default_rng(seed), effect, **design) for seed in range(count)]
    return {name: np.concatenate([one[name] for one in found]) for name in found[0]}


def test_with_littermates_and_covariates_the_estimate_is_that_of_least_squares():
    found = studies(400, 2.0, littermates=True)
    assert np.mean(np.abs(found["estimate"] - found["squares"]) < 0.5 * found["squares_se"]) >= 0.95
    assert 0.92 <= holds(found, 2.0) <= 0.98
    assert np.mean(found["p_value"] < 0.05) > 0.9


def test_named_litters_of_one_genotype_are_not_taken_for_an_effect():
    assert np.mean(studies(400, 0.0, littermates=False)["p_value"] < 0.05) <= 0.07


def test_a_line_of_many_mice_does_not_reach_any_p_value_by_size_alone():
    def with_colonies(controls, lines):
        shared = np.random.default_rng(controls.day[0]).normal(0, 0.2, len(lines.start) - 1)
        return controls, with_mutants(lines, value=lines.mutants.value + np.repeat(shared, 100))

    found = results(with_colonies, **SPREAD_OUT | {"mutants": 100, "mutant_days": [10], "litter_sd": 0.1})
    assert np.mean(found["p_value"] < 0.05) < 0.075


def test_mutants_far_heavier_than_any_control_are_not_called_for_a_bent_slope():
    def heavy(controls, lines):
        def bent(mice, weight):
            excess = weight - 22 - 5 * mice.sex
            return mice._replace(
                weight=weight, value=mice.value + 0.3 * (weight - mice.weight) - 0.02 * excess**2
            )

        return bent(controls, controls.weight), lines._replace(
            mutants=bent(lines.mutants, lines.mutants.weight + 8)
        )

    found = results(heavy, weighed=True, **SPREAD_OUT)
    assert not called(found).any()
    assert holds(found, 0) > 0.9


def test_skewed_values_get_their_direction_and_fold_change():
    def multiplied(controls, lines):
        mutants = with_mutants(lines, value=4.5 * np.exp(lines.mutants.value / 2))
        return controls._replace(value=np.exp(controls.value / 2)), mutants

    found = results(multiplied, **SPREAD_OUT)
    assert np.mean(found["direction"][called(found)] == CallDirection.INCREASED) > 0.9
    assert np.median(found["fold_change"]) == pytest.approx(4.5, rel=0.1)
    assert holds(found, 4.5, "fold_") > 0.92


def test_no_decrease_goes_below_nothing():
    controls, lines = make_series(0, lines=30, distort=lambda value, *_: np.exp(value))
    found = analyse(controls, with_mutants(lines, value=lines.mutants.value / 50), ["calibrated"])
    assert (found["lower"] >= np.minimum(-found["control_mean"], found["estimate"])).all()


def test_mutants_that_all_reach_a_ceiling_are_called():
    def capped(controls, lines):
        ceiling = np.quantile(controls.value, 0.75)
        mutants = with_mutants(lines, value=np.full(len(lines.mutants.day), ceiling))
        return controls._replace(value=np.minimum(controls.value, ceiling)), mutants

    level = {"distort": lambda value, *_: value, "litter_sd": 0.1, "mutant_days": [5]}
    assert np.mean(called(results(capped, **SPREAD_OUT | level))) > 0.7


def test_mutants_that_equal_nearly_every_control_are_not_called():
    controls, lines = make_series(0, lines=30, control_days=200, distort=lambda value, *_: 0 * value + 1200)
    controls.value[600] = 1199.9
    assert not (analyse(controls, lines, ["calibrated"])["p_value"] < 0.05).any()


def test_a_few_wild_mutants_on_several_days_are_flagged_as_a_subgroup():
    controls, lines = make_series(0, lines=30, mutants=14, mutant_days=[5])
    is_affected = np.isin(np.arange(len(lines.mutants.day)) % 14, [0, 4, 9, 13])
    affected = with_mutants(lines, value=lines.mutants.value + 12 * is_affected)
    assert analyse(controls, affected, ["calibrated"])["flag_subgroup"].mean() > 0.8
    assert not analyse(controls, lines, ["calibrated"])["flag_subgroup"].any()
