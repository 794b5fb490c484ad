"""The local cluster as users meet it: in a process of its own."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

CHECKOUT = Path(__file__).parents[2]
SCRIPT = """
import time
from pathlib import Path

from kompute_dask.cli.main import main
from kompute_dask.stages import registry
from kompute_dask.stages.definition import Stage
from kompute_dask.engine import Output, Step, Unit, start_run

def linger(store):
    print("working", flush=True)
    time.sleep(600)
    return Output()

def perform(run, job):
    run.execute(Step("linger", {}, [Unit("only", linger, seconds=600)]))

registry.STAGES["linger"] = Stage("linger", 1, module=__name__, help="Wait.")
print("started", flush=True)
main()
"""


IN_A_KERNEL = """
import numba

@numba.njit(nogil=True)
def spin(number):
    while number != 0:
        number = (number * 3 + 1) % 1000003 + 1
    return number

spin(0)
""" + SCRIPT.replace("time.sleep(600)", "spin(1)").replace("seconds=600", "on_driver=True")


def test_a_signal_does_not_wait_for_a_kernel_in_the_drivers_own_process(tmp_path):
    (tmp_path / "script.py").write_text(IN_A_KERNEL)
    command = [sys.executable, tmp_path / "script.py", "linger", "--out", tmp_path / "out"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(CHECKOUT)}, **pipes) as driver:
        try:
            assert [driver.stdout.readline(), driver.stdout.readline()] == ["started\n", "working\n"]
            while psutil.Process(driver.pid).cpu_percent(0.1) == 0:
                pass
            driver.terminate()
            _, errors = driver.communicate(timeout=60)
        finally:
            driver.kill()
    assert (driver.returncode, "Stopped." in errors) == (1, True)


def ctrl_c(pid):
    os.killpg(pid, signal.SIGINT)


@pytest.mark.parametrize(
    ("stop", "path"),
    [(ctrl_c, ""), (ctrl_c, "tests/deploy/like_windows"), (lambda pid: os.kill(pid, signal.SIGTERM), "")],
    ids=["ctrl-c", "ctrl-c-without-masks", "sigterm"],
)
def test_a_script_without_a_main_guard_listens_on_loopback_and_stops_when_told(tmp_path, stop, path):
    (tmp_path / "script.py").write_text(SCRIPT)
    arguments = ["linger", "--out", str(tmp_path / "my $out"), "--progress", "none"]
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py", *arguments],
        env=os.environ | {"PYTHONPATH": f"{CHECKOUT}{os.pathsep}{CHECKOUT / path}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as driver:
        try:
            assert [driver.stdout.readline(), driver.stdout.readline()] == ["started\n", "working\n"]
            family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
            sockets = [socket for process in family for socket in process.net_connections()]
            assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
            stop(driver.pid)
            # The pipes close only when the workers have gone too.
            _, errors = driver.communicate(timeout=60)
        finally:
            driver.kill()
    assert driver.returncode == 1
    message, resume = errors.splitlines()
    assert message.startswith("Stopped.")
    assert shlex.split(resume) == ["kompute-dask", *arguments]
    assert not (tmp_path / "my $out/ledger/lock.json").exists()
