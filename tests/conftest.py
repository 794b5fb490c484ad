"""Fixtures for every area. No test can reach AWS: keys are dummies and the endpoint is on loopback."""

import io
import logging
import os
import socket
import uuid
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest

# A port of our own that refuses connections, until a test asks for the S3 server.
_closed_port = socket.socket()
_closed_port.bind(("127.0.0.1", 0))

os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing-secret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL=f"http://127.0.0.1:{_closed_port.getsockname()[1]}",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)
for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3", "DASK_SCHEDULER_ADDRESS"):
    os.environ.pop(name, None)


def pytest_itemcollected(item):
    if "shared_data" in item.fixturenames:
        item.add_marker("real_data")


@pytest.fixture(scope="session", autouse=True)
def kernels_are_compiled():
    """Many tests compare runs to the last digit, in which uncompiled kernels differ."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kompute_dask.stages.compiling._UNCOMPILED_SHARE", 0)
        yield


@pytest.fixture(scope="session")
def shared_data():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("KOMPUTE_DASK_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip(f"the real test data is not at {folder}; set KOMPUTE_DASK_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def client():
    """Two workers inside this process, so that kernels are compiled once for all tests."""
    import dask
    from distributed import Client, LocalCluster

    with (
        # The profiler calls sys._current_frames, which can deadlock with the collector in Python 3.11.
        dask.config.set({"distributed.worker.profile.enabled": False}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False, "worker_ttl": "1h"},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@dataclass(frozen=True)
class Outcome:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def output(self):
        return self.stdout + self.stderr


@pytest.fixture(scope="session")
def cli(client):
    """`cli("analyse", path, "--out", out)` runs a command in this process, on the shared cluster."""
    from kompute_dask.cli.main import execute

    def invoke(*arguments):
        stdout, stderr = io.StringIO(), io.StringIO()
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(stdout), redirect_stderr(stderr):
            patch.setenv("DASK_SCHEDULER_ADDRESS", client.scheduler.address)
            exit_code = execute([str(argument) for argument in arguments])
        return Outcome(exit_code, stdout.getvalue(), stderr.getvalue())

    return invoke


@pytest.fixture(scope="session")
def s3_endpoint():
    import s3fs
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        s3fs.S3FileSystem.clear_instance_cache()
        yield endpoint
    server.stop()


@pytest.fixture
def s3_bucket(s3_endpoint):
    """The URL of a new, empty bucket."""
    import s3fs

    bucket = f"test-{uuid.uuid4().hex}"
    s3fs.S3FileSystem().mkdir(bucket)
    return f"s3://{bucket}"
