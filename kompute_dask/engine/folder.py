"""Keep an output folder's plans and manifest in step, as the driver adds and erases steps."""

import posixpath
from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from typing import Any

from kompute_dask.engine.manifest import manifest_content, manifest_entry, plan_from_entry
from kompute_dask.engine.worker import refuse_foreign
from kompute_dask.errors import InputError
from kompute_dask.storage.filesystems import DOWNLOADED, protocol_of
from kompute_dask.storage.formats import FORMAT_VERSION
from kompute_dask.storage.ledger import (
    INTENT,
    PLANS,
    Ledger,
    Plan,
    Receipt,
    StepRecord,
    built_on,
    receipt_path,
)
from kompute_dask.storage.lock import Lock
from kompute_dask.storage.store import Listing, Store
from kompute_dask.storage.stored_run import MANIFEST, StoredRun, find_stored_run


class Folder:
    """The steps in one store. `lock` is that of OUT, which the store is or lies in.

    A step that the manifest lists stays there, whatever the ledger has lost, until it is erased.
    """

    def __init__(self, store: Store, lock: Lock) -> None:
        self.store = store.new_edition()
        self.lock = lock
        self.ledger = Ledger(store)
        top = frozenset(store.listing(""))
        self.occupied = None if store.is_local else top  # On disk it costs nothing to look again.
        looks: list[Any] = [lambda: find_stored_run(store), self.ledger.plans, self.ledger.begun]
        stored, plans, begun = store.each(lambda look: look(), looks) if top else (None, {}, set())
        self.begun: set[str] = begun  # the steps that may have receipts
        self.skipped: dict[str, str] = dict(stored.content["skipped"]) if stored else {}
        self.records: dict[str, StepRecord] = {}  # of the steps known to have every receipt
        self.sound: set[str] = set()  # those of them whose files this command has checked or written
        self._listed = dict(stored.stages) if stored else {}
        self.plans = {name: plan_from_entry(name, entry) for name, entry in self._listed.items()} | plans
        self._untouched = {name for name, plan in plans.items() if plan.receipts is not None}

    def record(self, plan: Plan) -> StepRecord:
        """The receipts of a plan, from memory if possible."""
        if (known := self.records.get(plan.name)) and known.plan is plan:
            return known
        has_any = plan.receipts is not None or plan.name in self.begun
        return self.ledger.record(plan) if has_any else StepRecord(plan, [])

    def whole(self, plan: Plan) -> dict[str, Receipt]:
        """The receipts whose files are all as they were written, by unit."""
        record = self.record(plan)
        is_sound = plan.name in self.sound and record is self.records[plan.name]
        damaged = set() if is_sound else self.store.damaged(record.files, self._found(plan.name))
        return {receipt.unit: receipt for receipt in record.receipts if damaged.isdisjoint(receipt.files)}

    def accept(self, record: StepRecord) -> StepRecord:
        """Note that a step is whole."""
        self.records[record.plan.name] = record
        self.sound.add(record.plan.name)
        return record

    def touch(self, step: str) -> None:
        """Note that the step's files have changed, so that nothing known of them is used again."""
        self._untouched.discard(step)
        self.sound.discard(step)
        if step in self.finished():
            self.store = self.store.new_edition()

    def remove_temporary(self, step: str, *, are_there: bool) -> None:
        paths = {path for receipt in self.record(self.plans[step]).receipts for path in receipt.temporary}
        if not are_there:
            found = self._found(step)
            paths &= (self.store.present(paths) if found is None else found).keys()
        self.store.remove(paths)

    def _found(self, step: str) -> Listing | None:
        return self._found_first if step in self._untouched else None

    @cached_property
    def _found_first(self) -> Listing:
        """The files of all the steps that earlier commands finished, listed side by side."""
        records = (self.record(self.plans[name]) for name in self._untouched)
        return self.store.present(
            path for own in records for receipt in own.receipts for path in receipt.paths
        )

    def finished(self) -> list[str]:
        return [name for name, plan in self.plans.items() if plan.finished or name in self._listed]

    def finished_stages(self) -> set[str]:
        return {plan.stage for plan in self.plans.values() if plan.ends_stage}

    def outdated(self, stage: str, revision: int) -> list[Plan]:
        """The steps that another revision of a stage left."""
        return [plan for plan in self.plans.values() if plan.stage == stage and plan.revision != revision]

    def listed_files(self, step: str) -> list[str]:
        return list(self._listed[step]["files"]) if step in self._listed else []

    def save(self, plan: Plan) -> None:
        self.lock.require()
        plan.position = plan.position or 1 + max((other.position for other in self.plans.values()), default=0)
        self.ledger.save(plan)
        self.plans[plan.name] = plan

    def erase(self, step: str) -> None:
        """Remove a step and all that were built on it, after taking them out of the manifest."""
        self.lock.require()
        doomed = {name: self._named_elsewhere(name) for name in built_on(step, self.plans)}
        was_listed = not self._listed.keys().isdisjoint(doomed)
        for name in doomed:
            self.touch(name)
            for known in (self.plans, self.records, self._listed):
                known.pop(name, None)
        if was_listed:
            self._write(self._listed)
        for name, listed in doomed.items():
            self.ledger.erase(name, listed)
        self.begun -= doomed.keys()
        self.store = self.store.new_edition()

    def _named_elsewhere(self, step: str) -> list[str]:
        """The files that the manifest or the plan names, in case a receipt is lost."""
        plan = self.plans.get(step)
        return [*self.listed_files(step), *(self.record(plan).files if plan and plan.receipts else ())]

    def erase_all(self) -> None:
        for name in list(self.plans):
            self.erase(name)

    def adopt(self, other: "Folder") -> None:
        """Move the steps of another folder here, in place of those with their names and of outdated ones."""
        records = [other.record(plan) for plan in other.plans.values()]
        outdated = (
            old.name for new in other.plans.values() for old in self.outdated(new.stage, new.revision)
        )
        rivals = [*other.plans, *outdated]
        arriving = {path: checksum for record in records for path, checksum in record.files.items()}
        unknown = arriving.keys() - self.ledger.written()
        refuse_foreign(self.store, {path: arriving[path] for path in unknown}, self.occupied)
        for name in rivals:
            self.erase(name)
        for record in records:
            record.plan.position = 0
            self.save(record.plan)
            self.begun.add(record.plan.name)
            self._move_in(other.store, record)
        other.erase_all()
        self.skipped.clear()

    def _move_in(self, source: Store, record: StepRecord) -> None:
        # Receipts are copied, not moved, so that both folders name their files if the driver dies here.
        self.store.each(
            lambda receipt: self.store.write_json(
                receipt_path(record.plan.name, receipt.unit), asdict(receipt)
            ),
            record.receipts,
        )
        unconsumed = source.present(path for receipt in record.receipts for path in receipt.temporary)
        source.each(lambda path: source.move_to(self.store, path), [*record.files, *unconsumed])

    def stored(self) -> StoredRun:
        seen = (
            set()
            if self.store.is_local
            else {path for name in self.sound for path in self.records[name].files}
        )
        return StoredRun(self.store, manifest_content(self._entries(), self.skipped), seen)

    def write_manifest(self) -> StoredRun:
        self._listed = self._entries()
        return self._write(self._listed)

    def _entries(self) -> dict[str, Mapping[str, Any]]:
        for name in set(self.finished()) - self.records.keys() - self._listed.keys():
            record = self.record(self.plans[name])  # left by a command that never ended
            if len(record.receipts) == len(record.plan.units):
                self.records[name] = record
        entries = self._listed | {name: manifest_entry(record) for name, record in self.records.items()}
        return {name: entries[name] for name in self.plans if name in entries}

    def _write(self, entries: Mapping[str, Mapping[str, Any]]) -> StoredRun:
        content = manifest_content(entries, self.skipped)
        self.lock.require()
        if not entries:
            self.store.remove([MANIFEST])
        elif content != self.store.read_json(MANIFEST):
            self.store.write_json(MANIFEST, content)
        return StoredRun(self.store, content)

    def strangers(self, run: StoredRun) -> list[str]:
        """Other people's files in our tables' folders, which Parquet readers would take for parts."""
        ours = {path for step in run.stages.values() for path in step["files"] if path.endswith(".parquet")}
        tables = {posixpath.dirname(path) for path in ours if path.count("/") == 1} - {"work"}
        found = set().union(*self.store.each(self.store.listing, list(tables))) - ours
        return sorted(path for path in found if not posixpath.basename(path).startswith((".", "_")))

    def write_intent(self, intent: Any) -> None:
        if intent is None:
            self.store.remove([INTENT])
        else:
            self.store.write_json(INTENT, intent | {"format_version": FORMAT_VERSION})


def _may_be_ours_but_damaged(store: Store) -> bool:
    return store.read_json(MANIFEST) is None and bool(store.listing(PLANS))


def open_folder(store: Store, lock: Lock, *, writing: bool) -> Folder:
    """Open OUT, and lock it if `writing`."""
    if protocol_of(store.url) in DOWNLOADED:
        raise InputError(
            f"Cannot write to {store.url}. --out must be a folder or a bucket, such as s3://NAME."
        )
    try:
        if find_stored_run(store) is None and store.holds(MANIFEST) and not _may_be_ours_but_damaged(store):
            raise InputError(
                f"{store.locate(MANIFEST)} was not written by kompute-dask. Move it, or choose another --out."
            )
        if writing:
            lock.acquire()
    except OSError as error:
        reason = "no such bucket" if isinstance(error, FileNotFoundError) and not store.is_local else error
        raise InputError(
            f"Cannot write to {store.url} ({reason}). --out must be a folder or bucket that you may write to."
        ) from None
    try:
        return Folder(store, lock)
    except BaseException:
        if writing:
            lock.release()
        raise
