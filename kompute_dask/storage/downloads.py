"""Stream a file from a web or FTP server, and resume where it stopped after a lost connection."""

import ftplib
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import IO, Any, NamedTuple, cast

from urllib3 import BaseHTTPResponse

from kompute_dask.errors import InputError, RunError
from kompute_dask.storage import web
from kompute_dask.storage.credentials import redact
from kompute_dask.storage.filesystems import filesystem, protocol_of
from kompute_dask.storage.retry import retrying

_BLOCK_BYTES = 1 << 16
_PARTIAL_CONTENT, _NO_SUCH_RANGE = 206, 416
_REFUSALS = {401: PermissionError, 403: PermissionError, 404: FileNotFoundError, 410: FileNotFoundError}


class _Transfer(NamedTuple):
    read: Callable[[int], bytes]
    start: int  # 0 if the server could not begin where it was asked to
    size: int | None  # of the whole file
    edition: str | None  # changes with the content
    is_gzipped: bool = False  # for the journey


@contextmanager
def download(url: str, *, keep_gzip: bool) -> Iterator[IO[bytes]]:
    """The file's bytes. `keep_gzip` is for a .gz file, which some servers announce as gzipped in transit."""
    with _Download(url) as raw:
        transfer, stream = retrying(raw.connect, url), io.BufferedReader(raw, _BLOCK_BYTES)
        is_packed = transfer.is_gzipped and not keep_gzip
        yield cast(IO[bytes], gzip.GzipFile(fileobj=stream) if is_packed else stream)


def reach(url: str) -> int | None:
    """Check that the file is served, while fetching next to nothing. Returns its size, if that is told."""
    if protocol_of(url) == "ftp":
        fs, path = filesystem(url)
        return fs.info(path)["size"]
    with web.request("HEAD", url) as response:
        if response.status == 200:
            return _size(response) or None
    # A signed address is good for GET alone.
    with web.request("GET", url, {"Range": "bytes=0-0"}) as response:
        return None if response.status == _NO_SUCH_RANGE else _size(_accepted(response, url))


class _Download(io.RawIOBase):
    def __init__(self, url: str) -> None:
        self._url = url
        self._position = self._checksum = 0
        self._connection = ExitStack()
        self._latest: _Transfer | None = None
        self._is_connected = False

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        block = retrying(partial(self._next_block, min(len(buffer), _BLOCK_BYTES)), self._url)
        buffer[: len(block)] = block
        self._position += len(block)
        self._checksum = zlib.crc32(block, self._checksum)
        return len(block)

    def close(self) -> None:
        self._connection.close()
        super().close()

    def connect(self) -> _Transfer:
        """Connect again: in the middle if the file is known to be the same, else skip what was given."""
        edition = self._latest and self._latest.edition
        transfer = self._open(self._position if edition else 0)
        if transfer.start and transfer.edition != edition:
            transfer = self._open(0)
        if not transfer.start:
            self._pass_over_given(transfer)
        self._latest, self._is_connected = transfer, True
        return transfer

    def _open(self, start: int) -> _Transfer:
        self._connection.close()
        start_transfer = _from_ftp if protocol_of(self._url) == "ftp" else _from_web
        return start_transfer(self._url, start, self._connection)

    def _pass_over_given(self, transfer: _Transfer) -> None:
        left, checksum = self._position, 0
        while left and (block := transfer.read(min(left, _BLOCK_BYTES))):
            left, checksum = left - len(block), zlib.crc32(block, checksum)
        if left and transfer.size is not None and transfer.size >= self._position:
            raise ConnectionError("the transfer was cut short")
        if left or checksum != self._checksum:
            raise RunError(f"{redact(self._url)} changed while it was read. Download it, and give the file.")

    def _next_block(self, size: int) -> bytes:
        if self._latest and self._latest.size == self._position:
            return b""
        transfer = self._latest if self._latest and self._is_connected else self.connect()
        self._is_connected = False
        block = transfer.read(size)
        if not block and self._position < (transfer.size or 0):
            raise ConnectionError("the transfer was cut short")
        self._is_connected = True
        return block


def _from_web(url: str, start: int, connection: ExitStack) -> _Transfer:
    asked = {"Range": f"bytes={start}-"} if start else {}
    response = _accepted(connection.enter_context(web.request("GET", url, asked)), url)
    headers = response.headers

    def read(size: int) -> bytes:
        with web.talking(url):
            return response.read(size, decode_content=False)

    size, stamp = _size(response), headers.get("ETag") or headers.get("Last-Modified")
    return _Transfer(
        read,
        start if response.status == _PARTIAL_CONTENT else 0,
        size,
        f"{size} {stamp}" if size and stamp else None,
        headers.get("Content-Encoding") == "gzip",
    )


def _accepted(response: BaseHTTPResponse, url: str) -> BaseHTTPResponse:
    if response.status in _REFUSALS:
        raise _REFUSALS[response.status](redact(url))
    if response.status not in (200, _PARTIAL_CONTENT):
        raise InputError(f"{redact(url)}: the server refuses it (HTTP {response.status}). Check the address.")
    return response


def _size(response: BaseHTTPResponse) -> int | None:
    header = "Content-Range" if response.status == _PARTIAL_CONTENT else "Content-Length"
    size = response.headers.get(header, "").rpartition("/")[2]
    return int(size) if size.isdecimal() else None


def _from_ftp(url: str, start: int, connection: ExitStack) -> _Transfer:
    """Start one transfer for the whole file, where fsspec would open and abort one for every 64 kB."""
    fs, path = filesystem(url)
    connection.callback(lambda: fs.ftp.close())
    size = edition = None
    fs.ftp.voidcmd("TYPE I")
    with suppress(ftplib.error_perm):  # Not every server knows these three commands.
        size = fs.ftp.size(path)
        stamp = fs.ftp.sendcmd(f"MDTM {path}")
        fs.ftp.sendcmd("REST 0")
        edition = f"{size} {stamp}"
    start = start if edition else 0
    try:
        channel = connection.enter_context(fs.ftp.transfercmd(f"RETR {path}", start or None))
    except ftplib.error_perm as refusal:
        raise InputError(f"{redact(url)}: the server refuses it ({refusal}). Check the address.") from None

    def read(count: int) -> bytes:
        if channel.fileno() < 0:
            return b""
        if not (block := channel.recv(count)):
            channel.close()
            fs.ftp.voidresp()
        return block

    return _Transfer(read, start, size, edition)
