"""Plan a run and estimate its time and memory, without writing to the output folder."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kompute_dask.config.run import RunSettings
from kompute_dask.engine.folder import Folder, open_folder
from kompute_dask.engine.plan import Step, Unit
from kompute_dask.engine.progress import duration
from kompute_dask.engine.run import ActiveRun
from kompute_dask.errors import DryRun
from kompute_dask.storage.ledger import Plan, StepRecord
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import RowCounts, StoredRun

if TYPE_CHECKING:
    from distributed import Client

LONGEST_SIZING_SECONDS = 120.0
# An idle worker: Python, Dask, Arrow and the compiled kernels.
WORKER_BASE_BYTES = 400e6


@dataclass(frozen=True)
class Estimate:
    step: str
    planned: int
    missing: Sequence[Unit]
    replaces: bool = False

    @property
    def core_seconds(self) -> float:
        return sum(unit.seconds for unit in self.missing)

    @property
    def memory(self) -> float:
        return WORKER_BASE_BYTES + max((unit.memory for unit in self.missing), default=0)

    def seconds(self, workers: int) -> float:
        return max([self.core_seconds / workers, *(unit.seconds for unit in self.missing)])

    def line(self) -> str:
        cost = f"{duration(self.core_seconds):>12}{self.memory / 1e9:>15.1f} GB" if self.missing else ""
        remark = "  replaces earlier results" if self.replaces else ""
        return f"{self.step:<24}{self.planned:>7,}{len(self.missing):>7,}{cost}{remark}"


class PlannedRun(ActiveRun):
    """Raises `DryRun` at a step with work to do, since what follows would need its results.

    A quick `transaction(sizing=True)` is really performed, on the driver and in a temporary folder.
    """

    def __init__(self, settings: RunSettings, client: "Client | None" = None) -> None:
        super().__init__(settings, client)
        self._estimates: dict[str, Estimate] = {}
        self._planned: dict[str, Plan] = {}
        self._stopped_at: list[str] = []
        self._sized: set[str] = set()
        self._sizing = False
        self._stand_in: ActiveRun | None = None
        self._cleanup = contextlib.ExitStack()

    @property
    def store(self) -> Store:
        return self._stand_in.store if self._stand_in and self._sizing else self.out

    def execute(self, step: Step) -> StepRecord:
        plan = self._planned[step.name] = step.plan(
            self._home.plans | self._planned, self.stage_name, self.revision
        )
        replaces = bool(self._rivals(step, plan))
        record = self._home.record(plan if replaces else self._kept_or(plan))
        whole = self._home.whole(record.plan)
        missing = [unit for unit in step.units if unit.name not in whole]
        estimate = self._estimates[step.name] = Estimate(step.name, len(step.units), missing, replaces)
        if self._sizing and sum(unit.seconds for unit in step.units) <= LONGEST_SIZING_SECONDS:
            with self._open_stand_in().stage(self.stage_name, self.revision):
                return self._open_stand_in().execute(step)
        if estimate.missing or self._sizing:
            self._stopped_at.append(step.name)
            raise DryRun(self._describe())
        return record

    def finished(self, name: str, identity: Mapping[str, Any]) -> StepRecord | None:
        if record := super().finished(name, identity):
            self._estimates[name] = Estimate(name, len(record.plan.units), ())
        return record

    @contextlib.contextmanager
    def transaction(self, *, sizing: bool = False) -> Iterator[None]:
        self._sizing = sizing
        try:
            yield
        finally:
            self._sizing = False

    def note(self, step: str, rows: RowCounts | None = None, **notes: Any) -> None:
        if self._stand_in and self._sizing:
            self._stand_in.note(step, rows, **notes)

    def stored(self) -> StoredRun:
        content = self._home.stored().content
        sized = self._stand_in.stored().stages if self._stand_in else {}
        return StoredRun(self.out, {**content, "stages": {**content["stages"], **sized}})

    def _end_stage(self) -> None:
        self._sized.add(self.stage_name)

    def finish(self) -> None:
        raise DryRun(self._describe())

    def close(self, failure: BaseException | None) -> None:
        self._cleanup.close()

    @cached_property
    def _home(self) -> Folder:
        return open_folder(self._lock.store, self._lock, writing=False)

    def _open_stand_in(self) -> ActiveRun:
        if self._stand_in is None:
            folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kompute-dask-"))
            self._stand_in = ActiveRun(RunSettings.model_validate({"out": folder, "progress": "none"}))
            self._stand_in.executor.stays_in_process = True
            self._cleanup.callback(self._stand_in.close, None)
        return self._stand_in

    def _describe(self) -> str:
        estimates = self._estimates.values()
        text = "\n".join(
            [
                f"Dry run: nothing was written to {self.out.url}.",
                f"{'Stage':<24}{'Units':>7}{'To do':>7}{'Core time':>12}{'Memory per worker':>18}",
                *(estimate.line() for estimate in estimates),
                self._total([estimate for estimate in estimates if estimate.missing]),
                *self._unknown(),
            ]
        )
        # All of it is TOML, so that it can be saved and given to --read-plan.
        return f"{self.read_plan}\n[dry_run]\nestimate = '''\n{text}'''" if self.read_plan else text

    def _total(self, pending: Sequence[Estimate]) -> str:
        if not pending:
            return "Nothing is left to do."
        memory = f"{max(estimate.memory for estimate in pending) / 1e9:.1f} GB of memory"
        if not self.executor.is_local:
            core_time = duration(sum(estimate.core_seconds for estimate in pending))
            return f"Estimated: {core_time} of core time on the cluster, with {memory} for each thread."
        from kompute_dask.engine.cluster import local_worker_limit

        workers = local_worker_limit(self.settings)
        time = duration(sum(estimate.seconds(workers) for estimate in pending))
        return f"Estimated: {time} on {workers} worker(s) with {memory} each, plus start-up and compiling."

    def _unknown(self) -> list[str]:
        if not self._stopped_at:
            return []
        known = {*self._sized, *(plan.stage for plan in self._planned.values()), *self._home.skipped}
        later = [name for name in dict.fromkeys(self.expected) if name not in known]
        named = f" ({', '.join(later)})" if later else ""
        return [f"Not included: steps{named} that can be sized only after {', '.join(self._stopped_at)}."]
