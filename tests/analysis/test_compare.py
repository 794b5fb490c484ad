import json

import pandas as pd
import pyarrow as pa
import pytest

from kompute_dask.errors import InputError
from kompute_dask.report.compare import compare
from kompute_dask.storage.spreadsheet import csv_bytes


def published(rows, **extra):
    frame = pd.DataFrame(rows, columns=["colony_id", "p_value", "significant", "status"])
    shared = {"marker_symbol": "Nan", "zygosity": "homozygote", "parameter_stable_id": "IMPC_HEM_001_001"}
    return frame.assign(**shared | {"procedure_stable_id": "IMPC_HEM_001"} | extra)


FIRST = [
    ("kept", 1e-9, True, "Successful"),
    ("lost", 0.6, True, "Successful"),
    ("gained", 1e-9, False, "Successful"),
    ("absent later", 0.0, True, "Successful"),
    ("unmade later", 1e-6, True, "Successful"),
    ("never", 0.5, False, "Successful"),
]
SECOND = [
    ("KEPT", 0.3, False, "Successful"),
    ("kept", 1e-7, True, "Successful"),
    ("lost", 0.6, False, "Successful"),
    ("gained", 1e-9, True, "Successful"),
    ("unmade later", 1.0, False, "NotProcessed"),
    ("new", 1e-5, True, "Successful"),
    ("never", 0.5, False, "Successful"),
]


def write_json(frame, path):
    documents = [
        row | {"procedure_stable_id": ["IMPC_HEM_001", "IMPC_HEM_002"]} for row in frame.to_dict("records")
    ]
    path.write_text(json.dumps({"response": {"docs": documents}}))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("statistical-results-ALL.csv.gz", lambda frame, path: frame.to_csv(path, index=False)),
        ("excel.csv", lambda frame, path: frame.rename(columns=str.upper).to_csv(path, sep=";", decimal=",")),
        ("results.parquet", pd.DataFrame.to_parquet),
        ("solr.json", write_json),
    ],
)
def test_a_lost_call_is_told_from_one_that_was_not_analysed(tmp_path, name, write):
    published(FIRST).to_csv(tmp_path / "first.csv", index=False)
    write(published(SECOND, metadata_group="only here"), tmp_path / name)
    changes = compare(tmp_path / "first.csv", tmp_path / name).table.to_pandas().set_index("colony_id")
    assert dict(changes.change) == {
        "kept": "kept",
        "lost": "lost",
        "gained": "gained",
        "absent later": "only_in_first",
        "unmade later": "only_in_first",
        "new": "only_in_second",
    }
    assert list(changes.loc["kept", ["gene_symbol", "first_p", "second_p"]]) == ["Nan", 1e-9, 1e-7]


def test_without_a_verdict_the_impcs_rule_decides(tmp_path):
    bare = published(FIRST[1:2]).drop(columns="significant")
    bare.to_csv(tmp_path / "first.csv")
    bare.assign(male_ko_effect_p_value=8.6e-5).to_csv(tmp_path / "second.csv")
    assert compare(tmp_path / "first.csv", tmp_path / "second.csv").table["change"].to_pylist() == ["gained"]
    assert "kept: 0; gained: 0" in compare(tmp_path / "first.csv", tmp_path / "first.csv").lines()[0]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda frame: frame.drop(columns="colony_id"), "bad.csv has no column colony_id"),
        (lambda frame: frame.assign(significant="maybe"), "row 2, column 'significant': 'maybe'"),
    ],
)
def test_a_table_that_cannot_be_compared_is_refused(tmp_path, spoil, message):
    spoil(published(FIRST)).to_csv(tmp_path / "bad.csv", index=False)
    with pytest.raises(InputError, match=message):
        compare(tmp_path / "bad.csv", tmp_path / "bad.csv")


def test_text_cannot_become_a_formula():
    text = csv_bytes(pa.table({"@name": ["=1+1", "+/+", "a=b"], "z": [-1.5, 0, None]})).decode()
    assert text.splitlines() == ['"\'@name","z"', '"\'=1+1",-1.5', '"\'+/+",0', '"a=b",']
