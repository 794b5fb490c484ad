"""Input files: finding them from paths, folders, globs and URLs, opening them and fingerprinting them."""

import hashlib
import os
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from gzip import BadGzipFile
from lzma import LZMAError
from pathlib import PurePosixPath
from tempfile import TemporaryFile
from typing import IO, Any
from urllib.parse import unquote
from zipfile import BadZipFile

from fsspec import AbstractFileSystem
from fsspec.compression import compr
from fsspec.core import url_to_fs
from fsspec.utils import get_protocol, infer_compression

from kompute_dask.errors import InputError

EXCEL_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET_SUFFIXES = {".parquet", ".parq", ".pq"}
_TEXT_SUFFIXES = {".csv", ".tsv", ".tab", ".txt"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_WEB = ("http", "https")
_DAMAGE = (EOFError, BadGzipFile, BadZipFile, LZMAError, zlib.error)


@dataclass(frozen=True)
class InputFile:
    url: str = field(repr=False)
    size: int | None = None
    etag: str | None = None
    # Columns that a partitioned folder keeps in its paths, as in sex=female/part-0.parquet.
    partition: tuple[tuple[str, str], ...] = ()

    @property
    def name(self) -> str:
        """The address without credentials, for messages and the manifest."""
        return _public(self.url)

    @property
    def has_credentials(self) -> bool:
        return self.name != self.url

    @property
    def compression(self) -> str | None:
        return infer_compression(self.name.lower())

    @property
    def suffix(self) -> str:
        """The extension in lower case, compression aside."""
        path = PurePosixPath(self.name.lower())
        return (path.with_suffix("") if self.compression else path).suffix

    def is_parquet(self) -> bool:
        if self.suffix in _PARQUET_SUFFIXES | _TEXT_SUFFIXES:
            return self.suffix in _PARQUET_SUFFIXES
        with self.open() as stream:
            return stream.read(4) == b"PAR1"

    @contextmanager
    def open(self, *, seekable: bool = False) -> Iterator[IO[bytes]]:
        """The decompressed bytes. A file that turns out to be damaged raises `InputError`."""
        with self._open_raw(seekable) as raw:
            try:
                yield compr[self.compression](raw, mode="rb") if self.compression else raw
            except _DAMAGE as error:
                raise InputError(
                    f"{self.name} is damaged or cut short ({error}). Copy or download it again."
                ) from None

    def fingerprint(self) -> str:
        """A digest of the content. It is MD5 so that S3's ETag can stand in and save a download."""
        digest = self.etag
        if digest is None:
            with self._open_raw(seekable=False) as stream:
                md5 = hashlib.md5(usedforsecurity=False)
                while block := stream.read(1 << 22):
                    md5.update(block)
            digest = md5.hexdigest()
        return "/".join([digest, *map("=".join, self.partition)])

    @contextmanager
    def _open_raw(self, seekable: bool) -> Iterator[IO[bytes]]:
        with _reaching(self.url):
            filesystem, path = _filesystem(self.url)
            if get_protocol(self.url) in _WEB:
                # A plain download works on any server; not all of them serve ranges.
                stream = filesystem.open(path, "rb", block_size=0)
            else:
                stream = filesystem.open(path, "rb", cache_type="none" if seekable else "readahead")
        with stream:
            if seekable and get_protocol(self.url) in _WEB:
                with TemporaryFile() as copy:
                    shutil.copyfileobj(stream, copy)
                    copy.seek(0)
                    yield copy
            else:
                yield stream


def find_files(sources: Iterable[str | os.PathLike[str]]) -> list[InputFile]:
    """The files that some paths, folders, globs and URLs stand for, each once, in the order given."""
    found: dict[str, InputFile] = {}
    for source in map(os.fspath, sources):
        with _reaching(source):
            files = _expand(source)
        if not files:
            raise InputError(
                f"{_public(source)}: no such file, or no CSV, Excel or Parquet file there. Check the path."
            )
        found.update({file.url: file for file in files if file.url not in found})
    return list(found.values())


def _expand(source: str) -> list[InputFile]:
    filesystem, path = _filesystem(source)
    if get_protocol(source) in _WEB:
        return [InputFile(source, filesystem.info(path).get("size"))]
    if filesystem.exists(path):
        matches = [filesystem.info(path)]
    else:
        # The folders before the first wildcard were named on purpose, whatever they are called.
        named = re.split(r"[*?\[]", path)[0].rpartition("/")[0]
        found = sorted(filesystem.glob(path, detail=True).items())
        matches = [info for name, info in found if not _is_hidden(name.removeprefix(named))]
    files = []
    for info in matches:
        if info["type"] == "directory":
            files += _in_folder(source, filesystem, info["name"].rstrip("/"))
        else:
            files.append(_describe(source, info))
    return files


def _in_folder(source: str, filesystem: AbstractFileSystem, folder: str) -> list[InputFile]:
    if filesystem.isdir(f"{folder}/observations") and filesystem.exists(f"{folder}/manifest.json"):
        folder += "/observations"
    files = []
    for path, info in sorted(filesystem.find(folder, detail=True).items()):
        if not path.endswith("/") and not _is_hidden(path.removeprefix(folder)):
            files.append(_describe(source, info))
    return [file for file in files if _holds_table(file)]


def _is_hidden(relative_path: str) -> bool:
    """Spark's _SUCCESS and _temporary, checksums, Excel's lock files and the like."""
    return any(part.lower().startswith(("_", ".", "~$", "readme")) for part in relative_path.split("/"))


def _holds_table(file: InputFile) -> bool:
    is_spark_part = PurePosixPath(file.name).name.startswith("part-")
    return is_spark_part or file.suffix in EXCEL_SUFFIXES | _PARQUET_SUFFIXES | _TEXT_SUFFIXES


def _describe(source: str, info: dict[str, Any]) -> InputFile:
    path, protocol = info["name"], get_protocol(source)
    url = path if protocol == "file" else f"{protocol}://{path}"
    folders = [part.partition("=") for part in path.split("/")[:-1] if "=" in part]
    partition = tuple(
        (name, "" if value == _NULL_PARTITION else unquote(value)) for name, _, value in folders
    )
    return InputFile(url, info.get("size"), info.get("ETag", "").strip('"') or None, partition)


def _filesystem(url: str) -> tuple[AbstractFileSystem, str]:
    protocol = get_protocol(url)
    if protocol not in _WEB and _public(url) != url:
        raise InputError(
            f"{_public(url)}: leave the credentials out of the address, and set them in the environment "
            "of the driver and the workers (AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for S3)."
        )
    return url_to_fs(url, **({} if protocol == "file" else {"use_listings_cache": False}))


@contextmanager
def _reaching(url: str) -> Iterator[None]:
    """Report an address that is wrong. The library's own message may quote credentials, so it is left out."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{_public(url)}: no such file. Check the path.") from None
    except PermissionError:
        raise InputError(f"{_public(url)}: permission denied. Check your rights and credentials.") from None
    except (ImportError, ValueError):
        raise InputError(
            f"{_public(url)}: cannot open this kind of address. Use a path, s3:// or https://, "
            "or install the fsspec package for it."
        ) from None


def _public(url: str) -> str:
    if "://" not in url:
        return url
    if get_protocol(url) in _WEB:
        return re.sub(r"://[^/]*@", "://", url).partition("?")[0]
    return re.sub(r"://[^/:]*:[^@]*@", "://", url)
