"""Commands that produce observations."""

import click

from kompute_dask.cli.options import job_command
from kompute_dask.config.fetch import FetchSettings
from kompute_dask.config.job import Job
from kompute_dask.config.reading import Selection
from kompute_dask.config.run import RunSettings
from kompute_dask.config.simulation import SimulateSettings


@job_command("simulate", SimulateSettings)
def simulate(job: Job) -> None:
    """Write a synthetic release, with the truth beside it."""
    from kompute_dask.stages import simulate as stage
    from kompute_dask.stages.engine import open_run

    with open_run(job.settings(RunSettings)) as run:
        summary = stage.simulate(run, job.settings(SimulateSettings))
    click.echo("\n".join(summary.lines()))


@job_command("fetch", Selection, FetchSettings)
def fetch(job: Job) -> None:
    """Download mutants' observations from the IMPC's Solr, with their controls."""
    from kompute_dask.stages import fetch as stage
    from kompute_dask.stages.engine import open_run

    with open_run(job.settings(RunSettings)) as run:
        summary = stage.fetch(run, job.settings(Selection), job.settings(FetchSettings))
    click.echo("\n".join(summary.lines()))


COMMANDS = [simulate, fetch]
