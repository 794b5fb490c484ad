"""`analyse` against R's stored fits and the IMPC's published results."""

import numpy as np
import pandas as pd
import pytest

from tests.analysis.releases import saved, succeed

LINE = ["parameter_stable_id", "colony_id", "zygosity"]


@pytest.fixture(scope="module")
def beside_r(cli, shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("r")
    expected = pd.read_csv(shared_data / "expected/mixed_models.csv")
    blood = pd.read_parquet(shared_data / "observations/blood.parquet")
    fitted_by_r = pd.MultiIndex.from_frame(blood[LINE]).isin(pd.MultiIndex.from_frame(expected[LINE]))
    their_controls = (blood.biological_sample_group == "control") & blood[LINE[0]].isin(expected[LINE[0]])
    inputs = (
        saved(blood[fitted_by_r | their_controls], folder / "blood.parquet"),
        shared_data / "observations/phenstat.parquet",
    )
    succeed(cli, "analyse", *inputs, "--out", folder / "run")
    results = pd.read_parquet(folder / "run/results")
    return expected.merge(
        results, "left", ["metadata_group", *LINE], suffixes=("_r", ""), validate="1:1"
    ), results


@pytest.fixture(scope="module")
def portal(cli, shared_data, tmp_path_factory):
    out = tmp_path_factory.mktemp("portal")
    succeed(cli, "analyse", shared_data / "observations/portal.parquet", "--out", out)
    published = pd.read_csv(shared_data / "expected/portal_published.csv")
    return published.merge(
        pd.read_parquet(out / "results"), "left", LINE, suffixes=("_impc", ""), validate="1:1"
    ), out


def t_agrees(both, analysis):
    ours, theirs = (both[f"{analysis}_estimate{side}"] / both[f"{analysis}_se{side}"] for side in ("", "_r"))
    return (ours - theirs).abs() <= 0.02 * theirs.abs().clip(lower=1)


def test_the_standard_analysis_is_rs(beside_r):
    both, _ = beside_r
    assert (t_agrees(both, "standard") & (both.standard_df == both.standard_df_r)).all()
    assert (both.standard_terms == both.standard_terms_r).all()


def test_the_windowed_analysis_is_rs(beside_r):
    both, _ = beside_r
    agrees = t_agrees(both, "windowed") & (both.window_l == both.window_l_r)
    # In these two, R's optimiser stops early on a candidate window; a dense REML fit sides with us.
    assert (len(both), sorted(both.parameter_stable_id[~agrees])) == (85, ["CBC_NEFAC", "CBC_TBILB"])


def test_fishers_test_is_rs(beside_r, shared_data):
    both = pd.read_csv(shared_data / "expected/fisher.csv").merge(
        beside_r[1], "left", LINE, suffixes=("_r", "")
    )
    ours = both[["standard_p", "standard_female_p", "standard_male_p"]]
    np.testing.assert_allclose(ours, both[["p", "female_p_r", "male_p_r"]], rtol=1e-9)


def test_the_published_windows_are_reproduced(portal):
    windowed = portal[0].dropna(subset="window_l_impc")
    assert len(windowed) == 6
    np.testing.assert_allclose(
        windowed[["window_l", "window_k"]], windowed[["window_l_impc", "window_k_impc"]], rtol=1e-9
    )
    np.testing.assert_allclose(windowed.windowed_se, windowed.se_impc, rtol=1e-3)


def test_the_published_hearing_results_are_reproduced(portal):
    hearing = portal[0].query("method == 'reference_range'")
    assert len(hearing) == 6
    np.testing.assert_allclose(hearing.standard_p, hearing.p_value_impc, rtol=1e-12)


def test_myo6_is_still_called(portal):
    calls = pd.read_parquet(portal[1] / "associations").set_index("parameter_stable_id")
    assert (calls.direction[calls.index.str.startswith("IMPC_ACS")] == "decreased").sum() >= 4
    assert calls.direction["IMPC_CSD_036_001"] == "abnormal"


def test_myo6s_lighter_females_are_short_with_both_figures(cli, portal):
    """Half of the difference goes with their weight, and the rest stops short of a call."""
    shown = succeed(cli, "show", portal[1], "Myo6", "--parameter", "Body length", "--max-plots", 0).stdout
    assert "q < 0.05; decreased for its body weight in females" in shown
    assert "-0.539 unadjusted" in shown


def test_compare_takes_the_published_table(cli, portal, shared_data, tmp_path):
    both, out = portal
    succeed(
        cli, "compare", shared_data / "expected/portal_published.csv", out, "--csv", tmp_path / "changes.csv"
    )
    changes = pd.read_csv(tmp_path / "changes.csv").set_index("parameter_stable_id").change
    names = {(True, True): "kept", (True, False): "lost", (False, True): "gained"}
    called = both[both.significant_impc | both.significant].set_index("parameter_stable_id")
    assert dict(changes) == {
        row.Index: names[row.significant_impc, row.significant] for row in called.itertuples()
    }
