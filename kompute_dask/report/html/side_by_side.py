"""Prepare the page's tables that set analyses side by side, each with its figure."""

from typing import Any

from kompute_dask.report.plots.side_by_side import power_plot, replication_plot
from kompute_dask.report.rivals import power_comparisons, replication_comparisons
from kompute_dask.storage.stored_run import StoredRun


def power_tables(run: StoredRun) -> list[dict[str, Any]]:
    return [table._asdict() | {"figure": power_plot(table.rows)} for table in power_comparisons(run)]


def replication_tables(run: StoredRun) -> list[dict[str, Any]]:
    return [
        table._asdict() | {"figure": replication_plot(table.rows)} for table in replication_comparisons(run)
    ]
