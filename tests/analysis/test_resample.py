import numpy as np
import pandas as pd
import pytest

from kompute_dask.steps.comparisons import slices
from tests.analysis.releases import analysed, saved, small_release, succeed, table


@pytest.fixture(scope="module")
def observations():
    return small_release()[0]


@pytest.fixture(scope="module")
def run(cli, observations, tmp_path_factory):
    out = tmp_path_factory.mktemp("resample") / "run"
    analysed(cli, observations, out)
    succeed(cli, "resample", out.with_suffix(".parquet"), "--out", out, "--alpha", "0.2")
    return out


def resampled(cli, observations, out, *options):
    outcome = succeed(
        cli, "resample", saved(observations, out.with_suffix(".parquet")), "--out", out, *options
    )
    return table(out, "resamples"), pd.read_parquet(out / "false_positives"), outcome.stdout


def test_each_analysis_that_can_be_made_has_five_resamples(run):
    results, resamples = table(run), table(run, "resamples")
    assert list(resamples.index) == [
        (*key, n) for key in results.index[results.status == "ok"] for n in range(5)
    ]
    assert (resamples.planted_sign == 0).all()


def test_every_level_counts_what_the_resamples_hold(run):
    resamples, rates = pd.read_parquet(run / "resamples"), pd.read_parquet(run / "false_positives")
    assert set(rates.threshold) == {0.2, 0.05, 1e-2, 1e-3, 1e-4}
    assert rates.groupby(["analysis", "rule"]).ngroups == 5
    place = ["phenotyping_center", "procedure_stable_id", "parameter_stable_id", "method"]
    for row in rates[rates.threshold >= 0.05].itertuples():
        chosen = [resamples[name] == getattr(row, name) for name in place if pd.notna(getattr(row, name))]
        pattern = f"^{row.analysis}_((fe)?male_)?p$" if row.rule == "impc" else f"^{row.analysis}_p$"
        columns = resamples.filter(regex="^p_value$" if row.analysis == "calibrated" else pattern)
        p = np.fmin.reduce(columns.values, axis=1)[np.all([resamples.index >= 0, *chosen], axis=0)]
        assert (row.tests, row.calls) == (np.sum(p >= 0), np.sum(p < row.threshold))
    totals = rates.groupby(["analysis", "rule", "threshold", "level"]).tests.sum().unstack()
    assert totals.shape[1] == 6
    assert (totals.nunique(axis=1, dropna=False) == 1).all()
    assert ((rates.lower <= rates.rate) & (rates.rate <= rates.upper)).all()
    np.testing.assert_allclose(rates.rate_over_nominal, rates.calls / rates.tests / rates.threshold)


def test_the_histogram_holds_every_p_value(run):
    p = pd.read_parquet(run / "resamples").p_value
    bins = pd.read_parquet(run / "p_histogram").query("analysis == 'calibrated'")
    for edge in (1.0, 0.1, 0.01):
        assert bins.tests[bins.p_below <= edge * 1.001].sum() == (p <= edge).sum()


def test_a_resample_depends_on_neither_other_lines_nor_units_nor_repeats(
    cli, observations, run, tmp_path, monkeypatch
):
    monkeypatch.setattr(slices, "analysis_seconds", lambda entry: 0.03)
    genes = sorted(set(observations.gene_symbol.dropna()))[::3]
    fewer = observations[observations.gene_symbol.isna() | observations.gene_symbol.isin(genes)]
    alone, _, _ = resampled(
        cli, fewer.sample(frac=1, random_state=0), tmp_path / "run", "--repeats", "3", "--alpha", "0.2"
    )
    # A faulty day is found from all lines together, and is then left out of resamples too.
    faulty = set(pd.read_parquet(run / "faulty_days").parameter_stable_id)
    alone = alone[~alone.index.isin(faulty, level="parameter_stable_id")]
    assert len(alone) > 30
    pd.testing.assert_frame_equal(
        alone, table(run, "resamples").loc[alone.index], check_exact=True, check_dtype=False
    )


def test_another_seed_draws_other_mice(cli, observations, run, tmp_path):
    other, _, _ = resampled(cli, observations, tmp_path / "run", "--seed", "1")
    assert (other.estimate != table(run, "resamples").estimate).mean() > 0.8


def test_an_effect_is_reported_as_power_and_has_the_planted_sign(cli, observations, tmp_path):
    resamples, rates, printed = resampled(cli, observations, tmp_path / "run", "--effect", "4")
    calls = resamples[resamples.significant]
    assert set(calls.method) >= {"mixed_model", "fisher"}
    assert (np.sign(calls.z) == calls.planted_sign).all()
    assert set(calls.planted_sign) == {-1, 1}
    assert set(rates.measure) == {"power"}
    assert rates.rate_over_nominal.isna().all()
    assert "Power" in printed
    assert "False-positive" not in printed


def test_emptied_days_cost_the_same_resamples_some_controls(cli, observations, run, tmp_path):
    emptied, _, _ = resampled(cli, observations, tmp_path / "run", "--null", "days")
    both = emptied.join(table(run, "resamples").add_suffix("_plain")).query("status == status_plain == 'ok'")
    assert both.n_mutants.equals(both.n_mutants_plain)
    assert (both.n_controls <= both.n_controls_plain).all()
    assert (both.n_controls < both.n_controls_plain).any()


def test_a_colony_is_treated_exactly_as_analyse_treats_a_line(cli, observations, tmp_path):
    controls = observations[observations.biological_sample_group == "control"]
    resamples, _, printed = resampled(cli, controls, tmp_path / "null", "--null", "colonies")
    assert set(resamples.index.get_level_values("repeat")) == {0}
    assert "--repeats does not apply" in printed
    colony = resamples.index.get_level_values("colony_id")[0]
    group = controls.biological_sample_group.mask(controls.colony_id == colony, "experimental")
    zygosity = controls.zygosity.mask(controls.colony_id == colony, "homozygote")
    real = analysed(cli, controls.assign(biological_sample_group=group, zygosity=zygosity), tmp_path / "real")
    columns = ["n_controls", "n_mutants", "p_value", "z", "standard_p", "windowed_p", "window_l"]
    expected = real.loc[real.status == "ok", columns].to_numpy(float)
    found = resamples.xs(colony, level="colony_id")[columns].to_numpy(float)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("name", ["baseline", "Unknown", "stock", "each its own"])
def test_colonies_are_refused_where_controls_have_none(cli, observations, tmp_path, name):
    is_control = observations.biological_sample_group == "control"
    colony = observations.colony_id.mask(
        is_control, observations.external_sample_id if "own" in name else name
    )
    few = observations.assign(colony_id=colony)[~observations.parameter_stable_id.str.contains("ABR")]
    before, _, _ = resampled(cli, few, tmp_path / "run", "--repeats", "1")
    outcome = cli(
        "resample", tmp_path / "run.parquet", "--out", tmp_path / "run", "--null", "colonies", "--overwrite"
    )
    assert outcome.exit_code == 2
    assert "--null colonies needs" in outcome.stderr
    pd.testing.assert_frame_equal(table(tmp_path / "run", "resamples"), before)
