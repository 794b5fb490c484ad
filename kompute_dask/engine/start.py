"""Open a real or a dry run, and close it whatever happens."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kompute_dask.config.run import RunSettings
from kompute_dask.engine.dry_run import PlannedRun
from kompute_dask.engine.run import ActiveRun

if TYPE_CHECKING:
    from distributed import Client


@contextlib.contextmanager
def start_run(settings: RunSettings, client: "Client | None" = None) -> Iterator[ActiveRun]:
    """A run on the given client, else on the cluster that the settings name, else on a local one.

    A dry run ends by raising `DryRun`, whose message is the plan.
    """
    run = PlannedRun(settings, client) if settings.dry_run else ActiveRun(settings, client)
    try:
        yield run
        run.finish()
    except BaseException as failure:
        run.close(failure)
        raise
    run.close(None)
