"""What becomes of each row."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kompute_dask.errors import InputError
from kompute_dask.readers.observations.schema import SET_ASIDE_REASONS
from kompute_dask.storage.schemas.series import FILE_ORDER, file_order_path, read_each_series, read_series
from kompute_dask.storage.store import Store
from tests.inputs.samples import ingest_into, ingested, long_table, saved, wide_table

CONTROL, CATEGORY, MUTANT = 0, 2, 12


def with_copy(table, row, **changes):
    return pd.concat([table, table.iloc[[row]].assign(**changes)], ignore_index=True)


def test_every_series_holds_its_own_rows(tmp_path):
    table = long_table()
    catalog = ingest_into(tmp_path, table)
    assert len(catalog) == 6
    for entry, rows in zip(catalog, read_each_series(Store.at(tmp_path), catalog), strict=True):
        own = table[table.phenotyping_center == entry.phenotyping_center]
        own = own[own.parameter_stable_id == entry.parameter_stable_id]
        assert rows["mouse_id"].to_pylist() == own.external_sample_id.tolist()
        assert (
            rows["day"].to_pylist() == own.date_of_experiment.to_numpy("datetime64[D]").astype(int).tolist()
        )
        assert rows["sex"].to_pylist() == (own.sex == "male").tolist()
        np.testing.assert_array_equal(rows["value"], own.data_point)
        np.testing.assert_array_equal(rows["weight"], own.weight)
        assert (entry.n_controls, entry.n_mutants, entry.n_lines, entry.n_days) == (12, 12, 2, 24)
        assert entry.method == ("fisher" if "EYE" in entry.parameter_stable_id else "mixed_model")


@pytest.mark.parametrize(
    ("reason", "row", "changes"),
    [
        ("no_time", CONTROL, {"observation_type": "time_series"}),
        (
            "no_mouse_id",
            CONTROL,
            {"observation_type": "time_series", "discrete_point": 1, "external_sample_id": None},
        ),
        ("mixed_types", CONTROL, {"observation_type": "time_series", "discrete_point": 1}),
        ("text", CONTROL, {"observation_type": "text", "data_point": "any words"}),
        ("image", CONTROL, {"observation_type": "image_record", "date_of_experiment": "never"}),
        ("ontological", CONTROL, {"observation_type": "ontological"}),
        ("no_parameter", CONTROL, {"parameter_stable_id": None, "parameter_name": None}),
        ("unknown_sex", CONTROL, {"sex": "no data"}),
        ("unknown_group", CONTROL, {"biological_sample_group": None}),
        ("missing_value", CONTROL, {"data_point": np.inf}),
        ("missing_category", CATEGORY, {"category": "imageOnly"}),
        ("no_colony", MUTANT, {"colony_id": "NA"}),
        ("no_date", MUTANT, {"date_of_experiment": None}),
        ("mixed_types", CONTROL, {"observation_type": "categorical", "category": "High"}),
        ("duplicate", MUTANT, {}),
    ],
)
def test_a_row_is_set_aside_under_its_reason(tmp_path, reason, row, changes):
    table = long_table()
    result = ingested(saved(tmp_path, with_copy(table, row, **changes)))
    assert reason in SET_ASIDE_REASONS
    assert (result.rows.read, result.rows.set_aside) == (len(table) + 1, {reason: 1})
    assert len(result.series) == result.rows.used == len(table)
    assert result.conflicts.empty


def test_the_manual_lists_every_reason():
    page = (Path(__file__).parents[2] / "docs/inputs.md").read_text()
    assert "\n".join(f"| `{reason}` | {meaning} |" for reason, meaning in SET_ASIDE_REASONS.items()) in page


def test_text_that_looks_missing_stays_text(tmp_path):
    table = long_table()
    both = pd.concat([table.assign(life_stage_name="NA"), table.assign(life_stage_name="Late adult")])
    mice = ingested(saved(tmp_path, both)).mice
    assert mice.groupby("life_stage_name").size().to_dict() == {"Late adult": 144, "NA": 144}
    assert "Nan" in set(mice.gene_symbol)
    assert "None" in set(mice.category)
    assert "001" in set(mice.mouse_id)


def test_conflicting_values_are_averaged_in_any_order(tmp_path):
    table = long_table()
    original = table.data_point[CONTROL]
    table = with_copy(with_copy(table, CONTROL), CONTROL, data_point=99.0, date_of_experiment="2020-03-03")
    forwards, backwards = ingested(table), ingested(table[::-1])
    forwards.assert_same(backwards)
    assert forwards.rows.set_aside == {"duplicate": 1, "conflict_averaged": 1}
    assert forwards.series.value[0] == pytest.approx((original + 99) / 2)
    assert forwards.conflicts[["mouse_id", "value", "resolution"]].to_numpy().tolist() == [
        ["000", original, "averaged"],
        ["000", 99, "averaged"],
    ]
    for name, rows, first in (("forwards", table, original), ("backwards", table[::-1], 99)):
        entry = next(iter(ingest_into(tmp_path / name, rows)))
        assert (
            FILE_ORDER.read(Store.at(tmp_path / name), file_order_path(entry.path))["first_value"][0].as_py()
            == first
        )


@pytest.mark.parametrize(
    ("row", "changes"),
    [
        (CONTROL, {"sex": "male"}),
        (CATEGORY, {"category": "Present"}),
        (MUTANT, {"zygosity": "heterozygote"}),
        (MUTANT, {"biological_sample_group": "control"}),
    ],
)
def test_a_mouse_of_two_minds_is_set_aside(row, changes):
    result = ingested(with_copy(long_table(), row, **changes))
    assert result.rows.set_aside == {"conflict": 2}
    assert result.conflicts.resolution.tolist() == ["set_aside"] * 2


def test_ids_shared_by_the_sexes_are_refused_with_a_fix_that_works():
    females = long_table().assign(sex="female")
    both = pd.concat([females, females.assign(sex="male")])
    with pytest.raises(InputError, match="--column external_sample_id="):
        ingested(both)
    assert "conflict" not in ingested(both, column=["external_sample_id="]).rows.set_aside


def test_a_mouse_may_be_in_several_metadata_groups():
    result = ingested(with_copy(long_table(), CONTROL, metadata_group="b2", data_point=1.0))
    assert (len(result.catalog), result.rows.set_aside) == (7, {})


def test_mice_without_ids_are_never_duplicates():
    table = with_copy(long_table(), CONTROL).drop(columns="external_sample_id")
    result = ingested(table)
    assert result.rows.set_aside == {}
    result.assert_same(ingested(table.sample(frac=1, random_state=0)))


def test_names_that_ride_along_are_settled():
    table = long_table()
    untidy = table.copy()
    untidy.loc[MUTANT, "gene_symbol"] = "OldName"
    untidy.loc[MUTANT + 1, ["gene_symbol", "parameter_name"]] = None
    untidy.loc[MUTANT + 3, ["colony_id", "phenotyping_center"]] = ["NORTH-ABC1", " north."]
    untidy.loc[CATEGORY, "category"] = "none"
    untidy.loc[CONTROL, ["gene_symbol", "zygosity", "colony_id"]] = ["Abc1", "homozygote", "unknown"]
    ingested(untidy).assert_same(ingested(table))
    assert ingested(untidy, gene=("OldName",)).catalog.n_mutants.sum() == 18


def test_undated_controls_come_last(tmp_path):
    table = long_table()
    table.loc[CONTROL, "date_of_experiment"] = None
    entry = next(iter(ingest_into(tmp_path, table)))
    assert (entry.n_controls, entry.n_undated_controls) == (11, 1)
    assert read_series(Store.at(tmp_path), entry).to_pylist()[-1]["day"] is None


@pytest.mark.parametrize(
    ("selection", "n_series", "n_used"),
    [
        ({"centre": ("south",)}, 3, 72),
        ({"procedure": ("IMPC_DXA",)}, 4, 96),
        ({"procedure": ("IMPC_EYE_001",)}, 2, 48),
        ({"parameter": ("dxa 2", "IMPC_EYE_001_001"), "centre": ("North",)}, 2, 48),
        ({"gene": ("NAN",)}, 6, 108),
    ],
)
def test_selection(selection, n_series, n_used):
    result = ingested(long_table(), **selection)
    assert (len(result.catalog), len(result.series)) == (n_series, n_used)
    assert set(result.catalog.n_controls) == {12}
    assert result.rows.set_aside == {"not_selected": 144 - n_used}


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"centre": ("North", "Suoth")}, "--centre 'Suoth' matches nothing.*Did you mean 'South'"),
        ({"gene": ("Abc2",)}, "--gene 'Abc2'.*Did you mean 'Abc1'"),
        ({"procedure": ("zzz",)}, "--procedure 'zzz'.*Choose from 'IMPC_DXA'"),
    ],
)
def test_a_selection_that_matches_nothing(selection, message):
    with pytest.raises(InputError, match=message):
        ingested(long_table(), **selection)


def test_method_map_and_exception_list(tmp_path):
    table = long_table(centres=["North"]).replace({"IMPC_DXA_002_001": "IMPC_ABR_004_001"})
    assert ingested(table).catalog.method.tolist() == ["reference_range", "mixed_model", "fisher"]
    method_map = saved(tmp_path, "IMPC_DXA_001_001:RR\r\nIMPC_EYE_001_001 : rr\r\nThe_end:0\r\n", "map.conf")
    mapped = ingested(table, method_map=str(method_map))
    assert mapped.catalog.method.tolist() == ["mixed_model", "reference_range", "fisher"]
    exceptions = saved(
        tmp_path, "\ufeffIMPC_DXA\nIMPC_EYE_001\na_marker\nimpc_abr_004_001 \n", "exceptions.list"
    )
    result = ingested(table, exception_list=str(exceptions))
    assert result.catalog.parameter_stable_id.tolist() == ["IMPC_DXA_001_001"]
    assert result.rows.set_aside == {"exception_list": 48}
    with pytest.raises(InputError, match=r"exceptions\.list, line 1: 'IMPC_DXA' is not a parameter and its"):
        ingested(table, method_map=str(exceptions))


def test_a_wide_table():
    result = ingested(wide_table())
    assert result.catalog[["parameter_name", "method"]].to_numpy().tolist() == [
        ["Fat Mass", "mixed_model"],
        ["Tail", "fisher"],
        ["Weight", "mixed_model"],
    ]
    assert result.lines == {("Abc1", "homozygote"), ("Abc1", "heterozygote")}
    fat = result.series[result.series.series_id == 0]
    assert (fat.value - fat.weight == 3.25 - 20.5).all()
    assert fat.is_control.sum() == 12


@pytest.mark.parametrize("header", ["Genotype", "Group", "Zygosity"])
def test_genotypes_without_a_gene_name(header):
    table = wide_table(["WT", "WT", "Hom", "Het"]).rename(columns={"Genotype": header}).assign(Gene="Abc1")
    ingested(table).assert_same(ingested(wide_table()))


def test_a_wide_table_split_into_controls_and_mutants():
    table = wide_table().drop(columns="Mouse")
    table["Tail"] = np.where(table.Genotype == "WT", "Normal", "Kinked")
    ingested([part for _, part in table.groupby("Tail")]).assert_same(ingested(table[table.columns[::-1]]))


def test_naming_the_controls_and_the_columns():
    table = wide_table(["fl/fl", "fl/fl Cre"]).rename(columns={"Assay Date": "Day of scan"})
    options = {"column": ("date=Day of scan", "weight="), "measurements": ("weight",)}
    with pytest.raises(InputError, match=r"'fl/fl', 'fl/fl Cre'.*no controls.*\n.*--control-genotype"):
        ingested(table, **options)
    result = ingested(table, control_genotype=("FL/FL",), **options)
    assert result.catalog[["parameter_name", "n_controls", "n_mutants"]].to_numpy().tolist() == [
        ["Weight", 12, 12]
    ]
    assert result.series.weight.isna().all()


def test_two_genotypes_in_one_colony_are_not_pooled():
    table = wide_table(["WT", "Abc1/Abc1", "Xyz2/Xyz2"]).assign(Colony="clone 1")
    with pytest.raises(InputError, match=r"row 5.*'Xyz2/Xyz2' is in colony 'clone 1'.*--column colony_id="):
        ingested(table)
    assert ingested(table, column=("colony_id=",)).lines == {("Abc1", "homozygote"), ("Xyz2", "homozygote")}
