"""The `run` command."""

import click

from kompute_dask.cli.options import job_command
from kompute_dask.config.job import Job
from kompute_dask.config.release import ChainSettings
from kompute_dask.config.run import RunSettings


@job_command("run", *ChainSettings.groups(), inputs="OBSERVATIONS")
def run(job: Job) -> None:
    """Run every stage, from observations to the report.

    OBSERVATIONS are files, folders, globs or URLs. Repeating the command does only what is missing.
    """
    from kompute_dask.report.stage import report
    from kompute_dask.stages.engine import open_run
    from kompute_dask.stages.release import run_release

    with open_run(job.settings(RunSettings)) as opened:
        summary = run_release(opened, job.inputs, ChainSettings.of(job), report)
    click.echo("\n".join(summary.lines()))


COMMANDS = [run]
