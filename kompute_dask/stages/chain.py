"""Run one stage, or all stages in order, in one output folder."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from kompute_dask.config.analysis import AnalyseSettings
from kompute_dask.config.job import Job
from kompute_dask.config.reading import ReadSettings
from kompute_dask.config.run import RunSettings
from kompute_dask.engine import ActiveRun, start_run
from kompute_dask.errors import DryRun, InputError, NothingToDo
from kompute_dask.stages import registry
from kompute_dask.stages.definition import OBSERVATIONS, REPORT_FILE, Detail, Stage
from kompute_dask.storage.schemas.series import SeriesCatalog
from kompute_dask.storage.stored_run import find_stored_run, open_stored_run

if TYPE_CHECKING:
    from distributed import Client


def perform_one(run: ActiveRun, stage: Stage, job: Job) -> list[str]:
    """Perform one stage, and return the lines of its summary. A report in the folder is kept up to date."""
    earlier, report = find_stored_run(run.out), registry.STAGES["report"]
    lines = _perform(run, stage, job, _prepare(run, {stage: job}, job))
    if stage != report and earlier and earlier.has(REPORT_FILE):
        _perform(run, report, Job(), None)
    return [f"  {line}" if isinstance(line, Detail) else line for line in lines]


def perform_all(run: ActiveRun, job: Job) -> list[str]:
    """`run`. It steps past a stage that has nothing to work on or, in a dry run, is still to be done."""
    jobs = {stage: _job_in_run(run, stage, job) for stage in registry.chained()}
    jobs = {
        stage: own for stage, own in jobs.items() if not stage.on_request or own.options[stage.on_request]
    }
    skipped = {stage.name: reason for stage, own in jobs.items() if (reason := _why_off(stage, own))}
    wanted = {stage: own for stage, own in jobs.items() if stage.name not in skipped}
    for stage in wanted:
        if check := getattr(stage.load(), "check_ahead", None):
            check(run, job)
    catalog = _prepare(run, wanted, job)
    lines: dict[Stage, list[str]] = {stage: [] for stage in jobs}
    pending: list[DryRun] = []

    def perform(stage: Stage) -> None:
        if pending and stage.takes is not OBSERVATIONS:
            return
        if lacking := [name for name in stage.needs if name in skipped]:
            skipped[stage.name] = f"it needs {lacking[0]}, which was skipped."
        try:
            if stage.name in skipped:
                raise NothingToDo(skipped[stage.name])
            told = _perform(run, stage, jobs[stage], catalog)
            lines[stage] = [line for line in told if not (stage.quiet_in_run or isinstance(line, Detail))]
        except NothingToDo as reason:
            skipped[stage.name] = str(reason)
            run.skip({name: skipped[name] for name in names if name in skipped})
        except DryRun as plan:
            pending.append(plan)

    names = [stage.name for stage in jobs]
    follows = {
        stage.name: names[:at] if stage.follows is None else stage.follows for at, stage in enumerate(jobs)
    }
    run.side_by_side({stage.name: partial(perform, stage) for stage in jobs}, follows)
    if pending:
        raise pending[-1]
    return [
        *chain(*lines.values()),
        *(f"Skipped {name}: {skipped[name]}" for name in names if name in skipped),
    ]


def report_on(
    location: str | os.PathLike[str],
    site: str | None = None,
    options: Mapping[str, Any] | None = None,
    client: "Client | None" = None,
) -> str:
    """Add the report to a finished run, or write it as a site, and say where its first page is.

    `options` are those of `RunSettings`.
    """
    stored, report = open_stored_run(location), registry.STAGES["report"]
    job = Job(options={**(options or {}), "out": stored.store.url if site is None else site})
    with start_run(job.settings(RunSettings), client) as run:
        if site is None:
            perform_one(run, report, job)
            return run.out.locate(REPORT_FILE)
        from kompute_dask.stages.report.site import STAGE, write_site

        with run.stage(STAGE, report.revision):
            return write_site(run, stored)


def _why_off(stage: Stage, job: Job) -> str | None:
    if stage.off_at_zero and not job.options[stage.off_at_zero]:
        return f"--{stage.off_at_zero} is 0."
    if stage.off_without and not job.options[stage.off_without]:
        return f"there is no --{stage.off_without}, which `fetch --{stage.off_without}` downloads."
    return None


def _job_in_run(run: ActiveRun, stage: Stage, job: Job) -> Job:
    """Only the settings that `run` offers for the stage, with the defaults that they have there."""
    groups = (*(stage.in_run or ()), *(group for lender in registry.chained() for group in lender.lends))
    values = {name: value for group in groups for name, value in job.settings(group)}
    options = {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}
    return replace(job, inputs=[run.out.url], options=options, file_values={})


def _prepare(run: ActiveRun, jobs: Mapping[Stage, Job], job: Job) -> SeriesCatalog | None:
    """Refuse all that can be refused before the work, and ingest the observations if there are any."""
    if any(AnalyseSettings in stage.groups for stage in jobs):
        _refuse_idle_covariates(job)
    run.claim(name for stage in jobs for name in stage.tables if "." in name)
    for stage, own in jobs.items():
        if check := getattr(stage.load(), "check", None):
            check(run, own)
    readers = [stage for stage in jobs if stage.takes is OBSERVATIONS]
    ingest = registry.STAGES["ingest"]
    run.expect([*([ingest.name] if readers else []), *(stage.name for stage in jobs)])
    if not readers:
        return None

    def require(catalog: SeriesCatalog) -> None:
        for stage in readers:
            if check := getattr(stage.load(), "require", None):
                check(catalog, jobs[stage])

    with run.stage(ingest.name, ingest.revision):
        compares = any(stage.compares for stage in readers)
        return ingest.load().ingest(run, job, for_analysis=compares, require=require)


def _refuse_idle_covariates(job: Job) -> None:
    if job.settings(ReadSettings).covariates and not job.settings(AnalyseSettings).is_calibrated:
        raise InputError(
            "Only the calibrated analysis adjusts for --covariates, and --analyses leaves it out. "
            "Add calibrated to --analyses, or leave out --covariates."
        )


def _perform(run: ActiveRun, stage: Stage, job: Job, catalog: SeriesCatalog | None) -> list[str]:
    with run.stage(stage.name, stage.revision):
        return stage.load().perform(run, job, *([catalog] if stage.takes is OBSERVATIONS else []))
