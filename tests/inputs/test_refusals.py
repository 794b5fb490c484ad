import pytest

from kompute_dask.errors import InputError
from kompute_dask.stages.ingest import planning
from tests.inputs.samples import Ingested, ingest_into, ingested, long_table, saved, wide_table

TABLE = long_table()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.drop(columns="sex"), "no column 'sex'.*--column sex=HEADER"),
        (TABLE.drop(columns="biological_sample_group"), "no column 'biological_sample_group'"),
        (TABLE.drop(columns=["data_point", "category"]), "no column 'data_point'"),
        (TABLE.drop(columns="data_point"), "row 2, column 'observation_type'.*no column 'data_point'"),
        (TABLE.drop(columns=["parameter_stable_id", "parameter_name"]), "no column 'parameter_stable_id'"),
        (TABLE.assign(Sex="F").rename(columns={"sex": "SEX"}), "are both named"),
        (TABLE[TABLE.biological_sample_group != "control"], "no controls.*'biological_sample_group'"),
        (
            TABLE.assign(date_of_experiment=TABLE.date_of_experiment.where(TABLE.gene_symbol.notna())),
            "no control has one",
        ),
        (TABLE.assign(observation_type="text"), "no row can be used.*144 text"),
        (TABLE.replace({"male": "mael"}), "row 5, column 'sex': 'mael' is not a sex"),
        (TABLE.replace({"control": "contrl"}), "row 2.*'contrl' is not a group"),
        (TABLE.assign(date_of_experiment="01/02/2024"), "row 2.*'01/02/2024' is ambiguous.*--date-order"),
        (TABLE[:0], "no rows"),
        (wide_table().drop(columns="Genotype"), "no column 'genotype'"),
        (wide_table().replace({5.25: "5.25 g"}), "row 4, column 'Fat Mass': '5.25 g' is not a number"),
        (
            wide_table().assign(Level=["ND"] * 20 + [1, 2, 3, 4]),
            "row 2, column 'Level': 'ND'.*--missing-values",
        ),
        (wide_table().assign(tail=1.0), "are both named"),
    ],
)
def test_bad_input_names_the_file_the_place_and_the_fix(tmp_path, table, message):
    with pytest.raises(InputError, match=rf"mice\.csv.*{message}"):
        ingested(saved(tmp_path, table))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": ("wieght=BW",)}, "no role 'wieght'"),
        ({"column": ("weight=Wieght",)}, "no column 'Wieght'.*Did you mean 'Weight'"),
        ({"measurements": ("Fat",)}, "no column 'Fat', which --measurements names"),
        ({"method_map": "nowhere.conf"}, r"nowhere\.conf: no such file"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(InputError, match=message):
        ingested(wide_table(), **options)


def test_a_series_past_the_limit(monkeypatch):
    monkeypatch.setattr(planning, "MAX_SERIES_ROWS", 23)
    with pytest.raises(InputError, match="IMPC_DXA_001_001 at North has 24 rows, and the limit is 23 rows"):
        ingested(TABLE)


def test_a_correlation_needs_no_dates_and_no_groups(tmp_path):
    bare = TABLE[["external_sample_id", "phenotyping_center", "parameter_name", "data_point", "sex"]].dropna()
    catalog = ingest_into(tmp_path, bare, for_analysis=False)
    assert [entry.n_controls for entry in catalog] == [24] * 4
    with pytest.raises(InputError, match="no column 'genotype'"):
        ingest_into(tmp_path, bare, overwrite=True)
    assert len(Ingested.load(tmp_path).series) == 96


def test_no_controls_leaves_earlier_results_whole(tmp_path):
    ingest_into(tmp_path, TABLE)
    with pytest.raises(InputError, match="no controls"):
        ingest_into(tmp_path, TABLE[TABLE.gene_symbol.notna()], overwrite=True)
    assert len(Ingested.load(tmp_path).series) == len(TABLE)


def test_an_output_inside_the_input_folder_is_not_read(tmp_path):
    saved(tmp_path, TABLE)
    for _ in range(2):
        ingest_into(tmp_path / "out", tmp_path)
    assert Ingested.load(tmp_path / "out").rows.read == len(TABLE)


def test_a_simulated_release_is_read_without_its_truth(tmp_path, cli):
    assert (
        cli("simulate", "--out", tmp_path, "--n-genes", 6, "--n-centres", 1, "--n-controls", 50).exit_code
        == 0
    )
    result = ingested(tmp_path)
    result.assert_same(ingested(tmp_path / "observations"))
    assert set(result.catalog.method) == {"mixed_model", "fisher", "reference_range"}
