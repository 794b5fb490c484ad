"""`run`, end to end, on a small simulated release."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kompute_dask.cli.main import execute
from kompute_dask.stages.ingest import stage as ingest_stage
from kompute_dask.storage.stored_run import open_stored_run
from tests.engine.toy import snapshot
from tests.simulate.releases import simulated_release

TABLES = ("results", "associations", "resamples", "false_positives", "imputed", "evaluation")
FILES = ("correlation.csv", "pvca.csv")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    observations, truth = simulated_release(
        n_centres=2,
        n_genes=50,
        n_controls=300,
        n_parameters=6,
        n_categorical=1,
        n_hearing=1,
        effect_share=0.2,
    )
    path = tmp_path_factory.mktemp("release") / "observations.parquet"
    observations.to_parquet(path)
    return path, observations, truth


@pytest.fixture(scope="module")
def reference(release, cli, tmp_path_factory):
    out = tmp_path_factory.mktemp("reference")
    return out, succeed(cli, "run", release[0], "--out", out)


@pytest.fixture
def out(reference, tmp_path):
    """A copy of the reference run."""
    return shutil.copytree(reference[0], tmp_path / "out")


def succeed(cli, *arguments):
    outcome = cli(*arguments)
    assert outcome.exit_code == 0, outcome.output
    return outcome


def assert_same_tables(out, expected):
    for table in TABLES:
        found, wanted = (pd.read_parquet(f"{folder}/{table}") for folder in (out, expected))
        assert len(wanted)
        pd.testing.assert_frame_equal(found, wanted, check_exact=True, obj=table)
    for name in FILES:
        assert open_stored_run(out).store.read_bytes(name) == (expected / name).read_bytes()


def test_the_summary_and_the_manifest_account_for_the_run(release, reference, cli):
    out, outcome = reference
    results = pd.read_parquet(out / "results")
    assert f"Analyses made: {(results.status == 'ok').sum():,} of {len(results):,}" in outcome.stdout
    assert f"Calls: {results.significant.sum():,} " in outcome.stdout
    assert len(outcome.stdout.splitlines()) <= 25
    best = results.query("n_mutant_days > 0").nsmallest(1, "p_value").iloc[0]
    order = ("Cells imputed", best.parameter_name, "be trusted?", f"Written to {out}", "report.html")
    places = [outcome.stdout.index(words) for words in order]
    assert places == sorted(places)
    manifest = json.loads((out / "manifest.json").read_text())
    rows = manifest["rows"]
    assert rows["read"] == len(release[1]) == rows["used"] + sum(rows["set_aside"].values())
    assert (manifest["format_version"], manifest["settings"]["repeats"], len(manifest["inputs"])) == (2, 5, 1)
    assert (out / "report.html").exists()
    succeed(cli, "status", out)


def test_planted_effects_of_three_sd_are_called_with_the_right_sign(cli, tmp_path):
    """On a release of its own: among the small one's 50 effects, chance alone moves the share by 4%."""
    observations, truth = simulated_release(
        n_genes=600, n_parameters=9, n_categorical=0, n_hearing=0, n_time_series=0, effect_share=0.2
    )
    observations.to_parquet(tmp_path / "release.parquet")
    succeed(cli, "run", tmp_path / "release.parquet", "--out", tmp_path, "--repeats", 0, "--masks", 0)
    found = truth.query("measured and true_effect != 0").merge(pd.read_parquet(tmp_path / "results"))
    assert len(found) >= 800
    assert (found.significant & (np.sign(found.z) == np.sign(found.true_effect))).mean() >= 0.9


def test_shuffled_rows_in_many_files_give_the_same_tables(release, reference, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(ingest_stage, "DRIVER_ROWS", 0)
    shuffled = release[1].sample(frac=1, random_state=1)
    (tmp_path / "pieces").mkdir()
    shuffled[0::3].to_parquet(tmp_path / "pieces/a.parquet")
    shuffled[1::3].to_csv(tmp_path / "pieces/b.csv", index=False)
    shuffled[2::3].to_csv(tmp_path / "pieces/c.csv.gz", index=False)
    succeed(cli, "run", tmp_path / "pieces", "--out", tmp_path)
    assert_same_tables(tmp_path, reference[0])


def test_one_worker_process_on_s3_gives_the_same_tables_as_two_on_disk(release, reference, s3_bucket):
    release[1].to_parquet(f"{s3_bucket}/observations.parquet")
    assert (
        execute(["run", f"{s3_bucket}/observations.parquet", "--out", f"{s3_bucket}/out", "--workers", "1"])
        == 0
    )
    assert_same_tables(f"{s3_bucket}/out", reference[0])


def test_stages_build_on_each_other_in_one_folder(release, reference, cli, tmp_path):
    succeed(cli, "analyse", release[0], "--out", tmp_path)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("results/*")}
    succeed(cli, "resample", release[0], "--out", tmp_path)
    succeed(cli, "impute", tmp_path, "--out", tmp_path)
    succeed(cli, "run", release[0], "--out", tmp_path)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.glob("results/*")} == written
    assert_same_tables(tmp_path, reference[0])


