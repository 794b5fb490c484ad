"""Input files: finding them from paths, folders, globs and URLs, opening them and fingerprinting them."""

import hashlib
import logging
import os
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from gzip import BadGzipFile
from lzma import LZMAError
from pathlib import PurePosixPath
from tempfile import TemporaryFile
from typing import IO, Any
from urllib.parse import unquote
from zipfile import BadZipFile, ZipFile

from fsspec import AbstractFileSystem
from fsspec.compression import compr
from fsspec.utils import get_protocol, infer_compression

from kompute_dask.errors import InputError
from kompute_dask.storage.credentials import has_credentials, redact
from kompute_dask.storage.ledger import LEDGER, REPLACEMENT, Ledger
from kompute_dask.storage.retry import retrying
from kompute_dask.storage.store import Store, filesystem
from kompute_dask.storage.stored_run import MANIFEST, find_stored_run, open_stored_run

EXCEL_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET_SUFFIXES = {".parquet", ".parq", ".pq"}
_TEXT_SUFFIXES = {".csv", ".tsv", ".tab", ".txt"}
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
R_SUFFIXES = {".rds", ".rdata", ".rda"}
# The start of a list of records, of Solr's reply, or of one record to a line.
_RECORDS = re.compile(rb'\W*?(\[\s*\{|\{\s*"(responseHeader|response)"\s*:|\{[^\n]*\}\s*\n\s*\{)')
_MOUSE_FIELD = re.compile(
    rb'"([^"]*[\W_])?(sex|gender|gene|genotype|marker|parameter)([\W_][^"]*)?"\s*:', re.I
)
_JSON_SAMPLE_BYTES = 1 << 16
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_OBSERVATIONS = "observations"
_SIGN_OF_RUN = re.compile(rf"(.*?)/({LEDGER}/(plans|receipts)/.*\.json|{MANIFEST})")
_WEB = ("http", "https")
_DAMAGE = (EOFError, BadGzipFile, BadZipFile, LZMAError, zlib.error)

logger = logging.getLogger(__name__)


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
        return has_credentials(self.url)

    @property
    def is_web(self) -> bool:
        return get_protocol(self.url) in _WEB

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
        members = [name for name in archive.namelist() if name[-1] != "/" and not _is_hidden(name)]
        if len(members) != 1:
            raise InputError(f"{self.name} holds {len(members)} files. Unpack it, and give the folder.")
        return archive.open(members[0])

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
        # A plain download works on any web server; not all of them serve ranges.
        options = {"block_size": 0} if self.is_web else {"cache_type": "none" if seekable else "readahead"}
        with _reaching(self.url):
            fs, path = filesystem(self.url)
            stream = fs.open(path, "rb", **options)
        with stream:
            if seekable and self.is_web:
                with TemporaryFile() as copy:
                    shutil.copyfileobj(stream, copy)
                    copy.seek(0)
                    yield copy
            else:
                yield stream


def find_files(sources: Iterable[str | os.PathLike[str]]) -> list[InputFile]:
    """The files that some paths, folders, globs and URLs stand for, each once, in the order given."""
    found: dict[str, InputFile] = {}
    for source in (os.fspath(source) for source in sources):
        with _reaching(source):
            files = retrying(partial(_expand, source), source)
        if not files:
            raise InputError(
                f"{_public(source)}: no such file, or no CSV, Excel, Parquet, JSON or R table there. "
                "Check the path."
            )
        found.update({file.url: file for file in files if file.url not in found})
    return list(found.values())


def _expand(source: str) -> list[InputFile]:
    protocol = get_protocol(source)
    if protocol not in _WEB and has_credentials(source):
        raise InputError(
            f"{_public(source)}: leave the credentials out of the address, and set them in the environment "
            "of the driver and the workers (AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for S3)."
        )
    fs, path = filesystem(source)
    if protocol in _WEB:
        return [InputFile(source, fs.info(path).get("size"))]
    # What the user spelt out is wanted, whatever it is called. Only what lies below it can be hidden.
    if fs.exists(path):
        named, matches = path, [fs.info(path)]
    else:
        named = re.split(r"[*?\[]", path)[0].rpartition("/")[0]
        matches = [info for _, info in sorted(fs.glob(path, detail=True).items())]
    prefix = "" if protocol == "file" else f"{protocol}://"
    files = []
    for match in matches:
        is_folder = match["type"] == "directory"
        visible = []
        for info in _in_folder(fs, match["name"].rstrip("/"), prefix) if is_folder else [match]:
            below = info["name"].removeprefix(named)
            etag = info.get("ETag", "").strip('"') or None
            if not _is_hidden(below):
                visible.append(InputFile(prefix + info["name"], info.get("size"), etag, _partition(below)))
        files += _tables_among(visible) if is_folder else visible
    return files


