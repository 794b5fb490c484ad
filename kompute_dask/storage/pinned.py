"""Read another run's files, and prove that they are those by which the driver knows that run."""

import functools
import hashlib
import io
from collections import defaultdict
from dataclasses import dataclass
from typing import IO

from kompute_dask.storage.proof import not_the_same, read_proven
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun, find_stored_run


@dataclass(frozen=True, eq=False)
class PinnedStore(Store):
    """The store of a finished run. A unit is sent a digest of each table, not the checksum of each part."""

    tables: frozenset[tuple[str, str]] = frozenset()

    def read_bytes(self, path: str, start: int | None = None, stop: int | None = None) -> bytes:
        if (md5 := _checksums(self.url, self.tables).get(path)) is None:
            _checksums.cache_clear()
            raise not_the_same(self.locate(path))
        return read_proven(self.locate(path), md5)[start:stop]

    def _open(self, path: str, *, is_sparse: bool) -> IO[bytes]:
        return io.BytesIO(self.read_bytes(path))


def pinned(run: StoredRun) -> StoredRun:
    """The run, of which no machine can now read a file that has other content."""
    return StoredRun(PinnedStore(run.store.url, tables=frozenset(_tables(run))), run.content)


def _tables(run: StoredRun) -> dict[tuple[str, str], dict[str, str]]:
    """The MD5 of each file, by the name and digest of its table."""
    tables = defaultdict[str, dict[str, str]](dict)
    for step in run.stages.values():
        for path, checksum in step["files"].items():
            tables[path.partition("/")[0]][path] = checksum["md5"]
    return {
        (name, hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:16]): files
        for name, files in tables.items()
    }


@functools.lru_cache(maxsize=4)
def _checksums(url: str, tables: frozenset[tuple[str, str]]) -> dict[str, str]:
    run = find_stored_run(Store(url))
    found = _tables(run) if run else {}
    return {path: md5 for table in tables for path, md5 in found.get(table, {}).items()}
