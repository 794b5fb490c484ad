"""Run stages on a tiny simulated release, so that their kernels are compiled into the cache.

Run as a module, this is one of the processes that `compiling.py` starts.
"""

import gc
import json
import os
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from kompute_dask.analyses import CALIBRATED, IMPC_ANALYSES
from kompute_dask.config.analysis import AnalyseSettings, ResampleSettings
from kompute_dask.config.imputation import ImputeSettings
from kompute_dask.config.job import Job
from kompute_dask.config.run import RunSettings
from kompute_dask.config.studies import RivalSettings
from kompute_dask.engine import ActiveRun, start_run
from kompute_dask.methods import METHODS, MIXED_MODEL
from kompute_dask.stages import registry
from kompute_dask.stages.chain import perform_all, perform_one
from kompute_dask.storage.schemas.series import SeriesCatalog
from kompute_dask.version import source_digest

STAGES = ("analyse", "resample", "replicate", "impute", "evaluate")  # those with kernels
LIST = "list.json"
_RELEASE = {
    "n_centres": 1,
    "n_genes": 12,
    "n_controls": 100,
    "n_parameters": 3,
    "n_categorical": 1,
    "n_hearing": 1,
}
# The analyses that share their kernels.
_FAMILIES = ((CALIBRATED,), IMPC_ANALYSES)
_SLOW_TO_COMPILE = {MIXED_MODEL.name: 10.0}


class WarmUp(NamedTuple):
    stage: str
    method: str | None  # of the series that it is given
    options: Mapping[str, Any]
    seconds: float = 3.0  # roughly, on one core with an empty cache


_WINDOW = WarmUp("resample", MIXED_MODEL.name, {"window": "hard:30", "repeats": 1}, 6.0)


def needed(stages: Collection[str], methods: Collection[str], job: Job) -> list[WarmUp]:
    """What these stages will compile, for series with these methods; the longest first."""
    methods, warm_ups = [name for name in METHODS if name in methods], []
    if {"analyse", "resample", "replicate"} & set(stages):
        wanted = job.settings(AnalyseSettings).analyses
        families = filter(None, ([name for name in family if name in wanted] for family in _FAMILIES))
        for method, names in product(methods, families):
            warm_ups.append(WarmUp("analyse", method, {"analyses": names}, _SLOW_TO_COMPILE.get(method, 3.0)))
        if "resample" in stages:
            drawing = job.settings(ResampleSettings)
            effect = float(drawing.effect > 0)
            options = {"analyses": wanted, "null": drawing.null, "effect": effect, "repeats": 1}
            warm_ups += [WarmUp("resample", method, options) for method in methods]
        if job.settings(RivalSettings).window and {"resample", "replicate"} & set(stages):
            warm_ups.append(_WINDOW)
    if "evaluate" in stages or ("impute" in stages and job.settings(ImputeSettings).method == "learned"):
        warm_ups.append(WarmUp("impute", None, {}, 6.0))
    return sorted(warm_ups, key=lambda warm_up: -warm_up.seconds)


def everything() -> list[WarmUp]:
    others = [{"null": "days", "effect": 1}, {"null": "colonies", "min_mice": 2}]
    return [
        *needed(registry.STAGES, METHODS, Job()),
        _WINDOW,
        *(WarmUp("resample", None, {"repeats": 1, **options}, 0.0) for options in others),
        WarmUp("run", None, {"repeats": 1}, 0.0),
        WarmUp("run", None, {"repeats": 0, "masks": 0, "publish": True, "calls": "impc"}, 0.0),
    ]


def is_done(warm_up: WarmUp) -> bool:
    return any(map(os.path.exists, _marks(warm_up)))


def _marks(warm_up: WarmUp) -> list[Path]:
    from kompute_dask.jit.kernel_cache import cache_files, cache_root

    return cache_files(cache_root() / "warm-ups", warm_up.stage, (json.dumps(warm_up), _statistics_digest()))


@cache
def _statistics_digest() -> str:
    return source_digest(Path(__file__).parents[1] / "stats")


class _Sandbox:
    """Performs each warm-up in this process, into a new folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def perform(self, warm_up: WarmUp) -> None:
        job = Job([_scores() if warm_up.stage == "impute" else self._observations], warm_up.options)
        with self._run(warm_up.stage) as run:
            if warm_up.stage == "run":
                perform_all(run, job)
            elif warm_up.method is None:
                perform_one(run, registry.STAGES[warm_up.stage], job)
            else:
                self._on_one_method(run, warm_up, job)

    def _on_one_method(self, run: ActiveRun, warm_up: WarmUp, job: Job) -> None:
        ingest, stage = registry.STAGES["ingest"], registry.STAGES[warm_up.stage]
        with run.stage(ingest.name, ingest.revision):
            catalog = ingest.load().ingest(run, job)
        if len(series := catalog.table.filter(pc.field("method") == warm_up.method)):
            with run.stage(stage.name, stage.revision):
                stage.load().perform(run, job, SeriesCatalog(series))

    @cached_property
    def _observations(self) -> str:
        with self._run("simulate") as run:
            perform_one(run, registry.STAGES["simulate"], Job(options=_RELEASE))
        return run.out.locate("observations")

    @contextmanager
    def _run(self, name: str) -> Iterator[ActiveRun]:
        out = tempfile.mkdtemp(prefix=name, dir=self._folder)
        with start_run(RunSettings.model_validate({"out": out, "progress": "none"})) as run:
            run.executor.stays_in_process = True
            yield run


def _scores() -> pd.DataFrame:
    random = np.random.default_rng(0)
    z = random.normal(size=(300, 1)) + random.standard_t(4, size=(300, 6))
    z[random.random(z.shape) < 0.2] = np.nan
    return pd.DataFrame(z, pd.Index([f"Gene{n}" for n in range(len(z))], name="gene_symbol"), list("ABCDEF"))


def work_through(folder: Path) -> None:
    """Perform those warm-ups in the folder's list that no other process has taken."""
    sandbox = _Sandbox(folder)
    for index, fields in enumerate(json.loads((folder / LIST).read_bytes())):
        try:
            (folder / f"taken-{index}").mkdir()
        except FileExistsError:
            continue
        warm_up = WarmUp(*fields)
        sandbox.perform(warm_up)
        mark = _marks(warm_up)[0]
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


if __name__ == "__main__":
    gc.disable()  # The compiler makes millions of objects, and this process is short-lived.
    work_through(Path(sys.argv[1]))
    gc.freeze()
