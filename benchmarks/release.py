"""`run` on a simulated release of the IMPC's size, and what its tasks say of larger clusters."""

import heapq
from collections.abc import Iterator, Mapping, Sequence

from benchmarks import peers
from benchmarks.analyse import INGEST_STEPS
from benchmarks.harness import GB, Bench, Row, gigabytes
from kompute_dask.stages.registry import STAGES
from kompute_dask.storage.ledger import Ledger
from kompute_dask.storage.stored_run import open_stored_run

# With this share of procedures skipped, 230,000 mice have 25 million values of 300 parameters.
MISSING_SHARE = 0.635
CLUSTER_SIZES = (2, 16, 256, 1000)
# What `scheduler` measures for the driver and the scheduler, rounded up.
SECONDS_TO_START_A_TASK = 0.002

DELAY_SECONDS = 0.03
# Requests that wait for one another. A unit asks for its receipt, two files, the lock, and writes twice.
REQUESTS_OF_A_UNIT, REQUESTS_OF_THE_DRIVER = 6, 400


def shape(bench: Bench, centres: int) -> dict[str, float]:
    """The settings of `simulate` for so many of the IMPC's 12 centres."""
    return {
        "n_centres": centres,
        "n_genes": max(750 * centres, 100),
        "n_controls": 6775,
        "n_parameters": bench.scaled(300, 9),
        "n_categorical": bench.scaled(337, 4),
        "n_hearing": 6,
        "n_time_series": bench.scaled(17),
        "missing_share": MISSING_SHARE,
        "repeat_share": 0,
    }


def run(bench: Bench) -> Iterator[Row]:
    """With 28 million scores and 34 million points of time courses besides."""
    bench.warm()
    observations = bench.simulate("release", **shape(bench, centres=bench.scaled(12)))
    simulated, out = bench.stages("release")["simulate-release"], "release-run"
    yield Row(f"`simulate`: {simulated['counts']['rows']:,} rows", f"{simulated['seconds']:.0f} s")

    job: tuple[object, ...] = ("run", observations, "--repeats", 1, "--workers", 2, "--memory-limit", "4GB")
    job += ("--knowledge", observations.parent / "knowledge")
    usage = bench.command(*job, "--out", out)
    steps = bench.stages(out)
    what = f"`run`: {steps['test-lines']['counts']['analyses']:,} analyses, one repeat, two workers"
    yield Row(what, f"{usage.seconds / 60:.1f} min")
    memory = usage.worker_memory
    yield Row("a worker's peak memory", gigabytes(memory), "< 1.5 GB", memory < 1.5 * GB)
    yield Row("the driver's peak memory", gigabytes(usage.driver_memory), "< 1 GB", usage.driver_memory < GB)
    for name, step in steps.items():
        times = f"{step['seconds']:.0f} s, {step['cpu_seconds']:.0f} s of CPU"
        yield Row(f"step {name}: {step['units']} tasks", f"{times}, {gigabytes(step['peak_memory_bytes'])}")
    alone = sum(step["seconds"] for step in steps.values() if step["units"] == 1) / usage.seconds
    yield Row("steps of one task, as a share of the time", f"{alone:.1%}", "< 5%", alone < 0.05)

    ledger = Ledger(open_stored_run(bench.work / out).store)
    tasks: dict[str, list[list[float]]] = {}
    plans = ledger.plans()
    for plan in map(plans.__getitem__, steps):
        stage = plan.stage if plan.stage in STAGES else "similar"  # the first to need the gene matrix
        tasks.setdefault(stage, []).append([unit.cpu_seconds for unit in ledger.record(plan).receipts])
    for workers in CLUSTER_SIZES:
        near, far = (derived_seconds(tasks, workers, delay) / 60 for delay in (0, DELAY_SECONDS))
        target = ("≤ 1.5 min at 30 ms", far <= 1.5) if workers == 256 else ()
        yield Row(
            f"derived from the tasks' times: {workers:,} workers",
            f"{near:.1f} min; {far:.1f} at 30 ms",
            *target,
        )

    megabytes = (bench.work / out / "report.html").stat().st_size / 1e6
    yield Row("the report's size", f"{megabytes:.1f} MB", "< 15 MB", megabytes < 15)
    seconds = bench.command("show", out, "--gene", "Sim1").seconds
    yield Row("`show --gene`", f"{seconds:.1f} s", "< 10 s", seconds < 10)
    ingest, bare = sum(steps[name]["cpu_seconds"] for name in INGEST_STEPS), peers.pyarrow_read(observations)
    yield Row(f"ingest's CPU against a bare pyarrow read ({bare:.1f} s)", f"{ingest / bare:.1f} × as long")

    before = bench.baseline_seconds(*job, "--out", "release-baseline")
    ratio = usage.seconds / before
    yield Row(f"`run` against 0.2.0's ({before / 60:.1f} min)", f"{ratio:.2f} ×", "≤ 0.75 ×", ratio <= 0.75)


def derived_seconds(tasks: Mapping[str, list[list[float]]], workers: int, delay: float) -> float:
    """The longest chain of stages that follow one another, or all the work shared out, if longer."""
    ends: dict[str, float] = {}
    work = 0.0
    for stage, steps in tasks.items():
        follows = STAGES[stage].follows
        start = max(
            (ends.get(name, 0) for name in (ends if follows is None else ("ingest", *follows))), default=0
        )
        waiting = [[seconds + REQUESTS_OF_A_UNIT * delay for seconds in step] for step in steps]
        ends[stage] = start + sum(makespan(step, workers) for step in waiting)
        work += sum(map(sum, waiting))
    return max(*ends.values(), work / workers) + REQUESTS_OF_THE_DRIVER * delay


def makespan(task_seconds: Sequence[float], workers: int) -> float:
    """How long a step lasts when one driver hands each task in turn to the worker that is free first."""
    free_at = [0.0] * workers
    for place, seconds in enumerate(task_seconds):
        heapq.heapreplace(free_at, max(free_at[0], place * SECONDS_TO_START_A_TASK) + seconds)
    return max(free_at)
