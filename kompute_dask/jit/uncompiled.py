"""Run a kernel's source as Python, which for a small job is over sooner than compiling it.

The source is rewritten where Python's arithmetic is not numba's. Small integers and booleans from arrays
become Python's, since numba widens them, and floats give inf or NaN where Python would raise.
"""

import ast
import contextlib
import functools
import inspect
import math
import operator
import threading
from collections.abc import Callable, Iterator
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from kompute_dask.jit.compiled import interpreters

# Not empty once time is up. Every turn of a loop looks, which is cheaper than reading the clock.
_overdue: list[threading.Timer] = []

# uint64 stays, because hashes rely on its overflow.
_PLAIN: dict[type, type] = {np.bool_: bool, np.float64: float, np.float32: float} | {
    np.dtype(code).type: int for code in "bhilqBHI"
}


@contextlib.contextmanager
def uncompiled(seconds: float) -> Iterator[None]:
    """Run kernels as Python, in all threads, to the same results but for rounding.

    One that fails, or has not ended after these seconds, starts again as compiled code.
    """
    timer = threading.Timer(seconds, lambda: _overdue.append(timer))
    interpreters.append(_interpret)
    try:
        timer.start()
        yield
    finally:
        timer.cancel()
        interpreters.pop()
        timer.join()
        if timer in _overdue:
            _overdue.remove(timer)


def _plain(value: Any) -> Any:
    kind = _PLAIN.get(type(value))
    return value if kind is None else kind(value)


def _never_raising(fast: Callable[..., Any], ufunc: np.ufunc) -> Callable[..., Any]:
    def function(*numbers: Any) -> Any:
        try:
            return fast(*numbers)
        except (ArithmeticError, ValueError):
            return float(ufunc(*numbers))

    return function


def _power(base: Any, exponent: Any) -> Any:
    return base**exponent if isinstance(exponent, int) else math.pow(base, exponent)


_MATH = {
    getattr(math, name): _never_raising(getattr(math, name), getattr(np, name))
    for name in ("sqrt", "log", "log1p", "exp", "expm1")
}
_HELPERS = {
    "_plain": _plain,
    "_overdue": _overdue,
    "_each": functools.partial(map, _plain),
    "_Div": _never_raising(operator.truediv, np.divide),
    "_divide_in_place": _never_raising(operator.itruediv, np.divide),
    "_Pow": _never_raising(_power, np.float_power),
    "_Invert": lambda value: not value if isinstance(value, bool) else ~value,
}


def _call(helper: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(helper, ast.Load()), list(arguments), [])


class _NumbaArithmetic(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        node = self.generic_visit(node)
        if isinstance(node, ast.For | ast.While):
            node.body[:0] = ast.parse("if _overdue: raise TimeoutError").body
        match node:
            case ast.Call(func=ast.Name(id="range" | "len" | "min" | "max" | "abs")):
                pass
            case ast.Subscript(ctx=ast.Load()) | ast.Call():
                return _call("_plain", node)
            case ast.BinOp(op=ast.Div() | ast.Pow()):
                return _call(f"_{type(node.op).__name__}", node.left, node.right)
            case ast.UnaryOp(op=ast.Invert()):
                return _call("_Invert", node.operand)
            case ast.AugAssign(target=ast.Name(), op=ast.Div()):
                dividend = ast.Name(node.target.id, ast.Load())  # type: ignore[union-attr]
                return ast.Assign([node.target], _call("_divide_in_place", dividend, node.value))
            case ast.For(iter=ast.Call(func=ast.Name(id="range"))):
                pass
            case ast.For():
                node.iter = _call("_each", node.iter)
            case ast.Assign(targets=[ast.Tuple()]) if not isinstance(node.value, ast.Tuple):
                node.value = _call("_each", node.value)
        return node


@functools.cache
def _definitions(module: ModuleType) -> dict[str, ast.FunctionDef]:
    statements = ast.parse(inspect.getsource(module)).body
    return {node.name: node for node in statements if isinstance(node, ast.FunctionDef)}


@functools.cache
def _rewritten(function: Any) -> Callable[..., Any]:
    definition = _NumbaArithmetic().visit(_definitions(inspect.getmodule(function))[function.__name__])
    # These need names that the kernel's body does not, so its namespace lacks them.
    definition.decorator_list, definition.returns, definition.args.defaults = [], None, []
    for node in ast.walk(definition.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    module = ast.fix_missing_locations(ast.Module([definition], []))
    names, scope = function.__code__.co_names, function.__globals__
    namespace = _HELPERS | {name: _stand_in(scope[name], names) for name in names if name in scope}
    exec(compile(module, function.__code__.co_filename, "exec"), namespace)
    rewritten: Any = namespace[function.__name__]
    rewritten.__defaults__ = function.__defaults__
    return rewritten


def _stand_in(value: Any, names: tuple[str, ...]) -> Any:
    """What a kernel that uses these names is given in place of a global."""
    if isinstance(value, ModuleType):
        members = vars(value).items()
        return SimpleNamespace(**{name: _stand_in(member, ()) for name, member in members if name in names})
    if hasattr(value, "py_func"):
        return _rewritten(value.py_func)
    if getattr(value, "__module__", None) in ("kompute_dask.jit.lanes", "kompute_dask.jit.unrolled"):
        from kompute_dask.jit import plain_lanes  # with numba, which other kernels can do without

        traced = getattr(value, "traced", None)
        return plain_lanes.unrolled(traced) if traced else getattr(plain_lanes, value.__name__)
    return _MATH.get(value, value) if callable(value) else _plain_throughout(value)


def _plain_throughout(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_plain_throughout, value))
    return _plain(value)


def _arrays(value: Any) -> Iterator[np.ndarray]:
    if isinstance(value, tuple):
        for item in value:
            yield from _arrays(item)
    elif isinstance(value, np.ndarray) and value.flags.writeable:
        yield value


def _interpret(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call a kernel's function. If that fails, its arguments are left as they were."""
    if _overdue:
        raise TimeoutError
    saved = [(array, array.copy()) for array in _arrays((*arguments, *keywords.values()))]
    try:
        with np.errstate(all="ignore"):
            return _rewritten(function)(*_plain_throughout(arguments), **keywords)
    except Exception:
        for array, copy in saved:
            array[...] = copy
        raise
