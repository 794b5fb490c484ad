"""Count a run's finished and missing units, even while it is still going."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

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
    ledger, aside = Ledger(store), Ledger(store.child(REPLACEMENT))
    manifest = find_stored_run(store)  # first, as it explains an address that cannot be read
    looks: list[Any] = [
        ledger.plans,
        aside.plans,
        lambda: ledger.intent() or {},
        lambda: store.read_json(LOCK),
    ]
    plans, replacing, intent, holder = store.each(lambda look: look(), looks)
    if not (manifest or plans or intent or holder):
        raise InputError(f"{store.url} holds no run: no {MANIFEST}, no plan. Give the --out of a command.")
    stages = _from_ledger(ledger, plans, "")
    if manifest:
        stages += store.each(
            partial(_from_manifest, manifest), [name for name in manifest.stages if name not in plans]
        )
    stages += _from_ledger(aside, replacing, " (replacement)")
    # A stage whose known steps are all done, but for its last, has more that were never planned.
    begun = {plan.stage for plan in plans.values() if plan.ends_stage or not plan.finished}
    begun |= {step["stage"] for step in manifest.stages.values() if step["ends_stage"]} if manifest else set()
    return RunStatus(
        stages=stages,
        not_started=[name for name in intent.get("stages", []) if name not in begun],
        skipped=manifest.content["skipped"] if manifest else {},
        ended=manifest is not None and not intent.get("under_way"),
        driver=_driver(holder),
    )


def _from_ledger(ledger: Ledger, plans: Mapping[str, Plan], remark: str) -> list[StepStatus]:
    records = ledger.store.each(ledger.record, list(plans.values()))
    damaged = ledger.store.damaged(
        {path: check for record in records for path, check in record.files.items()}
    )
    return [
        StepStatus(
            record.plan.name + remark,
            sum(damaged.isdisjoint(receipt.files) for receipt in record.receipts),
            len(record.plan.units),
            sorted(damaged.intersection(record.files)),
        )
        for record in records
    ]


def _from_manifest(manifest: StoredRun, name: str) -> StepStatus:
    """For a run copied without its ledger. Each damaged file is taken for one unit."""
    stage = manifest.stages[name]
    damaged = manifest.store.damaged({path: Checksum(**check) for path, check in stage["files"].items()})
    return StepStatus(name, max(stage["units"] - len(damaged), 0), stage["units"], sorted(damaged))


def _driver(holder: Any) -> str | None:
    alive = is_alive(holder) if holder else False
    if alive is False:
        return None
    return f"process {holder['pid']} on {holder['host']} {'is' if alive else 'may be'} still working on it"
