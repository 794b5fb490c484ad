"""Who performs a run's units: the driver or the cluster, with progress shown meanwhile."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace

from distributed import Client
from distributed.comm import CommClosedError

from kompute_dask.config.run import RunSettings
from kompute_dask.engine.cluster import Cluster
from kompute_dask.engine.dispatch import Watch, lost_scheduler, perform_here
from kompute_dask.engine.folder import Folder
from kompute_dask.engine.plan import Step, Unit
from kompute_dask.engine.preflight import preflight
from kompute_dask.engine.progress import show_progress
from kompute_dask.engine.worker import Destination, finish_writing
from kompute_dask.errors import InputError
from kompute_dask.storage.ledger import Plan, Receipt
from kompute_dask.storage.lock import Lock

# Less work than this is done before a local cluster would have paid for starting.
CLUSTER_START_SECONDS = 4.0


class Executor:
    def __init__(self, settings: RunSettings, client: Client | None) -> None:
        self.settings = settings
        self.cluster = Cluster(settings, client)
        self._checked: set[tuple[str, ...]] = set()

    def perform(self, folder: Folder, step: Step, plan: Plan, units: Sequence[Unit]) -> dict[str, Receipt]:
        """Perform these units of a step, adding their time and retries to its plan."""
        receipts = {}
        started = time.monotonic()
        destination = Destination(folder.store, folder.lock.store, folder.lock.token, step.name, plan.digest)
        if units and (listed := folder.listed_files(step.name)):
            receipted = (path for receipt in folder.ledger.receipts(step.name) for path in receipt.paths)
            destination = replace(destination, unreceipted=frozenset(listed).difference(receipted))
        is_small = self.cluster.is_dispensable and sum(unit.seconds for unit in units) < CLUSTER_START_SECONDS
        here = perform_here(destination, [unit for unit in units if unit.on_driver or is_small])
        sent = [] if is_small else [unit for unit in units if not unit.on_driver]
        away = self._on_cluster(destination, folder.lock, step, plan, sent)
        with show_progress(self.settings.progress, step.name, units, len(step.units)) as progress:
            for results in (here, away):
                for unit, receipt in results:
                    receipts[unit.name] = receipt
                    progress.advance(unit)
        plan.seconds += time.monotonic() - started if units else 0
        return receipts

    def close(self) -> None:
        self.cluster.close()

    def _on_cluster(
        self, destination: Destination, lock: Lock, step: Step, plan: Plan, units: Sequence[Unit]
    ) -> Iterator[tuple[Unit, Receipt]]:
        if not units:
            return
        watch = Watch(self.cluster.client(len(units)), self.settings.worker_timeout)
        reads = tuple(step.reads)
        try:
            if not self.cluster.is_ours and reads not in self._checked:
                preflight(watch, destination, reads)
                self._checked |= {reads, ()}
            yield from watch.perform(destination, units)
        except InputError:
            # The step may now be erased, which units that are still running must not undo.
            lock.renew()
            watch.client.run(finish_writing, destination.token, on_error="ignore")
            raise
        except Exception as error:
            if isinstance(error, CommClosedError | CancelledError) or watch.client.status != "running":
                raise lost_scheduler() from None
            raise
        plan.retries += watch.retries
