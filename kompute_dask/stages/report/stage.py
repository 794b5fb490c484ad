"""Write `report.html`, and write it again whenever another stage has changed."""

from kompute_dask.config.job import Job
from kompute_dask.engine import ActiveRun, Output, Step, Unit
from kompute_dask.stages.definition import REPORT_FILE
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun
from kompute_dask.version import __version__


def perform(run: ActiveRun, job: Job) -> list[str]:
    """Write the page on the driver, which reads each table a part at a time."""
    stored = run.stored()
    others = [name for name, step in stored.stages.items() if step["stage"] != "report"]
    unit = Unit("page", _write_page, (stored,), seconds=10, memory=800e6, on_driver=True)
    run.execute(Step("write-report", {"version": __version__}, [unit], after=others, replaceable=True))
    return []


def _write_page(_: Store, stored: StoredRun) -> Output:
    # Imported here, so that a rerun with nothing to do does not wait for matplotlib.
    from kompute_dask.report.html.page import render

    return Output({REPORT_FILE: render(stored).encode()})
