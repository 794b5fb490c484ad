"""Each stage as a function, with paths or DataFrames in and DataFrames out.

Keywords are the command's options, with underscores: `min_mice=3`, `out="s3://bucket/run"`. Without `out`,
tables pass through a temporary folder. Without `client`, a local cluster is started when one is needed.
"""

import contextlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import pandas as pd
from distributed import Client

from kompute_dask.config.analysis import AnalyseSettings, ReleaseSettings, ResampleSettings
from kompute_dask.config.base import Settings
from kompute_dask.config.fetch import FetchSettings
from kompute_dask.config.imputation import CorrelateSettings, EvaluateSettings, ImputeSettings
from kompute_dask.config.job import Job, refuse_unknown
from kompute_dask.config.reading import ReadSettings, Selection, TableFormat
from kompute_dask.config.release import ChainSettings
from kompute_dask.config.run import RunSettings
from kompute_dask.config.simulation import SimulateSettings
from kompute_dask.io.manifest import open_manifest
from kompute_dask.report import stage as reporting
from kompute_dask.report.finished import FinishedRun
from kompute_dask.stages import analyse as analysing
from kompute_dask.stages import compare as comparing
from kompute_dask.stages import correlate as correlating
from kompute_dask.stages import engine
from kompute_dask.stages import evaluate as evaluating
from kompute_dask.stages import fetch as fetching
from kompute_dask.stages import impute as imputing
from kompute_dask.stages import resample as resampling
from kompute_dask.stages import simulate as simulating
from kompute_dask.stages.ingest import ingest
from kompute_dask.stages.release import run_release
from kompute_dask.stages.testing import require_comparisons

Location = str | os.PathLike[str]
Observations: TypeAlias = Location | pd.DataFrame | Sequence[Location | pd.DataFrame]
Scores: TypeAlias = Location | pd.DataFrame | FinishedRun | Sequence[Location]


class Simulation(NamedTuple):
    observations: pd.DataFrame
    truth: pd.DataFrame


def run(observations: Observations, *, client: Client | None = None, **settings: Any) -> FinishedRun:
    """Run every stage and write the report. Without `out`, the folder lasts as long as the returned run."""
    with contextlib.ExitStack() as cleanup:
        job = _job("run", settings, ChainSettings.groups(), cleanup)
        chain = ChainSettings.of(job)
        with engine.open_run(job.settings(RunSettings), client) as opened:
            run_release(opened, observations, chain, reporting.report)
        finished = open_run(opened.out.url)
        weakref.finalize(finished, cleanup.pop_all().close)
        return finished


def open_run(location: Location) -> FinishedRun:
    """Open what earlier commands or calls wrote to a folder or URL."""
    return FinishedRun(open_manifest(location))


def analyse(observations: Observations, *, client: Client | None = None, **settings: Any) -> pd.DataFrame:
    """Test every line against its controls. Returns `results`."""
    with _opened("analyse", settings, client, AnalyseSettings, ReleaseSettings, ReadSettings, Selection) as (
        job,
        opened,
    ):
        release = job.settings(ReleaseSettings)
        analysing.check_release(opened, release)
        catalog = ingest(opened, observations, *_reading(job), require=require_comparisons)
        analysing.analyse(opened, catalog, job.settings(AnalyseSettings), release)
        return _so_far(opened).results


def resample(observations: Observations, *, client: Client | None = None, **settings: Any) -> pd.DataFrame:
    """Measure the false-positive rate or, with `effect`, the power. Returns `false_positives`."""
    with _opened(
        "resample", settings, client, ResampleSettings, AnalyseSettings, ReadSettings, Selection
    ) as (job, opened):
        study = job.settings(ResampleSettings)
        require = partial(resampling.require_null_lines, settings=study)
        catalog = ingest(opened, observations, *_reading(job), require=require)
        resampling.resample(opened, catalog, job.settings(AnalyseSettings), study)
        return _so_far(opened).false_positives


def correlate(observations: Observations, *, client: Client | None = None, **settings: Any) -> pd.DataFrame:
    """Correlate the phenotypes of the controls. Returns the square matrix."""
    with _opened("correlate", settings, client, CorrelateSettings, ReadSettings, Selection) as (job, opened):
        catalog = ingest(opened, observations, *_reading(job), for_analysis=False)
        correlating.correlate(opened, catalog, job.settings(CorrelateSettings))
        return _so_far(opened).correlation


