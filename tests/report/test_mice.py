"""A plot must show the mice, and the weights, that the analysis used."""

import numpy as np
import pandas as pd
import pytest

import kompute_dask as kd
from kompute_dask.report.mice import views_by_series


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
