"""Reanalyse an IMPC release on Dask. Names load on first use, so that the command line starts quickly."""

import importlib
from importlib.util import find_spec
from typing import Any

from kompute_dask.errors import InputError as InputError
from kompute_dask.errors import RunError as RunError
from kompute_dask.version import __version__ as __version__

# Beside these, each stage of the registry has a function of its own name.
_HOMES = {
    **dict.fromkeys(("run", "open_run", "compare", "export", "write_report"), "api.functions"),
    "FinishedRun": "api.finished_run",
    **dict.fromkeys(("SoftWindow", "soft_window"), "stats.soft_window.search"),
    "window_weights": "stats.soft_window.weights",
    "plot_soft_window": "report.plots.windows",
}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if name in _HOMES:
        return getattr(_module(_HOMES[name]), name)
    # Python also asks here for a submodule that it is about to import.
    if not find_spec(f"{__name__}.{name}") and (stage := _module("stages.registry").offered().get(name)):
        return _module("api.functions").stage_function(stage)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(["InputError", "RunError", "__version__", *_HOMES, *_module("stages.registry").offered()])


def _module(name: str) -> Any:
    return importlib.import_module(f"{__name__}.{name}")
