"""Read objects on S3 in few requests, and keep their latest blocks in memory.

Blocks are kept under the object's ETag, so none can be stale. They are counted from the object's end, where
Parquet has its footer: the first request then tells the size too, and brings the whole of a small object.
"""

import io
import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import IO, Any, NamedTuple
from weakref import WeakValueDictionary

from kompute_dask.errors import RunError
from kompute_dask.storage.filesystems import filesystem
from kompute_dask.storage.retry import retrying

BLOCK_BYTES = 1 << 18
SMALL_BYTES = 1 << 20
KEPT_BYTES = 96 << 20
# Each further request of one reader fetches so many times more than its last, up to a limit.
_GROWTH, _FURTHEST_BLOCKS = 4, 64
_ENTRY_BYTES = 500


class ObjectVersion(NamedTuple):
    url: str
    size: int
    etag: str


class _Recent:
    """A mapping that forgets what was used longest ago."""

    def __init__(self) -> None:
        self._items: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._bytes = 0
        self._turn = threading.RLock()

    def get(self, key: Hashable) -> Any:
        with self._turn:
            if key not in self._items:
                return None
            self._items.move_to_end(key)
            return self._items[key][0]

    def put(self, key: Hashable, value: Any, size: int = 0) -> None:
        with self._turn:
            self.drop(key)
            self._items[key] = value, size + _ENTRY_BYTES
            self._bytes += size + _ENTRY_BYTES
            while self._bytes > KEPT_BYTES:
                self.drop(next(iter(self._items)))

    def drop(self, key: Hashable) -> None:
        with self._turn:
            self._bytes -= self._items.pop(key, (None, 0))[1]


_recent = _Recent()
_turns: WeakValueDictionary[str, Any] = WeakValueDictionary()
_making_turn = threading.Lock()


def _turn(url: str) -> Any:
    """The lock under which an object is fetched, so that two threads never ask for the same block."""
    with _making_turn:
        return _turns.setdefault(url, threading.RLock())


class SeekableReader(io.RawIOBase):
    """The position in a file of known size. A subclass adds `readinto`."""

    size = position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self.position, self.size)[whence]
        if position < 0:
            raise OSError("the file is too short")
        self.position = position
        return position


class _ObjectReader(SeekableReader):
    def __init__(self, version: ObjectVersion, reach: int) -> None:
        self._version, self.size = version, version.size
        self._reach = reach  # the fewest blocks that the next request fetches

    def readinto(self, buffer: Any) -> int:
        wanted = min(len(buffer), self.size - self.position)
        if wanted <= 0:
            return 0
        index, stop = self._index(self.position), self.position + wanted
        if (content := _recent.get((self._version, index))) is None:
            with _turn(self._version.url):
                content = _recent.get((self._version, index)) or self._fetch(index, self._index(stop - 1))
        piece = memoryview(content)[self.position - _start(self.size, index) :][:wanted]
        buffer[: len(piece)] = piece
        self.position += len(piece)
        return len(piece)

    def _index(self, position: int) -> int:
        return (self.size - 1 - position) // BLOCK_BYTES

    def _fetch(self, first: int, last: int) -> bytes:
        """Fetch at least the blocks from `first` down to `last`, as far as they are not here."""
        furthest, last = max(min(last, first + 1 - self._reach), 0), first
        while last > furthest and _recent.get((self._version, last - 1)) is None:
            last -= 1
        self._reach = min(_GROWTH * self._reach, _FURTHEST_BLOCKS)
        start, stop = _start(self.size, first), self.size - last * BLOCK_BYTES
        skipped = start if self.size <= SMALL_BYTES else 0
        wanted = None if self.size <= SMALL_BYTES else f"{start}-{stop - 1}"
        version, content = _fetched(self._version.url, wanted, last if wanted else 0)
        if version != self._version:
            raise RunError(
                f"{version.url} has changed since it was first read, or this machine uses another store. "
                "Leave the inputs alone while a command runs."
            )
        return content[skipped:]


def _start(size: int, index: int) -> int:
    return max(size - (index + 1) * BLOCK_BYTES, 0)


def _fetched(url: str, wanted: str | None, last: int = 0) -> tuple[ObjectVersion, bytes]:
    """Make one request, for a range that ends with the block `last`, and keep its blocks."""
    fs, path = filesystem(url)
    content, size, etag = retrying(lambda: fs.span(path, wanted), url)
    version = ObjectVersion(url, size, etag)
    if len(content) < KEPT_BYTES // 2:
        for index, stop in enumerate(range(len(content), 0, -BLOCK_BYTES), last):
            block = content[max(stop - BLOCK_BYTES, 0) : stop]
            _recent.put((version, index), block, len(block))
    return version, content


def open_version(version: ObjectVersion, reach: int = 1) -> IO[bytes]:
    """Open an object. Reading fails if the store no longer holds this version."""
    return io.BufferedReader(_ObjectReader(version, reach), 1 << 12)


def open_object(url: str, edition: str, *, is_sparse: bool) -> IO[bytes]:
    """Open an object as it was when first read in this `edition` of its store; see `Store`."""
    reach = 1 if is_sparse else SMALL_BYTES // BLOCK_BYTES
    with _turn(url):
        version = _recent.get((url, edition)) or _first_read(url, edition, f"-{reach * BLOCK_BYTES}")[0]
    return open_version(version, reach)


def read_object(url: str, edition: str) -> bytes:
    if version := _recent.get((url, edition)):
        return open_version(version).read(version.size)
    return _first_read(url, edition, None)[1]


def _first_read(url: str, edition: str, wanted: str | None) -> tuple[ObjectVersion, bytes]:
    version, content = _fetched(url, wanted)
    if edition:
        _recent.put((url, edition), version)
    return version, content


def forget(url: str, edition: str) -> None:
    _recent.drop((url, edition))
