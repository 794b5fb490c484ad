import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kompute_dask as kd
from kompute_dask.errors import InputError
from kompute_dask.stats.time_courses.summaries import summarise
from kompute_dask.storage.schemas.series import read_curves
from kompute_dask.storage.store import Store
from tests.inputs.samples import as_long, ingest_into, ingested, saved, study

TIMES = np.array([0, 15, 30, 60, 120.0])
NAMES = {"Glucose (mean)", "Glucose (slope)", "Glucose (curvature)", *(f"Glucose (at {t:g})" for t in TIMES)}


def glucose(time):
    return 6 + time / 2 * np.exp(1 - time / 25)


def courses(header="Time"):
    table = study().merge(pd.DataFrame({header: TIMES}), how="cross")
    noise = np.random.default_rng(0).normal(0, 0.5, len(table))
    return table.assign(Glucose=(table.Glucose + glucose(table[header]) + noise).round(2))


def test_the_summaries_are_those_of_least_squares(tmp_path):
    table = courses()
    result = ingested(table)
    points = table.pivot(index="Time", columns="Mouse", values="Glucose")
    for degree, summary in enumerate(["mean", "slope", "curvature"]):
        np.testing.assert_allclose(
            result.of(f"Glucose ({summary})").value, np.polyfit(TIMES, points, degree)[0]
        )
    assert (result.rows.read, result.rows.used, result.warnings) == (240, 240, "")

    catalog = ingest_into(tmp_path, table.assign(Insulin=2 * table.Glucose, Weight=25.0))
    for entry in catalog:
        curves = read_curves(Store.at(tmp_path), entry)
        if entry.parameter_name == "Weight":
            assert (curves, entry.summary) == (None, None)
        else:
            factor = 2 if "Insulin" in entry.parameter_name else 1
            assert curves["value"].to_pylist() == (factor * table.Glucose).tolist()
            assert curves["time"].to_pylist() == table.Time.tolist()
    assert len(catalog) == 1 + 2 * len(NAMES)


@pytest.mark.parametrize(
    "form",
    [
        lambda table: as_long(table, "Glucose"),
        lambda table: table.rename(columns={"Time": "Minutes after injection"}),
        lambda table: table.assign(Time=[f"{time:.0f} min" for time in table.Time]),
        lambda table: as_long(table.assign(Time=[f"T{time:.0f}" for time in table.Time]), "Glucose"),
        lambda table: [part for _, part in table.groupby("Time")],
        lambda table: pd.concat([table, table[:7]]),
    ],
)
def test_any_form_gives_the_same_courses(form):
    table = courses().drop(index=[3, 9, 10])
    ingested(form(table.sample(frac=1, random_state=0))).assert_same(ingested(table))


def test_the_impcs_series(tmp_path):
    table = courses("discrete_point").rename(columns={"Glucose": "data_point"}).astype({"data_point": str})
    table = table.assign(observation_type="time_series", parameter_stable_id="IMPC_IPG_002_001")
    table.loc[7, "data_point"] = "lost"
    result = ingested(saved(tmp_path, table.assign(parameter_name="Glucose")), parameter="Glucose (slope)")
    assert result.parameters == NAMES
    assert result.catalog.parameter_stable_id[1] == "IMPC_IPG_002_001_slope"
    assert result.rows.set_aside == {"missing_value": 1}


def test_a_growth_curve_is_body_weight_from_its_first_day():
    table = courses("Week").rename(columns={"Glucose": "BW"})
    first_days = ingested(study()).series.day.tolist()
    result = ingested(table.assign(Date=pd.to_datetime(table.Date) + pd.to_timedelta(7 * table.Week, "D")))
    assert result.catalog.is_body_weight.tolist() == [True] * len(NAMES)
    assert result.of("BW (slope)").day.tolist() == first_days


def test_a_time_with_one_value_for_each_mouse_makes_no_course():
    times = np.resize([9, 10, 11, 14], 48)
    assert ingested(as_long(study(Time=times), "Glucose")).parameters == {"Glucose"}
    assert "Time (s)" in ingested(study(**{"Time (s)": times + study().Glucose})).parameters


@pytest.mark.parametrize("is_long", [False, True])
def test_repeats_are_averaged_only_if_they_are_replicates(is_long):
    def read(header, values):
        table = courses().assign(**{header: np.tile(values, 48)}).drop(columns="Time")
        return ingested(as_long(table, "Glucose") if is_long else table)

    assert read("Side", list("abcde")).parameters == {f"Glucose (Side {side})" for side in "abcde"}
    assert read("Replicate", list("abcde")).rows.set_aside == {"conflict_averaged": 192}
    with pytest.raises(InputError, match="--column time=Step"):
        read("Step", TIMES)


