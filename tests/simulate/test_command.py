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
    mice, truth = simulated_release(n_centres=2, n_genes=8, n_controls=60, n_parameters=3, repeat_share=0.1)
    assert outcome.exit_code == 0
    observations = pd.read_parquet(tmp_path / "observations")
    assert f"{len(observations):,} observations" in outcome.stdout
    pd.testing.assert_frame_equal(observations.dropna(subset="external_sample_id"), mice, check_dtype=False)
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


def test_pup_counts_and_fertility_follow_the_truth(cli, tmp_path):
    options = ("--n-parameters", 1, "--n-categorical", 0, "--n-hearing", 0, "--n-time-series", 0)
    cli("simulate", "--n-genes", 600, "--missing-share", 0, *options, "--out", tmp_path)
    rows, truth = pd.read_parquet(tmp_path / "observations"), pd.read_parquet(tmp_path / "true_viability")
    truth = truth.set_index("colony_id")
    shares = truth.true_viability.value_counts(normalize=True)
    assert (shares.lethal, shares.subviable) == pytest.approx((0.22, 0.09), abs=0.04)
    assert (truth.groupby("gene_symbol").true_viability.nunique() == 1).all()

    def values(column, *numbers):
        chosen = rows[rows.parameter_stable_id.isin([f"IMPC_VIA_{number:03}_001" for number in numbers])]
        return chosen.set_index("colony_id")[column].dropna()

    pups, homozygotes = values("data_point", 3, 57), values("data_point", 6, 60)
    assert pups.min() == 28
    pooled = homozygotes.groupby(truth.true_viability).sum() / pups.groupby(truth.true_viability).sum()
    assert pooled.to_dict() == pytest.approx({"lethal": 0, "subviable": 1 / 13, "viable": 0.25}, abs=0.015)
    verdicts = pd.concat([values("category", 1), values("text_value", 67)])
    assert set(verdicts.index[verdicts == "Homozygous - Lethal"]) == set(homozygotes.index[homozygotes == 0])

    mice = rows.dropna(subset="external_sample_id").join(truth.true_viability, on="colony_id")
    assert set(mice.zygosity[mice.true_viability == "lethal"]) == {"heterozygote"}
    infertile = rows[rows.category == "Infertile"].set_index("colony_id").sex
    assert infertile.to_dict() == truth.infertile_sex.dropna().to_dict() != {}
