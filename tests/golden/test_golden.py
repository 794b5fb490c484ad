"""Today's numbers against the stored ones, and against R's nlme."""

import shutil

import numpy as np
import pandas as pd
import pytest

from kompute_dask.stages import registry
from tests.golden import store


@pytest.fixture(scope="module")
def outputs(client, tmp_path_factory):
    return store.stage_outputs(tmp_path_factory.mktemp("golden"), client=client)


def test_every_stage_that_computes_has_golden_results(outputs):
    assert outputs.keys() == store.stored_revisions().keys() == registry.STAGES.keys() - {"fetch", "report"}


@pytest.mark.parametrize("stage", store.stored_revisions())
def test_numbers_change_only_with_a_revision(outputs, stage):
    tables, revisions = outputs[stage]
    assert revisions == store.stored_revisions()[stage], "run python -m tests.golden.store"
    assert store.differences(tables, store.stored_tables(stage)) == [], f"raise the revision of {stage}"


def test_a_moved_number_is_not_stored_under_the_same_revision(outputs, monkeypatch, tmp_path):
    monkeypatch.setattr(store, "DATA", shutil.copytree(store.DATA, tmp_path / "data"))
    monkeypatch.setattr(store, "REVISIONS", store.DATA / store.REVISIONS.name)
    tables, revisions = outputs["analyse"]
    moved = tables["results"].copy()
    moved.loc[moved.p_value.idxmax(), "p_value"] *= 0.999
    with pytest.raises(SystemExit, match="raise its revision"):
        store.store({"analyse": (tables | {"results": moved}, revisions)})


@pytest.fixture(scope="module")
def beside_nlme(client):
    theirs = pd.read_csv(store.NLME, dtype={"metadata_group": str})
    key = list(theirs.columns[:4])
    return theirs.merge(store.long_series_results(client=client), "left", key, suffixes=("_r", ""))


@pytest.mark.parametrize("analysis", ["standard", "windowed"])
def test_the_impcs_analyses_are_nlmes(beside_nlme, analysis):
    assert len(beside_nlme) >= 30
    for figure in ("estimate", "se", "df"):
        name = f"{analysis}_{figure}"
        np.testing.assert_allclose(beside_nlme[name], beside_nlme[f"{name}_r"], rtol=2e-3, err_msg=name)


def test_the_windows_are_those_that_a_search_with_nlme_finds(beside_nlme):
    np.testing.assert_allclose(beside_nlme[["window_l", "window_k"]], beside_nlme[["l", "k"]], rtol=1e-6)
