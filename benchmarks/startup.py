"""How long a user waits for help and for a small analysis, and a new worker for its first unit.

Times are medians of five, in "imports": the time that Python takes to import our main libraries.
"""

import logging
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter, time

import psutil

import kompute_dask as kd
from benchmarks.harness import Bench, Row

TURNS = 5
IMPORT = "import pandas, pyarrow.parquet, numba, scipy.special, distributed"
SECOND_CALL = """
import sys, time, kompute_dask as kd
kd.analyse(sys.argv[1])
started = time.perf_counter()
kd.analyse(sys.argv[1])
print(time.perf_counter() - started)
"""
WORKER = "--host 127.0.0.1 --nthreads 1 --no-dashboard --dashboard-address 127.0.0.1:0"


def run(bench: Bench) -> Iterator[Row]:
    study, cache = bench.shared("as_saved/phenstat_wide_sparc.csv"), bench.work / "kernels"
    turns = bench.scaled(TURNS)

    def in_imports(what: str, measure: Callable[[], float], most: float) -> Row:
        """The two take turns, so that a machine that slows down slows both."""
        imports, seconds = map(
            statistics.median, zip(*((_import(), measure()) for _ in range(turns)), strict=True)
        )
        ratio = seconds / imports
        return Row(what, f"{ratio:.2f} imports ({seconds:.2f} s)", f"≤ {most:g} imports", ratio <= most)

    def analyse() -> float:
        shutil.rmtree(bench.work / "study", ignore_errors=True)
        return bench.command("analyse", study, "--out", "study", environment=_variables(cache)).seconds

    def first_analysis() -> float:
        shutil.rmtree(cache, ignore_errors=True)
        return analyse()

    def second_call() -> float:
        command = [sys.executable, "-c", SECOND_CALL, study]
        return float(subprocess.check_output(command, env=_variables(cache), stderr=subprocess.DEVNULL))

    logging.getLogger("kompute_dask").setLevel(logging.ERROR)
    _import()  # which brings the libraries into the disk's cache
    seconds = statistics.median(bench.command("--help").seconds for _ in range(turns))
    yield Row("`--help`", f"{seconds:.2f} s", "< 0.5 s", seconds < 0.5)
    yield in_imports("`analyse` of a small study, with an empty cache", first_analysis, 6)
    bench.command("compile", environment=_variables(cache))
    yield in_imports("the same, after `compile`", analyse, 1.5)
    yield in_imports("a second `kd.analyse` in one process", second_call, 0.25)

    image = bench.work / "image-kernels"
    seconds = bench.command("compile", "--portable", environment=_variables(image)).seconds
    yield Row("`compile --portable`, as in the image, once", f"{seconds:.0f} s")
    before = set(image.rglob("*"))
    yield in_imports(
        "a new worker's first unit, from its launch", lambda: _new_worker(bench, study, image), 3
    )
    # The cache is left writable so that whatever is compiled shows in it.
    compiled = len(set(image.rglob("*")) - before)
    yield Row("files that those workers compiled", str(compiled), "0", compiled == 0)


def _variables(cache: Path) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name != "DASK_SCHEDULER_ADDRESS"}
    return variables | {"NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": str(Path(__file__).parents[1])}


def _import() -> float:
    started = perf_counter()
    subprocess.run([sys.executable, "-c", IMPORT], check=True)
    return perf_counter() - started


def _new_worker(bench: Bench, study: Path, cache: Path) -> float:
    """Until it has written the receipt for the study's fit. The driver ingests meanwhile."""
    out = bench.work / "on-new-worker"
    shutil.rmtree(out, ignore_errors=True)
    with bench.cluster(0) as client:
        command = [sys.executable, "-m", "dask", "worker", client.scheduler.address, *WORKER.split()]
        started = time()
        with psutil.Popen(command, env=_variables(cache), stderr=subprocess.DEVNULL) as worker:
            try:
                kd.analyse(study, client=client, out=out)
                return (
                    min(path.stat().st_mtime for path in out.glob("ledger/receipts/test-lines/*")) - started
                )
            finally:
                for process in (*worker.children(), worker):
                    process.kill()
