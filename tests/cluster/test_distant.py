"""What a run asks of an object store, and what it makes of a store that refuses."""

import itertools
from collections import Counter

import pytest

from tests.cluster.distant import door, in_a_row, without_heartbeats
from tests.cluster.jobs import finish_locally, halfway, job, resume_command
from tests.cluster.outputs import RESAMPLE_TABLES
from tests.cluster.seaweed import INPUT_BUCKET
from tests.cluster.testbed import KOMPUTE_DASK


@pytest.fixture(scope="module")
def _doors(_testbed, store):
    """One for the driver and one for two workers, which take the place of the testbed's."""
    with door(store.endpoint, 0.01) as driver, door(store.endpoint, 0.01) as workers:
        _testbed.replace_the_dead(workers=0)
        _testbed.kill_workers()
        _testbed.replace_the_dead(environment=workers.environment)
        _testbed.wait_for_workers()
        yield driver, workers
        _testbed.kill_workers()


@pytest.fixture
def doors(_doors, bench):
    for own in _doors:
        own.requests.clear()
        own.refuse = lambda request: None
    return _doors


def test_a_run_makes_few_requests_and_a_finished_one_hardly_any_in_a_row(bench, doors, store, out, tmp_path):
    driver, workers = doors
    finish_locally(["simulate", "--out", tmp_path / "release"], tmp_path)
    release = f"s3://{INPUT_BUCKET}/default"
    for name in ("observations", "knowledge"):
        store.fs.put(str(tmp_path / "release" / name), f"{release}/{name}", recursive=True)
    run = [
        "run",
        f"{release}/observations",
        "--knowledge",
        f"{release}/knowledge",
        "--repeats",
        1,
        "--out",
        out,
    ]
    settings = store.environment() | driver.environment | {"DASK_SCHEDULER_ADDRESS": bench.address}

    def requests(*arguments):
        driver.requests.clear()
        bench.start([*KOMPUTE_DASK, *arguments], settings).ends_with(0)
        return without_heartbeats(driver.requests)

    first = requests(*run)
    assert len(first) + len(workers.requests) <= 950
    assert len(first) <= 400
    for process, most in ((first, 1), (workers.requests, 2)):
        read = Counter(request.path for request in process if request.method == "GET")
        small = [path for path in read if "/knowledge/" in path or "/catalog/" in path or "/series/" in path]
        assert small
        assert {path: read[path] for path in small if read[path] > most} == {}
    # These bounds hold even on a machine so busy that no two requests overlap.
    workers.requests.clear()
    again = requests(*run)
    assert (len(again) <= 220, workers.requests) == (True, [])
    assert {request.path.rpartition("/")[2] for request in again if request.method == "PUT"} == {"lock.json"}
    assert in_a_row(again) < len(again)
    assert len(requests("status", out)) <= 110
    assert len(requests("show", out, "--gene", "Sim1", "--max-plots", 0)) <= 40


def test_a_busy_store_without_checksum_trailers_serves_and_every_retry_is_counted(
    bench, doors, out, undisturbed
):
    numbers, busy = itertools.count(), []

    def refuse(request):
        if any(name.lower().startswith(("x-amz-trailer", "x-amz-checksum-")) for name in request.headers):
            return 400, "InvalidArgument"
        if "/resamples/" in request.path and request.command == "PUT" and next(numbers) % 2 == 0:
            busy.append(request.path)
            return 503, "SlowDown"
        return None

    for own in doors:
        own.refuse = refuse
    bench.driver(*job("resample", out), environment=doors[0].environment).ends_with(0)
    out.assert_same(undisturbed, RESAMPLE_TABLES)
    assert not out.fs.find(f"{out.root}/work/scan/rows")
    assert sum(step["retries"] for step in out.manifest()["stages"].values()) == len(busy) > 0


def test_credentials_that_expire_are_named_and_the_run_resumes(bench, doors, out, undisturbed):
    driver, _ = halfway(bench, job("resample", out), out, environment=doors[0].environment)
    for own in doors:
        own.refuse = lambda request: (400, "ExpiredToken")
    bench.witness.release()
    log = driver.ends_with(1)
    assert "(ExpiredToken: No). Renew the credentials." in log
    # The input is first asked for by a HEAD, whose answer has no room for a code.
    assert "ExpiredToken" in bench.driver(*job("resample", out), environment=doors[0].environment).ends_with(
        2
    )
    for own in doors:
        own.refuse = lambda request: None
    bench.driver(*resume_command(log)).ends_with(0)
    out.assert_same(undisturbed, RESAMPLE_TABLES)
