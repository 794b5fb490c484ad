from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.imputation.matrices import simulated

JOB = Path(__file__).parents[2] / "jobs" / "imputation-validation.toml"
BEST_INFO = "subset == 'info' and above == 0.8"


@pytest.fixture
def evaluate(cli, tmp_path):
    def run(*arguments):
        result = cli("evaluate", *arguments, "--out", tmp_path / "out", "--overwrite")
        assert result.exit_code == 0, result.output
        return pd.read_parquet(tmp_path / "out" / "evaluation")

    return run


def test_the_job_file_reproduces_table_1(shared_data, evaluate):
    table = evaluate(
        "--config", JOB, "--correlation", shared_data / "imputation/BC9_cor.csv", "--simulations", 1
    )
    for rows, published in [
        ("method == 'svd' and subset == 'all'", [0.79, 0.66, 0.49]),
        ("method == 'kompute' and subset == 'all'", [0.88, 0.82, 0.70]),
        (f"method == 'kompute' and {BEST_INFO}", [0.95, 0.95, 0.96]),
    ]:
        np.testing.assert_allclose(table.query(rows).r, published, rtol=0, atol=0.015)


@pytest.mark.parametrize(("domain", "cells", "r"), [("BC", 583, 0.84), ("CC", 113, 0.87), ("OF", 846, 0.96)])
def test_figure_2_and_kompute_intervals_that_cover(shared_data, evaluate, domain, cells, r):
    z, correlation, mask = (shared_data / f"imputation/{domain}_{name}.csv" for name in ("z", "cor", "mask"))
    table = evaluate(z, "--correlation", correlation, "--mask", mask, "--methods", "kompute")
    best = table.query(BEST_INFO).squeeze()
    assert (best.cells, round(best.r, 2)) == (cells, r)
    assert 0.93 <= table.query("subset == 'all'").coverage.item() <= 0.97
    assert table.query("design == 'mantel'").p_value.item() < 0.01


def test_default_designs_score_every_method_and_follow_the_seed(evaluate, tmp_path):
    z, correlation = simulated(200)
    z.to_csv(tmp_path / "z.csv")
    correlation.to_csv(tmp_path / "cor.csv")
    arguments = (
        tmp_path / "z.csv",
        "--correlation",
        tmp_path / "cor.csv",
        "--masks",
        2,
        "--hidden-share",
        0.1,
    )
    table = evaluate(*arguments)
    overall = table.query("subset == 'all'").set_index(["design", "method"])
    assert set(overall.index) == {
        (d, m) for d in ("random", "procedures") for m in ("learned", "kompute", "svd", "mean")
    }
    assert ((overall.cells + overall.not_imputed)["random"] == 2 * round(0.1 * z.count().sum())).all()
    for subset in ("info", "hit_probability"):
        binned = table[table.subset == subset].groupby(["design", "method"]).cells.sum()
        assert binned.to_dict() == overall.cells.drop("mean", level="method").to_dict()
    kompute = table.query("method == 'kompute'").reset_index(drop=True)
    for seed in (1, 0):
        again = evaluate(*arguments, "--methods", "kompute", "--seed", seed).query("design != 'mantel'")
        assert again.equals(kompute) == (seed == 0)


def test_the_baseline_gives_each_hidden_cell_its_phenotypes_mean(evaluate, tmp_path):
    z = simulated()[0] + np.arange(6)
    z.to_csv(tmp_path / "z.csv")
    cells = z.iloc[:30, 1:].stack().dropna().rename_axis(["gene_symbol", "phenotype"])
    cells.index.to_frame().to_csv(tmp_path / "mask.csv", index=False)
    row = evaluate(tmp_path / "z.csv", "--mask", tmp_path / "mask.csv", "--methods", "mean").squeeze()
    means = z[30:].mean()[cells.index.get_level_values("phenotype")].to_numpy()
    assert (row.method, row.cells) == ("mean", len(cells))
    assert (row.r, row.rmse) == pytest.approx(
        (np.corrcoef(means, cells)[0, 1], np.mean((cells - means) ** 2) ** 0.5)
    )


def test_a_mask_with_an_unknown_gene_names_the_row(cli, tmp_path):
    simulated()[0].to_csv(tmp_path / "z.csv")
    (tmp_path / "mask.csv").write_text("Gene;Phenotype\ngene0001;a_trait 0\nNobody;A_Trait 0\n")
    result = cli("evaluate", tmp_path / "z.csv", "--mask", tmp_path / "mask.csv", "--out", tmp_path / "out")
    assert result.exit_code == 2
    assert "mask.csv, row 3" in result.output
