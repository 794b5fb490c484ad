import subprocess
import sys

import pandas as pd
import pytest
from PIL import Image

import kompute_dask as kd
from tests.report.releases import GENE_AS_CODE, PARAMETER_AS_CODE, SCRIPT
from tests.report.studies import study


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
    calls, pooled = whole_run.associations, whole_run.table("genes").query("significant and n_lines > 1")
    expected = sum((rows["gene_symbol"] == SCRIPT).sum() for rows in (calls, pooled))
    assert sum(line.startswith("*") for line in lines) == expected


def test_a_sex_that_was_not_analysed_is_not_taken_for_unaffected(cli, client, release, tmp_path):
    rows = release[release["parameter_name"] == PARAMETER_AS_CODE]
    males = rows[(rows["sex"] == "male") | (rows["biological_sample_group"] == "control")]
    gene = kd.analyse(males, out=tmp_path, client=client).query("status == 'ok'")["colony_id"].iloc[0]
    assert "only males tested" in cli("show", tmp_path, "--gene", gene, "--max-plots", 0).stdout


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


@pytest.fixture(scope="module")
def three_genes(tmp_path_factory):
    """Abc's sexes go opposite ways at two centres, Nil has no effect, and Few has two mice."""
    hit, null = study({"Glucose": (-5, 5)}), study({"Glucose": (0, 0)}, seed=1).query("Genotype != 'WT'")
    others = [null.assign(Genotype="Nil/Nil"), null[:2].assign(Genotype="Few/Few")]
    mice = pd.concat([hit, *others]).assign(Centre="A")
    mice = pd.concat([mice, study({"Glucose": (-5, 5)}, seed=2).assign(Centre="B")], ignore_index=True)
    out = tmp_path_factory.mktemp("three")
    kd.analyse(mice.assign(Mouse="m" + mice.index.astype(str)), out=out)
    kd.pool(out, out=out)
    return out


def test_the_three_answers_differ(cli, three_genes):
    found = cli("show", three_genes, "nil,FEW", "--max-plots", 0).stdout
    assert "Nil was tested and nothing was found" in found
    assert "Few could not be tested: too few mutants" in found
    absent = cli("show", three_genes, "Pax6")
    assert (absent.exit_code, "'Pax6' is not in this run" in absent.stderr) == (2, True)
    assert "Say which gene" in cli("show", three_genes).stderr


def test_opposite_effects_are_both_shown_and_lines_pooled(cli, three_genes):
    shown, run = cli("show", three_genes, "Abc", "--max-plots", 0).stdout, kd.open_run(three_genes)
    for result in run.gene("Abc").results.itertuples():
        assert f"females {result.female_estimate:+.1f} ({result.female_lower:.1f} to" in shown
        assert f"males {result.male_estimate:+.1f} ({result.male_lower:.1f} to" in shown
    assert "2 lines, 2 centres" in shown.partition("POOLED")[2]


@pytest.mark.parametrize(
    ("shifts", "words"),
    [
        ((4, 4), "Glucose was higher in homozygous Abc mice than in controls (difference +{estimate:.1f}, "),
        (
            (0, -6),
            "lower in male homozygous Abc mice than in male controls (difference {male_estimate:.1f}, ",
        ),
        ((-5, 5), "lower in female and higher in male homozygous Abc mice"),
        ((0, 0), "did not differ clearly"),
    ],
)
def test_a_small_study_needs_no_gene_and_gives_a_sentence(cli, tmp_path, shifts, words):
    result = kd.analyse(study({"Glucose": shifts}).drop(columns="Date"), out=tmp_path).iloc[0]
    shown = cli("show", tmp_path, "--paper", "--plots", tmp_path / "plots").stdout
    assert words.format(**result) in shown
    assert kd.open_run(tmp_path).sentence(result) in shown
    assert "16 mutants and 48 controls" in shown
    assert "no dates" in shown
    assert [path.suffix for path in (tmp_path / "plots").iterdir()] == [".svg"]


def test_a_lethal_gene_says_so_and_has_its_diseases(cli, tmp_path):
    kd.simulate(out=tmp_path / "in", n_centres=1, n_genes=20, n_controls=80, n_parameters=6, n_time_series=0)
    out = tmp_path / "out"
    results = kd.analyse(tmp_path / "in/observations", out=out, mp_terms=[tmp_path / "in/knowledge"])
    models = kd.diseases(out, out=out, knowledge=[tmp_path / "in/knowledge"])
    lethal = results.query("category == 'lethal'").iloc[0]
    shown = cli("show", out, lethal.gene_symbol, "--max-plots", 1, "--plots", tmp_path / "plots").stdout
    assert f"0 of {lethal.n_controls:.0f} pups" in shown
    assert "homozygotes die early (lethal)" in shown
    assert len(list((tmp_path / "plots").iterdir())) == 1
    known = models.query("known and analysis == 'calibrated'").nlargest(1, "score").iloc[0]
    (row, *_) = (
        cli("show", out, known.gene_symbol, "--max-plots", 0).stdout.partition("matched by\n")[2].splitlines()
    )
    assert row.split()[2] == f"{known.score:.0f}"
    assert known.disease_id in row


def test_forked_processes_draw_the_same_plots_and_end_with_the_command(whole_run, cli, tmp_path):
    gene = whole_run.table("associations").gene_symbol.dropna().iloc[0]
    arguments = ["show", whole_run.manifest.store.url, "--gene", gene, "--plots"]
    here = cli(*arguments, tmp_path / "here").stdout
    # The pipes close, and so this returns, only once every process that holds them has ended.
    forked = subprocess.run(
        [sys.executable, "-m", "kompute_dask", *arguments, tmp_path / "forked"],
        capture_output=True,
        text=True,
    )
    assert (forked.returncode, forked.stderr) == (0, "")
    assert forked.stdout == here.replace(str(tmp_path / "here"), str(tmp_path / "forked"))
    first, second = (
        {p.name: p.read_bytes() for p in (tmp_path / name).iterdir()} for name in ("here", "forked")
    )
    assert len(first) > 1
    assert first == second


def test_drawing_imports_none_of_the_slow_libraries_but_matplotlib():
    code = "import sys, kompute_dask.report.terminal, kompute_dask.report.plots.windows; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"matplotlib", "pandas", "scipy", "numba"} & set(loaded) == {"matplotlib"}
