from pathlib import Path

import pytest

from kompute_dask.cli.main import commands
from kompute_dask.config.analysis import AnalyseSettings
from kompute_dask.config.imputation import EvaluateSettings
from kompute_dask.config.job import Job, read_job_file
from kompute_dask.config.reading import Selection
from kompute_dask.config.run import RunSettings
from kompute_dask.stages.registry import run_groups

JOBS = sorted((Path(__file__).parents[2] / "jobs").glob("*.toml"))


@pytest.mark.parametrize("path", JOBS, ids=lambda path: path.name)
def test_the_shipped_job_files_are_valid(path):
    known = {parameter.name for command in commands().commands.values() for parameter in command.params}
    _, values = read_job_file(str(path), known)
    job = Job(options={"out": "out"}, file=str(path), file_values=values)
    groups = [*run_groups(), EvaluateSettings, RunSettings]
    assert set(values) <= {name for group in groups for name in job.settings(group).model_fields_set}


def test_options_override_the_file_and_lists_may_be_typed_with_commas():
    job = Job(
        options={"alpha": "1e-3", "analyses": ("windowed, standard",)},
        file_values={"alpha": 0.5, "min_mice": 3, "parameter": ["Length, nose to tail"], "gene": "A,B"},
    )
    expected = AnalyseSettings(alpha=1e-3, min_mice=3, analyses=("standard", "windowed"))
    assert job.settings(AnalyseSettings) == expected
    assert job.settings(Selection) == Selection(parameter=("Length, nose to tail",), gene=("A", "B"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("min_mise = 3", "`min_mise` is not a setting. Did you mean `min_mice`?"),
        ("alpha = 2", "alpha cannot be 2"),
        ("repeats = true", "repeats cannot be True"),
        ("[analyse]\nalpha = 0.1", "[analyse] is not a setting"),
        ("alpha = 0.1\nmethod = learned", "line 2"),
        ("inputs = 3", "inputs must be"),
    ],
)
def test_a_bad_job_file_is_refused_by_name(tmp_path, cli, content, message):
    (tmp_path / "job.toml").write_text(content)
    outcome = cli("run", "a.csv", "--config", tmp_path / "job.toml", "--out", tmp_path / "out")
    assert outcome.exit_code == 2
    assert "job.toml" in outcome.stderr
    assert message in outcome.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.csv"], "--out is needed"),
        (["--out", "OUT"], "OBSERVATIONS is needed"),
        (["a.csv", "--out", "OUT"], "a.csv"),
        (["a.csv", "--out", "OUT", "--config", "absent.toml"], "absent.toml"),
        (["a.csv", "--out", "OUT", "--workers", "0"], "--workers cannot be '0'"),
        (["a.csv", "--out", "OUT", "--alpha", "nan"], "--alpha cannot be"),
        (["a.csv", "--out", "OUT", "--memory-limit", "4"], "with its unit"),
        (["a.csv", "--out", "OUT", "--analyses", "fancy"], "'calibrated'"),
        (["a.csv", "--out", "OUT", "--wrkers", "2"], "--workers"),
    ],
)
def test_bad_options_exit_2_with_one_message(tmp_path, monkeypatch, cli, arguments, message):
    monkeypatch.chdir(tmp_path)
    outcome = cli("run", *arguments)
    assert outcome.exit_code == 2
    assert message in outcome.stderr
    assert outcome.stderr.count("Error") == 1
    assert list(tmp_path.iterdir()) == []
