"""Reanalyse an IMPC release on Dask. Names load on first use, so that the command line starts quickly."""

import importlib
from typing import TYPE_CHECKING, Any

from kompute_dask.errors import InputError, RunError
from kompute_dask.version import __version__

if TYPE_CHECKING:
    from kompute_dask.api import (
        analyse,
        compare,
        correlate,
        evaluate,
        fetch,
        impute,
        open_run,
        resample,
        run,
        simulate,
        write_report,
    )
    from kompute_dask.report.finished import FinishedRun
    from kompute_dask.report.plots.windows import plot_soft_window
    from kompute_dask.stats.soft_window.search import SoftWindow, soft_window
    from kompute_dask.stats.soft_window.weights import window_weights

__all__ = [
    "FinishedRun",
    "InputError",
    "RunError",
    "SoftWindow",
    "__version__",
    "analyse",
    "compare",
    "correlate",
    "evaluate",
    "fetch",
    "impute",
    "open_run",
    "plot_soft_window",
    "resample",
    "run",
    "simulate",
    "soft_window",
    "window_weights",
    "write_report",
]

# The others are in `api`.
_HOMES = {
    "SoftWindow": "stats.soft_window.search",
    "soft_window": "stats.soft_window.search",
    "window_weights": "stats.soft_window.weights",
    "plot_soft_window": "report.plots.windows",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
