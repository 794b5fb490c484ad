"""Cache compiled kernels on disk, with one file for each kernel, signature and processor.

Numba's own cache will not do. It must be writable, belongs to one installation path and one processor, and
keeps an index in which two processes that compile side by side can swap each other's entries.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import locket
import numba
import numpy as np
from numba.core import caching, compiler, registry, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

# Intel's processors since 2013 and AMD's since 2015 have these.
_SHARED_X86 = "x86-64-v3", {"+avx2", "+bmi", "+bmi2", "+f16c", "+fma", "+lzcnt", "+movbe"}
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_root() -> Path:
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache, "kompute-dask")


def is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.NamedTemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def portable_processor() -> str:
    """LLVM's name for the instructions that this processor shares with nearly all of its family."""
    name, needed = _SHARED_X86
    return name if needed <= set(_own_target()[2].split(",")) else "generic"


def _own_target() -> tuple[str, str, str]:
    return registry.cpu_target.target_context.codegen().magic_tuple()


@functools.cache
def _targets() -> list[tuple[str, str, str]]:
    system, _, features = own = _own_target()
    stand_ins = dict.fromkeys([portable_processor(), "generic"]) if features else {}
    return [own, *((system, processor, "") for processor in stand_ins)]


def cache_files(folder: Path, name: str, identity: object) -> list[Path]:
    """Where this processor's version of something is kept, then the portable ones that can stand in."""
    tools = (sys.implementation.cache_tag, numba.__version__, np.__version__)
    keys = (repr((identity, tools, target)).encode() for target in _targets())
    return [folder / f"{name}-{hashlib.sha256(key).hexdigest()[:20]}" for key in keys]


def _unsealed(path: Path) -> bytes | None:
    """What follows a file's checksum, if it matches. Damaged machine code would crash the process."""
    try:
        sealed = path.read_bytes()
    except OSError:
        return None
    checksum, content = sealed[:_CHECKSUM_BYTES], sealed[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


class _Cache(caching.NullCache):
    def __init__(self, function: Any, options: dict[str, Any], folder: Path) -> None:
        self._function, self._options, self._folder = function, sorted(options.items()), folder

    def files(self, signature: Any) -> list[Path]:
        function = self._function
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        identity = (function.__module__, function.__qualname__, function.__code__.co_firstlineno, enclosed)
        return cache_files(self._folder, function.__name__, (identity, self._options, str(signature)))

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self.files(signature):
            if content := _unsealed(path):
                # All that loading needs. Numba would import its whole library of functions too.
                rtsys.initialize(context)
                return compiler.CompileResult._rebuild(context, *pickle.loads(content))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses in this process
            return
        path = self.files(signature)[0]
        unfinished = path.with_name(f".{uuid.uuid4().hex}")
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                content = serialize.dumps(result._reduce())
                unfinished.write_bytes(hashlib.sha256(content).digest() + content)
                unfinished.replace(path)
            finally:
                unfinished.unlink(missing_ok=True)


class Kernel(registry.CPUDispatcher):
    """A function that is compiled on first use, by one process among all that share the cache."""

    _cache: Any
    as_callee: "Kernel | None" = None  # what other kernels call in its place

    @property
    def _numba_type_(self) -> Any:
        return numba.types.Dispatcher(self.as_callee or self)

    def keep_in(self, folder: Path) -> None:
        self._cache = _Cache(self.py_func, self.targetoptions, folder)

    def compile(self, sig: Any) -> Any:
        # Under the compiler's lock, this is a callee of the kernel whose turn it is.
        is_outermost = isinstance(self._cache, _Cache) and not global_compiler_lock.is_locked()
        if not is_outermost or any(map(os.path.exists, files := self._cache.files(sig))):
            return super().compile(sig)
        with _turn(files[0].with_suffix(".lock")):
            return super().compile(sig)


@contextlib.contextmanager
def _turn(lock: Path) -> Iterator[None]:
    with contextlib.ExitStack() as held:
        # On a disk that is read-only or has no locks, each process compiles for itself.
        with contextlib.suppress(OSError):
            lock.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(locket.lock_file(str(lock)))
        yield
