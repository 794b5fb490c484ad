"""Find knowledge files among paths and folders, and open them, compressed or not."""

import csv
import os
import re
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kompute_dask.errors import InputError
from kompute_dask.readers.knowledge import kinds
from kompute_dask.readers.knowledge.formats import HEAD_BYTES, FileFormat, lacks_scores, recognise
from kompute_dask.readers.knowledge.kinds import KnowledgeSource, advice_on, kind_by_name, refusal
from kompute_dask.readers.tables import InputFile, find_files
from kompute_dask.readers.tables.files import EXCEL_SUFFIXES, listed_file
from kompute_dask.readers.tables.input_file import reaching
from kompute_dask.storage.filesystems import DOWNLOADED, filesystem, protocol_of
from kompute_dask.storage.ledger import LEDGER
from kompute_dask.storage.retry import retrying
from kompute_dask.storage.store import Store, made_ahead
from kompute_dask.storage.stored_run import MANIFEST

_PACKINGS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "xz", b"PK\x03\x04": "zip"}
_OPENED_TOGETHER = 16
_TAR_MARK = slice(257, 262)
_HOUSEKEEPING = re.compile(
    rf"(^|/)({LEDGER}/.*|{MANIFEST}|(readme|licen[sc]e|[._]|~\$)[^/]*)$", re.IGNORECASE
)
_VERSION = re.compile(
    r"^(?:data-version|# ?(?:version|mapping_set_version|mapping_date)): *(\S+)", re.MULTILINE
)


@dataclass(frozen=True)
class KnowledgeFile(InputFile):
    """A file whose compression and format were told from its content. `format` is None if it is unknown."""

    packing: str | None = None
    member: str | None = None  # of a tar archive
    format: FileFormat | None = None
    version: str | None = None
    is_named: bool = True  # and not merely found in a folder

    @property
    def compression(self) -> str | None:
        return self.packing

    @property
    def kind(self) -> KnowledgeSource | None:
        return self.format.kind if self.format else None

    def refusal(self, problem: str) -> InputError:
        return refusal(f"{self.name} {problem}.", self.kind or kind_by_name(self.name))

    @contextmanager
    def content(self) -> Iterator[IO[bytes]]:
        """Open the unpacked bytes. The error for a damaged file says where to get a sound one."""
        with self.unpacked() as stream:
            if self.member is None:
                yield stream
            else:
                yield next(content for name, content in _members(stream) if name == self.member)
                while stream.read(1 << 22):  # only its end shows that an archive is whole
                    pass

    def text(self) -> str:
        with self.content() as stream:
            return stream.read().decode("utf-8-sig", errors="replace")

    def table(self, text: str) -> pa.Table:
        """Parse the file's text into columns, named by the fields of its format."""
        assert self.format
        form, places = self.format, {"first cell": 0, **self.format.columns}
        names, uneven = [str(place) for place in range(form.width)], list[pyarrow.csv.InvalidRow]()

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            uneven.append(row)
            return "skip"

        content = f"{text}\n".encode()
        even = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=len(content) + 1,
                skip_rows=form.skipped_lines,
                column_names=names,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=form.separator, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        others, columns = list(filter(None, map(self._cells, uneven))), {}
        for name, place in places.items():
            cells = [pa.array([row[place] for row in others], pa.string()), *even[place].chunks]
            columns[name] = pc.utf8_trim_whitespace(pa.chunked_array(cells))
        is_filled = reduce(or_, (pc.field(name) != "" for name in places))
        rows = pa.table(columns).filter(is_filled & ~pc.starts_with(pc.field("first cell"), "#"))
        return rows.select(list(form.columns))

    def _cells(self, row: pyarrow.csv.InvalidRow) -> list[str] | None:
        """Of a row that is wider or narrower than the header; None for a remark or a blank line."""
        assert self.format
        try:
            cells = next(csv.reader([row.text], delimiter=self.format.separator))
        except csv.Error as error:
            raise self.refusal(f"is damaged ({error})") from None
        if not "".join(cells).strip() or cells[0].startswith("#"):
            return None
        # Some published files leave out an empty last field.
        least = max(self.format.width - 1, *(place + 1 for place in self.format.columns.values()))
        if len(cells) < least:
            raise self.refusal(f"is cut short: line {row.number:,} has {len(cells)} of {least} fields")
        return cells

    def unknown(self) -> InputError:
        if lacks_scores(_head_of(self)):
            problem = (
                f"{self.name} pairs HP and MP terms without their Jaccard index and information content."
            )
            return refusal(f"{problem} Scores need a table that has both.", kinds.SIMILARITIES)
        expected = kind_by_name(self.name)
        return self.refusal(f"does not hold {expected.title}" if expected else "is no knowledge file we know")

    @contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        advice = advice_on(self.kind or kind_by_name(self.name))
        try:
            with self.open() as stream:
                yield stream
        except tarfile.TarError as error:
            raise self.refusal(f"is damaged or cut short ({error})") from None
        except InputError as error:
            raise InputError(str(error) if str(error).endswith(advice) else f"{error} {advice}") from None


