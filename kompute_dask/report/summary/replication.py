"""Summarise `replicate` for the terminal."""

from kompute_dask.report.rivals import replication_comparisons
from kompute_dask.report.summary import Conclusion
from kompute_dask.report.typesetting import aligned
from kompute_dask.storage.stored_run import StoredRun

_NOTHING = (
    "Replication could not be measured: no half of a line could be tested by all of --analyses. "
    "Lower --min-mice, or give --analyses calibrated."
)


def conclude(run: StoredRun) -> Conclusion:
    tables = replication_comparisons(run)
    lines = [
        line for table in tables for line in (f"{table.title}.", *aligned(table.headings, table.cells, "  "))
    ]
    return Conclusion(lines or [_NOTHING])
