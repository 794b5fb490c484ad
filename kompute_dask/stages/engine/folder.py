"""The driver's hold on an output folder: its lock, its plans and its manifest."""

import contextlib
import posixpath
from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from kompute_dask.errors import InputError
from kompute_dask.io.ledger import INTENT, PLANS, Ledger, Plan, StageRecord, built_on, receipt_path
from kompute_dask.io.lock import Lock, require_lock
from kompute_dask.io.manifest import MANIFEST, Manifest, find_manifest
from kompute_dask.io.store import Store
from kompute_dask.stages.engine.summary import manifest_content
from kompute_dask.stages.engine.worker import refuse_foreign


class Folder:
    """The stages in one store. `lock` is that of OUT, which the store is or lies in."""

    def __init__(self, store: Store, lock: Lock) -> None:
        self.store = store
        self.lock = lock
        self.ledger = Ledger(store)
        self.plans = self.ledger.plans()
        self.skipped: dict[str, str] = {}

    def save(self, plan: Plan) -> None:
        require_lock(self.lock.store, self.lock.token)
        if plan.name not in self.plans:
            plan.position = 1 + max((other.position for other in self.plans.values()), default=0)
        self.ledger.save(plan)
        self.plans[plan.name] = plan

    def erase(self, stage: str) -> None:
        """Remove a stage and all that were built on it, after taking them out of the manifest."""
        require_lock(self.lock.store, self.lock.token)
        doomed = built_on(stage, self.plans)
        for name in doomed:
            self.plans.pop(name, None)
        manifest = find_manifest(self.store)
        if manifest and not manifest.stages.keys().isdisjoint(doomed):
            self.write_manifest(only=manifest.stages)
        for name in doomed:
            self.ledger.erase(name)

    def erase_all(self) -> None:
        for name in list(self.plans):
            self.erase(name)

    def adopt(self, other: "Folder") -> None:
        """Move the stages of another folder here, in place of those with their names."""
        records = [other.ledger.record(plan) for plan in other.plans.values()]
        replaced = {name for stage in other.plans for name in built_on(stage, self.plans)}
        ours = {path for name in replaced for receipt in self.ledger.receipts(name) for path in receipt.paths}
        arriving = {path: checksum for record in records for path, checksum in record.files.items()}
        refuse_foreign(self.store, {path: arriving[path] for path in arriving.keys() - ours})
        for name in other.plans:
            self.erase(name)
        for record in records:
            self.save(record.plan)
            for receipt in record.receipts:
                unconsumed = other.store.present(receipt.temporary)
                # Copied, not moved, so that both folders name their files if the driver dies here.
                self.store.write_json(receipt_path(record.plan.name, receipt.unit), asdict(receipt))
                for path in (*receipt.files, *unconsumed):
                    other.store.move_to(self.store, path)
        other.erase_all()
        self.skipped.clear()

    def records(self, only: Collection[str] | None = None) -> list[StageRecord]:
        chosen = [plan for name, plan in self.plans.items() if only is None or name in only]
        return [self.ledger.record(plan) for plan in chosen if plan.finished]

    def manifest(self, only: Collection[str] | None = None) -> Manifest:
        return Manifest(self.store, manifest_content(self.records(only), self.skipped))

    def write_manifest(self, only: Collection[str] | None = None) -> Manifest:
        manifest = self.manifest(only)
        content = manifest.content
        require_lock(self.lock.store, self.lock.token)
        if not content["stages"]:
            self.store.remove([MANIFEST])
        elif content != self.store.read_json(MANIFEST):
            self.store.write_json(MANIFEST, content)
        return manifest

    def strangers(self, manifest: Manifest) -> list[str]:
        """Other people's files in our tables' folders, which Parquet readers would take for parts."""
        written = (path for stage in manifest.stages.values() for path in stage["files"])
        ours = {path for path in written if path.endswith(".parquet")}
        tables = {posixpath.dirname(path) for path in ours if path.count("/") == 1} - {"work"}
        found = {path for table in tables for path in self.store.listing(table)} - ours
        return sorted(path for path in found if not posixpath.basename(path).startswith((".", "_")))

    def write_intent(self, intent: Any) -> None:
        if intent is None:
            self.store.remove([INTENT])
        else:
            self.store.write_json(INTENT, intent)


def _may_be_ours_but_damaged(store: Store) -> bool:
    return store.read_json(MANIFEST) is None and bool(store.listing(PLANS))


def open_folder(store: Store, lock: Lock, *, writing: bool) -> Folder:
    """Open OUT, and lock it if `writing`."""
    try:
        manifest = find_manifest(store)
        if manifest is None and store.exists(MANIFEST) and not _may_be_ours_but_damaged(store):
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
    with contextlib.ExitStack() as on_failure:
        if writing:
            on_failure.callback(lock.release)
        folder = Folder(store, lock)
        on_failure.pop_all()
    folder.skipped = dict(manifest.content["skipped"]) if manifest else {}
    return folder
