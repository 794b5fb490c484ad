import numpy as np
import pandas as pd
import pytest

from tests.imputation.matrices import DOMAINS, read_matrix_csv, simulated, wide


def assert_equals_r(out, expected, rename=lambda name: name):
    table = pd.read_parquet(out / "imputed").query("not measured").dropna(subset="z")
    table["phenotype"] = table.phenotype.map(rename)
    both = expected.merge(
        table, left_on=["marker_symbol", "phenotype"], right_on=["gene_symbol", "phenotype"]
    )
    assert len(both) == len(expected) == len(table)
    np.testing.assert_allclose(both[["z_y", "info_y"]], both[["z_x", "info_x"]], rtol=0, atol=1e-8)


@pytest.mark.parametrize("domain", DOMAINS)
def test_kompute_equals_r_with_a_shuffled_correlation(shared_data, impute, tmp_path, domain):
    folder = shared_data / "imputation"
    correlation = read_matrix_csv(folder / f"{domain}_cor.csv")
    correlation.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2).to_csv(
        tmp_path / "c.csv"
    )
    out = impute(folder / f"{domain}_z.csv", "--correlation", tmp_path / "c.csv", "--method", "kompute")
    assert_equals_r(out, pd.read_parquet(folder / f"{domain}_expected.parquet"))


def test_kompute_equals_r_from_line_level_scores(shared_data, impute):
    folder = shared_data / "imputation"
    out = impute(folder / "BC_stats.parquet", "--correlation", folder / "BC_cor.csv", "--method", "kompute")
    assert_equals_r(out, pd.read_parquet(folder / "BC_expected.parquet"), lambda name: f"BC_{name}")
    assert set(wide(out, "status")["Fat mass"]) == {"measured", "not_in_correlation"}


@pytest.mark.parametrize(
    ("domain", "scores", "correlation"),
    [("CC", "CC.zmat.v16.rds", "CC.pheno.cor.v16.rds"), ("BC", "BC_Zscore_Mat.RData", "BC_Pheno_Cor.RData")],
)
def test_the_authors_r_files(shared_data, impute, domain, scores, correlation):
    saved, folder = shared_data / "as_saved", shared_data / "imputation"
    out = impute(saved / scores, "--correlation", saved / correlation, "--method", "kompute")
    genes = read_matrix_csv(folder / f"{domain}_z.csv").index
    expected = pd.read_parquet(folder / f"{domain}_expected.parquet")
    assert_equals_r(
        out, expected.assign(marker_symbol=(genes.get_indexer(expected.marker_symbol) + 1).astype(str))
    )


def test_every_cell_is_measured_imputed_or_explained(impute, tmp_path):
    z = simulated()[0].rename(index={"Gene0001": "Nan", "Gene0002": "=cmd()"})
    z.loc["Gene0003"] = np.nan
    z.to_csv(tmp_path / "z.csv")
    out = impute(tmp_path / "z.csv", "--wide-csv")
    table = pd.read_parquet(out / "imputed")
    assert len(table) == z.size
    pd.testing.assert_frame_equal(
        wide(out).loc[z.index, z.columns].where(z.notna()), z, check_exact=True, check_names=False
    )
    empty = table[table.z.isna()]
    assert set(zip(empty.gene_symbol, empty.status, strict=True)) == {("Gene0003", "no_information")}
    for cell in table[~table.measured].dropna(subset="z").itertuples():
        assert cell.lower < cell.z - cell.se < cell.z + cell.se < cell.upper
        assert 0 < cell.hit_probability < 1
        assert (cell.status == "low_information") == (cell.info < 0.1)
        assert z.loc[cell.gene_symbol, cell.contributors.split("; ")].notna().all()
    written = read_matrix_csv(out / "imputed_z.csv")
    assert written.index[0] == "'=cmd()"
    np.testing.assert_array_equal(written, wide(out))


def test_layout_of_the_input_and_the_store_change_no_bit(impute, cli, files, tmp_path, s3_bucket):
    z, path, correlation = files
    expected = pd.read_parquet(impute(path, "--correlation", correlation) / "imputed")
    z.sample(frac=1, random_state=0).T[::-1].to_excel(tmp_path / "turned.xlsx", startrow=2)
    z.iloc[:, :2].to_parquet(tmp_path / "left.parquet")
    z.iloc[::-1, 2:].to_csv(tmp_path / "right.csv", sep=";", decimal=",")
    for inputs in (["turned.xlsx"], ["right.csv", "left.parquet"]):
        out = impute(*(tmp_path / name for name in inputs), "--correlation", correlation)
        pd.testing.assert_frame_equal(pd.read_parquet(out / "imputed"), expected, check_exact=True)
    assert cli("impute", path, "--correlation", correlation, "--out", s3_bucket).exit_code == 0
    pd.testing.assert_frame_equal(pd.read_parquet(f"{s3_bucket}/imputed"), expected, check_exact=True)