def find_knowledge(sources: Iterable[str]) -> list[KnowledgeFile]:
    """Every file that the sources stand for, recognised where it can be."""
    found: dict[str, KnowledgeFile] = {}
    for source in sources:
        try:
            inside = _folder_content(source)
            files = find_files([source]) if inside is None else inside
        except InputError as error:
            raise refusal(str(error), kind_by_name(source)) from None
        new = [
            file
            for file in files
            if file.url not in found and not _HOUSEKEEPING.search(file.url.rpartition("/")[2])
        ]
        identified = made_ahead(partial(identify, is_named=inside is None), new, _OPENED_TOGETHER)
        found |= {file.url: file for file in identified}
    return list(found.values())


def identify(source: InputFile, *, is_named: bool = True) -> KnowledgeFile:
    file = KnowledgeFile(source.url, source.size, source.etag, is_named=is_named)
    if source.suffix in {*EXCEL_SUFFIXES, ".parquet"}:
        return file
    with file.unpacked() as stream:
        start = stream.read(8)
    file = replace(file, packing=next((v for mark, v in _PACKINGS.items() if start.startswith(mark)), None))
    head = _head_of(file)
    if head[_TAR_MARK] == "ustar":
        with file.unpacked() as stream:
            heads = ((name, _decoded(content.read(HEAD_BYTES))) for name, content in _members(stream))
            member, head = next(((name, head) for name, head in heads if recognise(head)), (None, ""))
        file = replace(file, member=member)
    version = _VERSION.search(head)
    return replace(file, format=recognise(head), version=version[1] if version else None)


def _folder_content(source: str) -> list[InputFile] | None:
    """The files at any depth of a folder, whatever their extensions; None if the source is no folder."""
    if protocol_of(source) in DOWNLOADED:
        return None
    store = Store.at(source)
    fs, root = filesystem(store.url)
    with reaching(source):
        found = retrying(lambda: fs.find(root, detail=True), source)
    if root in found or not (found or os.path.isdir(store.url)):
        return None
    below = {path.removeprefix(root).lstrip("/"): info for path, info in sorted(found.items())}
    is_ledger = root.endswith(f"/{LEDGER}")
    wanted = [path for path in below if not (is_ledger or path.endswith("/") or _HOUSEKEEPING.search(path))]
    if store.is_local:  # where a listing does not see through links
        return find_files(map(store.locate, wanted))
    return [listed_file(store.locate(path), below[path]) for path in wanted]


def _head_of(file: KnowledgeFile) -> str:
    with file.unpacked() as stream:
        return _decoded(stream.read(HEAD_BYTES))


def _decoded(head: bytes) -> str:
    return head.decode("utf-8-sig", errors="replace")


def _members(stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    archive = tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16)  # noqa: SIM115 - it owns nothing
    for member in archive:
        if member.isfile() and (content := archive.extractfile(member)):
            yield member.name, content
