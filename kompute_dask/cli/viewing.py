"""Define the commands that read a run: `report`, `show`, `export`, `compare` and `status`."""

import json
import os
from dataclasses import asdict
from typing import Any

import click

from kompute_dask.cli.options import setting_option
from kompute_dask.config.job import Job
from kompute_dask.config.reading import TableFormat
from kompute_dask.config.run import RunSettings
from kompute_dask.errors import InputError

_RUNNING = {
    name: spec
    for name, spec in RunSettings.model_fields.items()
    if name not in ("out", "overwrite", "dry_run")
}


@click.command(params=[setting_option(name, spec) for name, spec in _RUNNING.items()])
@click.argument("location", metavar="RUN")
@click.option(
    "--site",
    metavar="FOLDER",
    help="Write a site with nothing left out, to this folder or s3:// URL, instead of the one page.",
)
def report(location: str, site: str | None, **running: Any) -> None:
    """Write RUN/report.html, one page that works offline.

    RUN is the --out of earlier commands. The report covers whichever stages are there.
    """
    from kompute_dask.stages.chain import report_on

    options = {name: value for name, value in running.items() if value is not None}
    click.echo(f"Report: {report_on(location, site, options)}")


@click.command()
@click.argument("location", metavar="RUN")
@click.argument("names", nargs=-1, metavar="[GENE]...")
@click.option("--gene", "genes", multiple=True, help="A gene symbol, an MGI id or a colony; may be repeated.")
@click.option("--parameter", multiple=True, help="Only this parameter, by id or name; may be repeated.")
@click.option("--procedure", multiple=True, help="Only this procedure, by id or name.")
@click.option("--centre", multiple=True, help="Only this phenotyping centre.")
@click.option("--colony", multiple=True, help="Only this colony.")
@click.option("--zygosity", multiple=True, help="Only this zygosity.")
@click.option(
    "--plots",
    "--out",
    "folder",
    metavar="FOLDER",
    default="plots",
    show_default=True,
    help="Folder or s3:// URL for the plots.",
)
@click.option(
    "--max-plots",
    type=click.IntRange(0),
    default=4,
    show_default=True,
    metavar="N",
    help="Draw the N analyses with the smallest p-values; 0 draws none.",
)
@click.option("--paper", is_flag=True, help="Draw plain figures as SVG, and word each result as a sentence.")
def show(
    location: str,
    names: tuple[str, ...],
    genes: tuple[str, ...],
    folder: str,
    max_plots: int,
    paper: bool,
    **choices: tuple[str, ...],
) -> None:
    """Print all that a run knows of a gene, and plot the mice behind its results.

    RUN is the --out of another command. A study of one gene needs no GENE.
    """
    from kompute_dask.report.gene import GeneFinder, narrow, with_mice
    from kompute_dask.report.plots.drawers import drawers
    from kompute_dask.report.terminal import describe, save_plots
    from kompute_dask.storage.stored_run import open_stored_run

    with drawers(max_plots) as mapper:
        run = open_stored_run(location)
        for place, gene in enumerate(
            [narrow(one, choices) for one in GeneFinder(run).find_all(names + genes)]
        ):
            click.echo("\n" * bool(place) + "\n".join(describe(run, gene)))
            drawable = with_mice(gene.results)
            if drawn := drawable[:max_plots].to_pylist():
                for line in save_plots(run, drawn, folder, mapper, for_paper=paper):
                    click.echo(line)
                if len(drawable) > len(drawn):
                    click.echo("For other plots, choose with --parameter or raise --max-plots.")


@click.command()
@click.argument("location", metavar="RUN")
@click.option(
    "--to",
    required=True,
    metavar="FILE.xlsx|FOLDER",
    help="An Excel workbook, or a folder for CSV files; on disk or at an s3:// URL.",
)
@click.option("--gene", "genes", multiple=True, help="Only this gene, MGI id or colony; may be repeated.")
@click.option(
    "--calls-only", is_flag=True, help="Leave out the results that are no calls, and imputed scores."
)
@click.option("--overwrite", is_flag=True, help="Replace files that exist.")
def export(location: str, to: str, genes: tuple[str, ...], calls_only: bool, overwrite: bool) -> None:
    """Write a run's tables for a collaborator, with a sheet that explains the columns.

    RUN is the --out of another command.
    """
    from kompute_dask.report.export import export_run
    from kompute_dask.storage.stored_run import open_stored_run

    exported = export_run(open_stored_run(location), to, genes, calls_only=calls_only, overwrite=overwrite)
    click.echo("\n".join(exported.lines))


@click.command(params=[setting_option(name, spec) for name, spec in TableFormat.model_fields.items()])
@click.argument("first")
@click.argument("second")
@click.option(
    "--csv",
    metavar="FILE",
    help="Write every call of either side to this file, on disk or at an s3:// URL.",
)
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
def compare(first: str, second: str, csv: str | None, overwrite: bool, **form: Any) -> None:
    """List the calls gained and lost from FIRST to SECOND.

    Each is the --out of a run, or a table of the IMPC's published statistical results.
    """
    from kompute_dask.report.compare import compare
    from kompute_dask.storage.spreadsheet import csv_bytes
    from kompute_dask.storage.store import Store

    folder, name = os.path.split(csv or "")
    store = Store.at(folder)
    if csv and (not name or os.path.isdir(csv)):
        raise InputError(f"--csv {csv} is a folder. Give a file's name.")
    if csv and store.exists(name) and not overwrite:
        raise InputError(f"{csv} exists. Choose another --csv, or give --overwrite.")
    given = Job(options={name: value for name, value in form.items() if value not in (None, ())})
    comparison = compare(first, second, given.settings(TableFormat))
    if csv:
        store.write_bytes(name, csv_bytes(comparison.table))
    click.echo("\n".join(comparison.lines()))


@click.command()
@click.argument("run")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of a table.")
def status(run: str, as_json: bool) -> None:
    """Show done against planned; exit 1 if anything is missing.

    RUN is the --out of another command, which may still be running. Every checksum is verified.
    """
    from kompute_dask.engine.status import status as read_status

    found = read_status(run)
    click.echo(
        json.dumps({"complete": found.complete, **asdict(found)}) if as_json else "\n".join(found.lines())
    )
    if not found.complete:
        raise click.exceptions.Exit(1)


COMMANDS = [report, show, export, compare, status]
