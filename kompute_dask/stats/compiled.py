"""The decorators for compiled kernels.

None allows fast math: with it, freshly compiled and cached code give different last digits.
"""

import functools
import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

# Of arrays that hold positions in others. Numba checks every signed index for being negative.
INDEX: Any = np.uint32

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from (kompute_dask[\w.]*) import (\([^)]*|.*)", re.MULTILINE)

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function. Division by zero gives inf or NaN and never raises."""
    return _compile(function)


def inner_kernel(function: Function) -> Function:
    """Compile a function that only kernels call and that counts no references.

    It must allocate nothing, and return no array to a `kernel`, which would release it once too often.
    """
    return _compile(function, no_cpython_wrapper=True, _nrt=False)


def inlined(function: Function) -> Function:
    """An inner kernel whose call, with matrices passed by value, would cost much beside its work."""
    return _compile(function, no_cpython_wrapper=True, _nrt=False, forceinline=True)


def _compile(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled, config = numba.njit(**options)(function), cast(Any, numba.config)
    folder = _cache_folder(function.__module__)
    if folder is not None:
        users_choice, config.CACHE_DIR = config.CACHE_DIR, str(folder)
        try:
            compiled.enable_caching()
        finally:
            config.CACHE_DIR = users_choice
    return cast(Function, compiled)


@functools.cache
def _source(module: str) -> bytes:
    path = _PACKAGE.joinpath(*module.split(".")[1:]).with_suffix(".py")
    return path.read_bytes() if path.is_file() else b""


def _with_imports(module: str) -> list[str]:
    """A module of this package and all that it imports from it, directly or not."""
    modules = [module]
    for name in modules:
        for package, members in _IMPORT.findall(_source(name).decode()):
            named = [package, *(f"{package}.{member}" for member in re.findall(r"\w+", members))]
            modules += [other for other in named if other not in modules and _source(other)]
    return modules


@functools.cache
def _cache_folder(module: str) -> Path | None:
    """A writable folder named after all the source behind a module, since numba misses edits to callees."""
    digest = hashlib.sha256(b"".join(map(_source, _with_imports(module))))
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache, "kompute-dask", digest.hexdigest()[:16])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder
