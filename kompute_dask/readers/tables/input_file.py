"""Open, decompress and fingerprint one input file, on disk or remote."""

import io
import os
import shutil
import socket
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from gzip import BadGzipFile
from lzma import LZMAError
from pathlib import PurePosixPath
from tempfile import TemporaryFile
from typing import IO
from zipfile import BadZipFile, ZipFile

from fsspec.compression import compr
from fsspec.utils import infer_compression

from kompute_dask.errors import InputError, StoreRefusal
from kompute_dask.storage.blocks import ObjectVersion, open_version
from kompute_dask.storage.credentials import has_credentials, redact
from kompute_dask.storage.filesystems import DOWNLOADED, filesystem, is_s3, protocol_of
from kompute_dask.storage.proof import Proof, not_the_same, read_proven

PARQUET_SUFFIXES = {".parquet", ".parq", ".pq"}
TEXT_SUFFIXES = {".csv", ".tsv", ".tab", ".txt"}
_DAMAGE = (EOFError, BadGzipFile, BadZipFile, LZMAError, zlib.error)


@dataclass
class _Seen:
    """What the driver has learnt of a file's content."""

    stamp: tuple[int, ...] | None = None  # on disk, when it was first opened
    proof: Proof | None = None


@dataclass(frozen=True)
class InputFile:
    """One file. Once it has been fingerprinted, reading any other content from it fails, on any machine."""

    url: str = field(repr=False)
    size: int | None = None
    etag: str | None = None
    # Columns that a partitioned folder keeps in its paths, as in sex=female/part-0.parquet.
    partition: tuple[tuple[str, str], ...] = ()
    md5: str | None = field(default=None, kw_only=True)  # of a run's file, as its manifest gives it
    seen: _Seen = field(default_factory=_Seen, compare=False, repr=False, kw_only=True)

    @property
    def name(self) -> str:
        """The address without credentials, for messages and the manifest."""
        return public_name(self.url)

    @property
    def has_credentials(self) -> bool:
        return has_credentials(self.url)

    @property
    def is_web(self) -> bool:
        """Whether it is on a web or FTP server, and so can only be read from its start."""
        return protocol_of(self.url) in DOWNLOADED

    @property
    def compression(self) -> str | None:
        return infer_compression(self.name.lower())

    @property
    def suffix(self) -> str:
        """The extension in lower case, compression aside."""
        path = PurePosixPath(self.name.lower())
        return (path.with_suffix("") if self.compression else path).suffix

    def is_parquet(self) -> bool:
        if self.suffix in PARQUET_SUFFIXES | TEXT_SUFFIXES:
            return self.suffix in PARQUET_SUFFIXES
        with self.open() as stream:
            return stream.read(4) == b"PAR1"

    @contextmanager
    def open(self, *, seekable: bool = False) -> Iterator[IO[bytes]]:
        """The decompressed bytes. A file that turns out to be damaged raises `InputError`."""
        with self._open_raw(seekable or self.compression == "zip") as raw:
            try:
                yield self._decompressed(raw)
            except (OSError, *_DAMAGE) as error:
                # Arrow and bz2 report damage as a bare OSError; a failing disk or network is more specific.
                if not isinstance(error, _DAMAGE) and (error.errno or type(error) is not OSError):
                    raise
                raise InputError(
                    f"{self.name} is damaged or cut short ({str(error).strip()}). Copy or download it again."
                ) from None

    def _decompressed(self, raw: IO[bytes]) -> IO[bytes]:
        if self.compression != "zip":
            return compr[self.compression](raw, mode="rb") if self.compression else raw
        archive = ZipFile(raw)
        members = [name for name in archive.namelist() if name[-1] != "/" and not is_hidden(name)]
        if len(members) != 1:
            raise InputError(f"{self.name} holds {len(members)} files. Unpack it, and give the folder.")
        return archive.open(members[0])

    def fingerprint(self) -> str:
        """A digest of the content. It is MD5, like most of S3's ETags, which stand in to save a download."""
        digest = self.md5 or (self._version.etag if self._version else self._prove().md5)
        return "/".join([digest, *map("=".join, self.partition)])

    @property
    def _version(self) -> ObjectVersion | None:
        is_known = is_s3(self.url) and self.size is not None and self.etag
        return ObjectVersion(self.url, self.size or 0, self.etag or "") if is_known else None

    def _prove(self) -> Proof:
        if self.seen.proof is None:
            with self._open_raw(seekable=False) as stream:
                proof = Proof.of(stream)
            # The header, by which the units are planned, was read earlier.
            if self._stamp() != self.seen.stamp:
                raise not_the_same(self.name)
            self.seen.proof = proof
        return self.seen.proof

    def _stamp(self) -> tuple[int, ...] | None:
        found = os.stat(self.url) if protocol_of(self.url) == "file" else None
        return found and (found.st_size, found.st_mtime_ns, found.st_ino)

    @contextmanager
    def _open_raw(self, seekable: bool) -> Iterator[IO[bytes]]:
        with ExitStack() as opened:
            with reaching(self.url):
                self.seen.stamp = self.seen.stamp or self._stamp()
                stream = opened.enter_context(self._connect(seekable))
            if self.seen.proof:
                stream = self.seen.proof.guarding(stream, self.name)
            if seekable and self.is_web:
                with TemporaryFile() as copy:
                    shutil.copyfileobj(stream, copy)
                    copy.seek(0)
                    yield copy
            else:
                yield stream

    def _connect(self, seekable: bool) -> AbstractContextManager[IO[bytes]]:
        if self.is_web:
            from kompute_dask.storage.downloads import download

            return download(self.url, keep_gzip=self.compression == "gzip")
        if self.md5:
            return io.BytesIO(read_proven(self.url, self.md5))
        if self._version:
            return open_version(self._version)
        fs, path = filesystem(self.url)
        return fs.open(path, "rb", cache_type="none" if seekable else "readahead")


def is_hidden(relative_path: str) -> bool:
    """Whether to skip a file, such as Spark's _SUCCESS and _temporary, a checksum or Excel's lock."""
    return any(part.lower().startswith(("_", ".", "~$", "readme")) for part in relative_path.split("/"))


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """Turn a failure to open an address into an `InputError`, without its text, which may hold secrets."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{public_name(url)}: no such file. Check the path.") from None
    except StoreRefusal as refusal:
        raise InputError(f"{public_name(url)}: permission denied. {refusal}") from None
    except PermissionError:
        raise InputError(
            f"{public_name(url)}: permission denied. Check your rights and credentials."
        ) from None
    except socket.gaierror:
        raise InputError(f"{public_name(url)}: no server has that name. Check the address.") from None
    except (ImportError, ValueError):
        raise InputError(
            f"{public_name(url)}: cannot open this kind of address. Use a path, s3://, https:// or ftp://, "
            "or install the fsspec package for it."
        ) from None
    except Exception as error:
        # By name, so that a run on local disk never imports the S3 client.
        if type(error).__name__ not in ("NoCredentialsError", "PartialCredentialsError"):
            raise
        raise InputError(
            f"{public_name(url)}: no credentials were found. Set AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, or FSSPEC_S3_ANON=true for a public bucket."
        ) from None


def public_name(url: str) -> str:
    return redact(url).removesuffix("?***")
