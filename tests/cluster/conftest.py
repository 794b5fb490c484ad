"""One store and one cluster for all the tests. Whatever a test kills is replaced before the next."""

import shutil
import uuid

import pytest

from tests.cluster.jobs import RELEASE, run_undisturbed
from tests.cluster.outputs import Outputs
from tests.cluster.seaweed import OUTPUT_BUCKET, Seaweed
from tests.cluster.testbed import Testbed


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.fail("These tests need SeaweedFS's `weed` on PATH; conda-forge has it as seaweedfs.")
    server = Seaweed(tmp_path_factory.mktemp("store") / "seaweed")
    yield server
    server.process.kill()


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory, store):
    """A run on one local worker and a plain disk. Its input is then in the store too."""
    observations, run = run_undisturbed(tmp_path_factory.mktemp("undisturbed"))
    store.wait_until_ready()
    store.fs.put(str(observations), RELEASE, recursive=True)
    return run


@pytest.fixture(scope="session")
def _testbed(tmp_path_factory, store, undisturbed):
    testbed = Testbed(tmp_path_factory.mktemp("testbed"), store)
    yield testbed
    testbed.close()


@pytest.fixture
def bench(_testbed):
    """The testbed, for a test that brings its own cluster."""
    _testbed.witness.forget()
    yield _testbed
    _testbed.tidy()


@pytest.fixture
def bed(bench):
    """The testbed, with a scheduler and two workers."""
    bench.replace_the_dead()
    bench.wait_for_workers()
    return bench


@pytest.fixture
def out(store):
    return Outputs(f"s3://{OUTPUT_BUCKET}/{uuid.uuid4().hex}", store)
