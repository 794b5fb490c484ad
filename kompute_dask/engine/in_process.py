"""Run units in the calling process, for jobs too small to need a cluster."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from kompute_dask.engine.plan import Unit
from kompute_dask.engine.usage import start_account
from kompute_dask.engine.worker import Assignment, Destination, assign, perform
from kompute_dask.storage.ledger import Receipt


def perform_here(
    destination: Destination,
    units: Sequence[Unit],
    done: Callable[[Unit, Receipt], None],
    check: Callable[[], None] = lambda: None,
) -> None:
    """Perform the units in turn. `check` is called before each, and may raise to stop them."""

    def finish(unit: Unit, assignment: Assignment, computed: Mapping[int, Any]) -> None:
        check()
        done(unit, perform(assignment, computed))

    start_account(destination.token)
    waiting = []
    for unit in units:
        assignment, lazy = assign(destination, unit)
        if lazy:
            waiting.append((partial(finish, unit, assignment), lazy))
        else:
            finish(unit, assignment, {})
    if waiting:
        from dask.base import compute
        from dask.delayed import delayed

        # As one graph, so that a value which the units share is computed once.
        tasks = [delayed(call, name=f"unit-{index}")(lazy) for index, (call, lazy) in enumerate(waiting)]
        compute(*tasks, scheduler="synchronous", optimize_graph=False)
