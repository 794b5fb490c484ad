"""The manual's commands for real files, from the file to the results."""

import shlex
from pathlib import Path

import pandas as pd
import pytest

from tests.inputs.samples import saved, wide_table

PAGE = (Path(__file__).parents[2] / "docs/inputs.md").read_text()
COMMANDS = {
    line.split()[-1]: shlex.split(line)[1:] for line in PAGE.splitlines() if line.startswith("kompute-dask ")
}


def run_documented(name, cli, shared_data, tmp_path):
    files = {
        path.name: path
        for folder in ("as_saved", "observations")
        for path in (shared_data / folder).iterdir()
    }
    *words, out = COMMANDS[name]
    # The 3i screen has 14,000 analyses; one line shows that it is read.
    one_line = ["--gene", "Bach2"] if name == "ear" else []
    outcome = cli(*(files.get(word, word) for word in words), tmp_path / out, *one_line)
    assert outcome.exit_code == 0, outcome.output
    return pd.read_parquet(tmp_path / out / "results")


@pytest.mark.parametrize(
    ("name", "genes", "n_results"),
    [
        ("arid3a", {"Arid3a"}, 1),
        ("tox3", {"Tox3"}, 1),
        ("ear", {"Bach2"}, 26),
        ("portal", {"Cib2", "Myo6"}, 13),
    ],
)
def test_exports_are_analysed(cli, shared_data, tmp_path, name, genes, n_results):
    results = run_documented(name, cli, shared_data, tmp_path)
    assert (set(results.gene_symbol), len(results)) == (genes, n_results)
    assert (results.status == "ok").mean() > 0.9


@pytest.mark.parametrize(("name", "column"), [("akt2", "Lean.Mass"), ("sparc", "Lean Mass")])
def test_phenstat_tables_give_the_fits_of_r(cli, shared_data, tmp_path, name, column):
    results = run_documented(name, cli, shared_data, tmp_path)
    ours = results[(results.parameter_name == column) & (results.zygosity == "homozygote")].iloc[0]
    fits = pd.read_csv(shared_data / "expected/mixed_models.csv").set_index(
        ["metadata_group", "parameter_stable_id", "zygosity"]
    )
    theirs = fits.sort_index().loc[(name, "DXA_LEAN_MASS", "homozygote")].squeeze()
    for analysis in ("standard", "windowed"):
        t_ours, t_theirs = (fit[f"{analysis}_estimate"] / fit[f"{analysis}_se"] for fit in (ours, theirs))
        assert t_ours == pytest.approx(t_theirs, rel=0.02, abs=0.02)


def test_bad_input_exits_2_and_its_option_settles_it(cli, tmp_path):
    table = wide_table().assign(**{"Assay Date": [f"{1 + n % 12:02d}/02/2024" for n in range(24)]})
    command = ("analyse", saved(tmp_path, table), "--out", tmp_path / "out")
    refused = cli(*command)
    assert refused.exit_code == 2
    assert "mice.csv, row 2, column 'Assay Date': '01/02/2024'" in " ".join(refused.stderr.split())
    assert cli(*command, "--date-order", "dmy").exit_code == 0
    assert len(pd.read_parquet(tmp_path / "out/results")) == 6
