import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kompute_dask.steps import q_values
from kompute_dask.steps.comparisons import slices
from kompute_dask.storage.schemas.results import RESULTS
from tests.analysis.releases import analysed, saved, small_release, succeed, table


@pytest.fixture(scope="module")
def observations():
    return small_release()[0]


@pytest.fixture(scope="module")
def run(cli, observations, tmp_path_factory):
    out = tmp_path_factory.mktemp("analyse") / "run"
    analysed(cli, observations, out)
    return out


def mutants_of(observations):
    return observations[observations.biological_sample_group == "experimental"]


def test_every_line_of_every_series_has_one_row(observations, run):
    results = pd.read_parquet(run / "results")
    line = ["phenotyping_center", "parameter_stable_id", "colony_id", "zygosity", "gene_symbol"]
    assert list(results.columns) == RESULTS.names
    assert sorted(map(tuple, results[line].values)) == sorted(
        set(map(tuple, mutants_of(observations)[line].values))
    )
    assert set(results.method[results.status == "ok"]) == {"mixed_model", "fisher", "reference_range"}
    assert results.significant.equals(results.p_value < 1e-4)
    assert results.call_sex.notna().equals(results.significant)


def test_a_result_depends_on_neither_other_lines_nor_row_order(cli, observations, run, tmp_path):
    genes = sorted(set(mutants_of(observations).gene_symbol))[::3]
    fewer = observations[observations.gene_symbol.isna() | observations.gene_symbol.isin(genes)]
    alone = analysed(cli, fewer.sample(frac=1, random_state=0), tmp_path / "run").drop(columns="q_value")
    pd.testing.assert_frame_equal(
        alone, table(run).loc[alone.index, alone.columns], check_exact=True, check_dtype=False
    )


def test_results_and_q_values_ignore_where_units_are_cut(cli, observations, run, tmp_path, monkeypatch):
    monkeypatch.setattr(slices, "analysis_seconds", lambda entry: 0.05)
    monkeypatch.setattr(q_values, "ROWS_PER_PART", 3)
    results = analysed(cli, observations, tmp_path / "run")
    assert len(list((tmp_path / "run/results").iterdir())) > 10
    pd.testing.assert_frame_equal(results, table(run), check_exact=True)
    made = results.dropna(subset="p_value")
    np.testing.assert_allclose(made.q_value, stats.false_discovery_control(made.p_value), rtol=1e-12)


def test_an_analysis_that_cannot_be_made_says_why_and_spares_its_neighbours(cli, observations, run, tmp_path):
    numeric = sorted(
        set(table(run).query("method == 'mixed_model'").index.get_level_values("parameter_stable_id"))
    )
    parameter, is_control = (
        observations.parameter_stable_id,
        observations.biological_sample_group == "control",
    )
    spoilt = observations.assign(data_point=observations.data_point.mask(parameter == numeric[0], 1.0))
    results = analysed(cli, spoilt[~(is_control & (parameter == numeric[1]))], tmp_path / "run")
    by_parameter = dict(list(results.groupby("parameter_stable_id")))
    assert "no_variation" in set(by_parameter[numeric[0]].status)
    assert set(by_parameter[numeric[1]].status) == {"no_controls"}
    assert by_parameter[numeric[0]].p_value.isna().all()
    spared = by_parameter[numeric[2]]
    assert spared.p_value.equals(table(run).p_value.loc[spared.index])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (mutants_of, "control"),
        (lambda rows: rows[rows.biological_sample_group == "control"], "mutant"),
        (
            lambda rows: rows.assign(
                date_of_experiment=rows.date_of_experiment.where(rows.zygosity == "wildtype")
            ),
            "date",
        ),
    ],
)
def test_an_input_with_nothing_to_compare_leaves_earlier_results_whole(
    cli, observations, run, tmp_path, spoil, message
):
    before = table(run)
    outcome = cli(
        "analyse", saved(spoil(observations), tmp_path / "bad.parquet"), "--out", run, "--overwrite"
    )
    assert outcome.exit_code == 2
    assert message in outcome.stderr
    pd.testing.assert_frame_equal(table(run), before)


def test_the_answer_comes_from_the_last_analysis_chosen(cli, observations, tmp_path):
    options = ("--analyses", "windowed,standard", "--alpha", "0.01", "--min-mice", "2")
    results = analysed(cli, observations, tmp_path / "run", *options).query("method == 'mixed_model'")
    assert results.p_value.notna().any()
    assert results.p_value.equals(results.windowed_p)
    assert results.significant.equals(results.filter(regex="^windowed_((fe)?male_)?p$").min(axis=1) < 0.01)
    assert set(pd.read_parquet(tmp_path / "run/call_changes").step) <= {"windowing"}


def test_one_mouse_per_sex_is_refused(cli, tmp_path):
    outcome = cli("analyse", "unread.csv", "--out", tmp_path, "--min-mice", "1")
    assert outcome.exit_code == 2
    assert "--min-mice" in outcome.stderr


def test_associations_are_the_calls_with_the_planted_direction(run):
    results, calls = table(run), table(run, "associations")
    assert calls.index.equals(results[results.significant].index)
    planted = calls.reset_index().merge(small_release()[1].query("true_effect != 0"))
    expected = np.where(planted.true_effect > 0, "increased", "decreased")
    assert len(planted) > 5
    assert list(planted.direction) == list(np.where(planted.method == "fisher", "abnormal", expected))


def test_call_changes_follow_the_impcs_rule(run):
    results = table(run).query("status == 'ok'")
    standard, windowed = (
        results.filter(regex=f"^{name}_((fe)?male_)?p$").min(axis=1) for name in ("standard", "windowed")
    )
    changes = table(run, "call_changes")
    steps = {
        "windowing": (standard, windowed.fillna(standard)),
        "calibration": (windowed.fillna(standard), results.p_value),
    }
    assert len(changes)
    for step, (before, after) in steps.items():
        for change, (low, high) in {"gained": (after, before), "lost": (before, after)}.items():
            listed = changes[(changes.step == step) & (changes.change == change)]
            assert set(listed.index) == set(results.index[(low < 1e-4) & (high >= 1e-4)])


def test_terms_are_added_to_a_finished_run(cli, observations, tmp_path):
    out = tmp_path / "run"
    analysed(cli, observations, out)
    terms = {
        "increased_mp_id": "MP:increased",
        "decreased_mp_id": "MP:decreased",
        "abnormal_mp_id": "MP:abnormal",
    }
    documents = [{"parameter_stable_id": name, **terms} for name in set(observations.parameter_stable_id)]
    (tmp_path / "pipeline.json").write_text(json.dumps({"response": {"docs": documents}}))
    succeed(
        cli,
        "analyse",
        tmp_path / "run.parquet",
        "--out",
        out,
        "--mp-terms",
        tmp_path / "pipeline.json",
        "--overwrite",
    )
    calls = table(out, "associations")
    assert list(calls.mp_term_id) == list("MP:" + calls.direction)
