"""Decorators that compile numerical functions (kernels) with numba, and cache them on disk.

None allows fast math: with it, freshly compiled and cached code give different last digits.
"""

import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numba.core.compiler import Compiler

from kompute_dask.jit.inner_code import InnerCompiler
from kompute_dask.jit.kernel_cache import Kernel, cache_root

# Of arrays that hold positions in others. Numba checks every signed index for being negative.
INDEX: Any = np.uint32

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from (kompute_dask[\w.]*) import (\([^)]*|.*)", re.MULTILINE)

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function. Division by zero gives inf or NaN and never raises."""
    compiled: Any = _compile(function)
    compiled.as_callee = _compile(function, InnerCompiler, no_cpython_wrapper=True)
    return compiled


def inner_kernel(function: Function) -> Function:
    """Compile a function that only kernels call and that counts no references.

    It must allocate nothing, and return no array to a `kernel`, which would release it once too often.
    """
    return _compile(function, InnerCompiler, no_cpython_wrapper=True, _nrt=False)


def _compile(function: Function, pipeline: type = Compiler, **options: Any) -> Function:
    options |= {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = Kernel(function, locals={}, targetoptions=options, pipeline_class=pipeline)
    if _source(function.__module__):
        compiled.keep_in(cache_root() / _digest(function.__module__))
    return cast(Function, compiled)


@functools.cache
def _source(module: str) -> bytes:
    path = _PACKAGE.joinpath(*module.split(".")[1:]).with_suffix(".py")
    return path.read_bytes() if path.is_file() else b""


@functools.cache
def _imports(module: str) -> list[str]:
    named = []
    for package, members in _IMPORT.findall(_source(module).decode()):
        named += [package, *(f"{package}.{member}" for member in re.findall(r"\w+", members))]
    return list(filter(_source, dict.fromkeys(named)))


def _with_imports(module: str) -> list[str]:
    """A module of this package and all that it imports from it, directly or not."""
    modules = [module]
    for name in modules:
        modules += [other for other in _imports(name) if other not in modules]
    return modules


@functools.cache
def _digest(module: str) -> str:
    """Of all the source behind a module, since a kernel holds the code of those that it calls."""
    return hashlib.sha256(b"".join(map(_source, _with_imports(module)))).hexdigest()[:16]
