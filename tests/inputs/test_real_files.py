"""Files exactly as their authors saved them."""

import numpy as np
import pandas as pd
import pytest

from tests.inputs.samples import ingested

MOUSE = ["is_control", "sex", "day", "value", "weight", "zygosity"]


def counts(result):
    return result.catalog[["n_controls", "n_mutants", "n_lines"]].drop_duplicates().to_numpy().tolist()


@pytest.mark.parametrize(
    ("study", "column", "parameter"),
    [("akt2", "BMC", "DXA_BONE_MINERAL_CONTENT"), ("sparc", "Fat Mass", "DXA_FAT_MASS")],
)
def test_phenstat_tables_give_the_mice_that_r_analysed(shared_data, study, column, parameter):
    wide = ingested(shared_data / f"as_saved/phenstat_wide_{study}.csv").mice
    long = ingested(shared_data / "observations/phenstat.parquet", parameter=(parameter,)).mice
    ours, theirs = wide[wide.parameter_name == column], long[long.metadata_group == study]
    pd.testing.assert_frame_equal(
        *(mice[MOUSE].sort_values(MOUSE, ignore_index=True) for mice in (ours, theirs))
    )
    assert ours.series_id.nunique() == 1
    assert set(ours.gene_symbol.dropna()) == {study.title()}
    assert wide.parameter_name.nunique() == {"akt2": 6, "sparc": 9}[study]
    assert set(wide[wide.is_body_weight].parameter_name) == {"Weight"}


def test_akt2_was_measured_on_weekdays_in_london(shared_data):
    result = ingested(shared_data / "as_saved/phenstat_wide_akt2.csv", time_zone="Europe/London")
    assert set(pd.to_datetime(result.series.day, unit="D").dt.day_of_week) == {0, 1, 2, 3, 4}
    assert set(result.catalog.n_days) == {122}


def test_3i_wild_types_are_controls_despite_their_gene_names(shared_data):
    result = ingested(shared_data / "as_saved/3i_wide_ear.csv")
    assert len(result.catalog) == 26
    assert result.catalog[["n_controls", "n_mutants", "n_lines"]].max().tolist() == [667, 2071, 538]
    assert result.series[result.series.is_control].gene_symbol.isna().all()
    assert set(result.rows.set_aside) == {"missing_value"}


def test_portal_export(shared_data):
    result = ingested(shared_data / "as_saved/portal_export_tox3.csv")
    assert counts(result) == [[254, 16, 1]]
    assert result.lines == {("BL2283", "heterozygote")}
    assert result.catalog.strain_accession_id.tolist() == ["MGI:2683688"]
    (day,) = result.series[result.series.mouse_id == "AAQD_348_001902"].day
    assert pd.Timestamp(day, unit="D") == pd.Timestamp("2013-04-18")


def test_solr_export(shared_data):
    result = ingested(shared_data / "as_saved/solr_export_arid3a.csv")
    assert counts(result) == [[397, 8, 1]]
    assert result.rows.set_aside == {"no_colony": 5}


def test_the_impcs_own_lists(shared_data):
    source, folder = shared_data / "observations/portal.parquet", shared_data / "as_saved"
    result = ingested(
        source, method_map=str(folder / "MethodMap.conf"), exception_list=str(folder / "ExceptionMap.list")
    )
    assert result.catalog.method.value_counts().to_dict() == {
        "reference_range": 6,
        "mixed_model": 6,
        "fisher": 1,
    }
    result.assert_same(ingested(source))


def test_bare_control_tables(shared_data):
    path = shared_data / "imputation/BC_controls.parquet"
    means = (
        pd.read_parquet(path)
        .drop_duplicates()
        .groupby(["biological_sample_id", "parameter_name"])
        .data_point.mean()
    )
    mice = ingested(path, for_analysis=False).mice.astype({"mouse_id": int})
    np.testing.assert_allclose(mice.sort_values(["mouse_id", "parameter_name"]).value, means)
