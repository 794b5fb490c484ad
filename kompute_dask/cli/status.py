"""The `status` command."""

import json
from dataclasses import asdict

import click


@click.command()
@click.argument("run")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of a table.")
def status(run: str, as_json: bool) -> None:
    """Show done against planned; exit 1 if anything is missing.

    RUN is the --out of another command, which may still be running. Every checksum is verified.
    """
    from kompute_dask.stages.status import status as read_status

    found = read_status(run)
    click.echo(
        json.dumps({"complete": found.complete, **asdict(found)}) if as_json else "\n".join(found.lines())
    )
    if not found.complete:
        raise click.exceptions.Exit(1)


COMMANDS = [status]
