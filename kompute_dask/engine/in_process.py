"""Run units in the calling process, for jobs too small to need a cluster."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from kompute_dask.engine.lanes import side_by_side
from kompute_dask.engine.plan import Unit
from kompute_dask.engine.usage import start_account
from kompute_dask.engine.worker import Assignment, Destination, assign, perform
from kompute_dask.storage.ledger import Receipt

# Kernels, Arrow and NumPy run without the interpreter's lock, but more threads would mostly wait for it.
MOST_THREADS = 4


def perform_here(
    destination: Destination,
    units: Sequence[Unit],
    done: Callable[[Unit, Receipt], None],
    check: Callable[[], None] = lambda: None,
) -> None:
    """Perform the units on a few threads, but those `on_driver` in turn. `check` may raise to stop them."""
    reporting = threading.Lock()

    def finish(unit: Unit, assignment: Assignment, computed: Mapping[int, Any]) -> None:
        check()
        start_account(destination.token)
        receipt = perform(assignment, computed)
        with reporting:
            done(unit, receipt)

    waiting, free = [], []
    for unit in units:
        assignment, lazy = assign(destination, unit)
        if lazy:
            waiting.append((partial(finish, unit, assignment), lazy))
        elif unit.on_driver:
            finish(unit, assignment, {})
        else:
            free.append(partial(finish, unit, assignment, {}))
    side_by_side(free, min(os.cpu_count() or 1, MOST_THREADS))
    if waiting:
        from dask.base import compute
        from dask.delayed import delayed

        # As one graph, so that a value which the units share is computed once.
        tasks = [delayed(call, name=f"unit-{index}")(lazy) for index, (call, lazy) in enumerate(waiting)]
        compute(*tasks, scheduler="synchronous", optimize_graph=False)
