"""Who performs a run's units: the driver or the cluster, with progress shown meanwhile."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError

from distributed import Client
from distributed.comm import CommClosedError

from kompute_dask.cluster import Cluster
from kompute_dask.config.run import RunSettings
from kompute_dask.errors import InputError
from kompute_dask.io.ledger import Plan, Receipt
from kompute_dask.io.lock import Lock
from kompute_dask.stages.engine.dispatch import Watch, lost_scheduler, perform_here
from kompute_dask.stages.engine.folder import Folder
from kompute_dask.stages.engine.plan import Stage, Unit
from kompute_dask.stages.engine.preflight import preflight
from kompute_dask.stages.engine.progress import show_progress
from kompute_dask.stages.engine.worker import Destination, finish_writing


class Crew:
    def __init__(self, settings: RunSettings, client: Client | None) -> None:
        self.settings = settings
        self.cluster = Cluster(settings, client)
        self._checked: set[tuple[str, ...]] = set()

    def perform(self, folder: Folder, stage: Stage, plan: Plan, units: Sequence[Unit]) -> dict[str, Receipt]:
        """Perform these units of a stage, adding their time and retries to its plan."""
        receipts = {}
        started = time.monotonic()
        destination = Destination(folder.store, folder.lock.store, folder.lock.token, stage.name, plan.digest)
        here = perform_here(destination, [unit for unit in units if unit.on_driver])
        away = self._on_cluster(destination, folder.lock, stage, plan, [u for u in units if not u.on_driver])
        with show_progress(self.settings.progress, stage.name, units, len(stage.units)) as progress:
            for results in (here, away):
                for unit, receipt in results:
                    receipts[unit.name] = receipt
                    progress.advance(unit)
        plan.seconds += time.monotonic() - started if units else 0
        return receipts

    def close(self) -> None:
        self.cluster.close()

    def _on_cluster(
        self, destination: Destination, lock: Lock, stage: Stage, plan: Plan, units: Sequence[Unit]
    ) -> Iterator[tuple[Unit, Receipt]]:
        if not units:
            return
        watch = Watch(self.cluster.client(len(units)), self.settings.worker_timeout)
        reads = tuple(stage.reads)
        try:
            if not self.cluster.is_ours and reads not in self._checked:
                preflight(watch, destination, reads)
                self._checked |= {reads, ()}
            yield from watch.perform(destination, units)
        except InputError:
            # The stage may now be erased, which units that are still running must not undo.
            lock.renew()
            watch.client.run(finish_writing, destination.token, on_error="ignore")
            raise
        except Exception as error:
            if isinstance(error, CommClosedError | CancelledError) or watch.client.status != "running":
                raise lost_scheduler() from None
            raise
        plan.retries += watch.retries
