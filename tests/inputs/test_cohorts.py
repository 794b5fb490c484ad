"""Ids that start again in each cohort, and what a mouse's repeated rows are said to be."""

import numpy as np
import pandas as pd
import pytest

from kompute_dask.errors import InputError
from tests.inputs.samples import as_long, ingested, study

DATES = ["2024-03-14", "2024-04-14", "2024-05-14"]


def rounds(**columns):
    """The same 24 ids three times, with these values in each round."""
    return pd.concat(
        study(24, seed, **{name: values[seed] for name, values in columns.items()}) for seed in range(3)
    ).reset_index(drop=True)


@pytest.mark.parametrize(("header", "values"), [("Batch", "ABC"), ("Cohort", [1, 2, 3]), ("DOB", DATES)])
def test_ids_that_start_again_in_each_cohort_are_other_mice(header, values):
    table = rounds(Age=[10, 12, 14], **{header: values})
    result = ingested(table)
    assert sorted(result.of("Glucose").value) == sorted(table.Glucose)
    assert "ids are reused" in result.warnings
    assert len(ingested(table, column=("cohort=",)).of("Glucose (mean)")) == 24


def test_a_batch_for_each_week_does_not_split_a_mouse():
    result = ingested(rounds(Week=[4, 6, 8], Batch="ABC", Date=DATES, Eye=["normal"] * 3))
    assert len(result.of("Glucose (mean)")) == len(result.of("Eye")) == 24
    assert not result.warnings


def test_ids_on_several_dates_have_two_readings():
    table = rounds(Date=DATES, Age=[10, 12, 14])
    with pytest.raises(InputError, match=r"again, with 'Age' as the time.*\n.*--column cohort=Date"):
        ingested(table)
    assert not ingested(table, column=("cohort=",)).warnings
    apart = ingested(table.assign(Date=pd.to_datetime(table.Date)), column=("cohort=Date",)).of("Glucose")
    assert (len(apart), apart.day.nunique()) == (72, 3)


def test_a_time_goes_before_an_age():
    table = rounds(Date=DATES, Age=[10, 12, 14]).merge(pd.DataFrame({"Time": [0, 30]}), how="cross")
    assert "time = 'Time'" in ingested(table, column="cohort=").reading


def test_a_category_that_changes_is_named():
    table = rounds(Time=[0, 15, 30])
    table["Eye"] = np.where((table.Genotype != "WT") & (table.Time == 30), "cloudy", "normal")
    said = ingested(table).warnings
    assert "'Eye' without mutants, so it is not tested" in said
    assert "keep one for each mouse" in said


def test_words_among_times_and_values_are_not_taken_for_missing():
    with pytest.raises(InputError, match=r"'baseline' is not a time.*such as 0"):
        ingested(rounds(Time=["baseline", "15", "30"]))
    with pytest.raises(InputError, match=r"'normal' is not a number.*column 'category'"):
        ingested(as_long(study(Eye="normal"), "Glucose", "Eye").astype(str))


def test_a_covariate_that_no_mutant_has_is_named():
    table = study()
    table["Diet"] = np.where(table.Genotype == "WT", np.resize(["chow", "HFD"], 48), None)
    assert "'Diet' is blank for every mutant" in ingested(table, covariates="Diet").warnings