def _in_folder(fs: AbstractFileSystem, folder: str, prefix: str) -> list[dict[str, Any]]:
    """The files below a folder. Of those that a run wrote, only the observations count."""
    found = dict(sorted(_walk(fs, folder)))
    for run in {match[1] for path in found if (match := _SIGN_OF_RUN.fullmatch(path))}:
        store = Store.at(prefix + run)
        written = Ledger(store).written()
        if any(path.startswith(f"{_OBSERVATIONS}/") for path in written):
            written -= set(open_stored_run(store.url).parts(_OBSERVATIONS))
        passed_over = {
            f"{run}/{path}" for path in (*written, *([MANIFEST] if find_stored_run(store) else []))
        }
        folders = (f"{run}/{LEDGER}/", f"{run}/{REPLACEMENT}/")
        found = {
            at: info for at, info in found.items() if at not in passed_over and not at.startswith(folders)
        }
    return list(found.values())


def _walk(fs: AbstractFileSystem, folder: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every file below a folder. fsspec's own search does not enter linked folders."""
    for path, info in fs.find(folder, detail=True).items():
        if info.get("islink") and os.path.isdir(path):
            if not PurePosixPath(os.path.realpath(os.path.dirname(path))).is_relative_to(
                os.path.realpath(path)
            ):
                yield from _walk(fs, f"{path}/")
        elif not path.endswith("/"):
            yield path, info | {"size": os.path.getsize(path)} if info.get("islink") else info


def _is_hidden(relative_path: str) -> bool:
    """Spark's _SUCCESS and _temporary, checksums, Excel's lock files and the like."""
    return any(part.lower().startswith(("_", ".", "~$", "readme")) for part in relative_path.split("/"))


def _tables_among(files: list[InputFile]) -> list[InputFile]:
    """JSON and R files serve other ends too, so they count only if they seem to be tables of their own."""
    plain = {_stem(file) for file in files if _holds_table(file) and not _serves_many_ends(file)}
    tables = []
    for file in files:
        if not _serves_many_ends(file):
            tables += [file] if _holds_table(file) else []
        elif _stem(file) in plain:
            logger.info("%s is passed over, as another form of the table with that name.", file.name)
        elif file.suffix in R_SUFFIXES or _holds_records(file, of_mice=bool(plain)):
            tables.append(file)
        elif file.size != 0:
            logger.info("%s is passed over: it does not seem to hold records of mice or genes.", file.name)
    return tables


def _serves_many_ends(file: InputFile) -> bool:
    return file.suffix in JSON_SUFFIXES | R_SUFFIXES


def _stem(file: InputFile) -> str:
    return file.name.lower().rpartition(file.suffix or ".")[0]


def _holds_records(file: InputFile, *, of_mice: bool) -> bool:
    with file.open() as stream:
        start = stream.read(_JSON_SAMPLE_BYTES)
    by_name = file.suffix != ".json" or PurePosixPath(file.name).name.startswith("part-")
    is_records = bool(start.strip() if by_name else _RECORDS.match(start))
    return is_records and (not of_mice or bool(_MOUSE_FIELD.search(start)))


def _holds_table(file: InputFile) -> bool:
    if PurePosixPath(file.name).name.startswith("part-") and file.suffix not in _PARQUET_SUFFIXES:
        return file.size != 0  # Spark saves an empty partition as an empty text file
    return file.suffix in EXCEL_SUFFIXES | _PARQUET_SUFFIXES | _TEXT_SUFFIXES


def _partition(relative_path: str) -> tuple[tuple[str, str], ...]:
    folders = [part.partition("=") for part in relative_path.split("/")[:-1] if "=" in part]
    return tuple((name, "" if value == _NULL_PARTITION else unquote(value)) for name, _, value in folders)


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
    except Exception as error:
        # By name, so that a run on local disk never imports the S3 client.
        if type(error).__name__ not in ("NoCredentialsError", "PartialCredentialsError"):
            raise
        raise InputError(
            f"{_public(url)}: no credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or FSSPEC_S3_ANON=true for a public bucket."
        ) from None


def _public(url: str) -> str:
    return redact(url).removesuffix("?***")
