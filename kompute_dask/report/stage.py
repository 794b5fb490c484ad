"""`report`: a view of whichever stages the run holds, redone whenever one of them changes."""

import os
from dataclasses import dataclass

from kompute_dask.config.run import RunSettings
from kompute_dask.io.manifest import Manifest, open_manifest
from kompute_dask.io.store import Store
from kompute_dask.stages.engine import Output, Run, Stage, Unit, open_run

STAGE, REPORT_FILE = "report", "report.html"


@dataclass(frozen=True)
class ReportSummary:
    location: str

    def lines(self) -> list[str]:
        return [f"Report: {self.location}"]


def report(run: Run) -> ReportSummary:
    """Write `report.html`. It streams the tables through the driver, and starts no cluster."""
    manifest = run.manifest()
    digests = {name: stage["digest"] for name, stage in manifest.stages.items() if name != STAGE}
    unit = Unit("page", _write_page, (manifest,), seconds=10, memory=500e6, on_driver=True)
    run.execute(Stage(STAGE, {"stages": digests}, [unit], after=list(digests), replaceable=True))
    return ReportSummary(run.out.locate(REPORT_FILE))


def report_on(location: str | os.PathLike[str]) -> ReportSummary:
    """Add the report to a finished run."""
    with open_run(RunSettings(out=open_manifest(location).store.url, progress="none")) as run:
        return report(run)


def _write_page(_: Store, manifest: Manifest) -> Output:
    # Imported here, so that a rerun with nothing to do does not wait for matplotlib.
    from kompute_dask.report.html.page import render

    return Output({REPORT_FILE: render(manifest).encode()})
