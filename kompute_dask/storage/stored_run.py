"""Read a finished run of any format version, with today's columns and settings."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pyarrow as pa

from kompute_dask.config.analysis import AnalyseSettings, ResampleSettings
from kompute_dask.config.base import Settings
from kompute_dask.errors import InputError, RunError
from kompute_dask.storage.formats import upgraded_manifest
from kompute_dask.storage.schemas import SCHEMAS
from kompute_dask.storage.schemas.series import CATALOG, FAULTY_DAYS, SeriesCatalog
from kompute_dask.storage.store import PARALLEL_REQUESTS, Checksum, Store, made_ahead

MANIFEST = "manifest.json"
PRODUCT = "kompute-dask"

PARTS_AHEAD, REMOTE_PARTS_AHEAD = 2, 6
Group = TypeVar("Group", bound=Settings)


@dataclass(frozen=True)
class RowCounts:
    """Counts of rows. Every row that was read is either used or set aside for a reason."""

    read: int
    used: int
    set_aside: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Plain ints in a fixed order, whatever NumPy or Arrow gave.
        reasons = {reason: int(rows) for reason, rows in sorted(self.set_aside.items()) if rows}
        object.__setattr__(self, "set_aside", reasons)
        object.__setattr__(self, "read", int(self.read))
        object.__setattr__(self, "used", int(self.used))
        if self.read != self.used + sum(reasons.values()):
            raise ValueError(f"Rows do not add up: {self}")

    @classmethod
    def total(cls, parts: Iterable["RowCounts"]) -> "RowCounts":
        read, used, set_aside = 0, 0, Counter[str]()
        for part in parts:
            read += part.read
            used += part.used
            set_aside.update(part.set_aside)
        return cls(read, used, set_aside)


@dataclass(frozen=True)
class StoredRun:
    """The finished steps of a run. `content` is its manifest; docs/runs.md lists the keys."""

    store: Store
    content: Mapping[str, Any]
    # Files in an object store that need not be looked for again.
    seen: set[str] = field(default_factory=set, compare=False, repr=False)

    @property
    def stages(self) -> Mapping[str, Mapping[str, Any]]:
        return self.content["stages"]

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.content["settings"]

    @property
    def rows(self) -> RowCounts:
        return RowCounts(**self.content["rows"])

    def steps_of(self, stage: str) -> list[Mapping[str, Any]]:
        return [step for step in self.stages.values() if step["stage"] == stage]

    def recorded(self, stage: str, kind: str) -> dict[str, Any]:
        """The `counts`, `notes` or `settings` of a stage's steps; empty if the run lacks the stage."""
        return {key: value for step in self.steps_of(stage) for key, value in step[kind].items()}

    def settings_of(self, group: type[Group], *stages: str) -> Group:
        """The settings of the first of these stages that the run has, with the defaults where it has none."""
        stored = next(filter(None, (self.recorded(stage, "settings") for stage in stages)), dict[str, Any]())
        return group(**{name: value for name, value in stored.items() if name in group.model_fields})

    @property
    def testing(self) -> AnalyseSettings:
        """The settings behind the results or, in a run without any, behind the resamples."""
        return self.settings_of(AnalyseSettings, "analyse", "resample")

    @property
    def study(self) -> dict[str, Any]:
        """The settings behind the resamples, with the defaults for any that the run lacks."""
        groups = (self.settings_of(group, "resample") for group in (AnalyseSettings, ResampleSettings))
        return {name: value for group in groups for name, value in group}

    def catalog(self) -> SeriesCatalog:
        return SeriesCatalog.load(self.store, [*self.files(CATALOG.name), *self.files(FAULTY_DAYS.name)])

    def writers(self, name: str) -> list[str]:
        """The steps that wrote a table or file."""
        files = self.files(name).keys()
        return [name for name, step in self.stages.items() if not files.isdisjoint(step["files"])]

    def files(self, name: str) -> dict[str, Checksum]:
        """The parts of a table such as "results", or the one file of that name. Empty if there are none."""
        return {
            path: Checksum(**checksum)
            for step in self.stages.values()
            for path, checksum in step["files"].items()
            if path == name or path.startswith(f"{name}/")
        }

    def has(self, name: str) -> bool:
        return bool(self.files(name))

    def parts(self, table: str) -> list[str]:
        """The paths of a table's parts, in order, once all are seen to be there at their right size."""
        files = self.files(table)
        if not files:
            advice = "Run the stage that writes it first."
            if self.steps_of("publish") and not self.steps_of("analyse"):
                advice = "It holds release files: name its .csv.gz of results or of assertions."
            raise InputError(f"{self.store.url} has no {table}. {advice}")
        unseen = sorted(files.keys() - self.seen)
        found = self.store.present(unseen)
        for path in unseen:
            if found.get(path, {}).get("size") != files[path].size:
                raise InputError(
                    f"{self.store.locate(path)} is missing or damaged. "
                    "Repeat the command that wrote it; only that part is redone."
                )
        self.seen.update(() if self.store.is_local else unseen)
        return sorted(files)

    def scan(
        self, table: str, columns: Sequence[str] | None = None, filters: Any = None
    ) -> Iterator[pa.Table]:
        """A table, one part at a time. The next parts are read meanwhile."""
        yield from self._parts_read(table, columns, filters, REMOTE_PARTS_AHEAD)

    def read(self, table: str, columns: Sequence[str] | None = None, filters: Any = None) -> pa.Table:
        """A small table, or a small selection of a large one."""
        return pa.concat_tables(self._parts_read(table, columns, filters, PARALLEL_REQUESTS))

    def _parts_read(
        self, table: str, columns: Sequence[str] | None, filters: Any, remote_ahead: int
    ) -> Iterator[pa.Table]:
        ahead = PARTS_AHEAD if self.store.is_local else remote_ahead
        return made_ahead(
            lambda path: read_part(self.store, path, columns, filters), self.parts(table), ahead
        )


def read_part(store: Store, path: str, columns: Sequence[str] | None = None, filters: Any = None) -> pa.Table:
    """One file of any table, with today's columns."""
    schema = SCHEMAS.get(path.partition("/")[0])
    return store.read_table(path, columns, filters=filters, schema=schema.arrow if schema else None)


def find_stored_run(store: Store) -> StoredRun | None:
    """The run in a folder, or None if the folder holds no finished run."""
    try:
        content = store.read_json(MANIFEST)
    except RunError:
        raise
    except Exception as error:  # Each storage client has its own classes for a refusal or a bad name.
        fix = "" if store.is_local else ", and the AWS keys and endpoint in the environment"
        raise InputError(f"Cannot read {store.url} ({error}). Check the name{fix}.") from None
    if not isinstance(content, dict) or content.get("product") != PRODUCT:
        return None
    return StoredRun(store.new_edition(), upgraded_manifest(content, store.locate(MANIFEST)))


def open_stored_run(location: str | os.PathLike[str]) -> StoredRun:
    """Open the finished run in a folder or at a URL."""
    store = Store.at(location)
    run = find_stored_run(store)
    if run is None:
        raise InputError(
            f"{store.url} holds no finished run: it has no readable {MANIFEST}. Give the --out of an earlier "
            "command; if that was interrupted, repeat it."
        )
    return run
