"""How `analyse` grows with the lines and shrinks with the workers."""

from collections.abc import Iterator

from benchmarks.harness import Bench, Row, gigabytes

SHAPE = {
    "n_centres": 1,
    "n_controls": 2700,
    "n_parameters": 36,
    "n_categorical": 0,
    "n_hearing": 0,
    "n_time_series": 0,
    "missing_share": 0,
}


def run(bench: Bench) -> Iterator[Row]:
    bench.warm()
    genes = bench.scaled(400, 4)
    few, many = (bench.simulate(f"genes-{n}", n_genes=n, **SHAPE) for n in (genes, 10 * genes))
    small = bench.command("analyse", few, "--workers", 2, "--out", "few-lines")
    large = bench.command("analyse", many, "--workers", 2, "--out", "two-workers")
    time, memory = large.seconds / small.seconds, large.worker_memory / small.worker_memory
    analyses = bench.stages("two-workers")["fit"]["counts"]["analyses"]
    what = f"ten times the lines ({analyses:,} analyses)"
    yield Row(f"{what}: time", f"{time:.1f} × ({large.seconds:.0f} s)", "≤ 11 ×", time <= 11)
    yield Row(
        f"{what}: a worker's peak memory",
        f"{memory:.2f} × ({gigabytes(large.worker_memory)})",
        "≤ 1.5 ×",
        memory <= 1.5,
    )

    gain = bench.command("analyse", many, "--workers", 1, "--out", "one-worker").seconds / large.seconds
    yield Row("two workers against one, the whole command", f"{gain:.2f} ×", "≥ 1.8 ×", gain >= 1.8)
    one, two = (bench.stages(out)["fit"]["seconds"] for out in ("one-worker", "two-workers"))
    yield Row("two workers against one, the fitting step alone", f"{one / two:.2f} ×")
