"""Define the commands that write a run: one for each stage, `run` and `compile`."""

from functools import partial

import click

from kompute_dask.cli.options import job_command
from kompute_dask.config.job import Job
from kompute_dask.stages import registry
from kompute_dask.stages.definition import OBSERVATIONS, Stage

MOST_LINES_OF_RUN = 25

_ABOUT_RUN = """Run every stage, from observations to the report.

OBSERVATIONS are files, folders, globs or URLs. Repeating the command does only what is missing."""


def stage_commands() -> list[click.Command]:
    return [
        job_command("run", _ABOUT_RUN, registry.run_groups(), OBSERVATIONS, partial(_perform, None)),
        *(
            job_command(name, stage.help, stage.groups, stage.takes, partial(_perform, stage))
            for name, stage in registry.offered().items()
        ),
        compile_command,
    ]


@click.command("compile")
@click.option("--portable", is_flag=True, help="Compile for all recent processors of this one's family.")
def compile_command(portable: bool) -> None:
    """Compile every kernel into the cache, so that no run has to.

    The cache is under NUMBA_CACHE_DIR, else ~/.cache. Once filled, it may be read-only.
    """
    from kompute_dask.stages.compiling import compile_everything

    click.echo(f"Every kernel is compiled, in {compile_everything(portable=portable)}.")


def _perform(stage: Stage | None, job: Job) -> None:
    from kompute_dask.report.summary import ending
    from kompute_dask.stages.chain import perform_all, perform_one
    from kompute_dask.stages.compiling import start_job

    with start_job(job) as run:
        summary = perform_one(run, stage, job) if stage else perform_all(run, job)
        stored = run.stored()
    tables = [table for own in ([stage] if stage else registry.chained()) for table in own.tables]
    reading = stored.recorded("ingest", "notes").get("reading", ())  # which was printed first
    room = None if stage else MOST_LINES_OF_RUN - len(reading) - len(summary)
    click.echo("\n".join([*summary, *ending(stored, tables, room)]))
