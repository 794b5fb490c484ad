import pytest
from PIL import Image

import kompute_dask as kd
from tests.report.releases import GENE_AS_CODE, PARAMETER_AS_CODE, SCRIPT


@pytest.fixture
def show(cli, whole_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda gene, *options: cli("show", whole_run.manifest.store.url, "--gene", gene, *options)


def test_it_lists_every_result_and_keeps_imputed_scores_apart(show, whole_run):
    cells = whole_run.imputed
    gene = cells.query("not measured").dropna(subset="z")["gene_symbol"].iloc[-1]
    measured, imputed = show(gene.upper(), "--max-plots", 0).stdout.split("IMPUTED:")
    for parameter in whole_run.results.query("gene_symbol == @gene")["parameter_stable_id"]:
        assert parameter in measured
    predicted = cells[(cells["gene_symbol"] == gene) & ~cells["measured"]].dropna(subset="z")
    rows = [line for line in imputed.splitlines() if line.startswith("imputed")]
    assert len(rows) == len(predicted)
    for cell in predicted.itertuples():
        assert any(cell.phenotype in row and f"~{cell.z:+.1f}" in row for row in rows)
    assert "~" not in measured


def test_calls_are_starred(show, whole_run):
    lines = show(SCRIPT, "--max-plots", 0).stdout.splitlines()
    assert (
        sum(line.startswith("*") for line in lines) == (whole_run.associations["gene_symbol"] == SCRIPT).sum()
    )


def test_a_sex_that_was_not_analysed_is_not_taken_for_unaffected(cli, client, release, tmp_path):
    rows = release[release["parameter_name"] == PARAMETER_AS_CODE]
    males = rows[(rows["sex"] == "male") | (rows["biological_sample_group"] == "control")]
    gene = kd.analyse(males, out=tmp_path, client=client).query("status == 'ok'")["colony_id"].iloc[0]
    assert "only males analysed" in cli("show", tmp_path, "--gene", gene, "--max-plots", 0).stdout


def test_names_are_neither_markup_nor_formulas_nor_paths(show, tmp_path):
    outcome = show(GENE_AS_CODE, "--parameter", PARAMETER_AS_CODE, "--max-plots", 1)
    assert outcome.exit_code == 0, outcome.output
    assert "[bold]$\\frac{$' [2J" in outcome.stdout
    (plot,) = tmp_path.rglob("*.png")
    assert plot.parent == tmp_path / "plots"
    assert Image.open(plot).width > 800


@pytest.mark.parametrize("kind", ["method == 'fisher'", "method == 'reference_range'", "status != 'ok'"])
def test_any_analysis_can_be_drawn(show, whole_run, tmp_path, kind):
    result = whole_run.results.query(kind).iloc[0]
    outcome = show(result.colony_id, "--parameter", result.parameter_stable_id, "--zygosity", result.zygosity)
    (plot,) = tmp_path.rglob("*.png")
    assert result.parameter_stable_id in plot.name
    assert plot.name in outcome.stdout


def test_a_misspelling_gets_suggestions(show, whole_run):
    gene = whole_run.results["gene_symbol"].max()
    outcome = show(f"{gene[0]}x{gene[1:]}")
    assert outcome.exit_code == 2
    assert f"Did you mean {gene}" in outcome.output
    assert "Did you mean homozygote" in show(gene, "--zygosity", "homozygous").output
