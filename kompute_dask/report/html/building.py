"""Build the page's data as a graph of tasks, none of which reads more than a share of a large table."""

from collections.abc import Callable, Sequence
from typing import Any

from kompute_dask.report.html import selection, survey, tables
from kompute_dask.report.html.page_tables import PAGE_TABLES, tables_of
from kompute_dask.report.html.source import ReportSource
from kompute_dask.storage.stored_run import StoredRun

SHARE_BYTES = 40_000_000  # of Parquet; about 80,000 results
FIRST_PAGE_ROWS = 2000  # of each large table, in a site


def shares_of(run: StoredRun) -> dict[str, list[list[str]]]:
    """For each of the page's large tables, its parts in groups."""
    shares: dict[str, list[list[str]]] = {}
    for name in tables_of(run):
        groups: dict[int, list[str]] = {}
        size = 0
        for path, checksum in sorted(run.files(PAGE_TABLES[name].stored).items()):
            groups.setdefault(size // SHARE_BYTES, []).append(path)
            size += checksum.size
        shares[name] = list(groups.values())
    return shares


def open_source(run: StoredRun) -> ReportSource:
    """Refuses a run whose tables have lost a part."""
    for name in tables_of(run):
        run.parts(PAGE_TABLES[name].stored)
    return ReportSource.of(run)


def build(run: StoredRun, *, is_site: bool = False, lazily: bool = False) -> Any:
    """What `tables.page_data` returns or, `lazily`, a Dask `Delayed` of that."""
    task: Callable[..., Any] = _call
    stored: Any = run
    if lazily:
        from dask.delayed import delayed

        task, stored = lambda function, *args: delayed(function)(*args), delayed(run, traverse=False)
    source, shares = task(open_source, stored), shares_of(run)
    choices, rows = {}, {}
    for name, groups in shares.items():
        summaries = [task(survey.summarise, source, name, paths) for paths in groups]
        most = FIRST_PAGE_ROWS if is_site else PAGE_TABLES[name].most_rows
        choice = choices[name] = task(selection.choose, summaries, most)
        picked = [task(selection.pick, source, name, paths, choice, at) for at, paths in enumerate(groups)]
        rows[name] = task(selection.in_order, picked, choice)
    plotted = None
    mice: Sequence[Any] = ()
    if "results" in rows and not is_site:
        plotted, count = task(tables.plotted_rows, source, rows), len(shares["results"])
        mice = [task(tables.share_of_mice, source, plotted, share, count) for share in range(count)]
    return task(tables.page_data, source, choices, rows, plotted, mice)


def _call(function: Callable[..., Any], *args: Any) -> Any:
    return function(*args)
