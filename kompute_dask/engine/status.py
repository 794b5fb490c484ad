"""Count a run's finished and missing units, even while it is still going."""

import os
from dataclasses import dataclass

from kompute_dask.errors import InputError
from kompute_dask.storage.ledger import REPLACEMENT, Ledger, Plan
from kompute_dask.storage.lock import LOCK, is_alive
from kompute_dask.storage.store import Checksum, Store
from kompute_dask.storage.stored_run import MANIFEST, StoredRun, find_stored_run

FILES_NAMED = 10


@dataclass(frozen=True)
class StepStatus:
    """`damaged` holds the files that were written and are now absent or changed."""

    stage: str  # the step's name
    done: int
    planned: int
    damaged: list[str]

    def line(self) -> str:
        state = "done" if self.done == self.planned else f"{self.planned - self.done:,} missing"
        return f"{self.stage:<24}{self.done:>7,} of {self.planned:<7,}{state}"


@dataclass(frozen=True)
class RunStatus:
    stages: list[StepStatus]
    not_started: list[str]
    skipped: dict[str, str]
    ended: bool
    driver: str | None

    @property
    def complete(self) -> bool:
        return self.ended and not self.not_started and all(s.done == s.planned for s in self.stages)

    def lines(self) -> list[str]:
        damaged = [path for stage in self.stages for path in stage.damaged]
        return [
            *(stage.line() for stage in self.stages),
            *(f"{name:<42}not started" for name in self.not_started),
            *(f"{name:<42}skipped: {reason}" for name, reason in self.skipped.items()),
            *(f"Missing or damaged: {path}" for path in damaged[:FILES_NAMED]),
            *([f"... and {len(damaged) - FILES_NAMED:,} more files."] if damaged[FILES_NAMED:] else []),
            self._verdict(),
        ]

    def _verdict(self) -> str:
        if self.complete:
            return "Complete."
        if self.driver:
            return f"Incomplete: {self.driver}."
        return "Incomplete. Repeat the command that wrote this run; it does only what is missing."


def status(location: str | os.PathLike[str]) -> RunStatus:
    store = Store.at(location)
    manifest, ledger, intent = find_stored_run(store), Ledger(store), Ledger(store).intent() or {}
    plans = ledger.plans()
    if not (manifest or plans or intent or store.exists(LOCK)):
        raise InputError(f"{store.url} holds no run: no {MANIFEST}, no plan. Give the --out of a command.")
    stages = [_from_ledger(ledger, plan, plan.name) for plan in plans.values()]
    if manifest:
        stages += [_from_manifest(manifest, name) for name in manifest.stages if name not in plans]
    aside = Ledger(store.child(REPLACEMENT))
    stages += [_from_ledger(aside, plan, f"{name} (replacement)") for name, plan in aside.plans().items()]
    # A stage whose known steps are all done, but for its last, has more that were never planned.
    begun = {plan.stage for plan in plans.values() if plan.ends_stage or not plan.finished}
    begun |= {step["stage"] for step in manifest.stages.values() if step["ends_stage"]} if manifest else set()
    return RunStatus(
        stages=stages,
        not_started=[name for name in intent.get("stages", []) if name not in begun],
        skipped=manifest.content["skipped"] if manifest else {},
        ended=manifest is not None and not intent.get("under_way"),
        driver=_driver(store),
    )


def _from_ledger(ledger: Ledger, plan: Plan, label: str) -> StepStatus:
    record = ledger.record(plan)
    damaged = ledger.store.damaged(record.files)
    done = sum(damaged.isdisjoint(receipt.files) for receipt in record.receipts)
    return StepStatus(label, done, len(plan.units), sorted(damaged))


def _from_manifest(manifest: StoredRun, name: str) -> StepStatus:
    """For a run copied without its ledger. Each damaged file is taken for one unit."""
    stage = manifest.stages[name]
    damaged = manifest.store.damaged({path: Checksum(**check) for path, check in stage["files"].items()})
    return StepStatus(name, max(stage["units"] - len(damaged), 0), stage["units"], sorted(damaged))


def _driver(store: Store) -> str | None:
    holder = store.read_json(LOCK)
    alive = is_alive(holder) if holder else False
    if alive is False:
        return None
    return f"process {holder['pid']} on {holder['host']} {'is' if alive else 'may be'} still working on it"
