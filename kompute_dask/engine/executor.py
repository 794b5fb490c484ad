"""Run a step's units in this process or on a cluster, and show their progress."""

import os
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from kompute_dask.config.run import RunSettings
from kompute_dask.engine.folder import Folder
from kompute_dask.engine.in_process import perform_here
from kompute_dask.engine.lanes import Abandoned, Lanes
from kompute_dask.engine.plan import Step, Unit
from kompute_dask.engine.progress import show_progress
from kompute_dask.engine.worker import Destination, finish_writing
from kompute_dask.errors import InputError
from kompute_dask.storage import retry
from kompute_dask.storage.ledger import Plan, Receipt
from kompute_dask.storage.lock import Lock

# The modules that import Dask's cluster take longer to load than a small job takes to run.
if TYPE_CHECKING:
    from distributed import Client

    from kompute_dask.engine.cluster import Cluster
    from kompute_dask.engine.dispatch import Watch
    from kompute_dask.engine.guard import Guard

# Threads finish less work than this before a local cluster would have paid for starting.
CLUSTER_START_SECONDS = 16.0


class Executor:
    def __init__(self, settings: RunSettings, client: "Client | None", lock: Lock) -> None:
        self.settings = settings
        self.address = settings.scheduler or os.environ.get("DASK_SCHEDULER_ADDRESS") or None
        self.is_local = client is None and self.address is None
        self.stays_in_process = False
        self._client = client
        self.lanes = Lanes()
        self._lock = lock
        self._guard: Guard | None = None
        self._checked: set[tuple[str, ...]] = set()
        self._preparing = threading.RLock()
        retry.uncounted.take()  # They belong to no run.

    @property
    def has_cluster(self) -> bool:
        """Whether one was given, or has been started."""
        return not self.is_local or "_cluster" in vars(self)

    def perform(self, folder: Folder, step: Step, plan: Plan, units: Sequence[Unit]) -> dict[str, Receipt]:
        """Perform these units of a step, adding their time and retries to its plan."""
        receipts = {}
        started = time.monotonic()
        destination = Destination(
            *(folder.store, self._lock.store, self._lock.token, step.name, plan.digest),
            batch=uuid.uuid4().hex,
            occupied=folder.occupied,
            may_be_done=step.name in folder.begun,
        )
        if units and (listed := folder.listed_files(step.name)):
            receipted = (path for receipt in folder.ledger.receipts(step.name) for path in receipt.paths)
            destination = replace(destination, unreceipted=frozenset(listed).difference(receipted))
        folder.begun.add(step.name)
        all_here = self.stays_in_process or self._is_small(units)
        with (
            self.lanes.waiting(),
            show_progress(self.settings.progress, step.name, units, len(step.units)) as progress,
        ):

            def done(unit: Unit, receipt: Receipt) -> None:
                receipts[unit.name] = receipt
                progress.advance(unit)

            if here := [unit for unit in units if unit.on_driver or all_here]:
                self.lanes.interruptibly(partial(perform_here, destination, here, done, self.lanes.check))
            if sent := [unit for unit in units if unit.name not in receipts]:
                destination = replace(destination, may_be_done=True, is_on_cluster=True)
                plan.retries += self._on_cluster(destination, tuple(step.reads), sent, done)
        if units:
            plan.seconds += time.monotonic() - started
            plan.retries += retry.uncounted.take()
        return receipts

    def compute(self, tasks: Sequence[Any]) -> Sequence[Any]:
        """Compute Dask collections on the run's cluster if it was given one, else on Dask's default."""
        import dask

        return dask.compute(*tasks, scheduler=None if self.is_local else self._watch(len(tasks)).client)

    def failures_on_workers(self, check: Callable[[], None]) -> dict[str, Exception]:
        """Call a check on each worker of a cluster that was given, and return what it raised, by address."""
        if self.is_local:
            return {}
        watch = self._watch(1)
        watch.first_worker()
        answers = watch.client.run(check, on_error="return")
        # An OSError is a worker that just left.
        return {
            worker: error for worker, error in answers.items() if error and not isinstance(error, OSError)
        }

    def close(self) -> None:
        self.lanes.stopping.set()
        if self._guard:
            self._guard.close()
        if "_cluster" in vars(self):
            self._cluster.close()

    def _is_small(self, units: Sequence[Unit]) -> bool:
        """Whether the work needs no cluster, nobody has asked for one, and none is running."""
        settings = self.settings
        is_wanted = settings.workers or settings.max_workers or settings.memory_limit
        if is_wanted or self.has_cluster:
            return False
        return sum(unit.seconds for unit in units) < CLUSTER_START_SECONDS

    @cached_property
    def _cluster(self) -> "Cluster":
        from kompute_dask.engine.cluster import Cluster

        return Cluster(self.settings, self.address, self._client)

    def _watch(self, tasks: int) -> "Watch":
        from kompute_dask.engine.dispatch import Watch
        from kompute_dask.engine.guard import Guard

        with self._preparing:
            self.lanes.check()
            client = self._cluster.client(tasks)
            if not self.is_local and self._guard is None:
                self._guard = Guard(client, self._lock)
                self._guard.start()
        return Watch(client, self.settings.worker_timeout, self._check)

    def _check(self) -> None:
        self.lanes.check()
        if failure := self._lock.failure:  # Units that are computing have yet to notice.
            raise failure
        if self._guard:
            self._guard.check()

    def _on_cluster(
        self,
        destination: Destination,
        reads: tuple[str, ...],
        units: Sequence[Unit],
        done: Callable[[Unit, Receipt], None],
    ) -> int:
        """Returns how often a unit was started again."""
        from kompute_dask.engine.preflight import preflight

        watch = self._watch(sum(unit.width for unit in units))
        try:
            if not self.is_local and reads not in self._checked:
                with self._preparing:
                    if reads not in self._checked:
                        preflight(watch, destination, reads, writing=not self._checked)
                        self._checked |= {reads, ()}
            watch.perform(destination, units, done, self.lanes.here.priority)
        except InputError:
            # The step may now be erased, which units that are still running must not undo.
            with self._preparing:
                self._lock.revoke(destination.batch)
            watch.client.run(finish_writing, destination.batch, on_error="ignore")
            raise
        except Abandoned:
            raise
        except Exception as error:
            watch.blame_scheduler(error)
            raise
        return watch.retries
