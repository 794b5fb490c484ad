"""Done against planned, read from an output folder whether or not its run is still going."""

import os
from dataclasses import dataclass

from kompute_dask.errors import InputError
from kompute_dask.io.ledger import INTENT, REPLACEMENT, Ledger, Plan
from kompute_dask.io.lock import LOCK, is_alive
from kompute_dask.io.manifest import MANIFEST, Manifest, find_manifest
from kompute_dask.io.store import Checksum, Store

FILES_NAMED = 10


@dataclass(frozen=True)
class StageStatus:
    """`damaged` holds the files that were written and are now absent or changed."""

    stage: str
    done: int
    planned: int
    damaged: list[str]

    def line(self) -> str:
        state = "done" if self.done == self.planned else f"{self.planned - self.done:,} missing"
        return f"{self.stage:<24}{self.done:>7,} of {self.planned:<7,}{state}"


@dataclass(frozen=True)
class Status:
    stages: list[StageStatus]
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


def status(location: str | os.PathLike[str]) -> Status:
    store = Store.at(location)
    manifest, ledger, intent = find_manifest(store), Ledger(store), store.read_json(INTENT) or {}
    plans = ledger.plans()
    if not (manifest or plans or intent or store.exists(LOCK)):
        raise InputError(f"{store.url} holds no run: no {MANIFEST}, no plan. Give the --out of a command.")
    stages = [_from_ledger(ledger, plan, plan.name) for plan in plans.values()]
    if manifest:
        stages += [_from_manifest(manifest, name) for name in manifest.stages if name not in plans]
    aside = Ledger(store.child(REPLACEMENT))
    stages += [_from_ledger(aside, plan, f"{name} (replacement)") for name, plan in aside.plans().items()]
    return Status(
        stages=stages,
        not_started=[name for name in intent.get("stages", []) if name not in plans],
        skipped=manifest.content["skipped"] if manifest else {},
        ended=manifest is not None and not intent.get("under_way"),
        driver=_driver(store),
    )


def _from_ledger(ledger: Ledger, plan: Plan, label: str) -> StageStatus:
    record = ledger.record(plan)
    damaged = ledger.store.damaged(record.files)
    done = sum(damaged.isdisjoint(receipt.files) for receipt in record.receipts)
    return StageStatus(label, done, len(plan.units), sorted(damaged))


def _from_manifest(manifest: Manifest, name: str) -> StageStatus:
    """For a run copied without its ledger. Each damaged file is taken for one unit."""
    stage = manifest.stages[name]
    damaged = manifest.store.damaged({path: Checksum(**check) for path, check in stage["files"].items()})
    return StageStatus(name, max(stage["units"] - len(damaged), 0), stage["units"], sorted(damaged))


def _driver(store: Store) -> str | None:
    holder = store.read_json(LOCK)
    alive = is_alive(holder) if holder else False
    if alive is False:
        return None
    return f"process {holder['pid']} on {holder['host']} {'is' if alive else 'may be'} still working on it"
