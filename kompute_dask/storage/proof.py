"""Prove, block by block, that a file read again, perhaps on another machine, is the one fingerprinted."""

import functools
import hashlib
import io
import posixpath
import socket
import zlib
from array import array
from typing import IO, Any, NamedTuple

from kompute_dask.errors import RunError
from kompute_dask.storage.blocks import SeekableReader
from kompute_dask.storage.store import Checksum, Store

BLOCK_BYTES = 1 << 20


class Proof(NamedTuple):
    """A file's MD5 and size, and the CRC of each block, the last of which is short or empty."""

    md5: str
    size: int
    checks: array

    @classmethod
    def of(cls, stream: IO[bytes]) -> "Proof":
        md5, size, checks = hashlib.md5(usedforsecurity=False), 0, array("I")
        while size == len(checks) * BLOCK_BYTES:
            block = stream.read(BLOCK_BYTES)
            md5.update(block)
            checks.append(zlib.crc32(block))
            size += len(block)
        return cls(md5.hexdigest(), size, checks)

    def guarding(self, stream: IO[bytes], name: str) -> IO[bytes]:
        """The stream, which now fails before it gives a byte of a block that differs."""
        return io.BufferedReader(_ProvenReader(stream, self, name))


@functools.lru_cache(maxsize=4)  # A reader opens a file several times.
def read_proven(url: str, md5: str) -> bytes:
    """The whole of a run's file, if it has the MD5 that the run's manifest gives."""
    folder, name = posixpath.split(url)
    content = Store(folder).read_bytes(name)
    if Checksum.of(content).md5 != md5:
        raise not_the_same(url)
    return content


def not_the_same(name: str) -> RunError:
    return RunError(
        f"{name}, as {socket.gethostname()} reads it, is not the file that the driver fingerprinted: it has "
        "changed since, or that machine has another file at this path. Give every machine the same "
        "file, and leave it alone while a command runs."
    )


class _ProvenReader(SeekableReader):
    def __init__(self, stream: IO[bytes], proof: Proof, name: str) -> None:
        self._stream, self._checks, self._name, self.size = stream, proof.checks, name, proof.size
        self._index, self._block = -1, b""

    def readinto(self, buffer: Any) -> int:
        index = min(self.position, self.size) // BLOCK_BYTES
        if index != self._index:
            if index != self._index + 1:  # A download cannot seek, and is never asked to.
                self._stream.seek(index * BLOCK_BYTES)
            block = self._stream.read(BLOCK_BYTES)
            if zlib.crc32(block) != self._checks[index]:
                raise not_the_same(self._name)
            self._index, self._block = index, block
        piece = memoryview(self._block)[self.position - index * BLOCK_BYTES :][: len(buffer)]
        buffer[: len(piece)] = piece
        self.position += len(piece)
        return len(piece)
