import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kompute_dask.stats.comparisons import FEMALE, MALE
from kompute_dask.stats.outcomes import CallDirection, EffectSex, Status
from kompute_dask.stats.resampling.structured import relabelled
from tests.exact.series import analyse, line, lines_of, mice, steady

both_methods = pytest.mark.parametrize("is_categorical", [True, False])


def drifting(random, size, is_categorical, days=400):
    day, sex = random.integers(0, days // 8, size) * 8, random.integers(0, 2, size)
    liability = random.normal(size=size) + np.sin(day / 40) + 0.5 * sex
    return mice(day, sex, np.digitize(liability, [0.5, 1.5, 3]) if is_categorical else liability.round(1))


@both_methods
@pytest.mark.parametrize("size", [12, 60, 700])
def test_controls_left_out_are_as_if_absent(is_categorical, size):
    random = np.random.default_rng(size)
    controls = drifting(random, size, is_categorical)
    chosen = [
        np.sort(random.choice(size, random.integers(4, min(size, 25)), replace=False)) for _ in range(25)
    ]
    chosen += [np.flatnonzero(controls.value >= np.quantile(controls.value, 0.97))]
    chosen += [np.flatnonzero(np.abs(controls.day - 200) < 50)]
    lines = relabelled(controls, np.concatenate(chosen), np.cumsum([0, *map(len, chosen)]))
    together = analyse(is_categorical, controls, lines, min_mice=2)
    alone = [
        analyse(
            is_categorical, controls.take(np.setdiff1d(range(size), rows)), lines_of(controls.take(rows)), 2
        )
        for rows in chosen
    ]
    assert (together.status == Status.OK).sum() > 10
    pd.testing.assert_frame_equal(together, pd.concat(alone, ignore_index=True)[together.columns], rtol=1e-8)


@pytest.mark.parametrize("seed", range(10))
def test_the_impc_figure_is_the_least_of_six_fisher_tests(seed):
    random = np.random.default_rng(seed)
    controls, mutants = drifting(random, random.choice([161, 200, 600]), False), drifting(random, 30, False)
    mutants = mutants._replace(value=(mutants.value * 1.5).round(1))

    def lesser(sexes):
        c, m = (group.value[np.isin(group.sex, sexes)] for group in (controls, mutants))
        low, high = np.quantile(c, [0.025, 0.975])
        splits = [(m <= low, c <= low), (m >= high, c >= high)]
        return min(stats.fisher_exact([[x.sum(), (~x).sum()] for x in split]).pvalue for split in splits)

    result = analyse(False, controls, lines_of(mutants), analyses=["standard"]).iloc[0]
    female, male, both = lesser([FEMALE]), lesser([MALE]), lesser([FEMALE, MALE])
    assert [result.standard_female_p, result.standard_male_p] == pytest.approx([female, male], rel=1e-9)
    assert result.standard_p == pytest.approx(min(female, male, both), rel=1e-9)
    assert result.p_value == pytest.approx(min(1, 20 * female, 20 * male, 2.5 * both), rel=1e-9)


def test_with_unrelated_mutants_and_steady_controls_the_test_is_half_of_fishers():
    """No table is more extreme, so the mid-p value halves the whole tail."""
    controls = mice(np.zeros(1000), np.zeros(1000), np.zeros(1000))._replace(litter=np.arange(1000))
    mutants = line([1, 1, 1, 1], [], day=0)._replace(litter=1000 + np.arange(4))
    result = analyse(True, controls, lines_of(mutants)).iloc[0]
    assert result.p_value == pytest.approx(result.standard_p / 2, rel=0.03)


@both_methods
def test_a_line_does_not_depend_on_the_others(is_categorical):
    random = np.random.default_rng(1)
    controls, first = drifting(random, 500, is_categorical), drifting(random, 14, is_categorical)
    stranger = line([9] * 5, [7] * 2)
    together = analyse(is_categorical, controls, lines_of(stranger, first)).iloc[[1]].reset_index(drop=True)
    pd.testing.assert_frame_equal(
        together, analyse(is_categorical, controls, lines_of(first)), check_exact=True
    )


@both_methods
def test_says_why_an_analysis_cannot_be_made(is_categorical):
    lines = lines_of(line([], []), line([1] * 2, [1]), line([1] * 3, [1] * 4), line([1] * 4, [1] * 4))
    females = mice(range(9), [FEMALE] * 9, [0] * 9)
    result = analyse(is_categorical, females, lines)
    assert result.status.to_list() == [Status.TOO_FEW_MUTANTS] * 2 + [Status.TOO_FEW_CONTROLS, Status.OK]
    assert result.n_mutants.to_list() == [0, 3, 7, 4]
    assert result.p_value.notna().to_list() == [False, False, False, True]
    assert result.iloc[3][["n_mutants", "n_controls", "effect_sex"]].to_list() == [4, 9, EffectSex.FEMALE]
    assert (analyse(is_categorical, females.take(slice(0)), lines).status == Status.NO_CONTROLS).all()
    assert analyse(is_categorical, females, lines, analyses=()).status.equals(result.status)
    assert analyse(
        is_categorical,
        females,
        lines_of(line([], []))._replace(start=np.zeros(1, int), left_out_start=np.zeros(1, int)),
    ).empty


@both_methods
@pytest.mark.parametrize("size", [7, 600])
def test_nothing_is_found_where_all_mice_are_alike(is_categorical, size):
    result = analyse(is_categorical, steady([0]), lines_of(line([0] * size, [0] * size, day=100))).iloc[0]
    assert result.p_value == pytest.approx(1)
    assert result.standard_status == Status.NO_VARIATION
    assert result.z == pytest.approx(0, abs=1e-6)


@both_methods
def test_no_p_value_is_zero(is_categorical):
    result = analyse(is_categorical, steady([0], 20_000), lines_of(line([1] * 250, [1] * 250))).iloc[0]
    assert 0 < result.p_value < 1e-30
    if is_categorical:
        assert result.p_value < 1e-100
        assert 0 < result.standard_p < 1e-100
    assert np.isfinite(result.z)


@both_methods
def test_names_the_sex_and_direction(is_categorical):
    controls = steady([0] * 49 + [1] if is_categorical else np.linspace(-1, 0.9, 77))
    lines = lines_of(line([1] * 7, [0] * 7), line([0] * 7, [1] * 7), line([1] * 7, [1] * 5 + [0] * 2))
    result = analyse(is_categorical, controls, lines)
    assert result.effect_sex.to_list() == [EffectSex.FEMALE, EffectSex.MALE, EffectSex.BOTH]
    assert (result.p_value < 1e-6).all()
    assert (result.z > 0).all()
    if is_categorical:
        assert result.p_value[0] == pytest.approx(10 * result.female_p[0])
    assert (result.direction == (CallDirection.ABNORMAL if is_categorical else CallDirection.INCREASED)).all()
    assert result.interaction_p[0] < 0.01 < result.interaction_p[2]
    assert result.female_estimate[0] > 0.9 > 0.1 > abs(result.male_estimate[0])


def test_low_values_and_missing_abnormalities_are_negative():
    assert analyse(False, steady(np.arange(77)), lines_of(line([-9] * 7, [-9] * 7))).z[0] < -5
    assert analyse(True, steady([0, 0, 0, 1, 1]), lines_of(line([0] * 14, [0] * 14))).z[0] < -4


def test_finds_one_unusual_category_in_place_of_another():
    result = analyse(
        True, steady([0] * 50 + [1] * 49 + [2]), lines_of(line([0, 0, 0, 2, 2, 2, 2], [0, 0, 0, 0, 2, 2, 2]))
    )
    assert result.p_value[0] < 1e-7
    assert result.category[0] == 2


def test_mutants_scored_like_the_controls_of_their_time_are_not_called():
    day = np.arange(3000) // 3
    controls = mice(day, np.arange(3000) % 2, (np.abs(day - 150) < 60) & (np.arange(3000) % 5 > 0))
    result = analyse(True, controls, lines_of(line([1] * 6 + [0], [1] * 7))).iloc[0]
    assert result.standard_p < 1e-10
    assert result.p_value > 0.05


def test_flags():
    affected = [1] * 4
    lines = lines_of(
        line(affected, affected, 100),
        line(affected, affected, 900),
        line([1, 0, 0, 0], [0] * 4),
        line(affected, affected),
    )
    result = analyse(True, steady([0]), lines)
    assert result.flag_one_day.to_list() == [1, 1, 0, 0]
    assert result.flag_no_near_controls.to_list() == [0, 1, 0, 0]
    assert result.flag_one_mouse.to_list() == [0, 0, 1, 0]
    assert result.p_value[3] < result.p_value[0]


def test_one_mouse_is_flagged_only_where_it_drives_the_result():
    one_normal = analyse(True, steady([0, 0, 0, 1, 1]), lines_of(line([0] * 12, [0] * 11 + [1]))).iloc[0]
    assert (one_normal.p_value < 0.01, one_normal.flag_one_mouse) == (True, 0)
    lines = lines_of(line([200, 38], [38, 38]), line([200], [200, 200, 38]), line([38], [38, 38, 38]))
    assert analyse(False, steady(np.linspace(0, 77, 2000)), lines).flag_one_mouse.to_list() == [1, 0, 0]


@both_methods
def test_min_mice_counts_both_sexes_and_drops_no_mutant(is_categorical):
    controls = steady([0] * 299 + [1] if is_categorical else np.linspace(-1, 0.9, 300), 300)
    result = analyse(is_categorical, controls, lines_of(line([1] * 3, [1] * 3), line([1] * 6, [1])))
    assert result.n_mutants.to_list() == [6, 7]
    assert (result.p_value < 1e-4).all()
    assert result.male_p.notna().all()


def test_the_impc_needs_two_mutants_of_a_sex_and_drops_a_sex_without_any():
    controls = steady([0] * 9 + [1], 200)
    result = analyse(True, controls, lines_of(line([1], [1]), line([1, 1], []), line([1, 1], [0])))
    assert (result.status == Status.TOO_FEW_MUTANTS).all()
    assert "p_value" not in result
    females = np.bincount(controls.value[controls.sex == FEMALE].astype(int), minlength=2)[::-1]
    tables = [[2, 0], females], [[2, 1], [20, 180]]
    expected = [np.nan, *(stats.fisher_exact(table).pvalue for table in tables)]
    assert result.standard_p.to_list() == pytest.approx(expected, nan_ok=True)
    assert result.standard_male_p.notna().to_list() == [False, False, True]


def test_a_wider_spread_is_called_without_a_direction():
    controls = steady(stats.norm.ppf(np.linspace(0.001, 0.999, 2000)))
    result = analyse(False, controls, lines_of(line([6, -6] * 4, [6, -6] * 4), line([6] * 7, [-6] * 7)))
    assert (result.p_value < 1e-6).all()
    assert (result.direction == CallDirection.ABNORMAL).all()
    assert result.lower[0] < -2 < 2 < result.upper[0]


@both_methods
@pytest.mark.parametrize("seed", range(12))
def test_each_row_tells_one_story(is_categorical, seed):
    random = np.random.default_rng(seed)
    controls = drifting(random, random.choice([8, 40, 150, 900]), is_categorical)
    lines = []
    for size in random.choice([1, 2, 3, 6, 14, 80], 150):
        mutants = drifting(random, size, is_categorical, days=random.choice([8, 400]))
        is_changed = random.random(size) < random.choice([0, 0.2, 1])
        changed = random.integers(0, 4) if is_categorical else mutants.value + random.choice([-30, -1, 2, 30])
        lines.append(mutants._replace(value=np.where(is_changed, changed, mutants.value)))
    rows = analyse(is_categorical, controls, lines_of(*lines), min_mice=1)
    lowest, highest = (0, 1) if is_categorical else (controls.value.min(), controls.value.max())
    rows = rows[rows.status == Status.OK]
    assert (rows.mutant_mean - rows.estimate).between(lowest - 1e-8, highest + 1e-8).all()
    assert (rows.z.abs() + stats.norm.ppf(rows.average_p / 2)).abs().max() < 1e-6
    assert (rows.z * rows.standardised_effect >= 0).all()
    assert (rows.estimate.abs() < 5 * rows.se)[rows.p_value > 0.01].all()
    for prefix, p in (("", "average_p"), ("female_", "female_p"), ("male_", "male_p")):
        tested = rows.dropna(subset=p)
        estimate, lower, upper = (tested[prefix + name] for name in ("estimate", "lower", "upper"))
        assert estimate.between(lower, upper).all()
        excludes_zero = (lower > 0) | (upper < 0)
        assert (tested[p][excludes_zero] < 0.05).all()
        assert excludes_zero[tested[p] < 0.05].all() or not is_categorical
    for direction, sign in ((CallDirection.INCREASED, 1), (CallDirection.DECREASED, -1)):
        for row in rows[rows.direction == direction].to_dict("records"):
            prefix = {EffectSex.FEMALE: "female_", EffectSex.MALE: "male_"}.get(row["effect_sex"], "")
            assert {np.sign(row[name]) for name in (f"{prefix}lower", f"{prefix}upper", "z")} == {sign}
