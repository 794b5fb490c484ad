"""Plan, run and resume the steps of a stage on Dask. Start with `Step` and `ActiveRun`."""

from kompute_dask.engine.plan import Output, Step, Unit, part_name
from kompute_dask.engine.run import ActiveRun
from kompute_dask.engine.start import start_run
from kompute_dask.storage.ledger import StepRecord
from kompute_dask.storage.stored_run import RowCounts

__all__ = ["ActiveRun", "Output", "RowCounts", "Step", "StepRecord", "Unit", "part_name", "start_run"]
