"""Find the calls in a run, files or DataFrames, and plan the units that read them."""

import logging
import os
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from dask.delayed import delayed

from kompute_dask.analyses import IMPC_ANALYSES
from kompute_dask.config.diseases import TermSettings
from kompute_dask.config.job import Job
from kompute_dask.config.reading import TableFormat
from kompute_dask.engine import ActiveRun, Unit, part_name
from kompute_dask.errors import InputError, NothingToDo
from kompute_dask.readers.calls import HEADER_NAMES, require_calls, wanted_columns
from kompute_dask.readers.exports import open_export
from kompute_dask.readers.mp_terms import MpTerms
from kompute_dask.readers.tables import InputFile, find_files
from kompute_dask.readers.tables.lazy import is_lazy
from kompute_dask.stages.diseases import calls
from kompute_dask.stages.diseases.work import FOLDER, is_for_driver
from kompute_dask.steps.mp_terms import TERMS_ADVICE, given_terms
from kompute_dask.steps.scores.sources import run_at
from kompute_dask.steps.source_runs import SourceRun, source_run, steps_behind
from kompute_dask.storage.schemas.diseases import MP_TERMS, SUPPLIED
from kompute_dask.storage.schemas.results import ASSOCIATIONS, RESULTS
from kompute_dask.storage.stored_run import StoredRun

_PARTS_PER_UNIT = 16
_BYTES_PER_SECOND = 2e7

logger = logging.getLogger(__name__)


@dataclass
class CallSources:
    units: list[Unit] = field(default_factory=list)
    fingerprints: list[str] = field(default_factory=list)
    analyses: tuple[str, ...] = (SUPPLIED,)
    after: list[str] = field(default_factory=list)  # the steps of this run that wrote them
    reads: list[str] = field(default_factory=list)

    def add(self, task: Any, *args: Any, size: float, on_driver: bool = False) -> None:
        name = part_name(len(self.units))
        seconds, path = 0.05 + size / _BYTES_PER_SECOND, f"{FOLDER}/calls/{name}.parquet"
        self.units.append(Unit(name, task, (path, *args), seconds, 2e8, on_driver=on_driver))


def find_calls(run: ActiveRun, job: Job) -> CallSources:
    runs = [stored for path in filter(_is_path, job.inputs) if (stored := run_at(run, os.fspath(path)))]
    if runs and len(job.inputs) > 1:
        raise InputError(
            f"{runs[0].store.url} is a run, whose analyses are scored on their own. Give it alone."
        )
    if not runs:
        return _in_tables(run, job)
    return _in_run(source_run(run, runs[0], RESULTS.name, ASSOCIATIONS.name, MP_TERMS.name), job)


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _in_tables(run: ActiveRun, job: Job) -> CallSources:
    form, found = job.settings(TableFormat), CallSources()
    frames = (_in_memory(run, source) for source in job.inputs if not _is_path(source))
    sources = (*find_files(filter(_is_path, job.inputs)), *frames)
    tables = [open_export(source, form, HEADER_NAMES) for source in sources]
    for table in tables:
        require_calls(table)
    pairs = zip(sources, tables, strict=True)
    marks = [(source if isinstance(source, InputFile) else table).fingerprint() for source, table in pairs]
    for fingerprint, source in sorted(zip(marks, sources, strict=True), key=lambda pair: pair[0]):
        found.fingerprints.append(fingerprint)
        is_sent = isinstance(source, InputFile) and not is_for_driver([source])
        found.reads += [source.url] if is_sent else []
        size = (source.size or 0) if isinstance(source, InputFile) else 50 * len(source)
        found.add(calls.from_table, source, form, size=10 * size, on_driver=not is_sent)
    found.after = steps_behind(run, found.fingerprints, [ASSOCIATIONS.name])
    return found


def _in_memory(run: ActiveRun, frame: Any) -> pd.DataFrame:
    """Bring a Dask DataFrame's few columns of calls to the driver: they are small, even for a release."""
    return run.executor.compute([frame[wanted_columns(frame.columns)]])[0] if is_lazy(frame) else frame


def _in_run(source: SourceRun, job: Job) -> CallSources:
    stored = source.stored
    parts = {table.name: stored.parts(table.name) for table in (RESULTS, ASSOCIATIONS)}
    if stored.has(MP_TERMS.name) and not job.settings(TermSettings).mp_terms:
        terms = MpTerms.from_table(stored.read(MP_TERMS.name))
        fingerprints = [checksum.md5 for checksum in stored.files(MP_TERMS.name).values()]
    else:
        terms, fingerprints = given_terms(job)
    settings = stored.testing
    if stored.recorded("analyse", "notes").get("calls") == "impc":  # Then no calibrated call is listed.
        settings = settings.model_copy(
            update={"analyses": tuple(own for own in settings.analyses if own in IMPC_ANALYSES)}
        )
    if not terms.by_parameter:
        _require_own_terms(stored)
        settings = settings.model_copy(update={"analyses": settings.analyses[-1:]})
    files = stored.files(RESULTS.name) | stored.files(ASSOCIATIONS.name)
    found = CallSources(fingerprints=fingerprints, analyses=settings.analyses, after=source.after)
    if not source.is_own:
        found.fingerprints += sorted(checksum.md5 for checksum in files.values())
        found.reads = [stored.store.locate(parts[RESULTS.name][0])]
    # One value in the graph, and not a copy for each unit.
    shared = delayed(MpTerms.from_table)(terms.table())
    for table, task in ((RESULTS.name, calls.from_results), (ASSOCIATIONS.name, calls.from_associations)):
        for first in range(0, len(parts[table]), _PARTS_PER_UNIT):
            some = parts[table][first : first + _PARTS_PER_UNIT]
            found.add(task, stored.store, some, settings, shared, size=sum(files[path].size for path in some))
    return found


def _require_own_terms(stored: StoredRun) -> None:
    """Refuse a run whose calls have no MP terms, when there is no map to give them any."""
    found = stored.read(ASSOCIATIONS.name, ["method", "mp_term_id"])
    tested = found.filter(~calls.IS_LINE_LEVEL)
    terms = (tested if len(tested) else found)["mp_term_id"]
    if terms.null_count == len(terms):
        cause = ": its map has none of its parameters" if stored.has(MP_TERMS.name) else ""
        raise NothingToDo(f"The calls of {stored.store.url} have no MP terms{cause}. {TERMS_ADVICE}")
    if len(tested) and len(stored.testing.analyses) > 1:
        logger.warning("Only the %s calls have MP terms. %s", stored.testing.analyses[-1], TERMS_ADVICE)
