"""Commands that produce observations."""

import click

from kompute_dask.cli.options import job_command
from kompute_dask.config.job import Job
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


COMMANDS = [simulate]
