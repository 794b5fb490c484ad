"""Which columns are tested, and which words are no category."""

import numpy as np
import pandas as pd
import pytest

from kompute_dask.errors import InputError
from kompute_dask.readers.tables import base
from tests.inputs.samples import as_long, ingest_into, ingested, long_table, saved, study

MOUSE = np.arange(48)
IS_MUTANT, DAY, CAGE = MOUSE % 3 == 0, MOUSE // 12, MOUSE // 3
RANDOM = np.random.default_rng(5)
NUMBERS, COIN = RANDOM.normal(0, 1, 48).round(2), RANDOM.random(48) < 0.5


NOT_SCORED = [
    *("no data for both eyes", "No data left eye", "absent right eye", "Not scored", "unscored", "N.D."),
    *("not examined", "Unable to score", "cannot be assessed", "unknown", "?", "-", "–", ".", "n/a", "#REF!"),
]


@pytest.mark.parametrize("is_long", [False, True])
def test_words_for_not_scored(is_long):
    eyes = {
        f"Eye {at}": np.where(IS_MUTANT & (MOUSE > 20), word, "normal") for at, word in enumerate(NOT_SCORED)
    }
    table = study(**eyes).drop(columns="Glucose")
    result = ingested(as_long(table, *eyes).rename(columns={"Value": "Category"}) if is_long else table)
    assert (result.parameters, set(result.series.category)) == (set(eyes), {"normal"})
    assert result.rows.set_aside == {"missing_category": 9 * len(eyes)}


@pytest.mark.parametrize(
    ("labels", "kept"),
    [
        (["+", "-", "++"], ["+", "-", "++"]),
        (["None", "not observed", "absent both eyes"], ["None", "not observed", "absent both eyes"]),
        (["normal", "no data left eye, right eye abnormal"], ["normal", "right eye abnormal"]),
    ],
)
def test_words_that_are_findings(labels, kept):
    result = ingested(study(Staining=RANDOM.permutation(np.resize(labels, 48))))
    assert (set(result.of("Staining").category), result.rows.set_aside) == (set(kept), {})


def test_not_done_among_numbers():
    result = ingested(study(Level=["not done", "Not measured", *NUMBERS[2:]]))
    assert result.rows.set_aside == {"missing_value": 2}


DESCRIPTIONS = {
    "Wer": np.array(["Ana", "Bo", "Ana", "Cy"])[DAY],
    "Fed": np.where(DAY % 2, "yes", "no"),
    "Shelf": np.where(CAGE % 3 % 2, "top", "bottom"),
    "Bled by": np.where(COIN, "Ana", "Bo"),
    "Anesthetic used": np.where(COIN, "isoflurane", "ketamine"),
    "Bench": np.where(COIN, "Station A", "Station B"),
    "Responsible": np.where(IS_MUTANT, "Ana", "Bo"),
    "Ambient": np.array([21.5, 22.1, 20.9, 23.0])[DAY],
    "Seq": RANDOM.permutation(48) + 1,
    "Age at test (days)": RANDOM.integers(60, 90, 48),
    "Geboren": [f"{day + 1:02d}.11.2023" for day in MOUSE % 28],
    "birthdate": 45000 + RANDOM.integers(0, 99, 48),
    "Weaned": [f"{day + 1} Dec 2023" for day in MOUSE % 3],
    "Equipment Model": np.where(COIN, "X1", "Piximus"),
    "Started": np.where(COIN, "9:30", "14:00"),
    "Wem": np.where(COIN, "J. Smith", "A. Brown"),
    "Tube No": RANDOM.integers(0, 999, 48),
    "Notes": np.where(COIN, "abnormal gait", "fine"),
}
MEASUREMENTS = {
    "Radial strain": RANDOM.integers(20, 60, 48),
    "Strain": NUMBERS - 20,
    "Birth length": NUMBERS + 30,
    "Age at first seizure": RANDOM.integers(20, 60, 48),
    "Day of eye opening": RANDOM.integers(12, 16, 48),
    "Entries to arena": RANDOM.integers(0, 6, 48),
    "Rears in cage": RANDOM.integers(0, 30, 48),
    "Expression of gene": NUMBERS + 5,
    "Time in centre": NUMBERS + 5,
    "Digits": np.where(IS_MUTANT, 6, 5),
    "Ear": np.where(IS_MUTANT, "abnormal", "normal"),
    "Coat": np.where(IS_MUTANT, "ruffled", "sleek"),
    "Hydrocephalus": np.where(IS_MUTANT, "yes", "no"),
    "Lens": np.where(DAY == 2, "abnormal", "normal"),
    "Response to treatment": np.where(COIN, "yes", "no"),
    "Lesion": np.where(COIN, "Grade 1", "Grade 2"),
}


