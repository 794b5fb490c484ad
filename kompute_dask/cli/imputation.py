"""The commands `correlate`, `impute` and `evaluate`."""

import click

from kompute_dask.cli.options import job_command
from kompute_dask.config.imputation import CorrelateSettings, EvaluateSettings, ImputeSettings
from kompute_dask.config.job import Job
from kompute_dask.config.reading import ReadSettings, Selection, TableFormat
from kompute_dask.config.run import RunSettings


@job_command("correlate", CorrelateSettings, ReadSettings, Selection, inputs="OBSERVATIONS")
def correlate(job: Job) -> None:
    """Correlate the phenotypes of the control mice.

    Writes correlation.csv and pvca.csv. The observations need no dates and no mutants.
    """
    from kompute_dask.stages.correlate import correlate as stage
    from kompute_dask.stages.engine import open_run
    from kompute_dask.stages.ingest import ingest

    with open_run(job.settings(RunSettings)) as run:
        catalog = ingest(
            run, job.inputs, job.settings(ReadSettings), job.settings(Selection), for_analysis=False
        )
        summary = stage(run, catalog, job.settings(CorrelateSettings))
    click.echo("\n".join([*summary.lines(), f"Written to {run.out.url}: correlation.csv, pvca.csv"]))


@job_command("impute", ImputeSettings, TableFormat, Selection, inputs="Z")
def impute(job: Job) -> None:
    """Impute the Z-scores that were never measured.

    Z is a gene matrix, a table of line-level results, or the --out of `analyse`. Writes imputed/.
    """
    from kompute_dask.stages.engine import open_run
    from kompute_dask.stages.impute import impute as stage

    with open_run(job.settings(RunSettings)) as run:
        summary = stage(
            run, job.inputs, job.settings(ImputeSettings), job.settings(TableFormat), job.settings(Selection)
        )
    click.echo("\n".join([*summary.lines(), f"Written to {run.out.locate('imputed')}"]))


@job_command("evaluate", EvaluateSettings, TableFormat, Selection, inputs="Z", inputs_required=False)
def evaluate(job: Job) -> None:
    """Score each imputation method on hidden or simulated Z-scores.

    Z is as for `impute`; a simulation needs only --correlation. Writes evaluation/.
    """
    from kompute_dask.stages.engine import open_run
    from kompute_dask.stages.evaluate import evaluate as stage

    with open_run(job.settings(RunSettings)) as run:
        summary = stage(
            run,
            job.inputs,
            job.settings(EvaluateSettings),
            job.settings(TableFormat),
            job.settings(Selection),
        )
    click.echo("\n".join([*summary.lines(), f"Written to {run.out.locate('evaluation')}"]))


COMMANDS = [correlate, impute, evaluate]
