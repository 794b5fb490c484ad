"""Keys, signed URLs and TLS."""

import base64
import gzip
import io
import re
from urllib.parse import parse_qs, urlsplit

import pandas as pd
import pytest

from tests.cluster.jobs import RELEASE, job
from tests.cluster.outputs import RESAMPLE_TABLES
from tests.cluster.processes import CHECKOUT, LOOPBACK, free_port
from tests.cluster.relay import recording_relay
from tests.cluster.seaweed import INPUT_BUCKET
from tests.cluster.testbed import NO_DASHBOARD


def readable(path, content):
    """A file's content, with whatever is compressed in it unpacked."""
    if path.endswith(".parquet"):
        return content + pd.read_parquet(io.BytesIO(content)).to_csv().encode()
    packed = re.findall(rb"H4sI[A-Za-z0-9+/]+=*", content) if path.endswith(".html") else []
    return content + b"".join(gzip.decompress(base64.b64decode(block)) for block in packed)


def test_credentials_reach_no_log_no_file_and_no_task(bed, store, out, undisturbed):
    whole = f"{INPUT_BUCKET}/whole.parquet"
    store.fs.pipe_file(
        whole, pd.read_parquet(RELEASE.removeprefix("s3://"), filesystem=store.fs).to_parquet()
    )
    signed = store.fs.sign(whole, expiration=3600)
    with_password = f"{store.endpoint}/{whole}".replace("://", "://ann:a-password@")
    secrets = [*store.keys["admin"], parse_qs(urlsplit(signed).query)["X-Amz-Signature"][0], "a-password"]

    with recording_relay(bed.port) as (address, sent):
        logs = [bed.driver("--debug", *job("run", out, signed), "--scheduler", address).ends_with(0)]
    refused = bed.driver(*job("run", f"{out}-refused", with_password))
    logs += [refused.ends_with(2), bed.scheduler.log, *(worker.log for worker in bed.workers)]

    places = {path: readable(path, content) for path, content in out.files().items()}
    places |= {"logs": "".join(logs).encode(), "tasks": b"".join(sent)}
    assert [name for name, content in places.items() if any(s.encode() in content for s in secrets)] == []
    assert out.root.encode() in places["tasks"]
    assert b"whole.parquet" in places[f"{out.root}/manifest.json"]
    assert f"{out.root}/report.html" in places
    assert "://***@" in refused.log
    out.assert_same(undisturbed, ["results"])


@pytest.mark.parametrize(
    ("identity", "lack"), [("reader", "cannot write to"), ("output-only", "cannot read")]
)
def test_a_worker_without_the_rights_is_found_before_any_unit_runs(bed, store, out, identity, lack):
    worker = bed.add_worker(store.environment(identity))
    try:
        worker.says("Registered to")
        assert lack in bed.driver(*job("resample", out)).ends_with(1)
    finally:
        worker.kill()
    assert bed.witness.computed() == {}


def test_a_tls_cluster_serves_only_a_driver_with_its_certificate(bench, store, out, undisturbed, tmp_path):
    for name in ("ours", "theirs"):
        bench.start(["sh", CHECKOUT / "deploy/tls/make-certificates.sh", tmp_path / name]).ends_with(0)

    def tls(role, issuer="ours"):
        files = [
            "--tls-cert",
            tmp_path / issuer / f"{role}.pem",
            "--tls-key",
            tmp_path / issuer / f"{role}.key",
        ]
        return ["--tls-ca-file", tmp_path / "ours/ca.pem", *files]

    port = free_port()
    address, listen = f"tls://{LOOPBACK}:{port}", ["--host", LOOPBACK, *NO_DASHBOARD]
    bench.start(["dask", "scheduler", *listen, "--port", port, *tls("scheduler")])
    worker = bench.start(
        ["dask", "worker", address, *listen, "--nthreads", 1, *tls("worker")], store.environment()
    )
    worker.says("Registered to")
    arguments = [*job("resample", out), "--scheduler", address]
    brief = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
    stranger = bench.driver(*arguments, *tls("driver", "theirs"), environment=brief)
    assert "Cannot reach the scheduler" in stranger.ends_with(1)
    bench.driver(*arguments, *tls("driver")).ends_with(0)
    out.assert_same(undisturbed, RESAMPLE_TABLES)
