"""What a task costs the scheduler, and so how many workers one scheduler can keep busy."""

from collections.abc import Iterator, Sequence
from time import process_time
from unittest import mock

import cloudpickle
from dask.delayed import Delayed
from distributed import Client

from benchmarks.harness import Bench, Row, milliseconds
from kompute_dask.config.job import Job
from kompute_dask.config.run import RunSettings
from kompute_dask.engine import Output, Step, Unit, dispatch, part_name, start_run
from kompute_dask.engine.worker import Destination
from kompute_dask.stages.chain import perform_one
from kompute_dask.stages.registry import STAGES
from kompute_dask.steps.comparisons.slices import LONGEST_UNIT_SECONDS
from kompute_dask.storage.store import Store


def idle(store: Store) -> Output:
    return Output()


def run(bench: Bench) -> Iterator[Row]:
    bench.warm()
    # One centre of a release of the IMPC's size, with a tenth of its parameters.
    release = bench.simulate(
        "one-centre",
        n_centres=1,
        n_genes=bench.scaled(750, 20),
        n_controls=6775,
        n_parameters=30,
        missing_share=0.635,
    )
    with bench.cluster(2) as client:
        graph_bytes = _fit_graph_bytes(bench, client, str(release))
        fit = bench.stages("planned")["test-lines"]
        tasks, seconds = fit["units"], fit["cpu_seconds"] / fit["units"]
        yield Row(
            f"fitting tasks for {fit['counts']['analyses']:,} analyses", f"{tasks}, of {seconds:.1f} s each"
        )
        yield Row("their share of the graph", f"{graph_bytes / tasks / 1e3:.1f} kB each")
        overhead = _overhead(bench, client, bench.scaled(1000, 50))
    yield Row("CPU of the scheduler and the driver together, per task", milliseconds(overhead))
    workers = LONGEST_UNIT_SECONDS / overhead
    what = (
        f"workers that would keep one such core busy, with a large job's tasks of {LONGEST_UNIT_SECONDS:g} s"
    )
    yield Row(what, f"{workers:,.0f}", "≥ 1,000", workers >= 1000)


def _settings(bench: Bench, out: str) -> RunSettings:
    return RunSettings(out=str(bench.work / out), progress="none")


def _fit_graph_bytes(bench: Bench, client: Client, release: str) -> int:
    sizes, as_tasks = {}, dispatch.as_tasks

    def weighed(destination: Destination, units: Sequence[Unit]) -> list[Delayed]:
        tasks = as_tasks(destination, units)
        sizes[destination.step] = len(cloudpickle.dumps(tasks))
        return tasks

    with (
        mock.patch.object(dispatch, "as_tasks", weighed),
        start_run(_settings(bench, "planned"), client) as run,
    ):
        perform_one(run, STAGES["analyse"], Job([release]))
    return sizes["test-lines"]


def _overhead(bench: Bench, client: Client, tasks: int) -> float:
    """A local cluster's scheduler runs in this process, as the driver does."""
    units = [Unit(part_name(index), idle) for index in range(tasks)]
    with start_run(_settings(bench, "idle"), client) as run:
        started = process_time()
        run.execute(Step("idle", {}, units))
        return (process_time() - started) / tasks
