"""Digest a function's code and all that it uses, alike in every process and wherever its file lies."""

import dis
import hashlib
import io
import sys
import sysconfig
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

_LIBRARIES = (Path(sysconfig.get_path("stdlib")), Path(__file__).parents[2])
_PLAIN = (str, bytes, int, float, tuple, type(None))


def fingerprint(function: Any) -> tuple[str, list[ModuleType]]:
    """The digest, and the user's own modules behind the function. A library counts by its version."""
    pickler = _Describer(sink := io.BytesIO())
    pickler.dump(function)
    return hashlib.sha256(sink.getvalue()).hexdigest()[:16], list(pickler.own_modules)


def is_own_file(file: str | None) -> bool:
    path = Path(file or "")
    is_installed = {"site-packages", "dist-packages"} & set(path.parts)
    return path.suffix == ".py" and not is_installed and not any(map(path.is_relative_to, _LIBRARIES))


class _Describer(cloudpickle.Pickler):
    """Pickles without what differs between runs: file names, line numbers, and the order of sets."""

    def __init__(self, sink: io.BytesIO) -> None:
        super().__init__(sink)
        self.fast = True  # Pickle's own memo would tell a shared string from an equal one.
        self.own_modules: set[ModuleType] = set()
        self._seen: dict[int, tuple[int, Any]] = {}

    def persistent_id(self, item: Any) -> Any:
        if isinstance(item, _PLAIN):
            return None
        if isinstance(item, set | frozenset):
            return sorted(item, key=repr)
        if id(item) in self._seen:
            return self._seen[id(item)][0]
        self._seen[id(item)] = len(self._seen), item
        if isinstance(item, CodeType):
            return item.co_code, item.co_consts, item.co_names, item.co_varnames
        if isinstance(item, ModuleType):
            return _members(item) if self._is_own(item.__name__) else _versioned(item.__name__)
        if isinstance(item, type) and self._is_own(item.__module__):
            return item.__bases__, _members(item)
        if isinstance(item, FunctionType):
            return self._function(item)
        # Such as a cached or compiled function.
        return getattr(item, "__wrapped__", None) if callable(item) else None

    def _function(self, function: FunctionType) -> tuple[Any, ...]:
        code, scope = function.__code__, function.__globals__
        own = code, getattr(function, "__wrapped__", None)
        if not self._is_own(scope.get("__name__", "")):
            enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
            return *own, _versioned(scope["__name__"]), [item for item in enclosed if callable(item)]
        steps = list(_instructions(code))
        names = sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"} & scope.keys())
        imported = (step.argval.partition(".")[0] for step in steps if step.opname == "IMPORT_NAME")
        files = (spec.origin for name in imported if name and (spec := find_spec(name)))
        return (
            *own,
            (function.__defaults__, function.__kwdefaults__, function.__closure__),
            [scope[name] for name in names],
            [Path(file).read_bytes() for file in files if file and is_own_file(file)],
        )

    def _is_own(self, name: str) -> bool:
        module = sys.modules.get(name)
        if module and name != "__main__" and is_own_file(getattr(module, "__file__", None)):
            self.own_modules.add(module)
        return module is None or name == "__main__" or module in self.own_modules


def _versioned(module: str) -> tuple[str, str]:
    package = sys.modules[module.partition(".")[0]]
    return module, "" if package.__name__ == "kompute_dask" else str(getattr(package, "__version__", ""))


def _members(holder: Any) -> list[tuple[str, Any]]:
    """What a module or class defines, without what Python adds to it."""
    members = sorted(vars(holder).items())
    return [
        (name, value)
        for name, value in members
        if isinstance(value, FunctionType) or not name.startswith(("__", "_abc_"))
    ]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
