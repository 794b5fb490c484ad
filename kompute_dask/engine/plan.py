"""Describe work as data: a `Step` is a list of `Unit`s, and each returns an `Output`."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import pyarrow as pa
from pydantic_core import to_jsonable_python

from kompute_dask.storage.credentials import redact
from kompute_dask.storage.ledger import Plan
from kompute_dask.storage.stored_run import RowCounts
from kompute_dask.version import __version__

Content: TypeAlias = pa.Table | Sequence[pa.Table] | bytes


@dataclass(frozen=True)
class Output:
    """What a unit's task returns. The engine writes it, on the worker.

    Attributes
    ----------
    files
        Content by path under OUT. A table becomes Parquet; a list of tables gets a row group each.
    temporary
        Likewise, under `work/`, for files that are removed once the step that `consumes` them is whole.
    counts
        Numbers that are summed over the step and shown in the manifest.
    data
        Small JSON for the driver, which finds it as `receipt.data`.
    buckets
        Rows for the step that `consumes` this one, by bucket; see `shuffle.py`.
    """

    files: Mapping[str, Content] = field(default_factory=dict)
    counts: Mapping[str, float] = field(default_factory=dict)
    rows: RowCounts | None = None
    temporary: Mapping[str, Content] = field(default_factory=dict)
    data: Any = None
    buckets: Sequence[pa.Table] = ()


Task = Callable[..., Output | Iterator[Output]]


@dataclass(frozen=True)
class Unit:
    """One task: `task(store, *args)`, which must give the same `Output` whenever it is called.

    A task may instead yield several outputs. Each is written at once, and one receipt sums them.

    Attributes
    ----------
    args
        Small values. An argument that is a dask `Delayed`, or a list of them, is replaced by its result.
    seconds, memory
        Estimates (one core; bytes), for the time left and for `--dry-run`.
    needs
        The units of the consumed step whose temporary files it reads. None means all.
    on_driver
        Run it in this process: for work too small for a cluster, or data that only the driver has.
    width
        How many tasks of its `Delayed` arguments can run side by side; a local cluster is sized by it.
    """

    name: str
    task: Task
    args: tuple[Any, ...] = ()
    seconds: float = 1.0
    memory: float = 0
    needs: tuple[str, ...] | None = None
    on_driver: bool = False
    width: int = 1


@dataclass(frozen=True)
class Step:
    """Units that can run side by side.

    Attributes
    ----------
    identity
        All that decides the output, as JSON. Its "settings" are a list of groups, and a setting at its
        default counts as absent, so that a new one changes no identity. The manifest also shows "inputs".
    after
        The steps in this folder that it is built on. Replacing one of them removes this one; naming
        one more, with the same identity, has it made again without `--overwrite`.
    consumes
        The step, executed earlier in this run, whose temporary files it reads. Those are made again
        if a unit here has to be redone.
    reads
        Paths or URLs outside OUT that workers must be able to open, checked before the work starts.
    replaceable
        Replace it without `--overwrite` when its identity changes, as suits a view of other steps.
    """

    name: str
    identity: Mapping[str, Any]
    units: Sequence[Unit]
    after: Sequence[str] = ()
    consumes: str | None = None
    reads: Sequence[str] = ()
    replaceable: bool = False

    def plan(self, earlier: Mapping[str, Plan], stage: str, revision: int) -> Plan:
        """The plan, whose digest also stands for those of the `earlier` steps that it is built on."""
        units = [unit.name for unit in self.units]
        if len(set(units)) < len(units):
            raise ValueError(f"Units of {self.name} share a name")
        after = sorted({*self.after, self.consumes or self.name} - {self.name})
        foundations = [earlier[name].digest for name in after if name in earlier]
        basis = [_stored(self.identity, exclude_defaults=True), units, revision, foundations]
        digest = hashlib.sha256(json.dumps(basis, sort_keys=True).encode()).hexdigest()[:16]
        return Plan(self.name, digest, _stored(self.identity), after, units, __version__, stage, revision)


def _stored(identity: Mapping[str, Any], **dump_options: bool) -> dict[str, Any]:
    """An identity as JSON, without credentials, and with its groups of settings merged."""
    dumps = (group.model_dump(mode="json", **dump_options) for group in identity.get("settings", ()))
    settings = {name: value for dump in dumps for name, value in dump.items()}
    return _redacted(as_json({**identity, "settings": settings}))


def borrowed(stage: str) -> str:
    """Stands in `after` for a stage of another run. This folder then cannot have its own beside that step."""
    return f"another run's {stage}"


def part_name(index: int) -> str:
    return f"part-{index:05d}"


def as_json(value: Any) -> Any:
    """The value as it will be read back from JSON. NumPy's numbers and arrays are welcome."""
    return to_jsonable_python(value, fallback=lambda array: array.tolist())


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {redact(key): _redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def differences(old: Plan, identity: Mapping[str, Any]) -> list[str]:
    """How an identity differs from an earlier plan's, in a user's words."""
    new, chosen = _stored(identity), _stored(identity, exclude_defaults=True)["settings"]
    defaults = {name: value for name, value in new["settings"].items() if name not in chosen}
    earlier = new | old.identity | {"settings": defaults | old.identity.get("settings", {})}
    return list(_differences(earlier, new, "its identity"))


def _differences(old: Any, new: Any, name: str) -> Iterator[str]:
    if old == new:
        return
    if name == "inputs":
        yield "the inputs differ"
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), key)
    else:
        yield f"{name} was {json.dumps(old):.60}, now {json.dumps(new):.60}"
