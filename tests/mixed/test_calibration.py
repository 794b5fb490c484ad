import numpy as np
import pytest

from kompute_dask.stats.comparisons import MALE, NO_COLONY, plain_mice, real_lines
from kompute_dask.stats.outcomes import EffectSex
from kompute_dask.stats.result_columns import depends_on_adjusting
from tests.mixed.series import analyse, make_series, with_mutants

LARGE = {"control_days": 120, "span": 900}

HARD_NULLS = {
    "plain": {},
    "one day": {"mutant_days": [1]},
    "three mice a sex": {"mutants": 6},
    "strong litters": {"litter_sd": 0.8},
    "few controls": {"control_days": 8, "span": 100},
    "trend": {"distort": lambda y, day, rng: y + day / 40},
    "steps": {"distort": lambda y, day, rng: y + rng.normal(0, 4, 4)[day // 230]},
    "bad days": {"distort": lambda y, day, rng: y + 0.4 * rng.standard_t(3, 900)[day]},
    "changing variance": {"distort": lambda y, day, rng: y * rng.lognormal(0, 0.35, 6)[day // 150]},
    "skew and outliers": {
        "distort": lambda y, day, rng: np.exp(y) * rng.choice([1, 50], len(y), p=[0.98, 0.02])
    },
    "mostly zeros": {"distort": lambda y, day, rng: np.round(8 * np.maximum(y - 1.5, 0))},
}


def results(change=None, series=40, lines=200, analyses=("calibrated",), **settings):
    found = []
    for seed in range(series):
        case = make_series(seed, lines=lines, **(LARGE | settings))
        found.append(analyse(*(change(*case) if change else case), analyses, min_mice=3))
    names = set.intersection(*map(set, found))
    return {name: np.concatenate([one[name][one["status"] == 0] for one in found]) for name in names}


def shifted(female, male):
    def change(controls, lines):
        return controls, with_mutants(
            lines, value=lines.mutants.value + np.where(lines.mutants.sex, male, female)
        )

    return change


def assert_holds(p):
    assert np.mean(p < 1e-2) <= 1.5e-2
    assert np.mean(p < 1e-3) <= 2e-3


@pytest.mark.parametrize("name", HARD_NULLS)
def test_p_values_hold(name):
    assert_holds(results(**HARD_NULLS[name])["p_value"])


def test_p_values_hold_without_colonies_and_for_light_lines():
    def change(controls, lines):
        mutants = lines.mutants
        return (
            controls._replace(colony=np.full_like(controls.colony, NO_COLONY)),
            with_mutants(lines, weight=mutants.weight - 6, value=mutants.value - 0.3 * 6),
        )

    assert_holds(results(change, weighed=True)["p_value"])


def test_the_standard_analysis_fails_the_same_check():
    p = results(series=10, analyses=["standard"], **HARD_NULLS["skew and outliers"])["p_value"]
    assert np.mean(p < 1e-3) > 1e-2


def test_null_z_is_standard_and_intervals_cover():
    assert 0.9 < results(series=15)["z"].std() < 1.05
    found = results(shifted(2.0, 4.0), series=15)
    for prefix, truth in {"": 3.0, "female_": 2.0, "male_": 4.0}.items():
        error = found[f"{prefix}estimate"] - truth
        assert abs(error.mean()) < 0.1
        assert 0.92 < np.mean(np.abs(error) < 1.96 * found[f"{prefix}se"]) < 0.98


def test_real_effects_are_called_in_the_right_sex():
    both = results(shifted(-4.0, -4.0), series=5, mutant_days=[3, 5])
    assert np.mean((both["p_value"] < 1e-4) & (both["z"] < 0) & (both["effect_sex"] == EffectSex.BOTH)) > 0.9
    males = results(shifted(0.0, 4.0), series=5, mutant_days=[3, 5])
    called = males["p_value"] < 1e-4
    assert called.mean() > 2 / 3  # six males in as few as three litters
    assert np.mean(males["effect_sex"][called] == EffectSex.MALE) > 0.95


def small_studies(effect, reshape=lambda y: y, studies=250, lines=20):
    """The p-values of lines tested beside 10 controls on each of three days, as one litter of six a day."""
    found = []
    for seed in range(studies):
        rng = np.random.default_rng(seed)
        day = np.append(np.repeat([0, 7, 14], 10), np.tile(np.repeat([0, 7, 14], 6), lines))
        litter = np.append(np.arange(30) // 3, 10 + np.arange(18 * lines) // 6)
        value = rng.normal(0, 0.4, 15)[day] + rng.normal(0, 0.45, litter[-1] + 1)[litter]
        value = reshape(value + rng.normal(size=len(day))) + effect * (litter >= 10)
        mice = plain_mice(day, np.arange(len(day)) % 2, value, np.nan * value, np.full(len(day), NO_COLONY))
        comparisons = real_lines(mice.take(slice(30, None)), np.arange(lines + 1) * 18)
        found.append(analyse(mice.take(slice(30)), comparisons, ["calibrated"])["p_value"])
    return np.concatenate(found)


def test_a_small_study_calls_large_effects_though_its_ranks_run_out():
    assert_holds(small_studies(0))
    assert_holds(small_studies(0, lambda y: np.exp(1.5 * y)))
    for effect in (-6, 6):
        assert np.mean(small_studies(effect, studies=20) < 1e-4) > 0.9


def test_flags():
    controls, line = make_series(2, **LARGE, mutant_days=[5], weighed=True)
    mutants = line.mutants
    outlier = np.where(np.arange(12) == np.argmax(mutants.sex == MALE), 30, 0)
    group = 2 * mutants.day + mutants.sex
    is_odd = group == np.bincount(group).argmax()
    cases = {
        None: with_mutants(line, value=mutants.value + 4),
        "flag_one_day": with_mutants(line, day=np.full(12, mutants.day[0]), value=mutants.value + 4),
        "flag_no_near_controls": with_mutants(line, day=mutants.day - mutants.day[0] + 931),
        "flag_one_mouse": with_mutants(line, value=mutants.value + outlier),
        "flag_odd_day": with_mutants(line, value=mutants.value + 4 + 200 * is_odd),
        "flag_weight_dependent": with_mutants(
            line, weight=mutants.weight - 14, value=mutants.value - 0.3 * 14
        ),
    }
    for expected, case in cases.items():
        found = analyse(controls, case)
        found["flag_weight_dependent"] = depends_on_adjusting(found, 1e-4)
        raised = {name for name, flag in found.items() if name.startswith("flag_") and flag == 1}
        assert raised == {expected} - {None}
    all_but_one_abnormal = with_mutants(line, value=mutants.value + 5 * (np.arange(12) > 0) + outlier)
    assert analyse(controls, all_but_one_abnormal)["flag_one_mouse"] == 0
