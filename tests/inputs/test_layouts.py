"""The series depend on content alone, wherever and however it is stored."""

import gzip
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

from kompute_dask.errors import InputError
from kompute_dask.readers.observations.reader import ObservationReader
from kompute_dask.readers.tables import base, columnar
from kompute_dask.stages.ingest import chunks, planning, spill, stage, tables
from kompute_dask.storage.store import Store
from tests.inputs.samples import Ingested, ingest_into, ingested, long_table, saved

TABLE = long_table(60)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Limits so low that a small table takes every path of a large one."""
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 100)
    monkeypatch.setattr(base, "_ENOUGH_ROWS", 50)
    monkeypatch.setattr(columnar, "BATCH_ROWS", 90)
    monkeypatch.setattr(spill, "SPILL_GROUP_ROWS", 16)
    monkeypatch.setattr(planning, "PART_ROWS", 200)
    monkeypatch.setattr(stage, "DRIVER_ROWS", 0)
    monkeypatch.setattr(tables, "GROUP_ROWS", 130)


def row_groups(table, folder):
    table.to_parquet(folder / "mice.parquet", row_group_size=40)
    return folder / "mice.parquet"


def spark_folder(table, folder):
    for number in range(5):
        saved(
            folder, table[number::5].astype({"data_point": "string"}).to_parquet(), f"part-{number}.parquet"
        )
    for name in ("_SUCCESS", ".part-0.parquet.crc", "_temporary/part-9.parquet", "README.txt", "a.png"):
        saved(folder, "not a table", name)
    return folder


def partitioned_folder(table, folder):
    table.to_parquet(folder, partition_cols=["phenotyping_center", "sex"])
    return folder


def mixed_files(table, folder):
    saved(folder, table[:30], "a.CSV", sep=";", decimal=",")
    saved(folder, gzip.compress(table[30:-30].to_csv().encode()), "b.csv.gz")
    table[-30:].to_excel(folder / "c.xlsx", index=False)
    return [folder / "*", folder / "a.CSV"]


def typed_frame(table, _):
    dates = pd.to_datetime(table.date_of_experiment)
    return table.astype({"sex": "category", "category": object}).assign(date_of_experiment=dates)


def dates_settled_by_the_last_piece(table, folder):
    dates = pd.to_datetime(table.date_of_experiment)
    table = table.assign(date_of_experiment=dates.dt.strftime("%m/%d/%Y"))
    return row_groups(table.iloc[dates.dt.day.argsort()], folder)


@pytest.mark.parametrize(
    "layout",
    [row_groups, spark_folder, partitioned_folder, mixed_files, typed_frame, dates_settled_by_the_last_piece],
)
def test_any_layout_gives_the_same_files(tmp_path, client, layout):
    (tmp_path / "in").mkdir()
    ingest_into(tmp_path / "plain", TABLE, client)
    ingest_into(tmp_path / "other", layout(TABLE.sample(frac=1, random_state=1), tmp_path / "in"), client)
    result = Ingested.load(tmp_path / "other")
    result.assert_same(Ingested.load(tmp_path / "plain"))
    assert result.rows.read == len(result.series) == len(TABLE)
    assert result.catalog.path.nunique() == 2
    for path in result.catalog.path:
        assert (tmp_path / "other" / path).read_bytes() == (tmp_path / "plain" / path).read_bytes()
    assert not (tmp_path / "other/work/scan/rows").exists()


def test_a_selection_across_pieces(tmp_path, client):
    result = ingested(
        row_groups(TABLE.sample(frac=1, random_state=2), tmp_path), client=client, parameter=("DXA 2",)
    )
    result.assert_same(ingested(TABLE[TABLE.parameter_name == "DXA 2"], client=client))


def test_reads_go_by_piece_and_part_not_by_series(tmp_path, client, monkeypatch):
    reads, read = [], Store.read_table
    monkeypatch.setattr(Store, "read_table", lambda *a, **k: reads.append(a[1]) or read(*a, **k))
    table = TABLE.assign(metadata_group=TABLE.external_sample_id).sample(frac=1, random_state=3)
    assert len(ingested(row_groups(table, tmp_path), client=client).catalog) == 360
    n_pieces, n_parts = 9, 2  # no two row groups fit in half a piece
    assert sum("scan/rows" in path for path in reads) == n_pieces * n_parts


def test_s3(tmp_path, client, s3_bucket):
    bucket = Store.at(s3_bucket)
    bucket.write_bytes("in/a.parquet", TABLE[:200].to_parquet(row_group_size=90))
    bucket.write_bytes("in/b.csv.gz", gzip.compress(TABLE[200:].to_csv().encode()))
    bucket.write_bytes("in/_SUCCESS", b"")
    ingest_into(f"{s3_bucket}/out", f"{s3_bucket}/in", client)
    Ingested.load(f"{s3_bucket}/out").assert_same(ingested(TABLE, client=client))
    with pytest.raises(InputError, match="no such file"):
        ingested(f"{s3_bucket}/elsewhere/*.csv")
    with pytest.raises(InputError, match="environment") as refusal:
        ingested(s3_bucket.replace("://", "://key:hunter2@") + "/in")
    assert "hunter2" not in str(refusal.value)


def test_web_addresses_and_their_signatures(tmp_path, client):
    saved(tmp_path, gzip.compress(TABLE[:200].to_csv().encode()), "site/a.csv.gz")
    saved(tmp_path, TABLE[200:].to_parquet(), "site/b.parquet")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        try:
            ingest_into(tmp_path / "out", [f"{site}/a.csv.gz?signature=hunter2", f"{site}/b.parquet"], client)
        finally:
            server.shutdown()
    Ingested.load(tmp_path / "out").assert_same(ingested(TABLE, client=client))
    assert not any("hunter2" in path.read_text() for path in (tmp_path / "out").rglob("*.json"))


def test_a_stream_survives_a_lost_connection(client, monkeypatch):
    expected, read, failures = (
        ingested(TABLE, client=client),
        ObservationReader.__iter__,
        [ConnectionError()],
    )

    def failing_once(reader):
        for number, table in enumerate(read(reader)):
            if number == 3 and failures:
                raise failures.pop()
            yield table

    monkeypatch.setattr(ObservationReader, "__iter__", failing_once)
    result = ingested(TABLE, client=client)
    assert not failures
    assert result.rows == expected.rows
    result.assert_same(expected)


def test_a_copy_is_the_same_input_and_an_edit_is_not(tmp_path, client):
    original, out = saved(tmp_path, TABLE), tmp_path / "out"
    ingest_into(out, original, client)
    written = {path: path.stat().st_mtime_ns for path in out.glob("series/*")}
    copy = saved(tmp_path, TABLE, "copy.csv")
    ingest_into(out, copy, client)
    assert {path: path.stat().st_mtime_ns for path in out.glob("series/*")} == written
    saved(tmp_path, copy.read_text().replace("2020-01-06", "2020-01-07", 1), "copy.csv")
    shutil.copystat(original, copy)
    with pytest.raises(InputError, match="the inputs differ"):
        ingest_into(out, copy, client)


def test_a_damaged_part_alone_is_redone(tmp_path, client):
    source, out = row_groups(TABLE, tmp_path), tmp_path / "out"
    ingest_into(out, source, client)
    before = Ingested.load(out)
    damaged, whole = sorted(out.glob("series/*"))
    damaged.write_bytes(b"")
    written = whole.stat().st_mtime_ns
    ingest_into(out, source, client)
    Ingested.load(out).assert_same(before)
    assert Ingested.load(out).rows == before.rows
    assert whole.stat().st_mtime_ns == written


def test_a_bad_value_deep_in_a_file_leaves_earlier_results_whole(tmp_path, client):
    out = tmp_path / "out"
    ingest_into(out, TABLE, client)
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    bad = TABLE.copy()
    bad.loc[333, "date_of_experiment"] = "0201-05-06"
    message = r"mice\.parquet, row 334, column 'date_of_experiment': '0201-05-06' is not a date"
    with pytest.raises(InputError, match=message):
        ingest_into(out, row_groups(bad, tmp_path), client, overwrite=True)
    assert {path: path.read_bytes() for path in out.rglob("*") if path.is_file()} == before
