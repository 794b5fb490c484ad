"""How `analyse` grows with the lines and shrinks with the workers."""

from collections.abc import Iterator

from benchmarks.harness import Bench, Row, Usage, gigabytes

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
    analyses = bench.stages("two-workers")["test-lines"]["counts"]["analyses"]
    what = f"ten times the lines ({analyses:,} analyses)"
    yield Row(f"{what}: time", f"{time:.1f} × ({large.seconds:.0f} s)", "≤ 11 ×", time <= 11)
    yield Row(
        f"{what}: a worker's peak memory",
        f"{memory:.2f} × ({gigabytes(large.worker_memory)})",
        "≤ 1.5 ×",
        memory <= 1.5,
    )

    one = bench.command("analyse", many, "--workers", 1, "--out", "one-worker")
    yield _gain("`analyse`", one, large)
    options = ("resample", few, "--repeats", bench.scaled(25))
    one, two = (bench.command(*options, "--workers", n, "--out", f"resampled-by-{n}") for n in (1, 2))
    yield _gain("a longer `resample`", one, two)


def _gain(job: str, one: Usage, two: Usage) -> Row:
    gain = one.seconds / two.seconds
    measured = f"{gain:.2f} × ({one.seconds:.0f} s and {two.seconds:.0f} s)"
    return Row(f"two workers against one, start to finish: {job}", measured, "≥ 1.8 ×", gain >= 1.8)
