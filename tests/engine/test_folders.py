"""Which files a folder stands for."""

import gzip
import json

import pytest

from kompute_dask.readers.tables import find_files
from tests.engine.toy import run_toy

MOUSE = {"Sex": "female", "data_point": 1.5}
TABLES = {
    "list.json": json.dumps([MOUSE], indent=2),
    "marked.JSON": "\ufeff" + json.dumps([MOUSE]),
    "reply.json": json.dumps({"responseHeader": {"status": 0}, "response": {"docs": [MOUSE]}}),
    "lines.json": f"{json.dumps(MOUSE)}\r\n" * 2,
    "one.jsonl": json.dumps(MOUSE),
    "one-more.ndjson.gz": json.dumps(MOUSE),
    "part-00000.json": json.dumps(MOUSE),
    "controls.rds": "",
    "workspace.RData": "",
    "data.rda": "",
}
OTHERS = {
    "settings.json": json.dumps({"gene": "Myo6", "files": [{"name": "a"}]}),
    "manifest.json": json.dumps({"product": "another"}, indent=1),
    "genes.json": json.dumps(["Myo6"]),
    "part-00001.json": "",
}


def found_in(folder, files):
    for name, text in files.items():
        (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return {file.name.rpartition("/")[2] for file in find_files([folder])}


@pytest.mark.parametrize("plain", [{}, {"mice.csv": "sex\nmale\n"}])
def test_json_and_r_tables_count_and_other_json_does_not(tmp_path, plain):
    run_toy(tmp_path / "run", None)
    assert found_in(tmp_path, TABLES | OTHERS | plain) == {*TABLES, *plain}


def test_what_lies_beside_a_table_is_passed_over_with_a_word(tmp_path, caplog):
    beside = {"mice.rds": "", "mice.json": TABLES["list.json"], "log.json": '[{"generated": "today"}]'}
    assert found_in(tmp_path, beside | {"mice.csv.gz": "sex\nmale\n"}) == {"mice.csv.gz"}
    assert all(f"{name} is passed over" in caplog.text for name in beside)
