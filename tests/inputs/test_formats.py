"""JSON, R's files and Dask DataFrames give the tables that the same data gives as CSV."""

import gzip
import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import rdata
from distributed import get_worker

from kompute_dask.errors import InputError
from kompute_dask.readers.matrices import r_files
from kompute_dask.storage.stored_run import open_stored_run
from tests.inputs.samples import Ingested, ingest_into, ingested, long_table, saved, study

TABLE = long_table()
# As in Solr, a null field is left out, and some fields are lists.
DOCS = [row.dropna().to_dict() | {"metadata": ["a = 1", "b = 2"]} for _, row in TABLE.iterrows()]


def reply(docs):
    return {"responseHeader": {"status": 0}, "response": {"numFound": len(DOCS), "docs": docs}}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("select.json", json.dumps(reply(DOCS), indent=2)),
        ("select.txt", "\ufeff" + json.dumps(DOCS)),
        ("mice.jsonl.gz", gzip.compress("\r\n".join(map(json.dumps, DOCS)).encode() + b"\n\n")),
        ("pages.json", f"{json.dumps(reply(DOCS[:50]))}\n{json.dumps(reply(DOCS[50:]))}"),
    ],
    ids=["reply", "list", "lines", "pages"],
)
def test_json(tmp_path, name, content):
    ingested(saved(tmp_path, content, name)).assert_same(ingested(TABLE))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(DOCS, indent=1)[:-50], "is not whole JSON"),
        (json.dumps(reply([])), "holds no records"),
        (TABLE.to_json(), "neither a reply of Solr"),
        (json.dumps([*DOCS[:2], DOCS[3] | {"sex": "x"}]), "row 3, column 'sex'"),
    ],
    ids=["cut", "empty", "by column", "bad cell"],
)
def test_bad_json(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"a\.json.*{message}"):
        ingested(saved(tmp_path, content, "a.json"))


def test_data_frames_of_r(tmp_path):
    table = study().astype({"Genotype": "category", "Mouse": object, "Sex": object, "Date": object})
    rdata.write_rds(tmp_path / "mice.rds", table)
    rdata.write_rda(tmp_path / "mice.RData", {"mice": table, "seed": 1})
    for name in ("mice.rds", "mice.RData"):
        ingested(tmp_path / name).assert_same(ingested(table))


def test_dates_of_r():
    assert list(r_files._dates(np.array([19786.0]), {})) == [pd.Timestamp("2024-03-04")]
    (midnight,) = r_files._moments(np.array([1719788400.0]), {"tzone": ["Europe/London"]})
    assert str(midnight.date()) == "2024-07-01"


def on_a_worker(partition):
    get_worker()
    return partition


@pytest.mark.parametrize("table", [TABLE, study(Weight=20 + np.arange(48) / 8, Litter=np.arange(48) // 6)])
def test_a_dask_data_frame_is_read_on_the_workers(tmp_path, client, table):
    frame = dd.from_pandas(table.sample(frac=1, random_state=0), npartitions=3, sort=False)
    ingest_into(tmp_path, frame.map_partitions(on_a_worker, meta=frame._meta), client)
    Ingested.load(tmp_path).assert_same(ingested(table))
    assert open_stored_run(tmp_path).stages["scan-input"]["units"] == 3

    ingest_into(tmp_path, dd.from_pandas(table, npartitions=2), client)
    with pytest.raises(InputError, match="the inputs differ"):
        ingest_into(tmp_path, dd.from_pandas(table[1:], npartitions=2), client)


def test_one_partition_settles_the_dates_and_decimals_of_all():
    table = study(Glucose=[f"9,{100 + number}" for number in range(47)] + ["9,5"])
    written = table.assign(Date=pd.to_datetime(table.Date).dt.strftime("%m/%d/%Y")).set_index("Mouse")
    ingested(dd.from_pandas(written, npartitions=4)).assert_same(ingested(table))
    written.iloc[40, 1] = "x"
    with pytest.raises(InputError, match="the Dask DataFrame, row 41, column 'Sex'"):
        ingested(dd.from_pandas(written, npartitions=4))
