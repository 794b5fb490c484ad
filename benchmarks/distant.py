"""`run` on an object store that answers at once, and on one that takes 30 ms, as S3 does."""

import contextlib
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from benchmarks.harness import Bench, Row, SkippedError
from benchmarks.release import DELAY_SECONDS, shape
from tests.cluster.distant import door, in_a_row
from tests.cluster.processes import LOOPBACK, Process, free_port
from tests.cluster.seaweed import INPUT_BUCKET, OUTPUT_BUCKET, Seaweed
from tests.cluster.testbed import NO_DASHBOARD


def run(bench: Bench) -> Iterator[Row]:
    """On `simulate`'s default, whose units are so short that waiting is much of the time."""
    yield from _measure(bench, "default", {}, 950, None)


def centre(bench: Bench) -> Iterator[Row]:
    """On one centre of the whole simulated release."""
    yield from _measure(bench, "centre", shape(bench, centres=1), 5000, 1.4)


def _measure(
    bench: Bench, name: str, settings: Mapping[str, float], most: int, ratio: float | None
) -> Iterator[Row]:
    if not shutil.which("weed"):
        raise SkippedError("SeaweedFS's `weed` is not on PATH")
    bench.warm()
    release = bench.simulate(f"distant-{name}", **settings).parent
    with contextlib.ExitStack() as cleanup:
        store = Seaweed(bench.work / f"store-{name}")
        cleanup.callback(store.process.kill)
        store.wait_until_ready()
        for table in ("observations", "knowledge"):
            store.fs.put(str(release / table), f"{INPUT_BUCKET}/{table}", recursive=True)
        driver, workers = (cleanup.enter_context(door(store.endpoint)) for _ in range(2))
        keys = store.environment() | {"AWS_EC2_METADATA_DISABLED": "true"}
        job = (
            "run",
            f"s3://{INPUT_BUCKET}/observations",
            "--knowledge",
            f"s3://{INPUT_BUCKET}/knowledge",
            "--repeats",
            1,
        )

        def timed(label: str, delay: float, is_baseline: bool = False) -> float:
            driver.delay = workers.delay = delay
            for own in (driver, workers):
                own.requests.clear()
            python, path = (bench.baseline, {"PYTHONPATH": ""}) if is_baseline else (sys.executable, {})
            with _cluster(
                python, bench.work / f"{name}-{label}", keys | workers.environment | path
            ) as address:
                line = (*job, "--out", f"s3://{OUTPUT_BUCKET}/{label}", "--scheduler", address)
                if is_baseline:
                    return bench.baseline_seconds(*line, environment=keys | driver.environment)
                return bench.command(*line, environment=keys | driver.environment).seconds

        near, far = timed("near", 0), timed("far", DELAY_SECONDS)
        target = (f"≤ {ratio} ×", far / near <= ratio) if ratio else ()
        yield Row(
            f"time at 30 ms ÷ time at 0 ms ({far:.0f} s and {near:.0f} s)", f"{far / near:.2f} ×", *target
        )
        count, waited = len(driver.requests) + len(workers.requests), in_a_row(driver.requests)
        yield Row("requests", f"{count:,}", f"≤ {most:,}", count <= most)
        yield Row("the driver's requests, one after another", f"{waited:,}", "≤ 400", waited <= 400)
        out = f"s3://{OUTPUT_BUCKET}/far"
        for line, limit in (
            ((*job, "--out", out), 5),
            (("status", out), 2),
            (("show", out, "--gene", "Sim1"), 2),
        ):
            seconds = bench.command(*line, environment=keys | driver.environment).seconds
            yield Row(
                f"a finished run at 30 ms: `{line[0]}`", f"{seconds:.1f} s", f"≤ {limit} s", seconds <= limit
            )
        if bench.baseline:
            before = timed("baseline", DELAY_SECONDS, is_baseline=True)
            count = len(driver.requests) + len(workers.requests)
            yield Row(
                f"time at 30 ms against 0.2.0's ({before:.0f} s, {count:,} requests)", f"{far / before:.2f} ×"
            )


@contextlib.contextmanager
def _cluster(python: Any, folder: Path, environment: Mapping[str, str]) -> Iterator[str]:
    """A scheduler and two workers. Those of a local cluster would use the driver's door to the store."""
    port, listening = free_port(), ["--host", LOOPBACK, *NO_DASHBOARD]
    address = f"tcp://{LOOPBACK}:{port}"
    with contextlib.ExitStack() as cleanup:
        scheduler = [python, "-m", "dask", "scheduler", "--port", port, *listening]
        cleanup.callback(Process(scheduler, folder / "scheduler", environment).kill)
        command = [python, "-m", "dask", "worker", address, "--nthreads", 1, "--no-nanny", *listening]
        workers = [Process(command, folder / f"worker-{number}", environment) for number in range(2)]
        for worker in workers:
            cleanup.callback(worker.kill)
        for worker in workers:
            worker.says("Registered to")
        yield address