def impute(scores: Scores, *, client: Client | None = None, **settings: Any) -> pd.DataFrame:
    """Impute from a gene matrix, line-level results or a run. `correlation` may be a DataFrame.

    Returns `imputed`, with a row for each gene and phenotype.
    """
    frames = _take_frames(settings, "correlation")
    with _opened("impute", settings, client, ImputeSettings, TableFormat, Selection) as (job, opened):
        reading = job.settings(TableFormat), job.settings(Selection)
        imputing.impute(opened, _score_sources(scores), job.settings(ImputeSettings), *reading, **frames)
        return _so_far(opened).imputed


def evaluate(scores: Scores = (), *, client: Client | None = None, **settings: Any) -> pd.DataFrame:
    """Score the imputation methods on hidden cells or, without `scores`, on simulated ones.

    `correlation` and `mask` may be DataFrames. Returns `evaluation`.
    """
    frames = _take_frames(settings, "correlation", "mask")
    with _opened("evaluate", settings, client, EvaluateSettings, TableFormat, Selection) as (job, opened):
        reading = job.settings(TableFormat), job.settings(Selection)
        evaluating.evaluate(
            opened, _score_sources(scores), job.settings(EvaluateSettings), *reading, **frames
        )
        return _so_far(opened).evaluation


def simulate(*, client: Client | None = None, **settings: Any) -> Simulation:
    """Make a synthetic release. Returns its `observations` and the `truth` behind them."""
    with _opened("simulate", settings, client, SimulateSettings) as (job, opened):
        simulating.simulate(opened, job.settings(SimulateSettings))
        return Simulation(*map(_so_far(opened).table, Simulation._fields))


def fetch(**settings: Any) -> pd.DataFrame:
    """Download the selected mutants and their controls from the IMPC's Solr. Returns the observations."""
    with _opened("fetch", settings, None, Selection, FetchSettings) as (job, opened):
        fetching.fetch(opened, job.settings(Selection), job.settings(FetchSettings))
        return _so_far(opened).table("observations")


def compare(first: Location | FinishedRun, second: Location | FinishedRun, **settings: Any) -> pd.DataFrame:
    """The calls of two runs, or of a run and the IMPC's published results, each kept, gained or lost."""
    refuse_unknown(settings, TableFormat.model_fields, "compare()")
    form = Job(options=settings).settings(TableFormat)
    return comparing.compare(_location(first), _location(second), form).table.to_pandas()


def write_report(run: Location | FinishedRun, copy_to: Location | None = None) -> str:
    """Write a run's `report.html`, and a copy if one is asked for. Returns the place of the last written."""
    location = reporting.report_on(_location(run)).location
    if copy_to is None:
        return location
    with open(copy_to, "wb") as copy:
        copy.write(open_manifest(_location(run)).store.read_bytes(reporting.REPORT_FILE))
    return os.fspath(copy_to)


def _job(
    name: str, settings: Mapping[str, Any], groups: Sequence[type[Settings]], cleanup: contextlib.ExitStack
) -> Job:
    """The keywords, checked. Without `out` they get a folder, which `cleanup` removes."""
    groups = (*groups, RunSettings)
    refuse_unknown(settings, [field for group in groups for field in group.model_fields], f"{name}()")
    options = {
        key: _location(value) if isinstance(value, FinishedRun) else value for key, value in settings.items()
    }
    if options.get("out") is None:
        options["out"] = tempfile.mkdtemp(prefix="kompute-dask-")
        cleanup.callback(shutil.rmtree, options["out"], ignore_errors=True)
    job = Job(options={"progress": "none"} | options)
    for group in groups:
        job.settings(group)
    return job


@contextlib.contextmanager
def _opened(
    name: str, settings: Mapping[str, Any], client: Client | None, *groups: type[Settings]
) -> Iterator[tuple[Job, engine.Run]]:
    with contextlib.ExitStack() as cleanup:
        job = _job(name, settings, groups, cleanup)
        yield job, cleanup.enter_context(engine.open_run(job.settings(RunSettings), client))


def _so_far(opened: engine.Run) -> FinishedRun:
    return FinishedRun(opened.manifest())


def _reading(job: Job) -> tuple[ReadSettings, Selection]:
    return job.settings(ReadSettings), job.settings(Selection)


def _location(place: Location | FinishedRun) -> str:
    return place.manifest.store.url if isinstance(place, FinishedRun) else os.fspath(place)


def _take_frames(settings: dict[str, Any], *names: str) -> dict[str, pd.DataFrame]:
    return {name: settings.pop(name) for name in names if isinstance(settings.get(name), pd.DataFrame)}


def _score_sources(scores: Scores) -> Sequence[Location] | pd.DataFrame:
    return [_location(scores)] if isinstance(scores, str | os.PathLike | FinishedRun) else scores
