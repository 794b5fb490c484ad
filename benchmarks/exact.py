"""The cost of the exact tests against the mixed model's, on the same simulated mice."""

from collections.abc import Iterator

from benchmarks.harness import Bench, Row, milliseconds

PROCEDURES = {
    "mixed model": "SIM_NUM01_001",
    "categories": "SIM_CAT01_001",
    "reference range": "IMPC_ABR_002",
}


def run(bench: Bench) -> Iterator[Row]:
    bench.warm()
    release = bench.simulate(
        "methods",
        n_centres=1,
        n_genes=bench.scaled(700, 20),
        n_controls=2700,
        n_parameters=18,
        n_categorical=6,
        n_hearing=6,
        n_time_series=0,
        missing_share=0,
    )
    costs = {}
    for method, procedure in PROCEDURES.items():
        options = ("--procedure", procedure, "--repeats", bench.scaled(6), "--workers", 1)
        bench.command("resample", release, *options, "--out", procedure)
        stage = bench.stages(procedure)["test-null-lines"]
        costs[method] = cost = stage["cpu_seconds"] / stage["counts"]["status_ok"]
        what, ratio = f"{method}, CPU per resample with 2,700 controls", cost / costs["mixed model"]
        if method == "mixed model":
            yield Row(what, milliseconds(cost))
        else:
            yield Row(what, f"{milliseconds(cost)}, {ratio:.2f} × the mixed model's", "≤ 1 ×", ratio <= 1)
