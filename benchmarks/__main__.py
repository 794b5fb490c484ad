"""Run benchmarks, and print a Markdown table a row at a time."""

import argparse
import importlib
import os
import sys
import tempfile
import traceback
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.harness import Bench, Row, SkippedError

# Each is a function of a Bench that yields Rows.
QUICK = {
    "startup": "startup.run",
    "analyse": "analyse.run",
    "width": "width.run",
    "ingest": "ingest.run",
    "exact": "exact.run",
    "scaling": "scaling.run",
    "scheduler": "scheduler.run",
    "imputation": "imputation.run",
    "diseases": "diseases.run",
    "rivals": "study.rivals",
    "replication": "study.replication",
}
LONG = {
    "calibration": "calibration.run",
    "categorical": "categorical.run",
    "model-parts": "model_parts.run",
    "report": "report.run",
    "similar": "similar.run",
    "distant": "distant.run",
    "distant-centre": "distant.centre",
    "study": "study.run",
    "release": "release.run",
    "everything": "width.everything",
    "similarities": "diseases.large_table",
}
BENCHMARKS = QUICK | LONG


def _arguments() -> argparse.Namespace:
    data = os.environ.get("KOMPUTE_DASK_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    names = f"by default {', '.join(QUICK)}; the long ones are {', '.join(LONG)}"
    parser.add_argument("names", nargs="*", metavar="NAME", help=names)
    parser.add_argument(
        "--scale", type=float, default=1.0, help="multiply sizes by this, to try a benchmark out"
    )
    parser.add_argument("--data", type=Path, default=data, help="the folder of real test data")
    parser.add_argument("--work", type=Path, help="keep inputs and outputs in this new folder")
    parser.add_argument("--baseline", type=Path, help="the Python of an environment that holds 0.2.0")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(BENCHMARKS)}")
    if arguments.work and arguments.work.exists():
        parser.error(f"{arguments.work} exists, and finished work in it would not be timed")
    return arguments


def _print(name: str, row: Row, has_targets: bool) -> None:
    verdict = "" if row.met is None or not has_targets else "yes" if row.met else "NO"
    print(f"| {name} | {row.what} | {row.measured} | {row.target} | {verdict} |", flush=True)


def _run(name: str, bench: Bench) -> bool:
    """A failure is shown, and does not cost the benchmarks after it their turn."""
    module, function = BENCHMARKS[name].split(".")
    try:
        benchmark = getattr(importlib.import_module(f"benchmarks.{module}"), function)
        with threadpool_limits(1):
            for row in benchmark(bench):
                _print(name, row, bench.scale == 1)
    except SkippedError as reason:
        _print(name, Row("skipped", str(reason)), False)
    except Exception:
        traceback.print_exc()
        return False
    return True


def main() -> int:
    arguments = _arguments()
    print(f"{os.cpu_count()} cores, scale {arguments.scale:g}\n")
    print("| Benchmark | What | Measured | Target | Met |\n| --- | --- | --- | --- | --- |", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        work = (arguments.work or Path(temporary)).absolute()
        work.mkdir(parents=True, exist_ok=True)
        bench = Bench(arguments.data.absolute(), work, arguments.scale, arguments.baseline)
        succeeded = [_run(name, bench) for name in dict.fromkeys(arguments.names or QUICK)]
    return int(not all(succeeded))


if __name__ == "__main__":
    sys.exit(main())
