"""The soft-windowing paper's false-positive study: 2.5 million analyses."""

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
    yield Row(f"its time against 0.1.0's ({before / 60:.1f} min)", f"{ratio:.2f} ×", "≤ 0.8 ×", ratio <= 0.8)
