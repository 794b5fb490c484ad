"""What is asked of object stores, and what is made of their answers."""

import errno
import uuid

import fsspec
import numpy as np
import pyarrow as pa
import pytest
from botocore.exceptions import ClientError
from fsspec.implementations.memory import MemoryFileSystem
from s3fs import S3FileSystem
from s3fs.errors import translate_boto_error

from kompute_dask.config.run import RunSettings
from kompute_dask.engine import Output, Step, Unit, part_name, start_run
from kompute_dask.engine.status import status
from kompute_dask.readers.tables import find_files
from kompute_dask.storage import retry
from kompute_dask.storage.filesystems import filesystem
from kompute_dask.storage.store import Store, parquet_bytes
from tests.engine import toy
from tests.engine.servers import web_site
from tests.engine.toy import run_toy


@pytest.fixture
def requests(monkeypatch):
    """Each request to S3: its method, its key and the length of the answer's body."""
    made, call = [], S3FileSystem._call_s3

    async def recorded(self, method, *arguments, **options):
        made.append(request := [method, options.get("Key"), 0])
        answer = await call(self, method, *arguments, **options)
        request[2] = answer["ContentLength"] if method == "get_object" else 0
        return answer

    monkeypatch.setattr(S3FileSystem, "_call_s3", recorded)
    return made


def test_the_preflight_reads_next_to_nothing_of_an_input(tmp_path, client, s3_bucket, requests, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    Store.at(s3_bucket).write_bytes("large.csv", bytes(100_000))
    with web_site(bytes(100_000)) as site, start_run(RunSettings(out=str(tmp_path)), client) as run:
        site.serves_ranges = False
        reads = [f"{s3_bucket}/large.csv", f"{site.url}/large.csv"]
        run.execute(Step("remark", {}, [Unit("only", toy.remark)], reads=reads))
    assert [length for method, _, length in requests if method == "get_object"] == [1, 1]
    assert (len(site.requests), site.sent) == (2, 0)


def spill(store, name):
    return Output(temporary={f"work/{name}": b"1"})


def test_the_driver_makes_no_request_for_each_unit(s3_bucket, requests):
    units = [Unit(part_name(index), spill, (part_name(index),), seconds=0) for index in range(5)]
    with start_run(RunSettings(out=s3_bucket)) as run:
        run.execute(Step("spill", {}, units))
        requests.clear()
        run.execute(Step("remark", {}, [Unit("only", toy.remark)], consumes="spill"))
    assert [request for request in requests if "part-" in (request[1] or "")] == []
    assert Store.at(s3_bucket).listing("work") == {}


def test_a_finished_run_is_checked_without_a_request_for_each_unit(s3_bucket, requests):
    run_toy(s3_bucket, None)
    requests.clear()
    assert run_toy(s3_bucket, None) == []
    assert status(s3_bucket).complete
    assert [request for request in requests if "part-" in (request[1] or "")] == []


def test_a_small_table_takes_one_request_and_a_large_one_only_its_share(s3_bucket, requests):
    noise = pa.table({name: np.random.default_rng(0).random(40_000) for name in "ab"})
    Store.at(s3_bucket).write_bytes("small.parquet", parquet_bytes(noise))
    Store.at(s3_bucket).write_bytes("large.parquet", large := parquet_bytes([noise] * 20))
    store = Store.at(s3_bucket).new_edition()
    requests.clear()
    assert store.read_table("small.parquet") == noise
    assert store.read_table("small.parquet", ["b"]) == noise.select(["b"])
    assert len(requests) == 1
    assert store.read_table("large.parquet", row_groups=[7]) == noise
    assert len(requests) == 3
    assert sum(length for _, key, length in requests if key == "large.parquet") < len(large) / 4
    assert store.read_table("large.parquet") == pa.concat_tables([noise] * 20)
    store.write_bytes("small.parquet", parquet_bytes(noise[:1]))
    assert store.read_table("small.parquet") == noise[:1]


def test_uploads_carry_an_md5_and_none_of_awss_newer_checksums(s3_bucket):
    sent = []
    filesystem(s3_bucket)[0].s3.meta.events.register("before-send", lambda request, **_: sent.append(request))
    Store.at(s3_bucket).write_bytes("a", b"1")
    assert [name for name in sent[0].headers if "checksum" in name.lower() or "MD5" in name] == [
        "Content-MD5"
    ]


def test_where_an_etag_is_no_md5_the_content_decides(s3_bucket, monkeypatch):
    listing = Store.listing

    def encrypted(store, folder):
        return {path: entry | {"ETag": uuid.uuid4().hex} for path, entry in listing(store, folder).items()}

    monkeypatch.setattr(Store, "listing", encrypted)
    run_toy(s3_bucket, None, numbers=[1])
    assert status(s3_bucket).complete
    Store.at(s3_bucket).write_bytes("remark.txt", b"torn")
    assert run_toy(s3_bucket, None, numbers=[1]) == ["remark"]


@pytest.mark.parametrize(
    ("code", "status", "passes"),
    [
        ("SlowDown", 503, True),
        ("InternalError", 500, True),
        ("502", 502, True),
        ("RequestTimeout", 400, True),
        ("KMS.ThrottlingException", 400, True),
        ("KMS.DisabledException", 400, False),
        ("AccessDenied", 403, False),
    ],
)
def test_s3s_refusals_are_told_from_its_passing_troubles(code, status, passes):
    answer = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}
    assert retry.is_transient(translate_boto_error(ClientError(answer, "GetObject"))) == passes


def test_errors_are_known_by_the_names_that_windows_gives_them(monkeypatch):
    monkeypatch.setattr(errno, "errorcode", {10065: "WSAEHOSTUNREACH"})
    assert retry.is_transient(OSError(10065, "no route"))


class Containers(MemoryFileSystem):
    """Addressed as Azure is: its paths begin with the container, and leave the account out."""

    protocol = "abfss"

    @classmethod
    def _strip_protocol(cls, path):
        place, _, rest = path.removeprefix("abfss://").lstrip("/").partition("/")
        return f"/{place.partition('@')[0]}/{rest}".rstrip("/")


def test_an_address_keeps_its_account_and_a_container_is_no_credential():
    fsspec.register_implementation("abfss", Containers, clobber=True)
    root = f"abfss://{uuid.uuid4().hex}@account.dfs.core.windows.net"
    Store.at(root).write_bytes("in/a.csv", b"1")
    for source in ("", "/in/", "/in/*.csv", "/in/a.csv"):
        (file,) = find_files([root + source])
        assert (file.url, file.name, file.has_credentials) == (f"{root}/in/a.csv", file.url, False)
    run_toy(f"{root}/out", None)
    assert status(f"{root}/out").complete
