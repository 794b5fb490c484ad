"""The plan that --dry-run prints is kept by the run, and can be edited and given back."""

import tomllib

import numpy as np
import pytest

from kompute_dask.errors import InputError
from kompute_dask.storage.stored_run import open_stored_run
from tests.inputs.samples import Ingested, as_long, ingest_into, ingested, long_table, saved, study
from tests.inputs.test_designs import GRAMS, MOUSE, TIDY

TABLE = study(
    Weight=GRAMS, Cage=MOUSE // 3, Diet=np.where(MOUSE % 2, "chow", "HFD"), **{'Size, "mm"': GRAMS * 3}
)


def kept_plan(out):
    return open_stored_run(out).recorded("ingest", "notes")["read_plan"]


def test_a_dry_run_prints_the_plan_that_the_run_keeps(cli, tmp_path):
    printed = cli("analyse", path := saved(tmp_path, TABLE), "--out", tmp_path / "out", "--dry-run").stdout
    columns = tomllib.loads(printed)["columns"]
    assert list(columns) == list(TABLE.columns)
    assert columns["Diet"] == {"role": "ignore", "rule": "about the mouse or the test"}
    assert columns["Weight"]["role"] == ["weight", "measurement"]
    ingest_into(tmp_path / "out", path)
    assert kept_plan(tmp_path / "out") in printed
    ingested(path, read_plan=saved(tmp_path, printed, "plan.toml")).assert_same(ingested(path))


@pytest.mark.parametrize(
    ("sources", "options"),
    [
        (as_long(TABLE, "Glucose"), {"by": "Diet"}),
        (long_table(), {}),
        ([TABLE.drop(columns="Glucose"), TABLE[["Mouse", "Glucose"]]], {"covariates": "Diet"}),
        (TIDY.assign(Genotype="fl/fl", Cre=MOUSE % 2, T0=GRAMS, T15=GRAMS + MOUSE, T30=GRAMS / 2), {}),
        (TABLE, {"column": "weight=", "measurements": "Glucose"}),
    ],
)
def test_a_kept_plan_stands_for_the_options(tmp_path, sources, options):
    ingest_into(tmp_path, sources, **options)
    plan = saved(tmp_path, kept_plan(tmp_path), "plan.toml")
    ingested(sources, read_plan=plan).assert_same(Ingested.load(tmp_path))


def test_a_plan_overrides_single_columns_and_counts_by_its_content(tmp_path):
    plan = saved(
        tmp_path, '[columns]\nWeight = "measurement"\nDiet = { role = "by" }\nGlucose = "ignore"', "plan.toml"
    )
    ingest_into(out := tmp_path / "out", TABLE, read_plan=plan)
    result = Ingested.load(out)
    assert result.parameters == {
        f"{name} ({diet})" for name in ("Weight", 'Size, "mm"') for diet in ("chow", "HFD")
    }
    assert result.series.weight.isna().all()
    saved(tmp_path, '[columns]\nGlucose = "ignore"', "plan.toml")
    with pytest.raises(InputError, match="--overwrite"):
        ingest_into(out, TABLE, read_plan=plan)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Diet: by", "is not TOML"),
        ('Diet = "by"', r"no section \[columns\]"),
        ('[columns]\nDiet = "food"', "no role 'food'"),
        ('[columns]\nDeit = "by"', "Did you mean 'Diet'"),
        ('[columns]\nDiet = "batch"\nCage = "batch"', "'Diet' and 'Cage'"),
    ],
)
def test_bad_plans(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        ingested(TABLE, read_plan=saved(tmp_path, text, "plan.toml"))