def test_a_rerun_redoes_only_the_damaged_parts(release, reference, cli, out):
    damaged = [min(out.glob(f"{table}/*")) for table in ("series", "results", "resamples", "imputed")]
    for path in damaged:
        path.write_bytes(path.read_bytes()[:100])
    others = {path: path.stat().st_mtime_ns for table in TABLES for path in out.glob(f"{table}/*")}
    assert cli("status", out).exit_code == 1
    succeed(cli, "run", release[0], "--out", out)
    assert {path for path in others if path.stat().st_mtime_ns != others[path]} == set(damaged[1:])
    assert_same_tables(out, reference[0])


def test_other_settings_and_bad_input_leave_earlier_results_whole(release, cli, out, tmp_path):
    before = snapshot(out)
    refused = cli("run", release[0], "--out", out, "--min-mice", "3")
    assert refused.exit_code == 2
    assert "min_mice was 4, now 3" in refused.stderr
    bad = release[1].astype({"date_of_experiment": str})
    bad.loc[bad.index[bad.observation_type == "unidimensional"][-1], "date_of_experiment"] = "soon"
    bad.to_csv(tmp_path / "bad.csv", index=False)
    (tmp_path / "matrix.csv").write_text(",a,b\na,1,7\nb,7,1\n")
    for arguments in (
        [tmp_path / "bad.csv"],
        [release[0], "--min-mice", "3", "--correlation", tmp_path / "matrix.csv"],
    ):
        assert cli("run", *arguments, "--out", out, "--overwrite").exit_code == 2
    assert snapshot(out) == before


def test_a_dry_run_plans_the_units_that_a_real_one_performs(release, reference, cli, tmp_path):
    plan = succeed(cli, "run", release[0], "--out", tmp_path / "out", "--dry-run").stdout
    assert not (tmp_path / "out").exists()
    stages = open_stored_run(reference[0]).stages
    planned = {words[0]: int(words[1]) for words in map(str.split, plan.splitlines()) if words[0] in stages}
    assert len(planned) >= 5
    assert planned == {name: stages[name]["units"] for name in planned}
    assert "impute" in plan.splitlines()[-1]


def only_first(frame, column):
    return frame[frame[column].isna() | (frame[column] == frame[column].dropna().iloc[0])]


def one_parameter(rows):
    return only_first(rows.query("observation_type == 'unidimensional'"), "parameter_stable_id")


def only_categorical(rows):
    return rows.query("observation_type == 'categorical'")


def one_gene(rows):
    return only_first(rows, "gene_symbol")


@pytest.mark.parametrize(
    ("narrow", "skipped"),
    [(one_parameter, "correlate"), (only_categorical, "correlate"), (one_gene, "resample")],
)
def test_a_stage_with_nothing_to_work_on_is_skipped_and_said_to_be(release, cli, tmp_path, narrow, skipped):
    narrow(release[1]).to_parquet(tmp_path / "few.parquet")
    outcome = succeed(cli, "run", tmp_path / "few.parquet", "--out", tmp_path, "--repeats", "0")
    assert f"Skipped {skipped}: " in outcome.stdout
    assert skipped in open_stored_run(tmp_path).content["skipped"]
    assert len(pd.read_parquet(tmp_path / "results"))
    succeed(cli, "status", tmp_path)


@pytest.mark.parametrize(
    "lost", ["ledger", "ledger/plans/test-lines.json", "ledger/receipts/write-results/part-00000.json"]
)
def test_the_report_drops_no_step_from_the_manifest_whatever_the_ledger_has_lost(cli, out, lost):
    before = open_stored_run(out).stages
    shutil.rmtree(out / lost) if lost == "ledger" else (out / lost).write_text('{"cut')
    (out / "report.html").unlink()
    succeed(cli, "report", out)
    after = open_stored_run(out).stages
    assert {name: step["files"] for name, step in after.items()} == {
        name: step["files"] for name, step in before.items()
    }
    assert "Sim1" in succeed(cli, "show", out, "--gene", "Sim1", "--max-plots", 0).stdout


def test_data_beside_a_run_is_input_and_the_run_is_not(release, cli, tmp_path):
    for centre, rows in release[1].groupby("phenotyping_center"):
        (tmp_path / "lab" / centre).mkdir(parents=True)
        rows.to_csv(tmp_path / "lab" / centre / "mice.csv", index=False)
    site = tmp_path / "lab/Centre 1"
    for _ in range(2):
        succeed(cli, "run", site, "--out", site, "--repeats", 0, "--wide-csv")
    succeed(cli, "analyse", tmp_path / "lab", "--out", tmp_path / "both")
    assert open_stored_run(tmp_path / "both").rows.read == len(release[1])


def test_a_foreign_report_is_refused_before_any_work(release, cli, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    outcome = cli("run", release[0], "--out", tmp_path)
    assert (outcome.exit_code, "report.html is in the way" in outcome.stderr) == (2, True)
    assert snapshot(tmp_path) == {Path("report.html"): b"mine"}
