"""What a lab's own table adds: litters, covariates, batches and body weight."""

import numpy as np
import pandas as pd
import pytest

from kompute_dask.errors import InputError
from tests.inputs.samples import as_long, ingested, long_table, saved, study

MOUSE = np.arange(48)
IS_MUTANT = MOUSE % 3 == 0
GRAMS = np.random.default_rng(1).normal(25, 2, 48).round(1)


@pytest.mark.parametrize("header", ["Litter", "litter no."])
def test_litters_of_controls_and_mutants(header):
    litters = [f"{'L' if number % 4 else 'l'}{number // 4}" for number in MOUSE]
    result = ingested(study(**{header: ["unknown", *litters[1:]]}))
    assert result.parameters == {"Glucose"}
    assert result.of("Glucose").litter.fillna("").tolist() == ["", *map(str.upper, litters[1:])]


def test_the_impcs_litter_id_is_used_only_when_asked_for():
    table = long_table().assign(litter_id="20120612")
    assert ingested(table).series.litter.isna().all()
    assert set(ingested(table, column=("litter=litter_id",)).series.litter) == {"20120612"}


@pytest.mark.parametrize("is_long", [False, True])
def test_covariates_in_the_order_of_the_option(tmp_path, is_long):
    diets = np.where(MOUSE % 2, "chow", "HFD").astype(object)
    diets[:3] = "hfd", "not recorded", None
    table = study(**{"Food, kind": diets, "Length": np.where(MOUSE == 1, np.nan, 9 + MOUSE / 4)})
    path = saved(tmp_path, as_long(table, "Glucose") if is_long else table, sep=";", decimal=",")
    result = ingested(path, covariates="length,Food, kind")
    assert result.parameters == {"Glucose"}
    found = [[None if pd.isna(cell) else cell for cell in row] for row in result.of("Glucose").covariates]
    assert found[:4] == [["9", "HFD"], [None, None], ["9.5", None], ["9.75", "chow"]]
    assert "'Length' (numbers), 'Food, kind' (categories)" in result.reading
    assert ingested(path).series.covariates.isna().all()


@pytest.mark.parametrize(
    ("covariate", "message"),
    [
        ("Deit", "no column 'Deit', which --covariates names. Did you mean 'Diet'"),
        ("Sex", "'Sex', which is the column for sex"),
        ("Age", "row 3, column 'Age': 'about 60' is not a number"),
    ],
)
def test_covariates_that_cannot_be_used(tmp_path, covariate, message):
    table = study(Diet="chow", Age=["50", "about 60", *(50 + MOUSE[2:])])
    with pytest.raises(InputError, match=message):
        ingested(saved(tmp_path, table), covariates=covariate)


@pytest.mark.parametrize("is_long", [False, True])
def test_a_condition_that_differs_sharply_is_adjusted_for(is_long):
    def read(is_treated, **options):
        table = study(Diet=np.where(is_treated, "HFD", "chow"))
        return ingested(as_long(table, "Glucose") if is_long else table, **options)

    confounded = IS_MUTANT ^ np.isin(MOUSE, [0, 1, 17, 29])
    unaided, stated = read(confounded), read(confounded, covariates="Diet")
    unaided.assert_same(stated)
    assert ("'Diet' differs sharply" in unaided.warnings, stated.warnings) == (True, "")
    for result in (read(MOUSE % 2), read(confounded, column="ignore=Diet")):
        assert result.series.covariates.isna().all()
        assert "differs sharply" not in result.warnings


def test_batches_are_numbered_in_natural_order():
    table = study(Batch=np.array(["B10", "B2", "b2", "B1", "B2", None])[MOUSE % 6]).drop(columns="Date")
    result = ingested(table)
    result.assert_same(ingested(table[::-1]))
    days = result.series.fillna({"batch": ""}).groupby("batch").day.agg(set).to_dict()
    assert days == {"B1": {0}, "B2": {1}, "B10": {2}, "": {3}}
    entry = result.catalog.iloc[0]
    assert (entry.time_axis, entry.n_controls, entry.n_mutants, entry.n_days) == ("batches", 32, 16, 4)
    assert "no window and no drift" in result.reading


