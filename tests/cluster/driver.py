"""The command line, treating every input as one too large for the driver to ingest by itself."""

from kompute_dask.cli.main import main
from kompute_dask.stages.ingest import stage

if __name__ == "__main__":
    assert stage.DRIVER_ROWS
    stage.DRIVER_ROWS = 0
    main()
