"""Quick forms of the faults; tests/cluster has them on real processes."""

import errno
import json
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dask import delayed
from distributed import Client, LocalCluster

from kompute_dask.config.run import RunSettings
from kompute_dask.engine import Output, Step, Unit, dispatch, part_name, progress, start_run
from kompute_dask.engine.in_process import perform_here
from kompute_dask.engine.preflight import preflight
from kompute_dask.engine.status import status
from kompute_dask.engine.worker import Destination
from kompute_dask.errors import InputError, RunError
from kompute_dask.storage import lock, retry
from kompute_dask.storage.disk import UNFINISHED_SUFFIX
from kompute_dask.storage.store import PARALLEL_REQUESTS, Store
from kompute_dask.storage.stored_run import open_stored_run
from kompute_dask.version import __version__, source_digest
from tests.engine import toy
from tests.engine.toy import run_toy


@pytest.fixture
def clock(monkeypatch):
    """Makes the retries' pauses pass at once."""

    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(retry, "time", Clock())
    return retry.time


def failing_until(clock, moment, error):
    def action():
        if clock.now < moment:
            raise error
        return "answer"

    return action


def test_retries_outlast_an_outage_and_give_up_on_a_long_one(clock):
    assert retry.retrying(failing_until(clock, 35, ConnectionRefusedError()), "s3://b") == "answer"
    with pytest.raises(RunError, match="s3://b is not answering"):
        retry.retrying(failing_until(clock, 1000, OSError(errno.EIO, "broken")), "s3://b")


@pytest.mark.parametrize("timeout", [0, 5, 15], ids=["refusing", "unreachable", "silent"])
def test_a_store_that_is_down_is_given_up_well_within_a_minute(clock, timeout):
    def request():
        clock.sleep(timeout)
        raise TimeoutError

    with pytest.raises(RunError, match="s3://b is not answering"):
        retry.retrying(request, "s3://b")
    assert 35 < clock.now <= 50


@pytest.mark.parametrize("method", [Store.each, Store.ahead])
def test_queued_requests_do_not_wait_anew_for_a_store_that_was_given_up(method):
    asked, all_busy = [], threading.Barrier(PARALLEL_REQUESTS)

    def request(number):
        asked.append(number)
        if number < PARALLEL_REQUESTS:
            all_busy.wait(30)
        raise RunError("not answering")

    with pytest.raises(RunError, match="not answering"):
        list(method(Store("s3://b"), request, range(200)))
    assert len(asked) == PARALLEL_REQUESTS


def test_a_lost_heartbeat_stops_a_run_whose_units_have_not_noticed(tmp_path, client, monkeypatch):
    write = Store.write_json

    def without_heartbeat(store, path, content):
        if path == lock.HEARTBEAT:
            raise RunError("The store is not answering.")
        write(store, path, content)

    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.001)
    monkeypatch.setattr(Store, "write_json", without_heartbeat)
    with pytest.raises(RunError, match="not answering"):
        run_toy(tmp_path, client)


def test_patience_starts_at_the_failure_and_not_before_a_long_read(clock):
    def long_read():
        clock.sleep(0 if clock.now else 600)
        return failing_until(clock, 635, ConnectionResetError())()

    assert retry.retrying(long_read, "s3://b") == "answer"


@pytest.mark.parametrize("error", [PermissionError(), FileNotFoundError(), OSError(errno.ENOSPC, "full")])
def test_what_waiting_cannot_mend_is_not_retried(clock, error):
    with pytest.raises(type(error)):
        retry.retrying(failing_until(clock, 1, error), "s3://b")
    assert clock.now == 0


def break_writes(monkeypatch, failure, times):
    """Make the next writes into results/ fail half-way."""
    write, left = Path.write_bytes, iter(range(times))

    def flaky(path, content):
        if path.parent.name == "results" and next(left, None) is not None:
            write(path, content[:10])
            raise OSError(failure, "simulated")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", flaky)


def test_retries_are_counted_in_the_manifest(tmp_path, client, monkeypatch, clock):
    break_writes(monkeypatch, errno.EIO, times=2)
    run_toy(tmp_path, client)
    assert open_stored_run(tmp_path).stages["publish"]["retries"] == 2


def test_a_full_disk_leaves_no_half_part_and_the_rerun_keeps_finished_units(tmp_path, client, monkeypatch):
    break_writes(monkeypatch, errno.ENOSPC, times=1)
    with pytest.raises(RunError, match="No space"):
        run_toy(tmp_path, client, numbers=[7])
    assert not list(tmp_path.glob("results/*"))
    assert not status(tmp_path).complete
    assert run_toy(tmp_path, client, numbers=[7]) == ["publish part-00000", "remark"]
    assert status(tmp_path).complete


