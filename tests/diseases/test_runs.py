"""The calls of a run, analysis by analysis."""

import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

from kompute_dask.config.analysis import AnalyseSettings
from kompute_dask.readers.mp_terms import MpTerms, Situation, Term
from kompute_dask.stages.diseases.calls import from_associations
from kompute_dask.storage.schemas.results import ASSOCIATIONS
from kompute_dask.storage.store import Store, parquet_bytes
from tests.analysis.releases import succeed
from tests.format.store_run import archive

SIMULATE = ("--n-centres", 2, "--n-genes", 60, "--n-controls", 200, "--n-parameters", 6, "--n-categorical", 1)
SIMULATE += ("--n-hearing", 1, "--n-time-series", 0, "--effect-share", 0.15)


@pytest.fixture(scope="module")
def folder(cli, tmp_path_factory):
    """A release, a run of everything on it, and its analysis without any MP terms."""
    folder = tmp_path_factory.mktemp("diseases")
    release = folder / "release"
    succeed(cli, "simulate", *SIMULATE, "--out", release)
    succeed(
        cli, "run", release, "--knowledge", release, "--repeats", 0, "--masks", 0, "--out", folder / "run"
    )
    succeed(cli, "analyse", release, "--out", folder / "bare")
    return folder


def test_planted_models_are_found_and_others_seldom(folder):
    found = pd.read_parquet(folder / "run/disease_models").query("known")
    best = found.pivot_table("score", ["gene_symbol", "disease_id"], "analysis", "max")
    planted = pd.read_parquet(folder / "release/true_diseases").set_index(best.index.names).planted
    assert sorted(best.index) == sorted(planted.index)
    assert planted.sum() >= 10 <= (~planted).sum()
    shares = (best >= 50).groupby(planted).mean()
    assert list(shares) == ["calibrated", "standard", "windowed"]
    assert (shares.loc[True] >= 0.8).all()
    assert (shares.loc[False] <= 0.2).all()
    counts = pd.read_parquet(folder / "run/disease_counts").set_index("analysis")
    assert counts.modelled_pairs.to_dict() == (best >= 50).sum().to_dict()
    calls = pd.read_parquet(folder / "run/associations").query(
        "method == 'mixed_model' and direction != 'abnormal'"
    )
    assert (calls.mp_term_name == calls.direction + " " + calls.parameter_name).all()


def test_a_run_keeps_its_map_and_another_can_be_given_one(cli, folder, tmp_path):
    knowledge = shutil.copytree(folder / "release/knowledge", tmp_path / "knowledge")
    term_map = (knowledge / "parameter_to_mp.csv").rename(tmp_path / "map.csv")
    outcome = cli("diseases", folder / "bare", "--knowledge", knowledge, "--out", tmp_path / "none")
    assert outcome.exit_code == 2
    assert "have no MP terms" in outcome.stderr
    assert "fetch --knowledge" in outcome.stderr

    expected = pd.read_parquet(folder / "run/disease_models")
    same = shutil.copytree(folder / "bare", tmp_path / "same")
    for run, out, *options in [(folder / "run", tmp_path / "kept"), (same, same, "--mp-terms", term_map)]:
        succeed(cli, "diseases", run, "--knowledge", knowledge, *options, "--out", out)
        pd.testing.assert_frame_equal(pd.read_parquet(out / "disease_models"), expected)


def test_a_run_of_the_first_format_is_scored(cli, tmp_path):
    zipfile.ZipFile(archive(1)).extractall(tmp_path)
    design = (
        "--n-centres",
        1,
        "--n-genes",
        30,
        "--n-controls",
        100,
        "--n-parameters",
        4,
        "--n-categorical",
        1,
    )
    design += ("--n-hearing", 1, "--n-time-series", 0, "--effect-share", 0.2, "--repeat-share", 0)
    succeed(cli, "simulate", *design, "--out", tmp_path / "again")
    succeed(cli, "diseases", tmp_path / "run", "--knowledge", tmp_path / "again", "--out", tmp_path / "out")
    assert pd.read_parquet(tmp_path / "out/disease_counts").modelled_pairs.gt(0).tolist() == [True] * 3


def test_run_refuses_bad_knowledge_before_any_work(cli, folder, tmp_path):
    knowledge = shutil.copytree(folder / "release/knowledge", tmp_path / "knowledge")
    with (knowledge / "phenotype.hpoa").open("a") as file:
        file.write("INVENTED:999\tCut off he")
    outcome = cli("run", folder / "release", "--knowledge", knowledge, "--out", tmp_path / "out")
    assert (outcome.exit_code, (tmp_path / "out").exists()) == (2, False)
    assert "phenotype.hpoa is cut short" in outcome.stderr


def test_viability_belongs_to_every_analysis(tmp_path):
    calls = {"method": ["viability", "mixed_model"], "mp_term_id": ["MP:0011100", None]}
    calls |= {name: np.full(2, "x") for name in ("gene_symbol", "parameter_stable_id", "direction")}
    store = Store.at(tmp_path)
    store.write_bytes("associations/a.parquet", parquet_bytes(ASSOCIATIONS.table(calls)))
    terms = MpTerms({"x": {Situation("", "abnormal", "unspecified", "overall"): Term("MP:1", None)}})
    output = from_associations(store, "calls", store, ["associations/a.parquet"], AnalyseSettings(), terms)
    assert {(row["analysis"], row["mp_term_id"]) for row in output.files["calls"].to_pylist()} == {
        *((analysis, "MP:0011100") for analysis in ("standard", "windowed", "calibrated")),
        ("calibrated", "MP:1"),
    }
