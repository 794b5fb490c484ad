"""Run the command as `python -m kompute_dask`."""

from kompute_dask.cli.main import main

if __name__ == "__main__":
    main()
