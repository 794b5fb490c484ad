import pandas as pd
import pytest

from kompute_dask.stages.simulate import stage as simulate
from tests.simulate.releases import simulated_release

SMALL = ("--n-centres", 2, "--n-genes", 8, "--n-controls", 60, "--n-parameters", 3)


@pytest.mark.parametrize("on_cluster", [False, True])
def test_the_folders_hold_the_release_and_its_truth(cli, tmp_path, monkeypatch, on_cluster):
    if on_cluster:
        monkeypatch.setattr(simulate, "_FEW_ROWS", 0)
    outcome = cli("simulate", *SMALL, "--out", tmp_path)
    observations, truth = simulated_release(n_centres=2, n_genes=8, n_controls=60, n_parameters=3)
    assert outcome.exit_code == 0
    assert f"{len(observations):,} observations" in outcome.stdout
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "observations"), observations)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "truth"), truth)


def test_a_release_is_replaced_only_on_request(cli, tmp_path):
    cli("simulate", *SMALL, "--out", tmp_path)
    assert cli("simulate", *SMALL, "--n-centres", 1, "--out", tmp_path).exit_code == 2
    assert cli("simulate", *SMALL, "--n-centres", 1, "--out", tmp_path, "--overwrite").exit_code == 0
    assert pd.read_parquet(tmp_path / "observations").phenotyping_center.nunique() == 1


@pytest.mark.parametrize(
    ("option", "value", "advice"),
    [
        ("--n-genes", 1, "--n-centres"),
        ("--n-genes", 10**9, "--n-centres"),
        ("--effect-share", 2, "equal to 1"),
    ],
)
def test_impossible_releases_are_refused(cli, tmp_path, option, value, advice):
    outcome = cli("simulate", option, value, "--out", tmp_path)
    assert outcome.exit_code == 2
    assert advice in outcome.stderr
