"""Find the inputs of `impute` or `evaluate`, and run the step that reads them."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from kompute_dask.config.imputation import ScoreSettings
from kompute_dask.config.job import Job
from kompute_dask.config.reading import Selection, TableFormat
from kompute_dask.engine import ActiveRun, Step, Unit
from kompute_dask.errors import InputError, NothingToDo
from kompute_dask.readers.matrices import read_matrix
from kompute_dask.readers.matrices.correlation import as_correlation_matrix
from kompute_dask.readers.tables import InputFile, find_files
from kompute_dask.readers.tables.columnar import FrameTable
from kompute_dask.stages.scores.reading import Request, Source, read_inputs
from kompute_dask.stages.scores.stored import StoredScores
from kompute_dask.storage.schemas.imputation import CORRELATION_FILE
from kompute_dask.storage.schemas.results import RESULTS
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun, find_stored_run, open_stored_run

# Smaller inputs are read by the driver, so that a mistake in them is reported before a cluster starts.
_DRIVER_BYTES = 8 << 20

logger = logging.getLogger(__name__)


@dataclass
class _Found:
    """Inputs, with what identifies their content and the steps of this run that wrote them."""

    sources: list[Source] = field(default_factory=list)
    fingerprints: list[str] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)
    run: StoredRun | None = None

    def add_table(self, stored: StoredRun, name: str, is_own: bool) -> None:
        files = stored.files(name)
        for path in stored.parts(name):
            self.sources.append(InputFile(stored.store.locate(path), files[path].size))
            self.fingerprints.append(files[path].md5)
        if is_own:
            self.steps += stored.writers(name)
        self.run = stored

    def add(self, run: ActiveRun, source: str | os.PathLike[str] | pd.DataFrame, table: str) -> None:
        """Add a DataFrame, files, or that table of a finished run."""
        if isinstance(source, pd.DataFrame):
            self.sources.append(source)
            self.fingerprints.append(FrameTable(source, TableFormat()).fingerprint())
        elif stored := _run_at(run, os.fspath(source)):
            self.add_table(stored, table, stored.store == run.out)
        else:
            for file in find_files([source]):
                if file not in self.sources:
                    self.sources.append(file)
                    self.fingerprints.append(file.fingerprint())

    def only(self, option: str) -> Source | None:
        if len(self.sources) > 1:
            raise InputError(f"{option} stands for {len(self.sources)} files. Name one.")
        return self.sources[0] if self.sources else None


def _run_at(run: ActiveRun, location: str) -> StoredRun | None:
    if location == run.out.url:
        return run.stored()
    if location.startswith(("http://", "https://")) or set(location) & set("*?"):
        return None
    store = Store.at(location)
    if store == run.out:
        return run.stored()
    is_unfinished = store.is_local and store.exists("work") and store.exists(RESULTS.name)
    return open_stored_run(location) if is_unfinished else find_stored_run(store)


def prepare_scores(
    run: ActiveRun,
    command: str,
    job: Job,
    settings: ScoreSettings,
    *,
    needs_correlation: str | None = None,
) -> StoredScores:
    """Read and check everything; an `InputError` leaves earlier results whole.

    Without a correlation, that of this run or of the run that holds the scores is used. `needs_correlation`
    names what cannot do without one.
    """
    form, selection = job.settings(TableFormat), job.settings(Selection)
    given = {name: job.frames.get(name, getattr(settings, name, None)) for name in ("correlation", "mask")}
    scores, correlation, mask = _find_inputs(run, job.inputs, given)
    if needs_correlation and not correlation.sources:
        raise NothingToDo(f"{needs_correlation} needs the controls' correlation. Give --correlation FILE.")
    names = [source.name if isinstance(source, InputFile) else "the DataFrame" for source in scores.sources]
    request = Request(
        folder=f"work/{command}",
        place=scores.run.store.url if scores.run else " and ".join(names[:3]),
        scores=scores.sources,
        correlation=correlation.only("--correlation"),
        is_own_correlation=given.get("correlation") is None and not needs_correlation,
        mask=mask.only("--mask"),
        settings=settings,
        form=form,
        selection=selection,
    )
    found = {"scores": scores, "correlation": correlation, "mask": mask}
    if correlation.steps:
        correlation.fingerprints.clear()  # the engine follows this run's own correlation through `after`
    identity = {
        "settings": [settings, form, selection],
        "inputs": {
            role: sorted(inputs.fingerprints) for role, inputs in found.items() if inputs.fingerprints
        },
    }
    everything = [source for inputs in found.values() for source in inputs.sources]
    step = _step(
        f"read-scores-to-{command}", identity, request, everything, [*scores.steps, *correlation.steps]
    )
    with run.trial():
        record = run.execute(step)
    data, counts = record.receipts[0].data, record.counts
    for warning in data["warnings"]:
        logger.warning("%s", warning)
    is_said_by_impute = command != "impute" and scores.steps and run.stored().steps_of("impute")
    if record.rows and record.rows.set_aside and not is_said_by_impute:
        reasons = (f"{rows:,} {reason}" for reason, rows in record.rows.set_aside.items())
        logger.info("Left out of the Z matrix: %s.", ", ".join(reasons))
    sizes = int(counts.get("genes", 0)), int(counts.get("phenotypes", 0)), data["partitions"]
    return StoredScores(request.folder, *sizes, data["has_correlation"], record.plan.digest, step.name)


def check_correlation(run: ActiveRun, job: Job) -> None:
    """Refuse a bad --correlation now, before other stages spend hours or replace anything."""
    settings = job.settings(ScoreSettings)
    if settings.correlation is not None and _run_at(run, settings.correlation) is None:
        found = _Found()
        found.add(run, settings.correlation, CORRELATION_FILE)
        as_correlation_matrix(read_matrix(found.only("--correlation"), TableFormat(), square=True))


def _find_inputs(
    run: ActiveRun,
    sources: Sequence[str | os.PathLike[str] | pd.DataFrame],
    given: Mapping[str, pd.DataFrame | str | None],
) -> tuple[_Found, _Found, _Found]:
    scores, correlation, mask = _Found(), _Found(), _Found()
    for source in sources:
        scores.add(run, source, RESULTS.name)
    if given.get("correlation") is not None:
        correlation.add(run, given["correlation"], CORRELATION_FILE)
    elif run.stored().has(CORRELATION_FILE):
        correlation.add_table(run.stored(), CORRELATION_FILE, is_own=True)
    elif scores.run and scores.run.has(CORRELATION_FILE):
        correlation.add_table(scores.run, CORRELATION_FILE, is_own=False)
    if given.get("mask") is not None:
        mask.add(run, given["mask"], "mask")
    return scores, correlation, mask


def _step(
    name: str, identity: dict[str, Any], request: Request, sources: list[Source], after: list[str]
) -> Step:
    files = [source for source in sources if isinstance(source, InputFile)]
    size = sum(file.size or _DRIVER_BYTES for file in files)
    is_private = len(files) < len(sources) or any(file.has_credentials for file in files)
    on_driver = is_private or size < _DRIVER_BYTES
    unit = Unit("read", read_inputs, (request,), 0.5 + size / 2e7, 2e8, on_driver=on_driver)
    return Step(name, identity, [unit], after, reads=[] if on_driver else [file.url for file in files])
