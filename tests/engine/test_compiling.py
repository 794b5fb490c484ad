"""The cache of kernels, and compiling ahead. tests/deploy checks that `compile` misses none."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core import event

import kompute_dask as kd
from kompute_dask.config.job import Job
from kompute_dask.jit import kernel_cache
from kompute_dask.jit.kernel_cache import Kernel, portable_processor
from kompute_dask.stages import compiling, warm_ups

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(kd.__file__).parents[1])}


def cubed(number):
    return number * number * number


def compilations(folder, *arguments):
    """How often a new process, as it were, would compile `cubed`."""
    kernel = Kernel(cubed, locals={}, targetoptions={"nopython": True})
    kernel.keep_in(Path(folder))
    with event.install_recorder("numba:compile") as recorder:
        assert [kernel(number) for number in arguments] == [number**3 for number in arguments]
    return sum(item.is_start and item.data["dispatcher"] is kernel for _, item in recorder.buffer)


def test_each_signature_is_compiled_once_and_a_damaged_file_again(tmp_path):
    assert [compilations(tmp_path, 2), compilations(tmp_path, 1.5, 2), compilations(tmp_path, 2, 1.5)] == [
        1,
        1,
        0,
    ]
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:100])
    assert [compilations(tmp_path, 2), compilations(tmp_path, 2)] == [1, 0]


def test_a_file_with_one_wrong_byte_is_never_loaded(tmp_path):
    compilations(tmp_path, 2)
    (path,) = (path for path in tmp_path.iterdir() if path.suffix != ".lock")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert [compilations(tmp_path, 2), compilations(tmp_path, 2)] == [1, 0]


def test_a_cache_that_cannot_be_written_is_no_fault(tmp_path):
    (tmp_path / "file").touch()
    assert compilations(tmp_path / "file/cache", 2) == 1


TOGETHER = """
import sys, time
from pathlib import Path
from numba.core import event
from tests.engine.test_compiling import compilations

class Slow(event.Listener):
    on_start = lambda self, _: time.sleep(0.2)
    on_end = lambda self, _: None

event.register("numba:compile", Slow())
print("ready", flush=True)
sys.stdin.read()
print(compilations(sys.argv[1], 2))
"""


@pytest.mark.parametrize("processor", sorted({portable_processor(), "generic"}))
def test_of_two_workers_one_compiles_and_its_portable_kernel_serves_this_processor(tmp_path, processor):
    environment = ENVIRONMENT | {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": ""}
    options = {"env": environment, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", TOGETHER, tmp_path]
    with subprocess.Popen(command, **options) as first, subprocess.Popen(command, **options) as second:
        assert first.stdout.readline() == second.stdout.readline() == "ready\n"
        first.stdin.close()
        second.stdin.close()
        assert sorted([first.stdout.read(), second.stdout.read()]) == ["0\n", "1\n"]
    assert compilations(tmp_path, 2) == 0


def test_a_processor_without_the_shared_instructions_is_not_given_them(monkeypatch):
    monkeypatch.setattr(kernel_cache, "_own_target", lambda: ("x86_64", "old", "+avx,-avx2,+bmi,-fma"))
    assert portable_processor() == "generic"


def test_a_job_asks_only_for_what_it_will_use():
    def needed(stages, methods, **options):
        found = warm_ups.needed(stages, methods, Job(options=options))
        return [(item.stage, item.method, item.options.get("analyses")) for item in found]

    assert needed(["analyse"], ["fisher"], analyses=["windowed"]) == [("analyse", "fisher", ["windowed"])]
    assert [item[1] for item in needed(["analyse"], ["fisher", "mixed_model"])[:2]] == ["mixed_model"] * 2
    assert needed(["impute"], ["fisher"]) == [("impute", None, None)]
    assert needed(["impute", "correlate"], ["mixed_model"], method="kompute") == []


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "mice.csv"
    mice = kd.simulate(n_centres=1, n_genes=2, n_controls=60, n_parameters=1, n_hearing=0, n_categorical=0)
    mice.observations.to_csv(path, index=False)
    return path


def test_a_first_run_says_that_it_compiles_and_a_second_starts_no_process(
    study, tmp_path, monkeypatch, caplog
):
    marks = warm_ups._marks
    monkeypatch.setattr(warm_ups, "_marks", lambda item: [tmp_path / marks(item)[0].name])
    started = []

    def work(pending, limit, variables):
        started.append(in_processes(pending, limit, variables))
        for item in pending:
            assert marks(item)[0].exists()
            warm_ups._marks(item)[0].touch()

    in_processes = compiling._in_processes
    monkeypatch.setattr(compiling, "_in_processes", work)
    for _ in range(2):
        kd.analyse(study, analyses=["standard"])
    assert started == [None]
    assert caplog.text.count("Compiling, which takes about") == 1


SMALL_JOB = """
import sys
import kompute_dask as kd
from kompute_dask.cli.main import execute
from kompute_dask.engine import progress
from kompute_dask.stages import warm_ups

warm_ups.is_done = lambda warm_up: True
progress.SILENT_SECONDS = 600
assert execute(["analyse", sys.argv[1], "--out", sys.argv[2], "--progress", "bar"]) == 0
assert len(kd.analyse(sys.argv[1])) > 0
print(*sys.modules)
"""


def test_a_small_job_imports_only_what_it_uses(study, tmp_path):
    command = [sys.executable, "-c", SMALL_JOB, study, tmp_path]
    loaded = subprocess.check_output(command, env=ENVIRONMENT, text=True).split()
    assert "numba" in loaded
    assert {
        "dask",
        "distributed",
        "s3fs",
        "urllib3",
        "matplotlib",
        "rich",
        "jinja2",
        "scipy.stats",
    }.isdisjoint(loaded)
