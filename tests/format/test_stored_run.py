"""A run stored in each format, which every later version must open."""

import hashlib
import json
import re
import shutil
import zipfile
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import kompute_dask as kd
from kompute_dask.config.analysis import AnalyseSettings, ResampleSettings
from kompute_dask.storage.formats import FORMAT_VERSION
from kompute_dask.storage.schemas import SCHEMAS
from kompute_dask.storage.store import Checksum
from kompute_dask.storage.stored_run import open_stored_run
from kompute_dask.version import __version__
from tests.engine.toy import snapshot
from tests.format.store_run import RUN, archive

TABLES = ("series", "results", "associations", "resamples", "false_positives", "imputed", "evaluation")
STORED = range(1, FORMAT_VERSION + 1)


@pytest.fixture(params=STORED, ids="format-{}".format)
def run(request, tmp_path, monkeypatch):
    zipfile.ZipFile(archive(request.param)).extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return Path("run")


def succeed(cli, *arguments):
    outcome = cli(*arguments)
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


def test_the_released_archive_never_changes():
    assert hashlib.sha256(archive(1).read_bytes()).hexdigest()[:16] == "df0f5509debf1926"


@pytest.mark.parametrize("version", STORED)
def test_a_stored_run_has_its_format_and_names_no_absolute_path(version):
    stored = zipfile.ZipFile(archive(version))
    assert json.loads(stored.read("run/manifest.json"))["format_version"] == version
    texts = [name for name in stored.namelist() if name.endswith(".json")]
    assert [name for name in texts if re.search(rb'"/\w', stored.read(name))] == []


def test_it_is_complete_and_every_table_reads(run, cli):
    assert succeed(cli, "status", run).endswith("Complete.\n")
    for table in TABLES:
        assert open_stored_run(run).read(table).num_rows == len(pd.read_parquet(run / table)) > 0


def test_a_gene_is_shown_and_the_report_made_again(run, cli):
    call = pd.read_parquet(run / "results").query("method == 'mixed_model'").nsmallest(1, "p_value").iloc[0]
    assert call.parameter_name in succeed(cli, "show", run, "--gene", call.gene_symbol, "--max-plots", 1)
    assert "(difference " in succeed(cli, "show", run, call.gene_symbol, "--max-plots", 1, "--paper")
    assert sorted(path.suffix for path in Path("plots").iterdir()) == [".png", ".svg"]
    (run / "report.html").unlink()
    succeed(cli, "report", run)
    assert call.gene_symbol in (run / "report.html").read_text(encoding="utf-8")


def test_it_is_exported(run, cli):
    results = pd.read_parquet(run / "results")
    succeed(cli, "export", run, "--to", "csv")
    assert sorted(pd.read_csv("csv/results.csv")["p_value"].dropna()) == pytest.approx(
        sorted(results["p_value"].dropna()), rel=1e-12, abs=0
    )
    gene = results.query("significant")["gene_symbol"].iloc[0]
    succeed(cli, "export", run, "--to", "gene.xlsx", "--gene", gene)
    calls = pd.read_excel("gene.xlsx", "calls", engine="openpyxl")
    assert len(calls) == len(results.query("significant and gene_symbol == @gene"))
    assert calls["finding_effect"].notna().all()


def test_its_calls_are_scored_against_diseases(run, cli):
    kd.simulate(out="new", n_centres=1, n_genes=5, n_controls=30)
    calls = pd.read_parquet(run / "associations")
    terms = pd.DataFrame({"parameter_stable_id": calls["parameter_stable_id"].unique()})
    terms.assign(abnormal_mp_id="MP:9000003").to_csv("terms.csv", index=False)
    knowledge = ("--knowledge", "new/knowledge", "--mp-terms", "terms.csv")
    succeed(cli, "diseases", run, "--out", run, *knowledge, "--overwrite")
    models = pd.read_parquet(run / "disease_models").query("analysis == 'calibrated' and score > 0")
    # Viability and fertility have terms of their own, which no invented disease shares.
    assert set(models["gene_symbol"]) == set(
        calls.query("method not in ['viability', 'fertility']")["gene_symbol"]
    )
    best = models.nlargest(1, "score").iloc[0]
    assert best.disease_id in succeed(cli, "show", run, best.gene_symbol, "--max-plots", 0)


