"""Studies of methods on blood: the soft-windowing paper's, the cost of a rival, and replication."""

from collections.abc import Iterator

import pandas as pd

from benchmarks.harness import GB, Bench, Row, gigabytes, milliseconds

REPEATS = 84


def run(bench: Bench) -> Iterator[Row]:
    blood, repeats = bench.shared("observations/blood.parquet"), bench.scaled(REPEATS)
    bench.warm()
    job = ("resample", blood, "--repeats", repeats, "--workers", 2)
    usage = bench.command(*job, "--out", "study")
    stage = bench.stages("study")["test-null-lines"]
    made, minutes = stage["counts"]["status_ok"], usage.seconds / 60
    what = f"`resample blood.parquet --repeats {repeats}`: {made:,} analyses in {stage['units']} tasks"
    yield Row(what, f"{minutes:.1f} min", "< 20 min", minutes < 20)
    yield Row(
        "peak memory of all processes", gigabytes(usage.total_memory), "< 4 GB", usage.total_memory < 4 * GB
    )
    yield Row("CPU per analysis, all three methods", milliseconds(usage.cpu_seconds / made))
    rates = pd.read_parquet(bench.work / "study/false_positives").query("level == 'overall'")
    for (analysis, rule), rows in rates.groupby(["analysis", "rule"]):
        ratios = (f"{row.rate_over_nominal:.3g} at {row.threshold:g}" for row in rows.itertuples())
        yield Row(f"false positives ÷ nominal, {analysis} ({rule} rule)", ", ".join(ratios))
    before = bench.baseline_seconds(*job, "--out", "study-baseline")
    ratio = usage.seconds / before
    yield Row(f"its time against 0.2.0's ({before / 60:.1f} min)", f"{ratio:.2f} ×", "≤ 0.6 ×", ratio <= 0.6)


def rivals(bench: Bench) -> Iterator[Row]:
    """The CPU time that a rival adds when its function does nothing."""
    (bench.work / "idle.py").write_text("def test(mice): return 0.5\n")
    job = ("resample", bench.shared("observations/blood.parquet"), "--repeats", 1, "--analyses", "standard")
    costs = {}
    for name, options in {"warm": (), "none": (), "test": ("--test", "idle:test")}.items():
        bench.command(*job, *options, "--workers", 1, "--out", f"rival-{name}")
        stage = bench.stages(f"rival-{name}")["test-null-lines"]
        costs[name] = stage["cpu_seconds"] / stage["counts"]["resamples"]
    extra = costs["test"] - costs["none"]
    yield Row(
        "CPU that a user's test adds to a resample of blood", milliseconds(extra), "< 0.3 ms", extra < 3e-4
    )


def replication(bench: Bench) -> Iterator[Row]:
    bench.command(
        "replicate", bench.shared("observations/blood.parquet"), "--strongest", 600, "--out", "halves"
    )
    rows = pd.read_parquet(bench.work / "halves/replication").query("selection == 'strongest'")
    for row in rows.itertuples():
        yield Row(
            f"of the 600 strongest in half a line, {row.analysis} ({row.rule} rule)", f"{row.rate:.1%} recur"
        )
    best = rows.groupby("analysis").rate.max()
    ratio = best["calibrated"] / best["windowed"]
    yield Row("calibrated ÷ windowed, by its better rule", f"{ratio:.2f}", "≥ 1.15", ratio >= 1.15)
