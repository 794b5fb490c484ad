"""A real, small file system that fills up under a local cluster."""

import errno
from pathlib import Path

import pytest

from tests.cluster.jobs import assert_computed_once, halfway, job
from tests.cluster.outputs import RESAMPLE_TABLES, Outputs
from tests.cluster.testbed import UNSHARE, can_hide_folders


def fill(ballast):
    with ballast.open("wb", buffering=0) as file, pytest.raises(OSError, match=f"Errno {errno.ENOSPC}"):
        file.writelines(bytes(4096) for _ in range(10_000))


def test_a_full_disk_stops_the_run_which_resumes_once_there_is_room(bench, undisturbed, tmp_path):
    if not can_hide_folders():
        pytest.skip("mounting a small disk needs user namespaces")
    mount = 'mount -t tmpfs -o size=8m none "$0" && echo mounted && exec sleep 3600'
    owner = bench.start([*UNSHARE, "sh", "-c", mount, tmp_path])
    owner.says("mounted")
    # The disk exists only in its owner's namespace, which this path looks into.
    disk = Path(f"/proc/{owner.pid}/root{tmp_path}")
    out = Outputs(disk / "out")
    arguments = [*job("resample", out), "--workers", 2]
    local = {"DASK_SCHEDULER_ADDRESS": "", **bench.witness.environment()}

    driver, _ = halfway(bench, arguments, out, environment=local)
    assert {address.ip for address in driver.listening()} == {"127.0.0.1"}
    finished = out.finished_units()
    fill(disk / "ballast")
    bench.witness.release()
    assert "No space is left" in driver.ends_with(1)
    assert len(out.read("resamples")) < len(undisturbed.read("resamples"))

    (disk / "ballast").unlink()
    bench.driver(*arguments, environment=local).ends_with(0)
    out.assert_same(undisturbed, RESAMPLE_TABLES)
    assert_computed_once(bench, finished)
    assert list(disk.rglob(".*")) == []
