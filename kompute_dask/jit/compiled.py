"""Decorators that compile numerical functions (kernels) with numba, and cache them on disk.

None allows fast math: with it, freshly compiled and cached code give different last digits.
"""

import functools
import hashlib
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

# Of arrays that hold positions in others. Numba checks every signed index for being negative.
INDEX: Any = np.uint32

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from (kompute_dask[\w.]*) import (\([^)]*|.*)", re.MULTILINE)

Function = TypeVar("Function", bound=Callable[..., Any])

# `uncompiled.py` puts here what runs a kernel's function in place of compiled code.
interpreters: list[Callable[..., Any]] = []
logger = logging.getLogger(__name__)


def kernel(function: Function) -> Function:
    """Compile a function. Division by zero gives inf or NaN and never raises."""
    return cast(Function, _LazyKernel(function, is_inner=False))


def inner_kernel(function: Function) -> Function:
    """Compile a function that only kernels call and that counts no references.

    It must allocate nothing, and return no array to a `kernel`, which would release it once too often.
    """
    return cast(Function, _LazyKernel(function, is_inner=True))


class _LazyKernel:
    """Stands for numba's dispatcher, so that numba is imported only when compiled code is needed."""

    def __init__(self, function: Any, *, is_inner: bool) -> None:
        functools.update_wrapper(self, function)
        self.py_func, self._is_inner = function, is_inner

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        for interpret in interpreters[:1]:
            try:
                return interpret(self.py_func, *arguments, **keywords)
            except Exception as error:
                if type(error).__module__.startswith("kompute_dask"):  # the kernel's own
                    raise
                # Time is up, or Python refuses what compiled code does, such as int(nan).
                logger.debug("Compiling %s after all.", self.py_func.__name__, exc_info=True)
        return self.dispatcher(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    @property
    def _numba_type_(self) -> Any:
        return self.dispatcher._numba_type_

    @functools.cached_property
    def dispatcher(self) -> Any:
        import numba  # not a submodule, whose lock another thread's import of the package would need

        from kompute_dask.jit.inner_code import InnerCompiler

        if self._is_inner:
            return _compile(self.py_func, InnerCompiler, no_cpython_wrapper=True, _nrt=False)
        compiled = _compile(self.py_func, numba.core.compiler.Compiler)
        compiled.as_callee = _compile(self.py_func, InnerCompiler, no_cpython_wrapper=True)
        return compiled


def _compile(function: Any, pipeline: type, **options: Any) -> Any:
    from kompute_dask.jit.kernel_cache import Kernel, cache_root

    options |= {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = Kernel(function, locals={}, targetoptions=options, pipeline_class=pipeline)
    if _source(function.__module__):
        compiled.keep_in(cache_root() / _digest(function.__module__))
    return compiled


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
    modules = [*_with_imports(module), "kompute_dask.jit.inner_code", "kompute_dask.jit.kernel_cache"]
    return hashlib.sha256(b"".join(map(_source, modules))).hexdigest()[:16]
