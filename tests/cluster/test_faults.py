"""Each fault lands while a unit is under way, and the tables still equal an undisturbed run's."""

import signal
import time

import pytest

from tests.cluster.jobs import HELD, STAGE, assert_computed_once, halfway, job, resume_command
from tests.cluster.outputs import RESAMPLE_TABLES, RUN_TABLES
from tests.cluster.processes import wait_for

OUTAGE_SECONDS = 20


def test_a_run_outlives_a_killed_worker(bed, out, undisturbed):
    driver, holder = halfway(bed, job("run", out), out)
    finished = out.finished_units()
    bed.worker(holder).kill()
    bed.witness.release()
    driver.ends_with(0)
    out.assert_same(undisturbed, RUN_TABLES)
    assert_computed_once(bed, finished)
    assert bed.witness.computed()[HELD] == 2
    assert out.manifest()["stages"][STAGE]["retries"] >= 1


def test_a_second_driver_is_refused_until_the_first_is_killed_and_then_resumes(bed, out, undisturbed):
    first, _ = halfway(bed, job("resample", out), out)
    second, status = bed.driver(*job("resample", out), "--seed", 9, "--overwrite"), bed.driver("status", out)
    assert f"Another driver (process {first.pid}" in second.ends_with(2)
    assert "is still working" in status.ends_with(1)
    finished = out.finished_units()
    first.kill()
    # The dead driver's unit stays on its worker, and comes to write while the next driver is at work.
    rerun = bed.driver(*job("resample", out))
    rerun.says(f"{STAGE}: ")
    bed.witness.release()
    rerun.ends_with(0)
    out.assert_same(undisturbed, RESAMPLE_TABLES)
    assert_computed_once(bed, finished)


def test_a_killed_scheduler_stops_the_run_and_a_new_one_finishes_it(bed, out, undisturbed):
    driver, _ = halfway(bed, job("resample", out), out)
    finished = out.finished_units()
    bed.scheduler.kill()
    log = driver.ends_with(1)
    assert "The connection to the scheduler was lost" in log
    bed.replace_the_dead()
    bed.witness.release()
    bed.wait_for_workers()
    bed.driver(*resume_command(log)).ends_with(0)
    out.assert_same(undisturbed, RESAMPLE_TABLES)
    assert_computed_once(bed, finished)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "sigterm"])
def test_a_signal_stops_the_driver_and_the_command_it_prints_resumes(bed, out, undisturbed, number):
    driver, _ = halfway(bed, job("resample", out), out)
    finished = out.finished_units()
    driver.signal(number)
    # The unit is still held, so a driver that waited for it would never end.
    log = driver.ends_with(1)
    assert resume_command(log) == job("resample", out)
    bed.witness.release()
    bed.driver(*resume_command(log)).ends_with(0)
    out.assert_same(undisturbed, RESAMPLE_TABLES)
    assert_computed_once(bed, finished)


def test_a_run_waits_out_a_store_that_is_down(bed, store, out, undisturbed):
    driver, holder = halfway(bed, job("resample", out), out)
    finished = out.finished_units()
    store.process.kill()
    try:
        bed.witness.release()
        time.sleep(OUTAGE_SECONDS)
        assert driver.running, driver.log
    finally:
        store.start()
        store.wait_until_ready()
    driver.ends_with(0)
    assert "is not answering" in bed.worker(holder).log
    out.assert_same(undisturbed, RESAMPLE_TABLES)
    assert_computed_once(bed, finished)
    assert out.manifest()["stages"][STAGE]["retries"] > 0


def test_a_truncated_part_is_named_and_alone_redone(bed, out, undisturbed):
    bed.driver(*job("resample", out)).ends_with(0)
    part = "resamples/part-00001.parquet"
    whole = out.fs.cat_file(f"{out.root}/{part}")
    out.fs.pipe_file(f"{out.root}/{part}", whole[: len(whole) // 2])
    assert f"Missing or damaged: {part}" in bed.driver("status", out).ends_with(1)
    bed.witness.forget()
    bed.driver(*job("resample", out)).ends_with(0)
    assert bed.witness.computed() == {f"{STAGE}/part-00001": 1}
    out.assert_same(undisturbed, RESAMPLE_TABLES)


def test_an_empty_cluster_says_so_and_workers_may_then_come_and_go(bed, out, undisturbed):
    bed.kill_workers()
    bed.witness.hold(HELD)
    driver = bed.driver(*job("resample", out))
    driver.says("The cluster has no workers")
    first = bed.add_worker()
    bed.wait_until_held(driver)
    second = bed.add_worker()
    second.says("Registered to")
    finished = out.finished_units()
    first.signal(signal.SIGTERM)
    wait_for(lambda: (HELD, second.pid) in bed.witness.events("held"), "the unit to move", driver)
    first.kill()
    bed.witness.release()
    driver.ends_with(0)
    out.assert_same(undisturbed, RESAMPLE_TABLES)
    assert {bed.witness.computed()[unit] for unit in finished} - {0} == {1}
