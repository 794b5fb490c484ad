"""The stage `report`: an HTML page about whichever stages a run holds."""

from kompute_dask.stages.definition import Stage

STAGE = Stage(
    "report",
    revision=1,
    module=f"{__name__}.stage",
    tables=("report.html",),
    in_run=(),
)
