"""Ingest's CPU time, in this process: against a bare read, and as a table gets wider."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.harness import Bench, Row, milliseconds
from kompute_dask.config.job import Job
from kompute_dask.config.run import RunSettings
from kompute_dask.engine import start_run
from kompute_dask.stages.registry import STAGES

TURNS, MICE = 5, 200


def run(bench: Bench) -> Iterator[Row]:
    yield Row("a study of 200 mice", milliseconds(_seconds(_study(bench, 2))))
    narrow, wide = (_seconds(_study(bench, bench.scaled(columns, 2))) for columns in (500, 5000))
    yield Row("5,000 columns against 500", f"{wide / narrow:.1f} × as long", "< 13", wide < 13 * narrow)
    sizes = {"n_genes": bench.scaled(750, 20), "n_controls": bench.scaled(6775, 50), "missing_share": 0.635}
    release = bench.simulate(
        "ingest", n_centres=1, n_parameters=60, n_categorical=67, n_time_series=4, **sizes
    )
    yield _against_a_read("a simulated centre with time courses", release)
    yield _against_a_read("blood", bench.shared("observations/blood.parquet"))


def _against_a_read(what: str, path: Path) -> Row:
    ours, bare = _seconds(path), median(peers.pyarrow_read(path) for _ in range(TURNS))
    return Row(f"{what}, against a bare pyarrow read ({milliseconds(bare)})", f"{ours / bare:.1f} × as long")


def _study(bench: Bench, n_columns: int) -> Path:
    mouse, path = np.arange(MICE), bench.work / f"study-{n_columns}.csv"
    pd.DataFrame(np.random.default_rng(0).normal(size=(MICE, n_columns)).round(4)).add_prefix("P").assign(
        Mouse=mouse,
        Sex=np.where(mouse % 2, "M", "F"),
        Genotype=np.where(mouse % 5, "WT", "KO"),
        Date=np.datetime64("2024-01-01") + 7 * (mouse // 10),
    ).to_csv(path, index=False)
    return path


def _seconds(path: Path) -> float:
    def once() -> float:
        with TemporaryDirectory() as out, start_run(RunSettings(out=out, progress="none"), None) as active:
            active.executor.stays_in_process = True
            started = process_time()
            with active.stage(STAGES["ingest"].name, STAGES["ingest"].revision):
                STAGES["ingest"].load().ingest(active, Job([path]))
            return process_time() - started

    return median(once() for _ in range(TURNS))
