import numpy as np
import pytest

from kompute_dask.stats.calibrated.scratch import new_scratch
from kompute_dask.stats.comparisons import Comparisons, real_lines
from kompute_dask.stats.outcomes import Status
from tests.mixed.series import analyse, make_series, with_mutants

WEIGHT_TERM = 4


def one_line(mutants):
    return real_lines(mutants, np.array([0, len(mutants.day)]))


def test_a_result_is_the_same_with_or_without_other_lines():
    controls, lines = make_series(0, lines=12, weighed=True)
    lines.mutants.sex[:12], lines.mutants.weight[12:24] = 0, np.nan
    together = analyse(controls, lines)
    for index in range(12):
        alone = analyse(controls, one_line(lines.mutants.take(slice(12 * index, 12 * index + 12))))
        for name in together:
            np.testing.assert_array_equal(together[name][index], alone.get(name, [np.nan])[0], name)


@pytest.mark.parametrize("seed", range(4))
def test_controls_left_out_are_as_if_absent(seed):
    controls, _ = make_series(seed, control_days=220, span=900, weighed=seed % 2 == 1)
    rng = np.random.default_rng(seed)
    days = rng.choice(np.unique(controls.day)[[0, 1, 50, 51, 52, -1]], 4, replace=False)
    left_out = np.flatnonzero(
        np.isin(controls.day, days[:3]) | (controls.day == days[3]) & (controls.sex == 0)
    )
    line = one_line(controls.take(left_out[2:]))
    resampled = analyse(
        controls, Comparisons(line.mutants, line.start, left_out, np.array([0, len(left_out)]))
    )
    real = analyse(controls.take(np.delete(np.arange(len(controls.day)), left_out)), line)
    assert real["status"] == Status.OK
    for name in real:
        np.testing.assert_allclose(resampled[name], real[name], rtol=1e-6, err_msg=name)


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (-3.0, 1e6), (1e12, 0)])
def test_units_change_estimates_alone(factor, offset):
    controls, lines = make_series(1, lines=10, weighed=True)
    before = analyse(controls, lines)
    after = analyse(
        controls._replace(value=factor * controls.value + offset),
        with_mutants(lines, value=factor * lines.mutants.value + offset),
    )
    for prefix in ("", "standard_", "windowed_", "male_"):
        np.testing.assert_allclose(
            after[f"{prefix}estimate"], factor * before[f"{prefix}estimate"], rtol=1e-5
        )
    for name in ("p_value", "standard_p", "windowed_p", "window_l"):
        np.testing.assert_allclose(after[name], before[name], rtol=1e-5)


def test_each_reason_for_no_analysis():
    controls, line = make_series(2, control_days=280)
    fed = [
        mice._replace(covariates=np.full((len(mice.day), 1), diet))
        for diet, mice in enumerate([controls, line.mutants])
    ]
    cases = {
        Status.NO_CONTROLS: (controls.take(slice(0)), line),
        Status.TOO_FEW_MUTANTS: (controls, one_line(line.mutants.take(slice(3)))),
        Status.TOO_FEW_CONTROLS: (controls.take(slice(3)), line),
        Status.NO_VARIATION: (controls._replace(value=np.ones(1680)), with_mutants(line, value=np.ones(12))),
        Status.CONFOUNDED: (fed[0], one_line(fed[1])),
    }
    for status, case in cases.items():
        result = analyse(*case)
        assert result["status"] == status
        assert np.isnan(result["p_value"])


def test_the_impcs_rules_bind_its_own_columns_only():
    controls, line = make_series(2, control_days=280)
    whole_numbers = (
        controls._replace(value=np.floor(controls.value) % 3),
        with_mutants(line, value=np.arange(12.0) % 5),
    )
    cases = {
        Status.NO_VARIATION: (controls, with_mutants(line, value=np.ones(12))),
        Status.TOO_FEW_DISTINCT_VALUES: whole_numbers,
        Status.TOO_FEW_MUTANTS: (
            controls,
            one_line(line.mutants.take(slice(4))._replace(sex=np.arange(4) % 2)),
        ),
    }
    for status, case in cases.items():
        result = analyse(*case)
        assert (result["status"], result["standard_status"], "standard_p" in result) == (
            Status.OK,
            status,
            False,
        )
        assert analyse(*case, ["standard"])["status"] == status


