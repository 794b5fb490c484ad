"""The one way to plan, run, write and resume a stage. Start with `Stage` and `Run`."""

from kompute_dask.io.ledger import Receipt, StageRecord
from kompute_dask.io.manifest import RowCounts
from kompute_dask.stages.engine.opening import open_run
from kompute_dask.stages.engine.plan import Output, Stage, Unit, part_name
from kompute_dask.stages.engine.run import Run

__all__ = ["Output", "Receipt", "RowCounts", "Run", "Stage", "StageRecord", "Unit", "open_run", "part_name"]
