"""Run one unit on a worker, and write its files with a receipt that lists them."""

import asyncio
import functools
import socket
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

from threadpoolctl import ThreadpoolController

from kompute_dask.engine.plan import Content, Output, Task, Unit, as_json
from kompute_dask.engine.shuffle import packed_buckets, shuffle_path
from kompute_dask.engine.usage import Usage, measure
from kompute_dask.errors import InputError, RunError
from kompute_dask.storage.ledger import Receipt, receipt_path
from kompute_dask.storage.lock import require_lock
from kompute_dask.storage.store import Checksum, Store, parquet_bytes
from kompute_dask.storage.stored_run import RowCounts
from kompute_dask.version import __version__, source_digest

# Taken at import, so that it stands for the code that this process runs.
BUILD = f"{__version__}+{source_digest()}"

_tokens_writing: list[str] = []


@dataclass(frozen=True)
class Destination:
    """Where a step's units write, and on whose behalf. `locked` is OUT, which `store` is or lies in."""

    store: Store
    locked: Store
    token: str
    step: str
    plan: str
    version: str = BUILD
    unreceipted: frozenset[str] = frozenset()  # files of the step that only the manifest names


class Assignment:
    """A unit, ready to be called with the results of the arguments that Dask computes.

    It is a plain class because Dask would search a dataclass, and every argument in it, for tasks.
    """

    def __init__(self, destination: Destination, unit: str, task: Task, args: Mapping[int, Any]) -> None:
        self.destination = destination
        self.unit = unit
        self.task = task
        self.args = args


def assign(destination: Destination, unit: Unit) -> tuple[Assignment, dict[int, Any]]:
    """A unit's assignment, and by place those of its arguments that Dask has to compute."""
    lazy = {place: argument for place, argument in enumerate(unit.args) if _is_lazy(argument)}
    ready = {place: argument for place, argument in enumerate(unit.args) if place not in lazy}
    return Assignment(destination, unit.name, unit.task, ready), lazy


def _is_lazy(argument: Any) -> bool:
    """Whether it is a `Delayed` or a list of them. There is none before Dask has been imported."""
    several = isinstance(argument, list | tuple) and len(argument) > 0
    module = sys.modules.get("dask.delayed")
    return module is not None and isinstance(argument[0] if several else argument, module.Delayed)


@functools.lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> ThreadpoolController:
    """The loaded BLAS libraries. Cached, since the search is slow and only an import can add one."""
    return ThreadpoolController()


def perform(assignment: Assignment, computed: Mapping[int, Any]) -> Receipt:
    require_version(assignment.destination.version)
    args = [value for _, value in sorted({**assignment.args, **computed}.items())]
    with measure(assignment.destination.token) as usage, _thread_pools(len(sys.modules)).limit(limits=1):
        writer = _Writer(assignment, usage)
        if writer.is_written():
            return writer.earlier
        outputs = assignment.task(assignment.destination.store, *args)
        if isinstance(outputs, Output):
            return writer.write(outputs, complete=True)
        for output in outputs:
            writer.write(output, complete=False)
        return writer.write(Output(), complete=True)


class _Writer:
    """Writes one unit's outputs, each after a receipt that names its files."""

    def __init__(self, assignment: Assignment, usage: Usage) -> None:
        self.destination = assignment.destination
        self.path = receipt_path(self.destination.step, assignment.unit)
        self.receipt = Receipt(assignment.unit, self.destination.plan)
        self.usage = usage
        self.earlier = Receipt.parse(self.destination.store.read_json(self.path)) or self.receipt

    def is_written(self) -> bool:
        """Whether the unit is already done: Dask resends one whose worker died before the driver heard."""
        earlier = self.earlier
        if not earlier.complete or earlier.plan != self.destination.plan:
            return False
        return not self.destination.store.damaged(earlier.files | earlier.temporary)

    def write(self, output: Output, *, complete: bool) -> Receipt:
        store = self.destination.store
        if output.buckets:
            content, offsets = packed_buckets(output.buckets)
            shuffled = {shuffle_path(self.destination.step, self.receipt.unit): content}
            output = replace(output, temporary={**output.temporary, **shuffled})
            self.receipt = replace(self.receipt, offsets=offsets)
        contents = _encode({**output.files, **output.temporary})
        checksums = {path: Checksum.of(content) for path, content in contents.items()}
        with _writing(self.destination):
            new = checksums.keys() - self.earlier.paths - self.destination.unreceipted
            refuse_foreign(store, {path: checksums[path] for path in new})
            self.receipt = self._add(output, checksums, complete)
            store.write_json(self.path, asdict(self.receipt if complete else self._interim()))
            for path, content in contents.items():
                store.write_bytes(path, content)
        self.receipt = replace(self.receipt, retries=self.usage.retries())
        if complete and self.receipt.retries:
            store.write_json(self.path, asdict(self.receipt))
        return self.receipt

    def _add(self, output: Output, checksums: Mapping[str, Checksum], complete: bool) -> Receipt:
        before = self.receipt
        counts = Counter(before.counts)
        counts.update(as_json(output.counts))
        rows = [counted for counted in (before.rows, output.rows) if counted]
        return replace(
            before,
            files=before.files | {path: checksums[path] for path in output.files},
            temporary=before.temporary | {path: checksums[path] for path in output.temporary},
            counts=dict(counts),
            rows=RowCounts.total(rows) if rows else None,
            data=before.data if output.data is None else as_json(output.data),
            cpu_seconds=self.usage.cpu_seconds(),
            peak_memory=self.usage.peak_memory(),
            complete=complete,
        )

    def _interim(self) -> Receipt:
        """The receipt so far, still naming what an earlier attempt wrote further on."""
        now, earlier = self.receipt, self.earlier
        return replace(now, files=earlier.files | now.files, temporary=earlier.temporary | now.temporary)


@contextmanager
def _writing(destination: Destination) -> Iterator[None]:
    _tokens_writing.append(destination.token)
    try:
        require_lock(destination.locked, destination.token)
        yield
    finally:
        _tokens_writing.remove(destination.token)


async def finish_writing(token: str) -> None:
    """Return once no unit in this process is writing with this token."""
    while token in _tokens_writing:
        await asyncio.sleep(0.05)


def require_version(version: str) -> None:
    if version != BUILD:
        raise RunError(
            f"{socket.gethostname()} runs kompute-dask {BUILD}, and the driver {version}. "
            "Install the same version, from the same commit, on the whole cluster."
        )


def refuse_foreign(store: Store, files: Mapping[str, Checksum]) -> None:
    """Refuse to replace files that no receipt names, unless they already hold the same bytes."""
    present = {path: checksum for path, checksum in files.items() if store.exists(path)}
    for path in sorted(store.damaged(present)):
        raise in_the_way(store, path)


def in_the_way(store: Store, path: str) -> InputError:
    return InputError(
        f"{store.locate(path)} is in the way, and kompute-dask has no record of writing it. "
        "Move it, or choose another --out."
    )


def _encode(files: Mapping[str, Content]) -> dict[str, bytes]:
    return {path: item if isinstance(item, bytes) else parquet_bytes(item) for path, item in files.items()}
