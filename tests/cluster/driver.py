"""The command line, treating every input as one too large for the driver to ingest by itself."""

import os

from kompute_dask.cli.main import main
from kompute_dask.engine import guard
from kompute_dask.stages.ingest import stage

if __name__ == "__main__":
    assert stage.DRIVER_ROWS
    stage.DRIVER_ROWS = 0
    guard.CUT_OFF_SECONDS = float(os.environ.get("CUT_OFF_SECONDS", guard.CUT_OFF_SECONDS))
    main()
