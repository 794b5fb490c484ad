import numpy as np
import pytest
from scipy import stats

from kompute_dask.stats.comparisons import NO_COLONY, plain_mice, real_lines
from kompute_dask.stats.resampling.colonies import colony_lines
from kompute_dask.stats.resampling.effects import shift_categories, shift_values
from kompute_dask.stats.resampling.streams import line_streams, repeat_streams
from kompute_dask.stats.resampling.structured import structured_lines


def mice(day, sex, value=None):
    day = np.asarray(day, np.int64)
    value = np.arange(len(day), dtype=float) if value is None else np.asarray(value, float)
    sex = np.broadcast_to(sex, day.shape).astype(np.int64)
    return plain_mice(day, sex, value, np.full(len(day), np.nan), np.full(len(day), NO_COLONY))


def streams(repeats, seed=0):
    return repeat_streams(line_streams(seed, ["series"], ["line"]).repeat(repeats), np.arange(repeats))


def resample(controls, mutants, repeats, **options):
    real = real_lines(mutants, np.array([0, len(mutants.day)]))
    return structured_lines(controls, real, np.zeros(repeats, np.int64), streams(repeats), **options)


def test_the_pattern_of_days_and_sexes_is_kept_and_shifted_uniformly():
    controls = mice(np.repeat(np.arange(100, 130), 4), np.tile([0, 0, 1, 1], 30))
    lines = resample(controls, mice([7, 7, 10, 17], [0, 0, 1, 0]), 4000)
    days = lines.mutants.day.reshape(-1, 4)
    assert (days - days[:, :1] == [0, 0, 3, 10]).all()
    assert (lines.mutants.sex.reshape(-1, 4) == [0, 0, 1, 0]).all()
    assert set(days[:, 0]) == set(range(100, 120))
    assert stats.chisquare(np.bincount(days[:, 0] - 100)).pvalue > 1e-3
    assert np.array_equal(lines.mutants.value, lines.left_out)


def test_ties_on_both_sides_are_equally_likely():
    # The pattern spans the controls, so the shift is 0 and four controls are 2 days from the middle mutant.
    controls = mice([0, 3, 7, 7, 7, 10], 0)
    middle = resample(controls, mice([0, 5, 10], 0), 4000).left_out.reshape(-1, 3)[:, 1]
    assert set(middle) == {1, 2, 3, 4}
    assert stats.chisquare(np.bincount(middle)[1:]).pvalue > 1e-3


@pytest.mark.parametrize("seed", range(20))
def test_each_mutant_takes_a_distinct_control_while_any_is_left(seed):
    random = np.random.default_rng(seed)
    n, m = random.integers(1, 30, 2)
    controls = mice(np.sort(random.integers(0, 40, n)), random.integers(0, 2, n))
    mutants = mice(np.sort(random.integers(-20, 90, m)), random.integers(0, 2, m))
    lines = resample(controls, mutants, 10)
    expected = np.minimum(np.bincount(controls.sex, minlength=2), np.bincount(mutants.sex, minlength=2))
    for chosen in np.split(lines.left_out, lines.start[1:-1]):
        assert (np.diff(chosen) > 0).all()
        assert np.array_equal(np.bincount(controls.sex[chosen], minlength=2), expected)


def test_a_resample_does_not_depend_on_its_neighbours():
    random = np.random.default_rng(1)
    controls = mice(np.sort(random.integers(0, 200, 300)), random.integers(0, 2, 300))
    mutants = mice([3, 3, 9, 50, 50, 51, 70], [0, 1, 1, 0, 0, 1, 1])
    keys = line_streams(0, ["series"], ["a", "b"])
    both = structured_lines(controls, real_lines(mutants, np.array([0, 3, 7])), np.array([0, 1]), keys)
    second = real_lines(mutants.take(slice(3, 7)), np.array([0, 4]))
    alone = structured_lines(controls, second, np.array([0]), line_streams(0, ["series"], ["b"]))
    assert np.array_equal(both.left_out[3:], alone.left_out)
    assert len({*keys, *line_streams(1, ["series"], ["a"]), *line_streams(0, ["other"], ["a"])}) == 4


def test_only_days_that_stand_for_a_day_without_controls_are_emptied():
    controls = mice(np.repeat(np.delete(np.arange(40), 20), 4), np.tile([0, 0, 1, 1], 39))
    lines = resample(controls, mice([10, 20, 20], [0, 0, 1]), 50, empty_days=True)
    plain = resample(controls, mice([10, 20, 20], [0, 0, 1]), 50)
    assert np.array_equal(lines.mutants.value, plain.mutants.value)
    left_out = np.split(lines.left_out, lines.left_out_start[1:-1])
    for chosen, gone in zip(plain.left_out.reshape(-1, 3), left_out, strict=True):
        mates = np.flatnonzero(np.isin(controls.day, controls.day[chosen[1:]]))
        assert list(gone) == [chosen[0], *mates]


def test_a_colony_is_tested_against_the_other_controls():
    controls = mice(np.arange(6), 0)._replace(colony=np.array([1, 0, NO_COLONY, 1, 2, 0]))
    lines = colony_lines(controls, np.array([0, 1]))
    assert list(lines.start) == [0, 2, 4]
    assert list(lines.left_out) == list(lines.mutants.value) == [1, 5, 0, 3]


def test_an_effect_is_in_robust_deviations_of_each_sex_with_a_recorded_random_sign():
    sex = np.tile([0, 1], 200)
    controls = mice(np.arange(400) // 4, sex, np.random.default_rng(0).standard_t(3, 400) * (1 + 4 * sex))
    lines = resample(controls, mice([0, 0], [0, 1]), 400)
    shifted, signs = shift_values(controls, lines, streams(400), 1.25)
    spread = np.array([stats.median_abs_deviation(controls.value[sex == s], scale="normal") for s in (0, 1)])
    expected = 1.25 * signs.repeat(2) * spread[lines.mutants.sex]
    np.testing.assert_allclose(shifted.mutants.value - lines.mutants.value, expected, rtol=1e-5)
    assert abs(signs.mean()) < 0.15


def test_shifted_body_weight_stays_equal_to_the_weight():
    controls = mice(np.arange(40), 0)
    controls = controls._replace(weight=controls.value)
    shifted, _ = shift_values(controls, resample(controls, mice([0, 1], 0), 5), streams(5), 2.0)
    assert np.array_equal(shifted.mutants.value, shifted.mutants.weight)


def test_an_effect_on_categories_moves_the_liability():
    controls = mice(np.arange(2000) // 2, 0, np.arange(2000) % 20 != 0)
    lines = resample(controls, mice(np.arange(10), 0), 2000)
    shifted, _ = shift_categories(controls, lines, streams(2000), 1.5)
    expected = stats.norm.cdf(stats.norm.ppf(0.05) + 1.5)
    assert np.mean(shifted.mutants.value == 0) == pytest.approx(expected, abs=0.02)
