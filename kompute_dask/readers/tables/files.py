"""Expand paths, folders, globs and URLs into the input files that they stand for."""

import glob
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from fsspec import AbstractFileSystem

from kompute_dask.errors import InputError
from kompute_dask.readers.tables import input_file
from kompute_dask.readers.tables.input_file import InputFile, is_hidden, public_name, reaching
from kompute_dask.storage.credentials import has_credentials
from kompute_dask.storage.filesystems import DOWNLOADED, address_of, filesystem, protocol_of
from kompute_dask.storage.ledger import LEDGER, REPLACEMENT, Ledger
from kompute_dask.storage.retry import is_transient, retrying
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import MANIFEST, find_stored_run, open_stored_run

EXCEL_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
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

logger = logging.getLogger(__name__)


def find_files(sources: Iterable[str | os.PathLike[str]]) -> list[InputFile]:
    """The files that some paths, folders, globs and URLs stand for, each once, in the order given."""
    found: dict[str, InputFile] = {}
    for source in (os.fspath(source) for source in sources):
        with reaching(source):
            files = retrying(partial(_expand, source), source)
        if not files:
            raise InputError(
                f"{public_name(source)}: no such file, or no CSV, Excel, Parquet, JSON or R table there. "
                "Check the path."
            )
        found.update({file.url: file for file in files if file.url not in found})
    return list(found.values())


def _expand(source: str) -> list[InputFile]:
    protocol = protocol_of(source)
    if protocol not in DOWNLOADED and has_credentials(source):
        raise InputError(
            f"{public_name(source)}: leave the credentials out of the address, and set them in the "
            "environment of the driver and the workers (AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for S3)."
        )
    if protocol in ("http", "https"):
        from kompute_dask.storage.downloads import reach

        return [InputFile(source, reach(source))]
    fs, path = filesystem(source)
    address = partial(address_of, fs=fs, beside=source)
    # What the user spelt out is wanted, whatever it is called. Only what lies below it can be hidden.
    try:
        named, matches = path, [fs.info(path)]
    except OSError as error:  # Windows calls a name with * invalid, and not absent.
        if is_transient(error) or not (glob.has_magic(path) or isinstance(error, NotADirectoryError)):
            raise
        named = re.split(r"[*?\[]", path)[0].rpartition("/")[0]
        matches = [info for _, info in sorted(fs.glob(path, detail=True).items())]
    files = []
    for match in matches:
        is_folder = match["type"] == "directory"
        visible = []
        for info in _in_folder(fs, match["name"].rstrip("/"), address) if is_folder else [match]:
            below = info["name"].removeprefix(named)
            if not is_hidden(below):
                visible.append(listed_file(address(info["name"]), info, _partition(below)))
        files += _tables_among(visible) if is_folder else visible
    return files


def listed_file(url: str, info: dict[str, Any], partition: tuple[tuple[str, str], ...] = ()) -> InputFile:
    """The file of which a listing gave these details."""
    return InputFile(url, info.get("size"), info.get("ETag", "").strip('"') or None, partition)


def _in_folder(fs: AbstractFileSystem, folder: str, address: Callable[[str], str]) -> list[dict[str, Any]]:
    """The files below a folder. Of those that a run wrote, only the observations count."""
    found = dict(sorted(_walk(fs, folder)))
    for run in {match[1] for path in found if (match := _SIGN_OF_RUN.fullmatch(path))}:
        store = Store(address(run))
        written = Ledger(store).written()
        if any(path.startswith(f"{_OBSERVATIONS}/") for path in written):
            written -= set(open_stored_run(store.url).parts(_OBSERVATIONS))
        passed_over = {f"{run}/{path}" for path in written}
        passed_over |= {f"{run}/{MANIFEST}"} if find_stored_run(store) else set()
        folders = (f"{run}/{LEDGER}/", f"{run}/{REPLACEMENT}/")
        found = {at: found[at] for at in found if at not in passed_over and not at.startswith(folders)}
    return list(found.values())


def _walk(fs: AbstractFileSystem, folder: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every file below a folder. fsspec's own search does not enter linked folders."""
    for path, info in fs.find(folder, detail=True).items():
        if info.get("islink") and os.path.isdir(path):
            if not Path(path).parent.resolve().is_relative_to(Path(path).resolve()):
                yield from _walk(fs, f"{path}/")
        elif not path.endswith("/"):
            yield path, info | {"size": os.path.getsize(path)} if info.get("islink") else info


def _tables_among(files: list[InputFile]) -> list[InputFile]:
    """Keep the files that hold tables. JSON and R files have other uses too, so they are checked more."""
    plain = {_stem(file) for file in files if _holds_table(file) and not _serves_many_ends(file)}
    tables = []
    for file in files:
        if not _serves_many_ends(file):
            tables += [file] if _holds_table(file) else []
        elif _stem(file) in plain:
            logger.warning("%s is passed over, as another form of the table with that name.", file.name)
        elif file.suffix in R_SUFFIXES or _holds_records(file, of_mice=bool(plain)):
            tables.append(file)
        elif not (_is_spark_part(file) and file.size == 0):
            logger.warning("%s is passed over: it does not seem to hold records of mice or genes.", file.name)
    return tables


def _serves_many_ends(file: InputFile) -> bool:
    return file.suffix in JSON_SUFFIXES | R_SUFFIXES


def _stem(file: InputFile) -> str:
    return file.name.lower().rpartition(file.suffix or ".")[0]


def _holds_records(file: InputFile, *, of_mice: bool) -> bool:
    with file.open() as stream:
        start = stream.read(_JSON_SAMPLE_BYTES)
    by_name = file.suffix != ".json" or _is_spark_part(file)
    is_records = bool(start.strip() if by_name else _RECORDS.match(start))
    return is_records and (not of_mice or bool(_MOUSE_FIELD.search(start)))


def _is_spark_part(file: InputFile) -> bool:
    return PurePosixPath(file.name).name.startswith("part-")


def _holds_table(file: InputFile) -> bool:
    if _is_spark_part(file) and file.suffix not in input_file.PARQUET_SUFFIXES:
        return file.size != 0  # Spark saves an empty partition as an empty text file
    return file.suffix in EXCEL_SUFFIXES | input_file.PARQUET_SUFFIXES | input_file.TEXT_SUFFIXES


def _partition(relative_path: str) -> tuple[tuple[str, str], ...]:
    folders = [part.partition("=") for part in relative_path.split("/")[:-1] if "=" in part]
    return tuple((name, "" if value == _NULL_PARTITION else unquote(value)) for name, _, value in folders)