@pytest.mark.parametrize(
    ("change", "axis"),
    [
        (lambda table: table.rename(columns={"Date": "Batch"}), "dates"),
        (lambda table: table.rename(columns={"Date": "Scanned on"}).assign(DOB="2023-12-01"), "dates"),
        (lambda table: table.assign(Batch=45355 + 7 * (MOUSE // 12)).drop(columns="Date"), "dates"),
        (lambda table: table.assign(Batch=MOUSE % 2), "dates"),
        (lambda table: table.assign(Batch=MOUSE // 12).drop(columns="Date"), "batches"),
        (lambda table: table.assign(Batch=MOUSE // 12, Date=None), "batches"),
        (lambda table: table.assign(Date=None), "none"),
        (lambda table: table.rename(columns={"Date": "Born"}), "none"),
    ],
)
def test_the_cells_say_whether_there_are_dates(change, axis):
    result, dated = ingested(change(study())), ingested(study()).series.day
    assert result.catalog.time_axis.tolist() == [axis]
    expected = {"dates": dated, "batches": MOUSE // 12, "none": 0 * MOUSE}[axis]
    assert result.series.day.tolist() == expected.tolist()
    assert result.series.batch.notna().all() == (axis == "batches")


def test_two_columns_of_dates_need_a_choice():
    table = study(Bled="2024-01-01").rename(columns={"Date": "Scanned"})
    with pytest.raises(InputError, match=r"'Scanned' and 'Bled'.*\n.*--column date=Scanned"):
        ingested(table)


@pytest.mark.parametrize(
    "header", ["Weight", "Weight Value", "BodyMass (g)", "Wt", "Terminal weight", "Gewicht"]
)
def test_body_weight_is_adjusted_for_and_tested(header):
    others = {"Heart weight": GRAMS * 5, "Birth weight": GRAMS / 20, "Lean mass": GRAMS - 5}
    result = ingested(study(**{header: GRAMS}, **others))
    assert result.parameters == {"Glucose", header, *others}
    assert result.catalog[result.catalog.is_body_weight].parameter_name.tolist() == [header]
    assert result.of("Glucose").weight.tolist() == result.of(header).value.tolist() == GRAMS.tolist()


def test_a_stated_weight_and_two_possible_ones():
    stated = ingested(study(Size=GRAMS), column=("weight=Size",))
    assert stated.of("Size").is_body_weight.all()
    with pytest.raises(InputError, match="--column 'weight=Weight week 12'"):
        ingested(study(**{"Weight week 8": GRAMS, "Weight week 12": GRAMS + 3}))


def test_a_long_tables_weights_are_a_parameter_but_no_rows():
    table = as_long(study(Weight=GRAMS, Insulin=1 + MOUSE / 7, Procedure="Blood"), "Glucose", "Insulin")
    later = table.Parameter == "Insulin"
    table.loc[later, ["Date", "Weight"]] = "2024-06-01", 40
    result = ingested(table)
    result.assert_same(ingested([table[later], table[~later][::-1]]))
    weights = result.of("Body weight")
    assert (weights.value.tolist(), set(weights.procedure_name)) == (GRAMS.tolist(), {"Body weight"})
    assert weights.is_body_weight.all()
    assert (result.rows.read, result.rows.used, result.warnings) == (96, 96, "")

    own = ingested(table.replace({"Insulin": "Body Weight (g)"}))
    assert own.catalog.set_index("parameter_name").is_body_weight.to_dict() == {
        "Body Weight (g)": True,
        "Glucose": False,
    }
    assert not ingested(long_table()).catalog.is_body_weight.any()
