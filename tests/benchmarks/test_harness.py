import importlib
import subprocess
import sys

import psutil
import pytest

from benchmarks.__main__ import BENCHMARKS
from benchmarks.harness import Bench, Usage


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
