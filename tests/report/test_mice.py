"""A plot must show the mice, and the weights, that the analysis used."""

import numpy as np
import pandas as pd
import pytest

import kompute_dask as kd
from kompute_dask.report.axes import robust_limits
from kompute_dask.report.mice import views_by_series
from tests.report.studies import study, time_course


def views(run):
    for series, results in views_by_series(run.manifest, run.manifest.read("results").to_pylist()):
        yield from (series.analysis(result) for result in results if result["status"] == "ok")


def assert_counts_match(run):
    found = list(views(run))
    assert found
    for view in found:
        assert (view.used & view.is_mutant).sum() == view.result["n_mutants"]
        assert (view.used & ~view.is_mutant).sum() == view.result["n_controls"]
        if view.curve:
            assert (view.weight > 1.4901161193847656e-07).sum() == view.result["windowed_n"]


def test_the_mice_shown_are_those_counted(whole_run):
    assert_counts_match(whole_run)


def test_mice_that_only_the_impc_would_drop_count_but_have_no_window_weight(release, client, tmp_path):
    rows = release[release["parameter_stable_id"].str.contains("NUM")].copy()
    rows.loc[rows["external_sample_id"].str.endswith("7"), "weight"] = np.nan
    kd.analyse(rows, out=tmp_path, client=client, min_mice=7)
    run = kd.open_run(tmp_path)
    assert_counts_match(run)
    windowed = [view for view in views(run) if view.curve]
    assert all(view.used.all() for view in windowed)
    assert any((view.weight[view.is_mutant] == 0).any() for view in windowed)


def test_a_frozen_line_is_shown_without_later_controls(release, client, tmp_path):
    rows = release[release["parameter_stable_id"] == release["parameter_stable_id"].iloc[0]]
    dates = pd.to_datetime(rows["date_of_experiment"].astype(str))
    is_late = (rows["biological_sample_group"] == "control") & (dates > dates.quantile(0.7))
    kd.analyse(rows[~is_late], out=tmp_path / "first", client=client)
    results = kd.analyse(rows, out=tmp_path / "second", previous=tmp_path / "first", client=client)
    second = kd.open_run(tmp_path / "second")
    assert_counts_match(second)
    frozen = results[results["frozen"]].iloc[0]
    now, then = second.mice(frozen), kd.open_run(tmp_path / "first").mice(frozen)
    assert len(now) > len(then)
    pd.testing.assert_frame_equal(*(mice.query("eligible").reset_index(drop=True) for mice in (now, then)))


def test_the_weights_shown_are_those_the_impc_published(shared_data, client, tmp_path):
    results = kd.analyse(shared_data / "observations/portal.parquet", out=tmp_path, client=client)
    expected = pd.read_parquet(shared_data / "expected/portal_window_weights.parquet")
    for parameter, published in expected.groupby("parameter_stable_id"):
        mice = kd.open_run(tmp_path).mice(results[results["parameter_stable_id"] == parameter].iloc[0])
        shown = mice.set_index("mouse_id")["window_weight"][published["external_sample_id"]]
        assert shown.to_numpy() == pytest.approx(published["window_weight"].to_numpy(), abs=1e-8)


@pytest.mark.parametrize("controls", [12, 2000])
@pytest.mark.parametrize("shift", [0, 30])
def test_wild_values_do_not_flatten_a_plot_but_a_real_effect_is_in_it(controls, shift):
    is_mutant, sex = np.arange(controls + 8) >= controls, np.arange(controls + 8) % 2
    values = np.random.default_rng(0).normal(size=len(sex)) + shift * is_mutant * sex
    values[[0, -2]] = -1e4, 1e5
    low, high = robust_limits(values, is_mutant, sex)
    assert ((values > low) & (values < high)).sum() == len(values) - 2
    assert high - low < 1.2 * (shift + 8)


def test_a_wild_third_of_the_mutants_does_not_flatten_a_plot():
    is_mutant, values = np.arange(212) >= 200, np.random.default_rng(0).normal(size=212)
    values[-4:] = 1e4
    assert np.ptp(robust_limits(values, is_mutant, np.arange(212) % 2)) < 10


def test_a_time_course_has_the_curves_of_the_input(tmp_path):
    points = time_course(0.1)
    kd.analyse(points, out=tmp_path)
    run = kd.open_run(tmp_path)
    course = next(views(run)).course
    assert course.quantity == "Glucose"
    for panel, sex in zip(course.panels, "FM", strict=True):
        means = points[points["Sex"] == sex].groupby(["Genotype", "Time"])["Glucose"].mean()
        assert panel.controls.mean == pytest.approx(means["WT"].tolist())
        assert panel.mutants.mean == pytest.approx(means["Abc/Abc"].tolist())
        for mouse, time, value in panel.curves:
            assert [time, value] == points[points["Mouse"] == mouse][
                ["Time", "Glucose"]
            ].T.to_numpy().tolist()
        assert len(panel.curves) == 8
    assert [axes.get_ylabel() for axes in run.plot_window("Abc").axes if axes.get_xlabel() == "Time"] == [
        "Glucose",
        "",
    ]


@pytest.mark.parametrize("labels", [["controls", "mutants"], ["B04", "B11", "B18", "B25"]])
def test_a_study_without_dates_is_given_none(tmp_path, labels):
    mice = study({"Glucose": (2, 2)})
    batches = {"Batch": "B" + mice["Date"].str[-2:]} if "B04" in labels else {}
    kd.analyse(mice.drop(columns="Date").assign(**batches), out=tmp_path)
    run = kd.open_run(tmp_path)
    assert [label.get_text() for label in run.plot_window("Abc").axes[-1].get_xticklabels()] == labels
    assert run.mice("Abc")["date"].isna().all()
