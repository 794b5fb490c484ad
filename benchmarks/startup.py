"""How long a user waits for help, for the compiler, and for a small analysis."""

import statistics
from collections.abc import Iterator

from benchmarks.harness import Bench, Row


def run(bench: Bench) -> Iterator[Row]:
    seconds = statistics.median(bench.command("--help").seconds for _ in range(5))
    yield Row("`--help`, median of five", f"{seconds:.2f} s", "< 0.5 s", seconds < 0.5)

    portal = bench.shared("observations/portal.parquet")
    empty_cache = {"NUMBA_CACHE_DIR": str(bench.work / "empty-cache")}
    first, second = (
        bench.command("analyse", portal, "--out", out, environment=empty_cache).seconds
        for out in ("portal-first", "portal-second")
    )
    yield Row("`analyse portal.parquet`, once compiled", f"{second:.1f} s", "< 8 s", second < 8)
    yield Row("compiling, the first time only", f"{first - second:.0f} s more")
