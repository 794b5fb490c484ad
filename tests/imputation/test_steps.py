"""How the work is shared out, between units and between the two stages."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kompute_dask as kd
from kompute_dask.stats.imputation.imputer import fit_imputer
from kompute_dask.steps.packing import read_packed
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import open_stored_run
from tests.engine.toy import snapshot
from tests.imputation.matrices import simulated, wide


@pytest.fixture
def in_steps(monkeypatch):
    def cut_small():
        monkeypatch.setattr("kompute_dask.steps.scores.stored.PARTITION_GENES", 40)
        monkeypatch.setattr("kompute_dask.steps.scores.fitting.UNIT_SECONDS", 0.02)

    return cut_small


def test_a_fit_in_steps_is_the_whole_fit_and_a_lost_piece_is_redone(client, tmp_path, in_steps):
    z = simulated(80, 36)[0].sort_index(axis=1)
    in_steps()
    kd.impute(z, out=tmp_path, client=client)
    steps = open_stored_run(tmp_path).stages
    assert min(steps[name]["units"] for name in ("fit-to-impute", "check-to-impute", "impute-cells")) > 1
    imputer = fit_imputer(z.to_numpy(), "learned")
    halves = [imputer.impute(half) for half in np.split(z.to_numpy(), 2)]
    for name in ("lower", "hit_probability"):
        np.testing.assert_array_equal(wide(tmp_path, name), np.vstack([half[name] for half in halves]))
    lost = [tmp_path / "imputed/part-00001.parquet", tmp_path / "work/impute/matrix-learned-part-1.npz"]
    contents = [path.read_bytes() for path in lost]
    for path in lost:
        path.unlink()
    kd.impute(z, out=tmp_path)
    assert [path.read_bytes() for path in lost] == contents


def test_trials_in_steps_give_the_same_table(tmp_path, in_steps):
    z, correlation = simulated(60, 4)
    options = {"correlation": correlation, "masks": 1, "methods": ["svd", "kompute", "mean"]}
    whole = kd.evaluate(z, **options)
    in_steps()
    pd.testing.assert_frame_equal(kd.evaluate(z, out=tmp_path, **options), whole, check_exact=True)
    assert open_stored_run(tmp_path).stages["hide-and-impute"]["units"] == 7


def test_the_stages_of_a_folder_read_the_scores_once_and_are_replaced_apart(cli, files, tmp_path):
    z, path, correlation = files
    pd.concat([z, z[:1]]).to_csv(path)
    out = tmp_path / "out"
    evaluate = ("evaluate", path, "--methods", "mean", "--masks", 1, "--out", out)
    assert "duplicate" in cli(*evaluate).stderr
    written = {
        file: file.stat().st_mtime_ns for file in (*out.glob("work/scores/*"), *out.glob("evaluation/*"))
    }
    for options in (["--gene", "Gene0002"], ["--correlation", correlation, "--overwrite"]):
        outcome = cli("impute", path, "--method", "svd", *options, "--out", out)
        assert (outcome.exit_code, "duplicate" in outcome.stderr) == (0, False)
    assert {file: file.stat().st_mtime_ns for file in written} == written

    before = snapshot(out)
    z[:50].to_csv(path)
    assert "the inputs differ" in cli(*evaluate).stderr
    assert "no Z-score of the gene" in cli(*evaluate, "--gene", "Gene0099", "--overwrite").stderr
    assert snapshot(out) == before
    assert "was replaced: impute" in cli(*evaluate, "--overwrite").stderr
    assert cli("status", out).exit_code == 0


SMALL_JOB = """
import sys
import kompute_dask as kd
import kompute_dask.stages.impute.stage, kompute_dask.stages.evaluate.stage
print(sorted({"dask", "numba", "scipy"} & set(sys.modules)))
kd.impute(sys.argv[1], method="svd")
kd.evaluate(sys.argv[1], methods="mean", masks=1)
print(sorted({"dask", "scipy.stats"} & set(sys.modules)))
"""


def test_a_small_job_loads_only_what_it_uses(tmp_path):
    simulated(2100, 3)[0].to_csv(tmp_path / "z.csv")
    command = [sys.executable, "-c", SMALL_JOB, tmp_path / "z.csv"]
    assert subprocess.check_output(command, cwd=Path(kd.__file__).parents[1], text=True) == "[]\n[]\n"


def test_a_work_file_can_name_only_our_own_dataclasses(tmp_path):
    outline, archive = json.dumps({"class": "builtins:print", "fields": ["text"]}).encode(), io.BytesIO()
    np.savez(archive, outline=np.frombuffer(outline, np.uint8))
    (tmp_path / "piece.npz").write_bytes(archive.getvalue())
    with pytest.raises(TypeError, match="not ours"):
        read_packed(Store.at(tmp_path), "piece.npz")
