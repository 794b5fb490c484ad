"""Find what the inputs of `impute` or `evaluate` stand for: files, DataFrames, or tables of a run."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from kompute_dask.engine import ActiveRun
from kompute_dask.errors import InputError
from kompute_dask.readers.tables import InputFile, find_files, open_table
from kompute_dask.readers.tables.lazy import is_lazy
from kompute_dask.steps.source_runs import source_run, steps_behind
from kompute_dask.storage.filesystems import DOWNLOADED, protocol_of
from kompute_dask.storage.pinned import pinned
from kompute_dask.storage.schemas.results import RESULTS
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun, find_stored_run, open_stored_run


@dataclass
class Found:
    """Inputs, with what identifies their content and the steps of this run that wrote them."""

    sources: list[Any] = field(default_factory=list)  # files, and pandas or Dask DataFrames
    fingerprints: list[str] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)
    run: StoredRun | None = None

    @classmethod
    def of(cls, run: ActiveRun, given: Sequence[Any], table: str) -> "Found":
        """Resolve and fingerprint the inputs. A finished run stands for its `table`."""
        found = cls()
        for source in given:
            if is_lazy(source):
                found.sources.append(source)
                found.fingerprints.append(_partitions_fingerprint(run, source))
            elif not isinstance(source, str | os.PathLike):
                found.sources.append(source)
                found.fingerprints.append(_frame_fingerprint(source))
            elif stored := run_at(run, os.fspath(source)):
                origin = source_run(run, stored, table)
                found.add_table(origin.stored, table, is_own=False)
                found.steps += origin.after
                found.run = stored if stored.store == run.out else pinned(stored)
            else:
                known = set(found.files)
                files = [file for file in find_files([source]) if file not in known]
                found.sources += files
                found.fingerprints += [file.fingerprint() for file in files]
                found.steps += steps_behind(run, set(found.fingerprints), {table} & {RESULTS.name})
        return found

    @property
    def files(self) -> list[InputFile]:
        return [source for source in self.sources if isinstance(source, InputFile)]

    @property
    def name(self) -> str:
        """The inputs' name in messages."""
        names = [source.name if isinstance(source, InputFile) else "the DataFrame" for source in self.sources]
        return self.run.store.url if self.run else " and ".join(names[:3])

    def add_table(self, stored: StoredRun, name: str, is_own: bool) -> None:
        files = stored.files(name)
        for path in stored.parts(name):
            self.sources.append(InputFile(stored.store.locate(path), files[path].size, md5=files[path].md5))
            self.fingerprints.append(files[path].md5)
        if is_own:
            self.steps += stored.writers(name)
        self.run = stored

    def only(self, option: str) -> Any:
        if len(self.sources) > 1:
            raise InputError(f"{option} stands for {len(self.sources)} files. Name one.")
        return self.sources[0] if self.sources else None


def run_at(run: ActiveRun, location: str) -> StoredRun | None:
    if location == run.out.url:
        return run.stored()
    if protocol_of(location) in DOWNLOADED or set(location) & set("*?"):
        return None
    store = Store.at(location)
    if store == run.out:
        return run.stored()
    is_unfinished = store.is_local and store.exists("work") and store.exists(RESULTS.name)
    return open_stored_run(location) if is_unfinished else find_stored_run(store)


def _frame_fingerprint(frame: Any) -> str:
    return open_table(frame).fingerprint()


def _partitions_fingerprint(run: ActiveRun, frame: Any) -> str:
    """Fingerprint a Dask DataFrame by content: its name may stay the same when a file behind it changes."""
    from dask.delayed import delayed

    digests = run.executor.compute(list(map(delayed(_frame_fingerprint), frame.to_delayed())))
    return hashlib.sha256("".join(digests).encode()).hexdigest()
