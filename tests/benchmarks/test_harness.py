import importlib
import subprocess
import sys

import psutil
import pytest

from benchmarks.__main__ import BENCHMARKS
from benchmarks.harness import Bench, Usage
from benchmarks.release import SECONDS_TO_START_A_TASK, makespan


@pytest.mark.parametrize("name", BENCHMARKS)
def test_every_benchmark_can_be_loaded(name):
    module, function = BENCHMARKS[name].split(".")
    assert callable(getattr(importlib.import_module(f"benchmarks.{module}"), function))


def test_a_failed_command_is_never_timed(tmp_path):
    with pytest.raises(RuntimeError, match=r"absent\.csv"):
        Bench(tmp_path, tmp_path, 1).command("analyse", "absent.csv", "--out", "out")


def test_a_child_process_counts_as_a_worker():
    script = "held = b'x' * 100_000_000; print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        usage = Usage()
        usage.sample(psutil.Process())
        child.communicate(b"\n")
    assert usage.worker_memory > 100e6
    assert usage.total_memory >= usage.driver_memory + usage.worker_memory


def test_a_step_lasts_as_long_as_its_work_its_longest_task_or_its_driver():
    assert makespan([1.0] * 10, 2) == pytest.approx(5, abs=0.01)
    assert makespan([7.0, 1.0, 1.0], 100) == 7
    assert makespan([0.0] * 1001, 100) == pytest.approx(1000 * SECONDS_TO_START_A_TASK)
