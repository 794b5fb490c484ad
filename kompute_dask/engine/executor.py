"""Run a step's units in this process or on a cluster, and show their progress."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kompute_dask.config.run import RunSettings
from kompute_dask.engine.folder import Folder
from kompute_dask.engine.in_process import perform_here
from kompute_dask.engine.plan import Step, Unit
from kompute_dask.engine.progress import show_progress
from kompute_dask.engine.worker import Destination, finish_writing
from kompute_dask.errors import InputError
from kompute_dask.storage.ledger import Plan, Receipt
from kompute_dask.storage.lock import Lock

# The modules that import Dask's cluster take longer to load than a small job takes to run.
if TYPE_CHECKING:
    from distributed import Client

    from kompute_dask.engine.cluster import Cluster

# Less work than this is done before a local cluster would have paid for starting.
CLUSTER_START_SECONDS = 4.0


class Executor:
    def __init__(self, settings: RunSettings, client: "Client | None") -> None:
        self.settings = settings
        self.address = settings.scheduler or os.environ.get("DASK_SCHEDULER_ADDRESS") or None
        self.is_local = client is None and self.address is None
        self.stays_in_process = False
        self._client = client
        self._checked: set[tuple[str, ...]] = set()

    def perform(self, folder: Folder, step: Step, plan: Plan, units: Sequence[Unit]) -> dict[str, Receipt]:
        """Perform these units of a step, adding their time and retries to its plan."""
        receipts = {}
        started = time.monotonic()
        destination = Destination(folder.store, folder.lock.store, folder.lock.token, step.name, plan.digest)
        if units and (listed := folder.listed_files(step.name)):
            receipted = (path for receipt in folder.ledger.receipts(step.name) for path in receipt.paths)
            destination = replace(destination, unreceipted=frozenset(listed).difference(receipted))
        all_here = self.stays_in_process or self._is_small(units)
        with show_progress(self.settings.progress, step.name, units, len(step.units)) as progress:

            def done(unit: Unit, receipt: Receipt) -> None:
                receipts[unit.name] = receipt
                progress.advance(unit)

            perform_here(destination, [unit for unit in units if unit.on_driver or all_here], done)
            if sent := [unit for unit in units if unit.name not in receipts]:
                plan.retries += self._on_cluster(destination, folder.lock, tuple(step.reads), sent, done)
        plan.seconds += time.monotonic() - started if units else 0
        return receipts

    def compute(self, tasks: Sequence[Any]) -> Sequence[Any]:
        """Compute Dask collections on the run's cluster if it was given one, else on Dask's default."""
        import dask

        return dask.compute(*tasks, scheduler=None if self.is_local else self._cluster.client(len(tasks)))

    def failures_on_workers(self, check: Callable[[], None]) -> dict[str, Exception]:
        """Call a check on each worker of a cluster that was given, and return what it raised, by address."""
        if self.is_local:
            return {}
        from kompute_dask.engine.dispatch import Watch

        watch = Watch(self._cluster.client(1), self.settings.worker_timeout)
        # A task, unlike `client.run`, waits for a worker and makes an adaptive cluster start one.
        list(watch.results([watch.client.submit(int, pure=False)]))
        answers = watch.client.run(check, on_error="return")
        # An OSError is a worker that just left.
        return {
            worker: error for worker, error in answers.items() if error and not isinstance(error, OSError)
        }

    def close(self) -> None:
        if "_cluster" in vars(self):
            self._cluster.close()

    def _is_small(self, units: Sequence[Unit]) -> bool:
        """Whether the work needs no cluster, nobody has asked for one, and none is running."""
        settings = self.settings
        is_wanted = settings.workers or settings.max_workers or settings.memory_limit
        if is_wanted or not self.is_local or "_cluster" in vars(self):
            return False
        return sum(unit.seconds for unit in units) < CLUSTER_START_SECONDS

    @cached_property
    def _cluster(self) -> "Cluster":
        from kompute_dask.engine.cluster import Cluster

        return Cluster(self.settings, self.address, self._client)

    def _on_cluster(
        self,
        destination: Destination,
        lock: Lock,
        reads: tuple[str, ...],
        units: Sequence[Unit],
        done: Callable[[Unit, Receipt], None],
    ) -> int:
        """Returns how often a unit was started again."""
        from kompute_dask.engine.dispatch import Watch
        from kompute_dask.engine.preflight import preflight

        watch = Watch(self._cluster.client(len(units)), self.settings.worker_timeout)
        try:
            if not self.is_local and reads not in self._checked:
                preflight(watch, destination, reads)
                self._checked |= {reads, ()}
            watch.perform(destination, units, done)
        except InputError:
            # The step may now be erased, which units that are still running must not undo.
            lock.renew()
            watch.client.run(finish_writing, destination.token, on_error="ignore")
            raise
        except Exception as error:
            watch.blame_scheduler(error)
            raise
        return watch.retries
