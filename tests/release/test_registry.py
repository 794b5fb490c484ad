"""One module and one line of the registry make a stage."""

import json

import pytest

import kompute_dask as kd
from kompute_dask.stages import registry
from tests.analysis.releases import saved, small_release, succeed
from tests.release import toy_stage


@pytest.fixture
def mice(monkeypatch):
    monkeypatch.setitem(registry.STAGES, "count", toy_stage.STAGE)
    return small_release(n_centres=1, n_genes=2, n_categorical=0, n_hearing=0)[0]


def test_it_gets_a_command_that_resumes_and_has_a_status(cli, mice, tmp_path):
    command = ("count", saved(mice, tmp_path / "mice.parquet"), "--out", tmp_path / "out", "--sex", 1)
    assert "The sex to count." in succeed(cli, "count", "--help").stdout
    assert f"Mice: {(mice.sex == 'male').sum()}" in succeed(cli, *command).stdout

    lost, *kept = sorted(tmp_path.glob("out/counts/*"))
    written = [path.stat().st_mtime_ns for path in kept]
    lost.unlink()
    steps = json.loads(cli("status", tmp_path / "out", "--json").stdout)["stages"]
    assert [(step["done"], step["planned"]) for step in steps if step["stage"] == "count-mice"] == [(2, 3)]
    succeed(cli, *command)
    succeed(cli, "status", tmp_path / "out")
    assert [path.stat().st_mtime_ns for path in kept] == written


def test_it_gets_a_function_and_a_place_in_run(client, mice):
    assert "count" in dir(kd)
    assert kd.count(mice, sex=1, client=client).sex_count.sum() == (mice.sex == "male").sum()
    run = kd.run(mice, repeats=0, masks=0, client=client)
    assert run.table("counts").sex_count.sum() == (mice.sex == "female").sum()
