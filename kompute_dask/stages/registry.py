"""List every stage, in the order in which `run` performs them."""

import importlib

from kompute_dask.stages.definition import OBSERVATIONS, Groups, Stage

# Each of these has a `STAGE`, and imports nothing heavy, since `--help` loads them all.
MODULES = [
    "kompute_dask.stages.simulate",
    "kompute_dask.stages.fetch",
    "kompute_dask.stages.ingest",
    "kompute_dask.stages.analyse",
    "kompute_dask.stages.diseases",
    "kompute_dask.stages.resample",
    "kompute_dask.stages.correlate",
    "kompute_dask.stages.pool",
    "kompute_dask.stages.impute",
    "kompute_dask.stages.evaluate",
    "kompute_dask.stages.report",
]


def stages() -> dict[str, Stage]:
    return {stage.name: stage for stage in (importlib.import_module(module).STAGE for module in MODULES)}


def offered() -> dict[str, Stage]:
    """The stages that have a command and a function."""
    return {name: stage for name, stage in stages().items() if stage.help}


def chained() -> list[Stage]:
    return [stage for stage in stages().values() if stage.in_run is not None]


def run_groups() -> Groups:
    """The settings of `run`."""
    return (*(group for stage in chained() for group in stage.in_run or ()), *OBSERVATIONS.reading)