def test_descriptions_are_told_from_measurements(tmp_path):
    result = ingested(saved(tmp_path, study(**DESCRIPTIONS, **MEASUREMENTS, Cage=CAGE)))
    assert result.parameters == {"Glucose", *MEASUREMENTS}
    assert "'Geboren', 'birthdate', 'Weaned' (dates)" in result.reading


def test_names_with_commas_in_options():
    table = study(**{"Cholesterol, total": NUMBERS, "Mass, g": NUMBERS + 25, "Cholesterol": NUMBERS})
    table = table.replace({"WT": "fl/fl, no Cre"})
    options = {"control_genotype": "fl/fl, no Cre", "column": "weight=Mass, g"}
    for option in ("parameter", "measurements"):
        result = ingested(table, **{option: "Glucose,cholesterol, total"}, **options)
        assert result.parameters == {"Glucose", "Cholesterol, total"}
        assert (result.catalog.n_controls.tolist(), result.series.weight.isna().any()) == ([32, 32], False)
    codes = ingested(study(Level=["-9,9", "9", *(MOUSE[2:] % 7)]).astype(str), missing_values='"-9,9"')
    assert codes.rows.set_aside == {"missing_value": 1}


def test_a_pivoted_download():
    long = long_table().query("observation_type == 'unidimensional'").drop(columns="parameter_name")
    values = long.pivot(index=["phenotyping_center", "external_sample_id"], columns="parameter_stable_id")
    first = long.drop_duplicates(["phenotyping_center", "external_sample_id"]).drop(columns="data_point")
    pivoted = first.join(values.data_point, on=values.index.names).assign(age_in_days=np.arange(48) // 5)
    result = ingested(pivoted)
    assert result.parameters == {"IMPC_DXA_001_001", "IMPC_DXA_002_001", "weight"}
    assert result.mice.query("not is_body_weight").value.tolist() == ingested(long).series.value.tolist()
    with pytest.raises(InputError, match="no column 'data_point'"):
        ingested(long.rename(columns={"data_point": "Result"}).assign(Dilution=np.arange(96) % 5))


def test_thousands_of_columns_cost_no_search_each(tmp_path, monkeypatch):
    keys, name_key = [], base.name_key
    monkeypatch.setattr(base, "name_key", lambda name: keys.append(name) or name_key(name))
    values = pd.DataFrame(RANDOM.normal(size=(48, 300)).round(3)).add_prefix("p")
    assert len(ingested(saved(tmp_path, study().join(values))).catalog) == 301
    assert len(keys) < 3 * 300


def test_how_it_was_read_is_said_in_a_few_lines_each_time(tmp_path, caplog):
    path = saved(tmp_path, study(Operator=np.where(IS_MUTANT, "Ana", "Bo")))
    caplog.set_level("INFO", "kompute_dask.stages.ingest")
    said = []
    for _ in range(2):
        caplog.clear()
        ingest_into(tmp_path / "out", path)
        said.append([record.getMessage() for record in caplog.records if "ingest" in record.name])
    assert said[0] == said[1]
    columns, groups, tested, rows, warning = said[0]
    assert "mouse = 'Mouse'; genotype = 'Genotype'; sex = 'Sex'; date = 'Date'; no body weight" in columns
    assert groups == "Mice: 32 controls and 16 mutants; by line, Abc1 (homozygote): 16."
    assert tested == "Parameters: 'Glucose'. Columns not used: 'Operator' (about the mouse or the test)."
    assert (rows, "'Operator' differs sharply" in warning) == ("48 rows read, 48 used.", True)


def test_the_lines_of_another_centre_are_not_counted(tmp_path, caplog):
    genes = {"A": 9, "B": 2}
    mice = pd.concat(
        study(Centre=centre)
        .replace({"Genotype": {"Abc1": f"Gene{gene}"}}, regex=True)
        .assign(Mouse=[f"{centre}{gene}-{mouse}" for mouse in MOUSE])
        for centre, count in genes.items()
        for gene in range(count)
    )
    caplog.set_level("INFO", "kompute_dask.stages.ingest")
    ingest_into(tmp_path / "out", saved(tmp_path, mice), centre="A")
    assert "144 mutants of 9 lines" in caplog.text
