"""Start the processes that draw plots, which import matplotlib while this one reads the run."""

import contextlib
import importlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kompute_dask.report.mice import AnalysisView

Mapper = Callable[[Callable[..., Any], Iterable[Any]], Iterator[Any]]
_MOST_DRAWERS = 4


@contextlib.contextmanager
def drawers(plots: int) -> Iterator[Mapper]:
    """Gives a `map` that runs in them, or here if there can be none."""
    cores = 1
    # Only a fork starts soon enough, and it is safe only on Linux and before there are threads.
    if sys.platform == "linux" and threading.active_count() == 1:
        cores = len(os.sched_getaffinity(0))
    if not plots or cores < 2:
        yield map
        return
    with multiprocessing.get_context("fork").Pool(min(plots, cores, _MOST_DRAWERS), _prepare) as pool:
        yield pool.imap


def _prepare() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # A pool would start a failing process again for ever. Drawing meets the same fault, and reports it.
    with contextlib.suppress(Exception):
        importlib.import_module("kompute_dask.report.plots.windows")


def image(view: "AnalysisView", form: str) -> tuple[dict[str, Any], bytes]:
    """The view's result, and its plot as `png` or its plain figure for a paper as `svg`."""
    from kompute_dask.report.plots.groups import effect_plot
    from kompute_dask.report.plots.windows import window_plot

    return dict(view.result), (effect_plot if form == "svg" else window_plot)(view).encode(form)
