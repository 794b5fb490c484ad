"""`run` on a simulated release of the IMPC's size, and looking at its results."""

from collections.abc import Iterator

from benchmarks import peers
from benchmarks.analyse import INGEST_STEPS
from benchmarks.harness import GB, Bench, Row, gigabytes

# With this share of procedures skipped, 230,000 mice have 25 million values of 300 parameters.
MISSING_SHARE = 0.635


def numeric(bench: Bench) -> Iterator[Row]:
    return _release(bench, "release", 45, n_categorical=0, n_hearing=0, n_time_series=0)


def mixed(bench: Bench) -> Iterator[Row]:
    """28 million scores and 33 million points of time series besides."""
    counts = {"n_categorical": bench.scaled(337, 4), "n_time_series": bench.scaled(17)}
    return _release(bench, "release-mixed", 90, n_hearing=6, **counts)


def _release(bench: Bench, name: str, most_minutes: int, **other_kinds: int) -> Iterator[Row]:
    bench.warm()
    observations = bench.simulate(
        name,
        n_centres=bench.scaled(12),
        n_genes=bench.scaled(9000, 100),
        n_controls=6775,
        n_parameters=bench.scaled(300, 9),
        missing_share=MISSING_SHARE,
        **other_kinds,
    )
    simulated, out = bench.stages(name)["simulate-release"], f"{name}-run"
    rows = simulated["counts"]["rows"]
    yield Row(f"`simulate`: {rows:,} rows", f"{simulated['seconds']:.0f} s")

    usage = bench.command(
        "run", observations, "--repeats", 1, "--workers", 2, "--memory-limit", "4GB", "--out", out
    )
    stages, minutes = bench.stages(out), usage.seconds / 60
    what = f"`run`: {stages['fit']['counts']['analyses']:,} analyses, one repeat, two workers"
    yield Row(what, f"{minutes:.1f} min", f"< {most_minutes} min", minutes < most_minutes)
    yield Row(
        "a worker's peak memory", gigabytes(usage.worker_memory), "< 4 GB", usage.worker_memory < 4 * GB
    )
    yield Row("the driver's peak memory", gigabytes(usage.driver_memory), "< 1 GB", usage.driver_memory < GB)
    for step, stage in stages.items():
        times = f"{stage['seconds']:.0f} s, {stage['cpu_seconds']:.0f} s of CPU"
        yield Row(f"step {step}: {stage['units']} tasks", f"{times}, {gigabytes(stage['peak_memory_bytes'])}")

    megabytes, seconds = (bench.work / out / "report.html").stat().st_size / 1e6, stages["report"]["seconds"]
    yield Row("the report's size", f"{megabytes:.1f} MB", "< 15 MB", megabytes < 15)
    yield Row("the report's time", f"{seconds:.0f} s", "< 120 s", seconds < 120)
    seconds = bench.command("show", out, "--gene", "Sim1").seconds
    yield Row("`show --gene`", f"{seconds:.1f} s", "< 10 s", seconds < 10)
    ingest, bare = sum(stages[step]["cpu_seconds"] for step in INGEST_STEPS), peers.pyarrow_read(observations)
    yield Row(f"ingest's CPU against a bare pyarrow read ({bare:.1f} s)", f"{ingest / bare:.1f} × as long")
