"""Read and write the files of an output folder, on disk or in an object store. Writes are atomic."""

import contextlib
import hashlib
import json
import os
import posixpath
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, Self, TypeVar

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq

from kompute_dask.errors import InputError, RunError
from kompute_dask.storage import blocks
from kompute_dask.storage.credentials import has_credentials, redact
from kompute_dask.storage.disk import UNFINISHED_SUFFIX, move_file, replace_file, when_free
from kompute_dask.storage.filesystems import filesystem, is_s3, protocol_of
from kompute_dask.storage.retry import errno_name, retrying

PARALLEL_REQUESTS = 32

Listing = dict[str, dict[str, Any]]  # fsspec's details of each entry, by path
Item = TypeVar("Item")
Result = TypeVar("Result")
_WEB_TYPES = {".html": "text/html; charset=utf-8", ".js": "text/javascript"}


@dataclass(frozen=True)
class Checksum:
    """A file's size and MD5. S3 often lists that digest as the ETag, which saves a download."""

    size: int
    md5: str

    @classmethod
    def of(cls, content: bytes) -> "Checksum":
        return cls(len(content), hashlib.md5(content, usedforsecurity=False).hexdigest())


def md5_of(stream: IO[bytes]) -> str:
    """The MD5 of the rest of a stream, read in blocks large enough for an object store."""
    md5 = hashlib.md5(usedforsecurity=False)
    while block := stream.read(1 << 23):
        md5.update(block)
    return md5.hexdigest()


def parquet_bytes(tables: pa.Table | Sequence[pa.Table]) -> bytes:
    """Encode one table, or several of one schema with a row group each."""
    groups = [tables] if isinstance(tables, pa.Table) else tables
    schema, sink = groups[0].schema, pa.BufferOutputStream()
    # Floats seldom repeat, and trying a dictionary on them doubles the cost of writing.
    repeating = [column.name for column in schema if not pa.types.is_floating(column.type)]
    with pq.ParquetWriter(
        sink, schema, compression="zstd", use_dictionary=repeating, write_page_checksum=True
    ) as writer:
        for group in groups:
            writer.write_table(group, None if group is tables else max(group.num_rows, 1))
    return sink.getvalue().to_pybytes()


