import contextlib
import json
import shutil

import pytest

from kompute_dask.config.run import RunSettings
from kompute_dask.engine import start_run
from kompute_dask.errors import DryRun, InputError
from tests.engine.toy import run_toy, snapshot, stages


@pytest.mark.parametrize("keep_ledger", [True, False])
def test_status_fails_once_a_part_is_damaged(tmp_path, client, cli, keep_ledger):
    run_toy(tmp_path, client)
    if not keep_ledger:
        shutil.rmtree(tmp_path / "ledger")
    assert cli("status", tmp_path).exit_code == 0
    (tmp_path / "results/part-00002.parquet").write_bytes(b"")
    outcome = cli("status", tmp_path)
    assert outcome.exit_code == 1
    assert "2 of 3" in outcome.stdout
    assert "results/part-00002.parquet" in outcome.stdout


def test_status_misses_the_stages_that_an_interrupted_run_never_planned(tmp_path, client, cli):
    with contextlib.suppress(KeyboardInterrupt), start_run(RunSettings(out=str(tmp_path)), client) as run:
        run.expect(["publish", "remark"])
        with run.stage("publish", 1):
            run.execute(stages()[0])
            raise KeyboardInterrupt
    assert not (tmp_path / "manifest.json").exists()
    assert json.loads(cli("status", tmp_path, "--json").stdout)["not_started"] == ["publish", "remark"]
    run_toy(tmp_path, client, with_remark=False)
    assert cli("status", tmp_path).exit_code == 1
    run_toy(tmp_path, client)
    assert cli("status", tmp_path).exit_code == 0


def test_status_of_a_folder_without_a_run_is_bad_input(tmp_path, cli):
    assert cli("status", tmp_path).exit_code == 2


def test_a_dry_run_writes_nothing_and_admits_what_it_cannot_size(tmp_path):
    with pytest.raises(DryRun, match=r"(?s)square +3 +3 +3 s +0.4 GB.*sized only after square"):
        run_toy(tmp_path / "out", None, dry_run=True)
    assert not (tmp_path / "out").exists()


def test_a_dry_run_shows_what_is_left_and_refuses_what_a_real_one_would(tmp_path, client):
    run_toy(tmp_path, client)
    with pytest.raises(DryRun, match="Nothing is left to do"):
        run_toy(tmp_path, None, dry_run=True)
    (tmp_path / "results/part-00002.parquet").unlink()
    before = snapshot(tmp_path)
    with pytest.raises(DryRun, match=r"publish +3 +1 "):
        run_toy(tmp_path, None, dry_run=True)
    with pytest.raises(InputError, match="--overwrite"):
        run_toy(tmp_path, None, dry_run=True, scale=2)
    with pytest.raises(DryRun, match="replaces earlier results"):
        run_toy(tmp_path, None, dry_run=True, scale=2, overwrite=True)
    assert snapshot(tmp_path) == before
