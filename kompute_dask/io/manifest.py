"""`manifest.json`: what a finished run holds, and the way to read its tables."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from kompute_dask.errors import InputError, RunError
from kompute_dask.io.store import Checksum, Store

MANIFEST = "manifest.json"
PRODUCT = "kompute-dask"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class RowCounts:
    """Every row that was read is either used or set aside for a reason."""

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
class Manifest:
    """The finished stages of a run. `content` is the JSON; docs/runs.md lists its keys."""

    store: Store
    content: Mapping[str, Any]

    @property
    def stages(self) -> Mapping[str, Mapping[str, Any]]:
        return self.content["stages"]

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.content["settings"]

    @property
    def rows(self) -> RowCounts:
        return RowCounts(**self.content["rows"])

    def files(self, name: str) -> dict[str, Checksum]:
        """The parts of a table such as "results", or the one file of that name. Empty if there are none."""
        return {
            path: Checksum(**checksum)
            for stage in self.stages.values()
            for path, checksum in stage["files"].items()
            if path == name or path.startswith(f"{name}/")
        }

    def has(self, name: str) -> bool:
        return bool(self.files(name))

    def parts(self, table: str) -> list[str]:
        """The paths of a table's parts, in order, once all are seen to be there at their right size."""
        files = self.files(table)
        if not files:
            raise InputError(f"{self.store.url} has no {table}. Run the stage that writes it first.")
        found = self.store.present(files)
        for path, checksum in files.items():
            if found.get(path, {}).get("size") != checksum.size:
                raise InputError(
                    f"{self.store.locate(path)} is missing or damaged. "
                    "Repeat the command that wrote it; only that part is redone."
                )
        return sorted(files)

    def scan(
        self, table: str, columns: Sequence[str] | None = None, filters: Any = None
    ) -> Iterator[pa.Table]:
        """A table, one part at a time."""
        for path in self.parts(table):
            yield self.store.read_table(path, columns, filters=filters)

    def read(self, table: str, columns: Sequence[str] | None = None, filters: Any = None) -> pa.Table:
        """A small table, or a small selection of a large one."""
        return pa.concat_tables(self.scan(table, columns, filters))


def refuse_newer_format(content: Mapping[str, Any], place: str) -> None:
    version = content.get("format_version", FORMAT_VERSION)
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise InputError(
            f"{place} has format version {version}, and this kompute-dask reads up to version "
            f"{FORMAT_VERSION}. Upgrade kompute-dask to open it."
        )


def find_manifest(store: Store) -> Manifest | None:
    """The manifest in a folder, or None if the folder holds no finished run."""
    try:
        content = store.read_json(MANIFEST)
    except RunError:
        raise
    except Exception as error:  # Each storage client has its own classes for a refusal or a bad name.
        fix = "" if store.is_local else ", and the AWS keys and endpoint in the environment"
        raise InputError(f"Cannot read {store.url} ({error}). Check the name{fix}.") from None
    if not isinstance(content, dict) or content.get("product") != PRODUCT:
        return None
    refuse_newer_format(content, store.locate(MANIFEST))
    return Manifest(store, content)


def open_manifest(location: str | os.PathLike[str]) -> Manifest:
    """Open the finished run in a folder or at a URL."""
    store = Store.at(location)
    manifest = find_manifest(store)
    if manifest is None:
        raise InputError(
            f"{store.url} holds no finished run: it has no readable {MANIFEST}. Give the --out of an earlier "
            "command; if that was interrupted, repeat it."
        )
    return manifest