def test_every_table_has_todays_columns_and_the_run_todays_settings(run):
    opened = kd.open_run(run)
    for table in TABLES:
        stored, read = pd.read_parquet(run / table), opened.table(table)
        assert list(read) == SCHEMAS[table].names
        pd.testing.assert_frame_equal(read[list(stored)], stored)
        assert read.drop(columns=list(stored)).isna().all(axis=None)
    assert opened.manifest.settings.keys() >= {*AnalyseSettings.model_fields, *ResampleSettings.model_fields}


def test_every_command_takes_a_run_that_lacks_a_setting_and_a_column(run, cli):
    manifest = json.loads((run / "manifest.json").read_text())
    for step in manifest["stages"].values():
        step["settings"].pop("min_mice", None)
        for path in (path for path in step["files"] if path.startswith("results/")):
            pq.write_table(pq.read_table(run / path).drop_columns("flag_one_day"), run / path)
            step["files"][path] = asdict(Checksum.of((run / path).read_bytes()))
    (run / "manifest.json").write_text(json.dumps(manifest))
    shutil.rmtree(run / "ledger")
    (run / "report.html").unlink()
    results = snapshot(run / "results")

    assert kd.open_run(run).table("results", filters=[("flag_one_day", "=", True)]).empty
    succeed(cli, "report", run)
    succeed(cli, "status", run)
    succeed(cli, "show", run, "--gene", "Sim1", "--max-plots", 1)
    succeed(cli, "export", run, "--to", "calls", "--calls-only")
    assert "Pooled by gene" in succeed(cli, "pool", run, "--out", run, "--overwrite")
    succeed(cli, "impute", run, "--out", "imputed")
    succeed(cli, "analyse", "release/observations", "--out", "next", "--previous", run)
    assert "Calls kept: 0" not in succeed(cli, "compare", run, "next")
    assert open_stored_run(run).stages.keys() - {"write-report"} >= manifest["stages"].keys() - {
        "report",
        "write-report",
    }
    assert snapshot(run / "results") == results


@pytest.mark.parametrize("run", [1], indirect=True)
def test_results_of_an_earlier_method_are_replaced_only_on_request(run, cli):
    before, outcome = snapshot(run), cli(*RUN)
    assert (outcome.exit_code, "that of kompute-dask 0.1.0" in outcome.stderr) == (2, True)
    assert snapshot(run) == before
    succeed(cli, *RUN, "--overwrite")
    succeed(cli, "status", run)
    stored = open_stored_run(run)
    assert {step["version"] for step in stored.stages.values()} == {__version__}
    files = {path for step in stored.stages.values() for path in step["files"]}
    assert {path.as_posix() for path in snapshot(run) if path.parts[0] != "ledger"} == {
        *files,
        "manifest.json",
    }


@pytest.mark.parametrize(
    "command",
    [["status", "run"], ["show", "run", "--gene", "Sim1"], ["report", "run"], [*RUN, "--overwrite"]],
    ids=lambda command: command[0],
)
@pytest.mark.parametrize("finished", [True, False], ids=["finished", "interrupted"])
def test_a_newer_format_is_refused_and_left_untouched(run, cli, command, finished):
    for path in (run / "manifest.json", *run.glob("ledger/plans/*.json")):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": FORMAT_VERSION + 1}))
    if not finished:
        (run / "manifest.json").unlink()
    before, outcome = snapshot(run), cli(*command)
    assert outcome.exit_code == 2
    if finished or command[0] in ("status", "run"):
        assert f"format version {FORMAT_VERSION + 1}" in outcome.stderr
    assert snapshot(run) == before
