"""A run stored in format version 1, which every later version must open."""

import json
import re
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from kompute_dask.io.manifest import FORMAT_VERSION, open_manifest
from kompute_dask.version import __version__
from tests.engine.toy import snapshot
from tests.format.store_run import RUN, archive

TABLES = ("series", "results", "associations", "resamples", "false_positives", "imputed", "evaluation")


@pytest.fixture
def run(tmp_path, monkeypatch):
    zipfile.ZipFile(archive(1)).extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return Path("run")


def succeed(cli, *arguments):
    outcome = cli(*arguments)
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


def test_todays_format_has_a_stored_run_that_names_no_absolute_path():
    stored = zipfile.ZipFile(archive(FORMAT_VERSION))
    assert json.loads(stored.read("run/manifest.json"))["format_version"] == FORMAT_VERSION
    texts = [name for name in stored.namelist() if name.endswith(".json")]
    assert [name for name in texts if re.search(rb'"/\w', stored.read(name))] == []


def test_it_is_complete_and_every_table_reads(run, cli):
    assert succeed(cli, "status", run).endswith("Complete.\n")
    for table in TABLES:
        assert open_manifest(run).read(table).num_rows == len(pd.read_parquet(run / table)) > 0


def test_a_gene_is_shown_and_the_report_made_again(run, cli):
    call = pd.read_parquet(run / "results").query("method == 'mixed_model'").nsmallest(1, "p_value").iloc[0]
    assert call.parameter_name in succeed(cli, "show", run, "--gene", call.gene_symbol, "--max-plots", 1)
    assert len(list(Path("plots").iterdir())) == 1
    (run / "report.html").unlink()
    succeed(cli, "report", run)
    assert call.gene_symbol in (run / "report.html").read_text(encoding="utf-8")


def test_the_version_that_made_it_resumes_it_and_another_leaves_it_alone(run, cli):
    made_by = open_manifest(run).content["versions"]["kompute-dask"]
    part = run / "associations/part-00000.parquet"
    rows, results = pd.read_parquet(part), snapshot(run / "results")
    part.unlink()
    outcome = cli(*RUN)
    if made_by == __version__:
        advice = "Raise the version or, if it was never released, run python -m tests.format.store_run."
        assert outcome.exit_code == 0, outcome.output + advice
        pd.testing.assert_frame_equal(pd.read_parquet(part), rows)
    else:
        assert (outcome.exit_code, f"was version {made_by}" in outcome.stderr) == (2, True)
    assert snapshot(run / "results") == results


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
