"""Write `report.html`, and write it again whenever another stage has changed."""

from collections.abc import Callable
from functools import partial
from typing import Any

from kompute_dask.config.job import Job
from kompute_dask.engine import ActiveRun, Output, Step, Unit
from kompute_dask.report.html.building import build, shares_of
from kompute_dask.stages.definition import REPORT_FILE
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun
from kompute_dask.version import __version__

SECONDS_PER_SHARE, SHARE_MEMORY = 2.5, 800e6


def perform(run: ActiveRun, job: Job) -> list[str]:
    stored = run.stored()
    others = [name for name, step in stored.stages.items() if step["stage"] != "report"]
    unit = page_unit(stored, _write_page, is_site=False)
    run.execute(Step("write-report", {"version": __version__}, [unit], after=others, replaceable=True))
    return []


def page_unit(stored: StoredRun, write: Callable[..., Output], *args: Any, is_site: bool) -> Unit:
    """The unit that calls `write(store, stored, data, *args)`. Only large tables need tasks of their own."""
    shares = max(map(len, shares_of(stored).values()), default=1)
    data = build(stored, is_site=is_site, lazily=True) if shares > 1 else None
    task = partial(_with_data, write, is_site)
    return Unit("page", task, (stored, data, *args), SECONDS_PER_SHARE * shares, SHARE_MEMORY, width=shares)


def _with_data(
    write: Callable[..., Output], is_site: bool, store: Store, stored: StoredRun, data: Any, *args: Any
) -> Output:
    return write(store, stored, data or build(stored, is_site=is_site), *args)


def _write_page(_: Store, stored: StoredRun, data: Any) -> Output:
    # Imported here, so that a rerun with nothing to do does not wait for matplotlib.
    from kompute_dask.report.html.page import render

    return Output({REPORT_FILE: render(stored, *data).encode()})