def test_no_comparisons_and_no_mutants():
    controls, line = make_series(2)
    nobody = line.mutants.take(slice(0))
    assert len(analyse(controls, real_lines(nobody, np.array([0])))["status"]) == 0
    assert analyse(controls, one_line(nobody))["status"] == Status.TOO_FEW_MUTANTS


def test_a_fit_that_fails_leaves_its_neighbour_alone():
    controls, lines = make_series(3, lines=2)
    broken = with_mutants(lines, value=lines.mutants.value * np.repeat([1e200, 1], 12))
    result = analyse(controls, broken, ["standard"])
    assert list(result["status"]) == [Status.FIT_FAILED, Status.OK]
    assert result["p_value"][1] == analyse(controls, lines, ["standard"])["p_value"][1]


def test_only_a_sex_without_controls_is_dropped():
    controls, line = make_series(4)
    line = with_mutants(line, sex=(np.arange(12) >= 3).astype(np.int64))
    result = analyse(controls, line)
    assert (result["n_mutants"], result["standard_n"]) == (12, 9 + controls.sex.sum())
    result = analyse(controls.take(controls.sex == 1), line)
    assert (result["n_mutants"], result["n_controls"]) == (9, controls.sex.sum())
    assert (result["male_p"], result["male_estimate"]) == (result["p_value"], result["estimate"])
    assert "female_p" not in result


def test_when_body_weight_is_used():
    controls, line = make_series(5, weighed=True)

    def with_unweighed(count):
        return controls._replace(weight=np.where(np.arange(240) < count, np.nan, controls.weight))

    def uses_weight(*case, **options):
        return bool(int(analyse(*case, **options)["standard_terms"][0]) & WEIGHT_TERM)

    assert uses_weight(with_unweighed(50), line)
    result = analyse(with_unweighed(50), line)
    assert (result["standard_n"], result["n_controls"], result["n_incomplete_controls"]) == (202, 240, 50)
    assert [analyse(with_unweighed(n), line)["weight_adjusted"] for n in (190, 200)] == [True, False]
    assert not uses_weight(with_unweighed(51), line)
    assert not uses_weight(controls, line, adjust_for_weight=False)
    assert not uses_weight(
        controls._replace(value=controls.weight), with_mutants(line, value=line.mutants.weight)
    )


@pytest.mark.parametrize("seed", range(3))
def test_tiny_and_lopsided_series_give_finite_answers(seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        days, per_day = [(1, 12), (2, 6), (3, 4), (14, 1), (30, 1), (5, 2), (2, 700)][rng.integers(7)]
        controls, lines = make_series(
            rng.integers(1 << 30),
            lines=4,
            control_days=days,
            per_day=per_day,
            mutants=8,
            weighed=rng.random() < 0.5,
        )
        if rng.random() < 0.3:
            lines = with_mutants(lines, day=np.full(32, controls.day[0]))
        result = analyse(controls, lines, min_mice=3)
        assert set(result["status"]) == {Status.OK}
        for name in ("p_value", "standard_estimate", "z", "se"):
            assert np.isfinite(result[name]).all(), (name, days, per_day)
        # A window leaves out the farthest day, and so a series' only controls if they share that day.
        assert days == 1 or np.isfinite(result["windowed_estimate"]).all()
        assert (np.isnan(result["windowed_terms"]) == np.isnan(result["windowed_estimate"])).all()


def test_an_enormous_effect_has_a_positive_p_and_a_finite_z():
    controls, line = make_series(6, mutants=200, mutant_days=[9])
    for analyses in (["standard"], ["windowed"], ["calibrated"]):
        result = analyse(controls, with_mutants(line, value=line.mutants.value + 1000), analyses)
        assert 0 < result["p_value"] < 1e-6
        assert 4 < result["z"] < 40
        assert result["estimate"] == pytest.approx(1000, abs=2)


def test_a_line_that_outgrows_the_scratch_buffer_gets_the_same_result(monkeypatch):
    controls, _ = make_series(7)
    left_out, start = np.arange(0, 240, 10), np.array([0, 12, 24])
    resamples = Comparisons(controls.take(left_out), start, left_out, start)
    expected, sizes = analyse(controls, resamples, ["calibrated"]), []

    def small_scratch(size):
        sizes.append(size // 256)
        return new_scratch(sizes[-1])

    monkeypatch.setattr("kompute_dask.stats.calibrated.lines.new_scratch", small_scratch)
    np.testing.assert_equal(analyse(controls, resamples, ["calibrated"]), expected)
    assert len(set(sizes)) > 2