def arrow_bytes(table: pa.Table) -> bytes:
    """Encode a table as an Arrow stream, which for a temporary file is far quicker than Parquet."""
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def arrow_table(content: bytes) -> pa.Table:
    return pa.ipc.open_stream(content, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


@dataclass(frozen=True, eq=False)
class Store:
    """A folder, with paths relative to it. It holds only its address, so it can be sent to workers.

    An `edition` names a time in which no file that has been read is changed. Within one, a process asks S3
    only once for the same bytes, as long as it has room for them. JSON files are always read afresh.
    """

    url: str
    edition: str = ""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Store) and other.url == self.url

    def __hash__(self) -> int:
        return hash(self.url)

    @classmethod
    def at(cls, location: str | os.PathLike[str]) -> "Store":
        """The store at a path or URL as a user typed it."""
        text = os.fspath(location)
        if protocol_of(text) == "file":
            path = filesystem(text)[1] if "://" in text else text
            return cls(os.path.abspath(os.path.expanduser(path)))
        if has_credentials(text):
            raise InputError(
                f"{redact(text)} has credentials in it. Leave them out of the URL and give them to the "
                "driver and the workers through the environment (AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY)."
            )
        try:
            fsspec.get_filesystem_class(text.partition("://")[0])
        except (ValueError, ImportError) as error:
            raise InputError(f"Cannot use {text}: {error}. Give a folder or an s3:// URL.") from None
        return cls(text.rstrip("/"))

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    def locate(self, path: str) -> str:
        """The full path or URL of a file, for messages and for other libraries."""
        return f"{self.url}/{path}" if path else self.url

    def child(self, folder: str) -> "Store":
        return Store(self.locate(folder))

    def new_edition(self) -> Self:
        return replace(self, edition=uuid.uuid4().hex)

    def exists(self, path: str) -> bool:
        return self._call(path, lambda fs, full: fs.exists(full))

    def holds(self, path: str) -> bool:
        """Whether a file of this name would replace something."""
        return self._call(path, lambda fs, full: fs.holds(full)) if is_s3(self.url) else self.exists(path)

    def read_bytes(self, path: str, start: int | None = None, stop: int | None = None) -> bytes:
        if is_s3(self.url) and start is stop is None:
            return blocks.read_object(self.locate(path), self.edition)
        return self._call(path, lambda fs, full: fs.cat_file(full, start=start, end=stop))

    def read_json(self, path: str) -> Any:
        """The file's content, or None if it is absent or damaged."""
        try:
            return json.loads(self._call(path, lambda fs, full: fs.cat_file(full)))
        except (FileNotFoundError, NotADirectoryError, json.JSONDecodeError, UnicodeDecodeError):
            return None

    def read_table(
        self,
        path: str,
        columns: Sequence[str] | None = None,
        row_groups: Sequence[int] | None = None,
        filters: Any = None,
        schema: pa.Schema | None = None,
    ) -> pa.Table:
        """Read some row groups of a Parquet file, or the rows that `filters` picks, as in pyarrow.

        Columns of `schema` that the file lacks are null.
        """
        wanted = None if columns is None else list(columns)
        options = {"page_checksum_verification": True}

        def read(fs: fsspec.AbstractFileSystem, full: str) -> pa.Table:
            with self._open(path, is_sparse=columns is not None and row_groups is None) as source:
                if filters is not None:
                    return pq.read_table(
                        source, columns=wanted, filters=filters, schema=schema, use_threads=False, **options
                    )
                file = pq.ParquetFile(source, pre_buffer=not self.is_local, **options)
                groups = range(file.num_row_groups) if row_groups is None else row_groups
                table = file.read_row_groups(groups, wanted, use_threads=False)
                return table if schema is None else _completed(table, schema, wanted or schema.names)

        return self._call(path, read)

    def read_tables(self, paths: Iterable[str], **part: Any) -> Iterator[pa.Table]:
        """`read_table` of each file in turn. The next files are fetched meanwhile."""
        return self.ahead(lambda path: self.read_table(path, **part), paths)

    def _open(self, path: str, *, is_sparse: bool) -> IO[bytes]:
        if is_s3(self.url):
            return blocks.open_object(self.locate(path), self.edition, is_sparse=is_sparse)
        fs, full = filesystem(self.locate(path))
        return pa.OSFile(full) if self.is_local else fs.open(full, cache_type="none")

    def write_bytes(self, path: str, content: bytes) -> None:
        blocks.forget(self.locate(path), self.edition)
        if self.is_local:
            self._call(path, lambda fs, full: replace_file(Path(full), content))
        else:
            # Without its type, a browser would save a page from a bucket instead of showing it.
            kind = _WEB_TYPES.get(posixpath.splitext(path)[1]) if is_s3(self.url) else None
            options = {"ContentType": kind} if kind else {}
            self._call(path, lambda fs, full: fs.pipe_file(full, content, **options))

    def write_json(self, path: str, content: Any) -> None:
        self.write_bytes(path, json.dumps(content, indent=1).encode() + b"\n")

    def move_to(self, other: "Store", path: str) -> None:
        """Move a file to the same path in another store of the same kind."""
        if self.is_local:
            self._call(path, lambda fs, full: move_file(Path(full), Path(other.locate(path))))
        else:
            self._call(path, lambda fs, full: fs.cp_file(full, other.locate(path)))
        self.remove([path])

    def remove(self, paths: Iterable[str]) -> None:
        """Remove these files if they exist, and the folders that this leaves empty."""
        doomed = list(paths)
        is_done = False
        if is_s3(self.url) and len(doomed) > 1:
            with contextlib.suppress(OSError):  # Not every store deletes many at once.
                is_done = self._call(
                    "", lambda fs, root: fs.remove_all([f"{root}/{path}" for path in doomed])
                )
        self.each(self._remove_file, [] if is_done else doomed)
        for folder in {posixpath.dirname(path) for path in doomed}:
            self.prune(folder)

    def each(self, action: Callable[[Item], Result], paths: Sequence[Item]) -> list[Result]:
        """Act on many files; side by side where each request waits for a server."""
        if self.is_local or len(paths) < 2:
            return list(map(action, paths))
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
            return list(threads.map(_until_given_up(action), paths))

    def ahead(
        self, action: Callable[[Item], Result], items: Iterable[Item], most: int = PARALLEL_REQUESTS
    ) -> Iterator[Result]:
        """As `each`, but one result at a time. Only `most` are made before they are asked for."""
        return map(action, items) if self.is_local else made_ahead(action, items, most)

    def _remove_file(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._call(path, lambda fs, full: fs.rm_file(full))

    def prune(self, folder: str) -> None:
        """Remove a folder and its parents for as long as they are empty."""
        with contextlib.suppress(OSError):
            while folder and self.is_local:
                os.rmdir(self.locate(folder))
                folder = posixpath.dirname(folder)

    def listing(self, folder: str) -> Listing:
        """What lies directly in a folder."""
        try:
            entries = self._call(
                folder, lambda fs, full: fs.entries(full) if is_s3(self.url) else fs.ls(full, detail=True)
            )
        except (FileNotFoundError, NotADirectoryError):
            return {}
        return {
            posixpath.join(folder, posixpath.basename(entry["name"].rstrip("/"))): entry for entry in entries
        }

    def present(self, paths: Iterable[str]) -> Listing:
        """Those of the files that exist, at the cost of one listing per folder."""
        wanted = set(paths)
        listings = self.each(self.listing, list({posixpath.dirname(path) for path in wanted}))
        return {path: entry for listing in listings for path, entry in listing.items() if path in wanted}

    def damaged(self, files: Mapping[str, Checksum], found: Listing | None = None) -> set[str]:
        """Those of the files that are absent or no longer what was written. `found` saves the listings."""
        found = self.present(files) if found is None else found
        sized = {path for path in files if path in found and found[path]["size"] == files[path].size}
        to_hash = [path for path in sized if found[path].get("ETag", "").strip('"') != files[path].md5]
        digests = zip(to_hash, self.each(self._digest, to_hash), strict=True)
        return (files.keys() - sized) | {path for path, md5 in digests if md5 != files[path].md5}

    def sweep(self, folders: Iterable[str]) -> None:
        """Remove what killed writers left unfinished."""
        for folder in folders if self.is_local else ():
            self.remove([path for path in self.listing(folder) if path.endswith(UNFINISHED_SUFFIX)])

    def _digest(self, path: str) -> str | None:
        def digest(fs: fsspec.AbstractFileSystem, full: str) -> str:
            with fs.open(full, cache_type="none") as file:
                return md5_of(file)

        try:
            return self._call(path, digest)
        except FileNotFoundError:
            return None

    def _call(self, path: str, action: Callable[[fsspec.AbstractFileSystem, str], Result]) -> Result:
        def attempt() -> Result:
            fs, root = filesystem(self.url)
            return action(fs, f"{root.rstrip('/')}/{path}" if path else root)

        try:
            return retrying(lambda: when_free(attempt) if self.is_local else attempt(), self.url)
        except OSError as error:
            if errno_name(error) in ("ENOSPC", "EDQUOT", "EFBIG"):
                raise RunError(f"No space is left to write {self.locate(path)}. Free some.") from None
            raise


def made_ahead(action: Callable[[Item], Result], items: Iterable[Item], most: int) -> Iterator[Result]:
    """The results in order, while threads make the next `most`."""
    action = _until_given_up(action)
    with ThreadPoolExecutor(most) as threads:
        coming: deque[Future[Result]] = deque()
        for item in items:
            coming.append(threads.submit(action, item))
            if len(coming) > most:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


def _until_given_up(action: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """The action, failing at once after one call has given up, so that queued calls do not wait anew."""
    failures: list[RunError] = []

    def act(item: Item) -> Result:
        if failures:
            raise failures[0]
        try:
            return action(item)
        except RunError as failure:
            failures.append(failure)
            raise

    return act


def _completed(table: pa.Table, schema: pa.Schema, names: list[str]) -> pa.Table:
    for name in set(names) - set(table.column_names):
        table = table.append_column(schema.field(name), pa.nulls(len(table), schema.field(name).type))
    return table.select(names)
