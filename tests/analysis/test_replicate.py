import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import kompute_dask as kd
from kompute_dask.stats.comparisons import plain_mice, real_lines
from kompute_dask.stats.replication import half_of, judge_z, recurs
from kompute_dask.storage.schemas.results import KEY
from tests.analysis.releases import saved, small_release, succeed


def mice(day, value=None, sex=None):
    day = np.asarray(day)
    value, sex = (0 * day if given is None else given for given in (value, sex))
    return plain_mice(day, sex, 1.0 * value, day * np.nan, 0 * day - 1)


def test_days_take_turns_and_litters_and_cages_stay_together():
    mutants = mice([1, 1, 2, 3, 4, *[2, 3, 4, 5, 6], *[7, 8], 9])
    litter, cage = np.full((2, 13), -1)
    litter[[0, 5, 6]], litter[[10, 11]], cage[[6, 8]] = 0, 1, 0
    lines = real_lines(mutants._replace(litter=litter, cage=cage), np.array([0, 5, 10, 12, 13]))
    assert half_of(lines).tolist() == [0, 0, 1, 0, 1, *[0, 0, 1, 0, 0], *[0, 0], 0]


def test_the_judge_is_the_mean_normal_score_of_each_day():
    controls = mice(np.arange(200), value=np.arange(200))
    line = real_lines(mice([0, 0, 199], value=np.array([9.5, 100, 160])), np.array([0, 3]))
    first, second, third = ndtri(np.array([10.5, 50.5, 11]) / 51)
    assert judge_z(controls, line, is_categorical=False) == pytest.approx(
        ((first + second) / 2 + third) / 2**0.5
    )


def test_drift_and_odd_days_do_not_make_a_null_line_recur():
    rng = np.random.default_rng(0)

    def tested(day):
        odd_day = rng.normal(size=len(day) // 4).repeat(4)
        return mice(day, np.sin(day / 400) * 5 + odd_day + rng.normal(size=len(day)), np.arange(len(day)) % 2)

    controls, start = tested(np.arange(3000).repeat(4)), rng.integers(0, 2990, 3000)
    halves = (
        real_lines(tested((start[:, None] + days).ravel().repeat(4)), 8 * np.arange(3001))
        for days in ([0, 2], [1, 3])
    )
    assert recurs(*(judge_z(controls, half, is_categorical=False) for half in halves)).mean() < 0.05


@pytest.fixture(scope="module")
def release():
    return small_release(n_genes=30, n_categorical=0, n_hearing=0, repeat_share=0.5, effect_share=0.25)


@pytest.fixture(scope="module")
def run(client, release, tmp_path_factory):
    out = tmp_path_factory.mktemp("replicate")
    kd.replicate(
        release[0],
        out=out,
        client=client,
        strongest=15,
        test={"blind": lambda mice: mice.value.iloc[-1] * 1e3 % 1},
    )
    return kd.open_run(out)


def test_a_half_is_analysed_as_a_line_of_those_days_would_be(release, run):
    observations, half = release[0], run.table("halves").query("half == 1 and standard_p > 0").iloc[0]
    series = observations[(observations[KEY[:4]] == half[KEY[:4]]).all(axis=1)]
    line = series[(series.colony_id == half.colony_id) & (series.zygosity == half.zygosity)]
    own = line[line.date_of_experiment.isin(sorted(set(line.date_of_experiment))[1::2])]
    result = kd.analyse(pd.concat([series.query("biological_sample_group == 'control'"), own])).query(
        "status == 'ok'"
    )
    columns = ["n_mutants", "p_value", "standard_p", "windowed_p"]
    np.testing.assert_allclose(result[columns].to_numpy(float)[0], half[columns].to_numpy(float), rtol=1e-4)


def test_the_table_counts_what_the_halves_hold(run):
    halves = run.table("halves").dropna(subset=["p_value", "standard_p", "windowed_p", "recurs"])
    rows = (
        run.table("replication")
        .query("between == 'halves' and rule == 'genotype'")
        .set_index(["analysis", "selection"])
    )
    assert set(rows.tests) == {len(halves)}
    for analysis, column in (("calibrated", "p_value"), ("standard", "standard_p")):
        for selection, chosen in (
            ("calls", halves[halves[column] < 1e-4]),
            ("strongest", halves.nsmallest(15, column)),
        ):
            assert list(rows.loc[(analysis, selection), ["findings", "recurred"]]) == [
                len(chosen),
                chosen.recurs.sum(),
            ]


@pytest.mark.parametrize("between", ["halves", "centres"])
def test_planted_effects_recur_and_a_blind_choice_does_not(run, between):
    rows = (
        run.table("replication")
        .query("between == @between and selection == 'strongest'")
        .set_index("analysis")
    )
    assert rows.rate["calibrated"] > 0.75
    assert rows.lower["blind"] <= rows.base_rate["blind"] <= rows.upper["blind"]
    assert rows.rate["blind"] < 0.5
    assert len(run.plot_replication(between).axes) == 2


def test_the_report_shows_both_designs(run):
    with open(kd.write_report(run), encoding="utf-8") as file:
        page = file.read()
    assert all(words in page for words in ("in the other half", "other centres (95%", "<td>blind</td>"))


def test_the_command_says_why_it_has_nothing_to_halve(cli, release, tmp_path):
    one_centre = release[0][release[0].phenotyping_center == release[0].phenotyping_center.iloc[0]]
    one_centre = one_centre[one_centre.parameter_name == "Assay 1 trait 1"]
    date = one_centre.groupby("colony_id", dropna=False).date_of_experiment.transform("min")
    printed = succeed(
        cli,
        "replicate",
        saved(one_centre.assign(date_of_experiment=date), tmp_path / "a.parquet"),
        "--out",
        tmp_path / "a",
    )
    assert "no half of a line could be tested" in printed.stdout
    refused = cli(
        "replicate",
        saved(one_centre.assign(date_of_experiment=date.min()), tmp_path / "b.parquet"),
        "--out",
        tmp_path / "b",
    )
    assert "two or more days" in refused.stderr


def test_in_blood_our_strongest_results_recur_most(client, shared_data):
    blood = pd.read_parquet(shared_data / "observations/blood.parquet")
    some = blood[blood.parameter_stable_id.isin(sorted(set(blood.parameter_stable_id))[::5])]
    rates = (
        kd.replicate(some, client=client, strongest=120)
        .query("selection == 'strongest'")
        .groupby("analysis")
        .rate.max()
    )
    assert rates["calibrated"] >= 1.15 * max(rates["windowed"], rates["standard"])
