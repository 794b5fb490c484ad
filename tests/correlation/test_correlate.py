import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.imputation.matrices import read_matrix_csv, wide

TRUTH = np.array([[1, 0.6, 0], [0.6, 1, -0.4], [0, -0.4, 1]])


def controls(sizes, sexes=("female", "male"), missing=0.2):
    """A bare table whose centres differ in level and reuse each other's mouse ids."""
    rng = np.random.default_rng(0)
    centres = []
    for number, size in enumerate(sizes):
        values = rng.multivariate_normal(number * np.array([2, -2, 2]), TRUTH, size)
        mice = pd.DataFrame(values, columns=["a", "b", "c"]).mask(rng.random(values.shape) < missing)
        mice = mice.assign(
            phenotyping_center=f"C{number}", external_sample_id=range(size), sex=np.resize(sexes, size)
        )
        centres.append(mice.melt(mice.columns[3:], var_name="parameter_name", value_name="data_point"))
    return pd.concat(centres, ignore_index=True).dropna()


@pytest.fixture
def correlate(cli, tmp_path):
    def run(table, *options):
        out = tmp_path / f"out{len(list(tmp_path.glob('out*')))}"
        table.to_parquet(tmp_path / "controls.parquet", index=False)
        result = cli("correlate", tmp_path / "controls.parquet", *options, "--out", out)
        assert result.exit_code == 0, result.output
        return out

    return run


@pytest.mark.parametrize("domain", ["BC", "OF"])
def test_the_papers_settings_give_the_papers_matrix(cli, shared_data, tmp_path, domain):
    folder = shared_data / "imputation"
    settings = ("--complete-cases", "--min-controls", 15000, "--duplicates", "first")
    assert (
        cli("correlate", folder / f"{domain}_controls.parquet", *settings, "--out", tmp_path).exit_code == 0
    )
    found = (
        read_matrix_csv(tmp_path / "correlation.csv").add_prefix(f"{domain}_", 0).add_prefix(f"{domain}_", 1)
    )
    expected = read_matrix_csv(folder / f"{domain}_controls_cor_all.csv")
    pd.testing.assert_frame_equal(found, expected, check_like=True, rtol=0, atol=1e-8)
    assert (
        cli("impute", folder / f"{domain}_stats.parquet", "--method", "kompute", "--out", tmp_path).exit_code
        == 0
    )
    assert (wide(tmp_path, "status") == "imputed").any().sum() >= 8


def test_pvca_of_the_papers_sample(correlate, shared_data):
    mice = pd.read_parquet(shared_data / "imputation/pvca_input.parquet")
    out = correlate(mice.melt(mice.columns[:3], var_name="parameter_name", value_name="data_point"))
    expected = pd.read_csv(shared_data / "imputation/pvca_expected.csv")
    found = pd.read_csv(out / "pvca.csv")
    pd.testing.assert_frame_equal(found.iloc[:, :2], expected.iloc[:, :2], rtol=0, atol=0.01)


def test_one_centre_and_sex_give_the_pairwise_correlation_of_normal_scores(correlate):
    table = controls([300], sexes=["male"])
    again = table.iloc[:50].assign(data_point=lambda rows: rows.data_point + 1)
    table = pd.concat([table.assign(metadata_group="x"), again.assign(metadata_group="y")])
    out = correlate(table)
    mice = table.pivot_table("data_point", "external_sample_id", "parameter_name")
    expected = ((mice.rank() - 3 / 8) / (mice.count() + 1 / 4)).apply(stats.norm.ppf).corr()
    np.testing.assert_allclose(read_matrix_csv(out / "correlation.csv"), expected, atol=1e-12)
    assert pd.read_csv(out / "pvca.csv").proportion.tolist() == [0, 0, 1]


def test_combat_removes_the_columns_that_the_user_chooses(correlate):
    table = controls([1000, 1000, 2, 1])
    out = correlate(table, "--pvca-columns", "phenotyping_center")
    np.testing.assert_allclose(read_matrix_csv(out / "correlation.csv"), TRUTH, atol=0.08)
    shares = read_matrix_csv(out / "pvca.csv")
    assert list(shares.index) == ["phenotyping_center", "resid"]
    assert shares.iloc[0, 0] > 0.4 > 0.05 > shares.iloc[0, 1]
    assert (
        read_matrix_csv(correlate(table, "--combat-columns", "none") / "correlation.csv").loc["a", "c"] > 0.3
    )


def test_row_order_changes_no_bit_and_buckets_no_digit_that_matters(correlate, monkeypatch):
    table = controls([200, 150])
    table = pd.concat(
        [table, table.iloc[::7].assign(data_point=0.1), table.iloc[::14].assign(data_point=0.7)]
    )
    whole = read_matrix_csv(correlate(table) / "correlation.csv")
    monkeypatch.setattr("kompute_dask.stages.correlate.stage._PACK_ROWS", 300)
    monkeypatch.setattr("kompute_dask.stages.correlate.stage._BUCKET_ROWS", 200)
    first, second = correlate(table), correlate(table.sample(frac=1, random_state=1))
    for name in ("correlation.csv", "pvca.csv"):
        assert (first / name).read_bytes() == (second / name).read_bytes()
    np.testing.assert_allclose(read_matrix_csv(first / "correlation.csv"), whole, atol=1e-12)


def test_life_stages_stay_apart_and_unpaired_phenotypes_get_zero(correlate):
    early = controls([100]).assign(life_stage_name="Early adult")
    late = early.query("parameter_name == 'a'").assign(life_stage_name="Late adult")
    late["external_sample_id"] += 1000
    found = read_matrix_csv(correlate(pd.concat([early, late])) / "correlation.csv")
    assert found["a (Late adult)"].to_dict() == {"a": 0, "a (Late adult)": 1, "b": 0, "c": 0}


def test_too_few_controls_are_refused(cli, tmp_path):
    controls([10]).to_csv(tmp_path / "few.csv", index=False)
    result = cli("correlate", tmp_path / "few.csv", "--out", tmp_path / "out")
    assert result.exit_code == 2
    assert "--min-controls" in result.output