def test_what_a_killed_writer_left_breaks_no_reader_and_is_swept(tmp_path, client):
    run_toy(tmp_path, client)
    left = tmp_path / "results" / f".0{UNFINISHED_SUFFIX}"
    (tmp_path / "results/part-00000.parquet").rename(left)
    assert len(pd.read_parquet(tmp_path / "results")) == 2
    run_toy(tmp_path, client)
    assert not left.exists()


HOLD_LOCK = """
import sys
from kompute_dask.storage.lock import Lock
from kompute_dask.storage.store import Store
Lock(Store.at(sys.argv[1])).acquire()
print("locked", flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("where", ["tmp_path", "s3_bucket"])
def test_a_second_driver_is_refused_until_the_first_is_killed(request, where, client):
    out = str(request.getfixturevalue(where))
    command = [sys.executable, "-c", HOLD_LOCK, out]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline() == b"locked\n"
        with pytest.raises(InputError, match=f"Another driver .process {first.pid}"):
            run_toy(out, client)
        assert "still working" in status(out).lines()[-1]
        first.kill()
    assert len(run_toy(out, client)) == 7


def test_a_driver_on_another_machine_is_judged_by_its_heartbeat(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.05)
    store = Store.at(tmp_path)
    first, elsewhere = lock.Lock(store), {"host": "elsewhere", "pid": 1, "token": "theirs"}
    first.acquire()
    store.write_json(lock.LOCK, elsewhere)
    with pytest.raises(InputError, match="on elsewhere"):
        lock.Lock(store).acquire()
    first.release()
    assert store.read_json(lock.LOCK) == elsewhere
    monkeypatch.setattr(lock, "SILENT_SECONDS", 0.2)
    second = lock.Lock(store)
    second.acquire()
    assert store.read_json(lock.LOCK)["token"] == second.token
    second.release()


def test_a_unit_that_dask_sends_twice_is_computed_again_only_if_its_files_are_damaged(tmp_path):
    store = Store.at(tmp_path)
    store.write_json(lock.LOCK, {"token": "ours"})
    toy.performed.clear()

    def send():
        destination = Destination(store, store, "ours", "remark", "plan")
        files = {}
        perform_here(destination, [Unit("only", toy.remark)], lambda _, receipt: files.update(receipt.files))
        return files

    assert send() == send() != {}
    assert toy.performed == ["remark"]
    (tmp_path / "remark.txt").write_text("torn")
    send()
    assert (tmp_path / "remark.txt").read_text() == "done"


def lose_the_lock(store):
    store.write_json(lock.LOCK, {"token": "another"})
    return Output({"results/late.txt": b"stale"})


def run_stage(out, client, stage, **settings):
    with start_run(RunSettings(out=str(out), **settings), client) as run:
        return run.execute(stage)


def test_the_units_of_a_driver_that_lost_its_lock_write_nothing(tmp_path, client):
    with pytest.raises(RunError, match="taken over"):
        run_stage(tmp_path, client, Step("late", {}, [Unit("only", lose_the_lock)]))
    assert not (tmp_path / "results").exists()


def test_an_unreadable_input_is_found_before_any_unit_runs(tmp_path, client):
    toy.performed.clear()
    stage = Step("remark", {}, [Unit("only", toy.remark)], reads=[str(tmp_path / "absent.csv")])
    with pytest.raises(RunError, match=r"cannot read .*absent\.csv"):
        run_stage(tmp_path, client, stage)
    assert toy.performed == []


@pytest.mark.parametrize(
    ("other", "message"), [({"version": f"{__version__}+another"}, "the same commit"), ({}, "does not see")]
)
def test_another_version_or_another_storage_is_found(tmp_path, client, other, message):
    store = Store.at(tmp_path)
    with pytest.raises(RunError, match=message):
        preflight(
            dispatch.Watch(client, 60), Destination(store, store, "token", "stage", "plan", **other), []
        )


def test_a_cluster_without_workers_says_so(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(dispatch, "QUIET_SECONDS", 0)
    monkeypatch.setattr(dispatch, "POLL_SECONDS", 0.05)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, **loopback) as cluster,
        Client(cluster, set_as_default=False) as empty,
        pytest.raises(RunError, match="has had no workers"),
    ):
        run_toy(tmp_path, empty, worker_timeout=2)
    assert "The cluster has no workers" in caplog.text


def load_shared():
    toy.performed.append("load")
    return 10


def add(store, shared, number):
    return Output(counts={"sum": shared + number})


def test_the_scheduler_runs_one_task_per_unit_and_a_shared_value_once(tmp_path, client):
    toy.performed.clear()
    shared = delayed(load_shared)()
    units = [Unit(part_name(number), add, (shared, number)) for number in range(40)]
    started = time.time()
    assert run_stage(tmp_path, client, Step("add", {}, units)).counts["sum"] == 400 + sum(range(40))
    log = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.transition_log))
    tasks = {change.key for change in log if change.finish == "memory" and change.timestamp >= started}
    assert len(tasks) == len(units) + 2  # The shared value and the preflight.
    assert toy.performed == ["load"]


def two_files(store, fail):
    yield Output({"results/first.txt": b"1"}, counts={"files": 1})
    if Path(fail).exists():
        raise RunError("interrupted")
    yield Output({"results/second.txt": b"2"}, counts={"files": 1})


def test_a_unit_that_yields_is_done_only_when_it_has_ended(tmp_path):
    (tmp_path / "fail").touch()
    stage = Step("stream", {}, [Unit("only", two_files, (str(tmp_path / "fail"),), on_driver=True)])
    with pytest.raises(RunError):
        run_stage(tmp_path, None, stage)
    assert status(tmp_path).stages[0].done == 0
    (tmp_path / "fail").unlink()
    record = run_stage(tmp_path, None, stage)
    assert (record.counts["files"], len(record.files)) == (2, 2)


def test_the_driver_too_computes_a_shared_value_once(tmp_path):
    toy.performed.clear()
    shared = delayed(load_shared)()
    units = [Unit(part_name(n), add, (delayed(abs)(shared), n), seconds=0.1) for n in range(5)]
    assert run_stage(tmp_path, None, Step("add", {}, units)).counts["sum"] == 60
    assert toy.performed == ["load"]


def test_two_commits_of_one_version_differ_and_two_checkouts_of_one_commit_do_not(tmp_path):
    for name, text in {"ours": b"a = 1\n", "windows": b"a = 1\r\n", "later": b"a = 2\n"}.items():
        (tmp_path / name / "stats/__pycache__").mkdir(parents=True)
        (tmp_path / name / "stats/fit.py").write_bytes(text)
        (tmp_path / name / "stats/__pycache__/fit.pyc").write_bytes(name.encode())
    ours, windows, later = (source_digest(tmp_path / name) for name in ("ours", "windows", "later"))
    assert ours == windows != later


def wait_to_be_shown(store, shown):
    assert shown.wait(60)
    return Output()


@pytest.mark.parametrize("style", ["plain", "bar"])
def test_only_a_step_that_lasts_shows_progress(tmp_path, capsys, monkeypatch, style):
    monkeypatch.setattr(progress, "SILENT_SECONDS", 600)
    run_toy(tmp_path / "quick", None, progress=style)
    assert capsys.readouterr().err == ""
    shown, show = threading.Event(), progress.Progress.show
    monkeypatch.setattr(progress, "SILENT_SECONDS", 0.01)
    monkeypatch.setattr(progress.Progress, "show", lambda self: (show(self), shown.set()))
    run_stage(
        tmp_path / "slow", None, Step("slow", {}, [Unit("only", wait_to_be_shown, (shown,))]), progress=style
    )
    lines = capsys.readouterr().err.splitlines()
    assert re.match(r"slow.*1/1.* took", lines[-1])
    assert style == "bar" or lines[0] == "slow: 0/1 units, working"


def test_the_time_left_follows_the_pace_and_the_weight_of_the_units(clock, monkeypatch, capsys):
    monkeypatch.setattr(progress, "time", clock)
    units = [Unit(str(seconds), toy.remark, seconds=seconds) for seconds in np.array([1, 2, 9])]
    counter = progress.Progress("plain", "step", units, 5)
    for unit in units[:2]:
        assert counter.seconds_left() is None
        clock.sleep(3 * unit.seconds)
        counter.advance(unit)
    counter.show()
    assert capsys.readouterr().err.endswith("about 27 s left\n")


def test_json_progress_counts_up_to_the_plan(tmp_path, client, capsys):
    run_toy(tmp_path, client, progress="json")
    events = [json.loads(line) for line in capsys.readouterr().err.splitlines() if line.startswith("{")]
    squares = [(event["done"], event["planned"]) for event in events if event["stage"] == "square"]
    assert (squares[0], squares[-1]) == ((0, 3), (3, 3))
