"""A lab's own small study, from its table to the results."""

import tempfile

import numpy as np
import pandas as pd
import pytest

import kompute_dask as kd


def study(seed=0, mice=24, **effects):
    rng = np.random.default_rng(seed)
    number = np.arange(2 * mice)
    is_mutant = number >= mice
    table = pd.DataFrame(
        {
            "Mouse": [f"M{n}" for n in number],
            "Sex": np.where(number % 2, "M", "F"),
            "Genotype": np.where(is_mutant, "Abc1-/-", "WT"),
            "Date": np.datetime64("2024-03-04") + 7 * (number // 2 % 4),
        }
    )
    return table.assign(
        **{name: rng.normal(20, 1, 2 * mice) + by * is_mutant for name, by in effects.items()}
    )


def analysed(table, **settings):
    return kd.analyse(table, **settings).set_index("parameter_name")


def test_on_one_day_a_larger_shift_has_a_smaller_p_value():
    found = analysed(study(mice=14, Small=2, Large=10).assign(Date="2024-03-04"))
    assert found.p_value.Large < min(1e-4, found.p_value.Small)
    assert (found.direction.Large, found.flag_one_day.Large) == ("increased", True)


def test_a_covariate_is_adjusted_for_and_named():
    table = study(Glucose=0)
    is_fat = np.arange(48) % 24 < np.where(table.Genotype == "WT", 6, 18)
    table = table.assign(Diet=np.where(is_fat, "HFD", "chow"), Glucose=table.Glucose + 5 * is_fat)
    assert analysed(table, column="ignore=Diet").p_value.Glucose < 0.05
    row = analysed(table, covariates=["Diet"]).loc["Glucose"]
    assert (row.covariates, row.p_value > 0.05, row.lower < 0 < row.upper) == ("Diet", True, True)


def test_a_covariate_that_follows_the_genotype_gets_a_status():
    table = study(Glucose=3).assign(Coat=np.resize(["black"] * 5 + ["white"], 48))
    table["Operator"] = np.where(table.Genotype == "WT", "A", np.resize(["B", "C", "C"], 48))
    found = analysed(table, covariates=["Operator"], measurements=["Glucose", "Coat"])
    assert dict(found.status) == {"Coat": "confounded", "Glucose": "confounded"}
    assert found.p_value.isna().all()


@pytest.mark.parametrize("has_batches", [True, False])
def test_a_study_without_dates_has_no_window(has_batches):
    table = study(Glucose=3).drop(columns="Date")
    row = analysed(table.assign(Batch=np.resize(["B1", "B2", "B3"], 48)) if has_batches else table).loc[
        "Glucose"
    ]
    assert (row.significant, row.standard_p < 1e-4, np.isnan(row.windowed_p), np.isnan(row.window_l)) == (
        True,
    ) * 4


def test_a_line_of_two_and_two_mice_is_tested():
    row = analysed(study(Glucose=1)[:28]).loc["Glucose"]
    assert (row.status, row.n_mutants, row.standard_status) == ("ok", 4, "too_few_mutants")


def test_mutants_whose_sex_has_no_control_are_counted():
    row = analysed(study(Glucose=1).query("Sex == 'F' or Genotype != 'WT'")).loc["Glucose"]
    assert (row.n_mutants, row.n_mutants_left_out) == (12, 12)


def test_a_design_is_planned_on_controls_alone():
    controls = study(mice=400, Glucose=0)[:400].assign(
        Date=np.datetime64("2024-01-01") + 7 * (np.arange(400) // 8)
    )

    def planned(mice, days, effect):
        with tempfile.TemporaryDirectory() as out:
            kd.resample(
                controls, line_mice=mice, line_days=days, effect=effect, analyses=["calibrated"], out=out
            )
            lines = kd.open_run(out).table("resamples")
        assert (len(lines), set(lines.n_mutants), set(lines.n_mutant_days)) == (1000, {mice}, {days})
        return (lines.p_value < 1e-3).mean()

    assert planned(14, 5, 0) < 0.005
    assert planned(6, 3, 1.5) + 0.2 < planned(14, 5, 1.5) > planned(14, 1, 1.5) + 0.1
    with pytest.raises(kd.InputError, match="both --line-mice and --line-days"):
        kd.resample(controls, line_mice=8)