@pytest.mark.parametrize("method", ["learned", "svd", "kompute"])
def test_few_genes_get_no_claim_and_the_reason(cli, files, tmp_path, method):
    z, _, correlation = files
    z[:19].to_csv(tmp_path / "few.csv")
    arguments = ("--correlation", correlation, "--method", method, "--out", tmp_path)
    outcome = cli("impute", tmp_path / "few.csv", *arguments)
    assert (outcome.exit_code, "too few genes to learn from" in outcome.stdout) == (0, True)
    gaps = pd.read_parquet(tmp_path / "imputed").query("not measured")
    assert len(gaps) == z[:19].isna().sum().sum()
    assert gaps[["se", "lower", "upper", "hit_probability"]].isna().all(axis=None)
    # The published formula takes nothing from other genes.
    assert set(gaps.z.isna()) == set(gaps.status == "too_few_genes") == {method != "kompute"}
    assert cli("report", tmp_path).exit_code == cli("show", tmp_path, "--gene", "Gene0001").exit_code == 0


def test_a_phenotype_that_few_genes_have_is_not_predicted(impute, files, tmp_path):
    z = files[0].assign(Rare=files[0].iloc[:9, 0] + 6)
    z.to_csv(tmp_path / "z.csv")
    statuses = wide(impute(tmp_path / "z.csv"), "status")
    assert statuses["Rare"].value_counts().to_dict() == {"too_few_genes": 111, "measured": 9}
    assert (statuses.drop(columns="Rare") != "too_few_genes").all(axis=None)


def test_gene_picks_rows_without_changing_them(impute, files):
    everything, one = wide(impute(files[1])), wide(impute(files[1], "--gene", "gene0007"))
    pd.testing.assert_frame_equal(one, everything.loc[["Gene0007"]], check_exact=True)


def test_published_results_give_the_effect_averaged_over_the_sexes(impute, tmp_path):
    published = pd.DataFrame(
        {
            "marker_symbol": ["Plain", "Dimorphic", "Females", "Categorical"],
            "parameter_stable_id": "IMPC_HEM_001_001",
            "interaction_significant": ["false", "true", "false", ""],
            "genotype_effect_parameter_estimate": [1.0, 6.0, 2.0, np.nan],
            "genotype_effect_stderr_estimate": [0.5, 3.0, 4.0, np.nan],
            "female_ko_parameter_estimate": [1.5, 6.0, 2.0, np.nan],
            "female_ko_effect_stderr_estimate": [0.7, 3.0, 4.0, np.nan],
            "male_ko_parameter_estimate": [0.5, -16.0, np.nan, np.nan],
            "male_ko_effect_stderr_estimate": [0.7, 4.0, np.nan, np.nan],
        }
    )
    published.to_csv(tmp_path / "statistical-results-ALL.csv.gz", index=False)
    z = wide(impute(tmp_path / "statistical-results-ALL.csv.gz"))["IMPC_HEM_001_001"]
    assert z.to_dict() == {"Dimorphic": -2.0, "Females": 0.5, "Plain": 2.0}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda c: c.add_prefix("x", axis=0).add_prefix("x", axis=1), "No phenotype of"),
        (lambda c: 2 * c, "diagonal"),
        (lambda c: c + np.triu(np.full(c.shape, 0.01), 1), "symmetric"),
        (lambda c: c.iloc[1:], "not square"),
        (lambda c: 0 * c - 0.9 + 1.9 * np.eye(len(c)), "not positive semi-definite"),
    ],
)
def test_a_bad_correlation_is_refused_and_earlier_results_stay(impute, cli, files, tmp_path, spoil, message):
    _, path, correlation = files
    out = impute(path, "--correlation", correlation, "--method", "kompute")
    before = {file: file.read_bytes() for file in out.rglob("*") if file.is_file()}
    spoil(read_matrix_csv(correlation)).to_csv(tmp_path / "bad.csv")
    result = cli("impute", path, "--correlation", tmp_path / "bad.csv", "--out", out, "--overwrite")
    assert result.exit_code == 2
    assert message in result.output
    assert "bad.csv" in result.output
    assert {file: file.read_bytes() for file in out.rglob("*") if file.is_file()} == before


def test_kompute_asks_for_a_correlation_and_says_when_few_match(cli, files, tmp_path):
    _, path, correlation = files
    result = cli("impute", path, "--method", "kompute", "--out", tmp_path / "out")
    assert (result.exit_code, "--correlation" in result.output) == (2, True)
    read_matrix_csv(correlation).iloc[:2, :2].to_csv(correlation)
    result = cli(
        "impute", path, "--method", "kompute", "--correlation", correlation, "--out", tmp_path / "out"
    )
    assert "Only 2 of the 6 phenotypes" in result.output
