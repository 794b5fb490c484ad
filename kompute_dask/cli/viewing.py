"""The commands `report` and `show`."""

from pathlib import Path

import click


@click.command()
@click.argument("location", metavar="RUN")
def report(location: str) -> None:
    """Write RUN/report.html, one page that works offline.

    RUN is the --out of earlier commands. The report covers whichever stages are there.
    """
    from kompute_dask.report.stage import report_on

    click.echo("\n".join(report_on(location).lines()))


@click.command()
@click.argument("location", metavar="RUN")
@click.option("--gene", required=True, help="A gene symbol, an MGI id or a colony.")
@click.option("--parameter", multiple=True, help="Only this parameter, by id or name; may be repeated.")
@click.option("--procedure", multiple=True, help="Only this procedure, by id or name.")
@click.option("--centre", multiple=True, help="Only this phenotyping centre.")
@click.option("--colony", multiple=True, help="Only this colony.")
@click.option("--zygosity", multiple=True, help="Only this zygosity.")
@click.option(
    "--plots",
    "--out",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="plots",
    show_default=True,
    help="Local folder for the window plots.",
)
@click.option(
    "--max-plots",
    type=click.IntRange(0),
    default=4,
    show_default=True,
    metavar="N",
    help="Draw the N analyses with the smallest p-values; 0 draws none.",
)
def show(location: str, gene: str, folder: Path, max_plots: int, **choices: tuple[str, ...]) -> None:
    """Print a gene's measured and imputed results, and plot the mice behind them.

    RUN is the --out of `run`, `analyse` or `impute`.
    """
    from kompute_dask.io.manifest import open_manifest
    from kompute_dask.report.gene import find_gene, narrow
    from kompute_dask.report.terminal import describe, save_plots

    if folder.parts[:1] == ("s3:",):
        raise click.BadParameter("plots are written to a local folder.", param_hint="--plots")
    run = open_manifest(location)
    found = narrow(find_gene(run, gene), choices)
    click.echo("\n".join(describe(run, found)))
    if drawn := found.results[:max_plots].to_pylist():
        for path in save_plots(run, drawn, folder):
            click.echo(f"Plot: {path}")
        if len(found.results) > len(drawn):
            click.echo("For other plots, choose with --parameter or raise --max-plots.")


COMMANDS = [report, show]
