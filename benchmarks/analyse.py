"""The cost of one analysis of blood.parquet, against R and statsmodels, and of reading the file."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.harness import Bench, Row, SkippedError, milliseconds

PEER_ANALYSES = 5
TURNS = 5
INGEST_STEPS = ("scan-input", "gather-series")


def run(bench: Bench) -> Iterator[Row]:
    blood = bench.shared("observations/blood.parquet")
    stored = pd.read_csv(bench.shared("expected/mixed_models.csv"))
    parameters = pd.read_parquet(blood, columns=["parameter_stable_id"]).parameter_stable_id.unique()
    stored = stored[stored.parameter_stable_id.isin(parameters)].reset_index(drop=True)
    chosen = stored.iloc[: bench.scaled(PEER_ANALYSES)]
    selection = [] if bench.scale >= 1 else ["--parameter", ",".join(chosen.parameter_stable_id)]

    bench.warm()
    impc = (blood, *selection, "--analyses", "standard,windowed")
    cold = bench.command("analyse", *impc, "--workers", 1, "--out", "blood-cold")
    with bench.cluster(1) as client:
        scheduler = ("--scheduler", client.scheduler.address)
        bench.command("analyse", blood, "--parameter", parameters[0], *scheduler, "--out", "blood-first")
        for turn in range(TURNS):
            bench.command("analyse", *impc, *scheduler, "--out", f"blood-impc-{turn}")
            bench.command("analyse", blood, *selection, *scheduler, "--out", f"blood-all-{turn}")
    stages = bench.stages("blood-impc-0")
    made, seconds = stages["test-lines"]["counts"]["status_ok"], _task_seconds(bench, "blood-impc")
    each = seconds / made
    yield Row(
        f"standard + windowed, CPU per analysis of {made:,}, with reading and writing",
        milliseconds(each),
        "< 0.5 ms",
        each < 5e-4,
    )
    yield Row(
        "the same with starting Python and the cluster, and loading the kernels",
        milliseconds(cold.cpu_seconds / made),
    )
    stored_r = (stored.cpu_s_standard + stored.cpu_s_windowed).mean()
    yield Row(
        f"against the stored times of OpenStats and SmoothWin ({stored_r:.1f} s)", f"{stored_r / each:,.0f} ×"
    )

    more = _task_seconds(bench, "blood-all") / seconds - 1
    yield Row("adding the calibrated analysis", f"{more:+.0%}", "≤ +70%", more <= 0.7)
    ingest, bare = sum(stages[step]["cpu_seconds"] for step in INGEST_STEPS), peers.pyarrow_read(blood)
    yield Row(f"ingest's CPU against a bare pyarrow read ({bare:.2f} s)", f"{ingest / bare:.1f} × as long")

    mice = peers.mice_of(blood, chosen)
    try:
        fit = peers.statsmodels_fit(mice)
        yield Row(f"our whole analysis against one MixedLM fit ({milliseconds(fit)})", f"{fit / each:,.0f} ×")
    except SkippedError as reason:
        yield Row("skipped", str(reason))
    yield from _against_nlme(peers.nlme_search(mice, bench.work), chosen, bench.work / "blood-impc-0", each)


def _task_seconds(bench: Bench, out: str) -> float:
    """The median over the turns, since a shared machine's speed changes from minute to minute."""
    runs = (bench.stages(f"{out}-{turn}").values() for turn in range(TURNS))
    return float(np.median([sum(stage["cpu_seconds"] for stage in stages) for stages in runs]))


def _against_nlme(nlme: pd.DataFrame, chosen: pd.DataFrame, out: Path, each: float) -> Iterator[Row]:
    seconds = nlme.cpu_seconds.mean()
    what = f"against nlme's search in this run ({seconds:.1f} s)"
    yield Row(what, f"{seconds / each:,.0f} ×", "≥ 60,000 ×", seconds / each >= 60_000)
    ours = chosen[peers.SERIES + peers.LINE].merge(pd.read_parquet(out / "results"), how="left")
    same = (np.isclose(ours.window_l, nlme.l) & np.isclose(ours.window_k, nlme.k)).sum()
    yield Row("analyses in which nlme picks our l and k", f"{same} of {len(nlme)}")