def test_times_in_two_units_and_courses_without_ids_are_refused():
    table = courses().assign(When=np.tile(["0 min", "15 min", "30 min", "1 h", "2 h"], 48))
    with pytest.raises(InputError, match="row 4, column 'When': '1 h' is not a time like the others"):
        ingested(table, column=("time=When",))
    with pytest.raises(InputError, match="to tie a mouse's points together"):
        ingested(table.drop(columns="Mouse"), column=("time=Time",))


def test_a_mouse_that_changes_sex_and_a_time_without_controls():
    table = courses()
    table.loc[6, "Sex"] = "M"
    table.loc[4, "Time"] = 600
    result = ingested(table)
    assert result.rows.set_aside == {"conflict": 5, "unmatched_time": 1}
    assert len(result.others["curves"]) == result.rows.used


def null_p_values(random, edit):
    """Of t-tests on the three summaries, for a study without any effect."""
    is_control, sex = np.arange(56) < 40, np.arange(56) % 2
    time = edit(random, np.tile(TIMES, (56, 1)), is_control)
    value = (
        glucose(time) * (1 + sex[:, None] / 5)
        + random.normal(size=(56, 1))
        + random.normal(0, 0.7, time.shape)
    )
    known = ~np.isnan(time)
    summaries, _ = summarise(np.nonzero(known)[0], time[known], value[known], is_control, sex)
    summaries -= np.array([np.nanmean(summaries[sex == own], axis=0) for own in (0, 1)])[sex]
    return stats.ttest_ind(summaries[is_control], summaries[~is_control], nan_policy="omit").pvalue


@pytest.mark.parametrize(
    "edit",
    [
        lambda _, time, is_control: np.where(~is_control[:, None] & (time == 30), np.nan, time),
        lambda _, time, is_control: np.where(~is_control[:, None] & (time == 0), np.nan, time),
        lambda random, time, is_control: time + random.uniform(-4, 4, time.shape) + 2 * ~is_control[:, None],
    ],
    ids=["mutants miss the peak", "mutants miss the start", "everyone's own times, the mutants' later"],
)
def test_gaps_and_other_times_make_no_difference(edit):
    random = np.random.default_rng(0)
    p_values = np.array([null_p_values(random, edit) for _ in range(40)])
    assert (p_values < 0.05).mean() < 0.12
    assert p_values.min() > 1e-4


def test_mice_with_fewer_points_have_no_wider_spread():
    random = np.random.default_rng(1)
    is_control = np.arange(2000) < 1000
    mouse, point = np.nonzero(is_control[:, None] | (np.arange(8) < 5))
    summaries, _ = summarise(mouse, point * 1.0, random.normal(size=len(mouse)), is_control, 0 * is_control)
    ratios = summaries[~is_control, :2].std(axis=0) / summaries[is_control, :2].std(axis=0)
    np.testing.assert_allclose(ratios, 1, atol=0.12)


def test_a_curve_that_differs_only_in_slope_is_called(cli, tmp_path):
    table = courses()
    table["Glucose"] += (table.Genotype != "WT") * (table.Time - TIMES.mean()) / 40
    outcome = cli("analyse", saved(tmp_path, table.drop(index=[4, 17, 61])), "--out", tmp_path / "out")
    assert outcome.exit_code == 0, outcome.output
    called = set(pd.read_parquet(tmp_path / "out/associations").parameter_name)
    assert called == {"Glucose (slope)", "Glucose (at 120)"}


def test_one_point_that_differs_is_named_and_pays_for_the_others():
    table = courses()
    table["Glucose"] += 4.0 * ((table.Genotype != "WT") & (table.Time == 0))
    results = kd.analyse(table, parameter="Glucose (at 0)").set_index("parameter_name")
    assert results.query("summary == 'point' and significant").index.tolist() == ["Glucose (at 0)"]
    alone = kd.analyse(table.query("Time == 0").drop(columns="Time"))
    assert results.p_value["Glucose (at 0)"] == pytest.approx(len(TIMES) * alone.p_value.item())


@pytest.mark.parametrize("lost", [0, 4])
def test_a_curves_height_does_not_leak_into_a_slope_that_lacks_an_end(lost):
    random, loading = np.random.default_rng(2), np.array([0.3, 2.2, 3, 2.5, 1])
    is_control, height = np.arange(1200) < 600, random.normal(size=(1200, 1))
    value = glucose(TIMES) + height * loading + random.normal(0, 0.5, (1200, 5))
    mouse, point = np.nonzero(is_control[:, None] | (np.arange(5) != lost))
    slopes = summarise(mouse, TIMES[point], value[mouse, point], is_control, 0 * is_control)[0][:, 1]
    of_controls, of_mutants = (
        np.corrcoef(slopes[own], height[own, 0])[0, 1] for own in (is_control, ~is_control)
    )
    assert abs(of_mutants) < abs(of_controls) + 0.15
