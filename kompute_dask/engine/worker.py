"""Run one unit on a worker, and write its files with a receipt that lists them."""

import asyncio
import functools
import socket
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from itertools import compress
from typing import Any

from threadpoolctl import ThreadpoolController

from kompute_dask.engine.plan import Content, Output, Task, Unit, as_json
from kompute_dask.engine.shuffle import packed_buckets, shuffle_path
from kompute_dask.engine.usage import Usage, measure
from kompute_dask.errors import InputError, RunError, StoreRefusal
from kompute_dask.storage.ledger import Receipt, receipt_path
from kompute_dask.storage.lock import require_lock
from kompute_dask.storage.store import Checksum, Store, parquet_bytes
from kompute_dask.storage.stored_run import RowCounts
from kompute_dask.version import __version__, source_digest

# Taken at import, so that it stands for the code that this process runs.
BUILD = f"{__version__}+{source_digest()}"

# Of one process: the units that may still be writing while their threads' successors compute.
_WRITING_BEHIND = threading.Semaphore(4)

_batches_writing: list[str] = []


@dataclass(frozen=True)
class Destination:
    """Where a step's units write, and on whose behalf.

    Attributes
    ----------
    locked
        OUT, which `store` is or lies in.
    batch
        Names the units that were sent out together, so that the driver can stop just those.
    unreceipted
        Files of the step that only the manifest names.
    occupied
        What lay directly in `store` before this command; only there can a stranger's file be. None means all.
    may_be_done
        Whether a unit has to look for a receipt of an earlier attempt.
    """

    store: Store
    locked: Store
    token: str
    step: str
    plan: str
    version: str = BUILD
    batch: str = ""
    unreceipted: frozenset[str] = frozenset()
    occupied: frozenset[str] | None = None
    may_be_done: bool = True
    is_on_cluster: bool = False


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


class _OneThread:
    """Holds BLAS to one thread while any unit computes. The limit is the whole process's."""

    def __init__(self) -> None:
        self._units, self._limits, self._turn = 0, ExitStack(), threading.Lock()

    def __enter__(self) -> None:
        with self._turn:
            self._limits.enter_context(_thread_pools(len(sys.modules)).limit(limits=1))
            self._units += 1

    def __exit__(self, *failure: object) -> None:
        with self._turn:
            self._units -= 1
            if not self._units:
                self._limits.close()


_one_thread = _OneThread()


def perform_on_worker(assignment: Assignment, computed: Mapping[int, Any]) -> Receipt:
    """`perform`, with the worker's name in any failure that may be its machine's alone."""
    try:
        return perform(assignment, computed)
    except (RunError, OSError) as error:
        from distributed import get_worker

        where = f"On the worker at {get_worker().address} on {socket.gethostname()}"
        kind = "" if isinstance(error, RunError | StoreRefusal) else f"{type(error).__name__}: "
        raise RunError(f"{where}: {kind}{error}") from error


def perform(assignment: Assignment, computed: Mapping[int, Any]) -> Receipt:
    require_version(assignment.destination.version)
    args = [value for _, value in sorted({**assignment.args, **computed}.items())]
    with measure(assignment.destination.token) as usage:
        writer = _Writer(assignment, usage)
        if writer.is_written():
            return writer.earlier
        with _one_thread:
            outputs = assignment.task(assignment.destination.store, *args)
            for output in () if isinstance(outputs, Output) else outputs:
                writer.write(output, complete=False)
        return writer.write(outputs if isinstance(outputs, Output) else Output(), complete=True)


class _Writer:
    """Writes one unit's outputs, each after a receipt that names its files."""

    def __init__(self, assignment: Assignment, usage: Usage) -> None:
        self.destination = assignment.destination
        self.path = receipt_path(self.destination.step, assignment.unit)
        self.receipt = Receipt(assignment.unit, self.destination.plan)
        self.usage = usage
        filed = self.destination.may_be_done and self.destination.store.read_json(self.path)
        self.earlier = Receipt.parse(filed) or self.receipt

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
        self.receipt = self._add(output, checksums, complete)
        is_behind = complete and self.destination.is_on_cluster and not store.is_local
        with _behind() if is_behind else nullcontext(), _writing(self.destination):
            new = checksums.keys() - self.earlier.paths - self.destination.unreceipted
            refuse_foreign(store, {path: checksums[path] for path in new}, self.destination.occupied)
            store.write_json(self.path, asdict(self.receipt if complete else self._interim()))
            store.each(lambda item: store.write_bytes(*item), list(contents.items()))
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
def _behind() -> Iterator[None]:
    """Let the worker start its next unit while this one waits for the store."""
    from distributed import secede

    with ExitStack() as held:
        if _WRITING_BEHIND.acquire(blocking=False):
            held.callback(_WRITING_BEHIND.release)
            secede()
        yield


@contextmanager
def _writing(destination: Destination) -> Iterator[None]:
    _batches_writing.append(destination.batch)
    try:
        require_lock(destination.locked, destination.token, destination.batch)
        yield
    finally:
        _batches_writing.remove(destination.batch)


async def finish_writing(batch: str) -> None:
    """Return once no unit of the batch is writing in this process."""
    while batch in _batches_writing:
        await asyncio.sleep(0.05)


def require_version(version: str) -> None:
    if version != BUILD:
        raise RunError(
            f"{socket.gethostname()} runs kompute-dask {BUILD}, and the driver {version}. "
            "Install the same version, from the same commit, on the whole cluster."
        )


def refuse_foreign(store: Store, files: Mapping[str, Checksum], occupied: frozenset[str] | None) -> None:
    """Refuse to replace files that no receipt names, unless they already hold the same bytes."""
    paths = [path for path in files if occupied is None or path.partition("/")[0] in occupied]
    present = {path: files[path] for path in compress(paths, store.each(store.holds, paths))}
    for path in sorted(store.damaged(present)):
        raise in_the_way(store, path)


def in_the_way(store: Store, path: str) -> InputError:
    return InputError(
        f"{store.locate(path)} is in the way, and kompute-dask has no record of writing it. "
        "Move it, or choose another --out."
    )


def _encode(files: Mapping[str, Content]) -> dict[str, bytes]:
    return {path: item if isinstance(item, bytes) else parquet_bytes(item) for path, item in files.items()}
