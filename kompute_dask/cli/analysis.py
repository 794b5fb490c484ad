"""The commands `analyse`, `resample` and `compare`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from kompute_dask.cli.options import job_command, setting_option
from kompute_dask.config.analysis import AnalyseSettings, ReleaseSettings, ResampleSettings
from kompute_dask.config.job import Job
from kompute_dask.config.reading import ReadSettings, Selection, TableFormat
from kompute_dask.config.run import RunSettings
from kompute_dask.errors import InputError


@job_command("analyse", AnalyseSettings, ReleaseSettings, ReadSettings, Selection, inputs="OBSERVATIONS")
def analyse(job: Job) -> None:
    """Test every line against its controls, and list the calls."""
    from kompute_dask.stages.analyse import analyse, check_release
    from kompute_dask.stages.engine import open_run
    from kompute_dask.stages.ingest import ingest
    from kompute_dask.stages.testing import require_comparisons

    release, reading, selection = (
        job.settings(ReleaseSettings),
        job.settings(ReadSettings),
        job.settings(Selection),
    )
    with open_run(job.settings(RunSettings)) as run:
        check_release(run, release)
        catalog = ingest(run, job.inputs, reading, selection, require=require_comparisons)
        summary = analyse(run, catalog, job.settings(AnalyseSettings), release)
    click.echo("\n".join(summary.lines()))


@job_command("resample", ResampleSettings, AnalyseSettings, ReadSettings, Selection, inputs="OBSERVATIONS")
def resample(job: Job) -> None:
    """Measure the false-positive rate on controls presented as mutants; with --effect, the power."""
    from kompute_dask.stages.engine import open_run
    from kompute_dask.stages.ingest import ingest
    from kompute_dask.stages.resample import require_null_lines, resample

    settings, reading, selection = (
        job.settings(ResampleSettings),
        job.settings(ReadSettings),
        job.settings(Selection),
    )
    with open_run(job.settings(RunSettings)) as run:
        catalog = ingest(
            run, job.inputs, reading, selection, require=partial(require_null_lines, settings=settings)
        )
        summary = resample(run, catalog, job.settings(AnalyseSettings), settings)
    click.echo("\n".join(summary.lines()))


@click.command(params=[setting_option(name, spec) for name, spec in TableFormat.model_fields.items()])
@click.argument("first")
@click.argument("second")
@click.option(
    "--csv",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write every call of either side to this file.",
)
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
def compare(first: str, second: str, csv: Path | None, overwrite: bool, **form: Any) -> None:
    """List the calls gained and lost from FIRST to SECOND.

    Each is the --out of a run, or a table of the IMPC's published statistical results.
    """
    from kompute_dask.io.spreadsheet import csv_bytes
    from kompute_dask.io.store import Store
    from kompute_dask.stages.compare import compare

    if csv and csv.exists() and not overwrite:
        raise InputError(f"{csv} exists. Choose another --csv, or give --overwrite.")
    given = Job(options={name: value for name, value in form.items() if value not in (None, ())})
    comparison = compare(first, second, given.settings(TableFormat))
    if csv:
        Store.at(csv.parent).write_bytes(csv.name, csv_bytes(comparison.table))
    click.echo("\n".join(comparison.lines()))


COMMANDS = [analyse, resample, compare]
