"""The decorators for compiled kernels.

None allows fast math: with it, freshly compiled and cached code give different last digits.
"""

import functools
import hashlib
import inspect
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

# Of arrays that hold positions in others. Numba checks every signed index for being negative.
INDEX: Any = np.uint32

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
    folder = _cache_folder(Path(inspect.getfile(function)).parent)
    if folder is not None:
        users_choice, config.CACHE_DIR = config.CACHE_DIR, str(folder)
        try:
            compiled.enable_caching()
        finally:
            config.CACHE_DIR = users_choice
    return cast(Function, compiled)


@functools.cache
def _cache_folder(sources: Path) -> Path | None:
    """A writable folder named after a package's source, since numba misses edits to a kernel's callees."""
    digest = hashlib.sha256(Path(__file__).read_bytes())
    for path in sorted(sources.glob("*.py")):
        digest.update(path.read_bytes())
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache, "kompute-dask", digest.hexdigest()[:16])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder
