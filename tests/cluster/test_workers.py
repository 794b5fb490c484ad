"""Workers that would leave a run waiting: paused ones, and unfit ones that join late."""

import pytest
from distributed import Client

from tests.cluster.jobs import halfway, job, resume_command
from tests.cluster.outputs import RESAMPLE_TABLES
from tests.cluster.processes import wait_for

NO_PACKAGE = "import sys\nsys.modules['kompute_dask'] = None\n"


def test_a_worker_that_dask_has_paused_for_its_memory_works_all_the_same(bench, out, undisturbed):
    bench.replace_the_dead(workers=0)
    bench.kill_workers()
    worker = bench.add_worker({"DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "0.0001"})
    try:
        worker.says("Pausing worker")
        bench.driver(*job("resample", out)).ends_with(0)
        out.assert_same(undisturbed, RESAMPLE_TABLES)
        with Client(bench.address, set_as_default=False) as client:
            wait_for(lambda: not client.sync(client.scheduler.ncores_running), "its own rule to hold again")
    finally:
        worker.kill()


@pytest.mark.parametrize("lack", ["key", "package"])
def test_a_late_worker_that_is_unfit_is_named(bed, out, tmp_path, lack):
    (tmp_path / "sitecustomize.py").write_text(NO_PACKAGE)
    unfit, cause = {
        "key": ({"AWS_SECRET_ACCESS_KEY": "another"}, "SignatureDoesNotMatch"),
        "package": (
            {"PYTHONPATH": str(tmp_path), "DASK_DISTRIBUTED__WORKER__PRELOAD": "[]"},
            "is not installed",
        ),
    }[lack]
    driver, _ = halfway(bed, job("resample", out), out)
    bed.kill_workers()
    late = bed.add_worker(unfit)
    try:
        log = driver.ends_with(1)
    finally:
        late.kill()
    assert cause in log
    assert f"worker at {late.log.split('Start worker at:')[1].split()[0]}" in log
    assert resume_command(log) == job("resample", out)
