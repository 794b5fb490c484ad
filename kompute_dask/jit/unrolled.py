"""Turn a plain Python function of vectors into straight-line SIMD code that kernels can call.

The function runs once, while its caller is compiled, and each operation on a `Traced` emits an instruction.
So its loops, lists and tables cost nothing when the kernel runs, and it cannot branch on a value.
"""

import inspect
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from kompute_dask.jit.lanes import LANES, ROW, VECTOR, fused, rows_of


class Traced:
    """A vector of numbers, or of the truth values that a comparison gives. NaN fails every comparison."""

    def __init__(self, builder: Any, value: Any, factors: tuple[Any, ...] = ()) -> None:
        self.builder, self.value, self._factors = builder, value, factors

    def _emit(self, instruction: str, *operands: Any) -> "Traced":
        values = [_value(operand) for operand in operands]
        factors = tuple(values) if instruction == "fmul" else ()
        return Traced(self.builder, getattr(self.builder, instruction)(*values), factors)

    def _compare(self, relation: str, other: Any) -> "Traced":
        return Traced(self.builder, self.builder.fcmp_ordered(relation, self.value, _value(other)))

    def __add__(self, other: Any) -> "Traced":
        """A product on the right is fused with the sum."""
        if factors := getattr(other, "_factors", ()):
            return Traced(self.builder, fused(self.builder, self.value, *factors))
        return self._emit("fadd", self, other)

    def __sub__(self, other: Any) -> "Traced":
        if factors := getattr(other, "_factors", ()):
            left, right = factors
            return Traced(self.builder, fused(self.builder, self.value, self.builder.fneg(left), right))
        return self._emit("fsub", self, other)

    def __radd__(self, other: float) -> "Traced":
        return self + other if other else self  # `sum` starts from 0

    def __mul__(self, other: Any) -> "Traced":
        return self._emit("fmul", self, other)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> "Traced":
        return self._emit("fdiv", self, other)

    def __rtruediv__(self, other: float) -> "Traced":
        return self._emit("fdiv", other, self)

    def __neg__(self) -> "Traced":
        return self._emit("fneg", self)

    def __abs__(self) -> "Traced":
        return self.at_least(-self)

    def __lt__(self, other: Any) -> "Traced":
        return self._compare("<", other)

    def __gt__(self, other: Any) -> "Traced":
        return self._compare(">", other)

    def __and__(self, other: "Traced") -> "Traced":
        return self._emit("and_", self, other)

    def choose(self, if_true: Any, if_false: Any) -> "Traced":
        return self._emit("select", self, if_true, if_false)

    def at_least(self, limit: Any) -> "Traced":
        return (self < limit).choose(limit, self)

    def at_most(self, limit: Any) -> "Traced":
        return (self > limit).choose(limit, self)


def _value(operand: Any) -> Any:
    return operand.value if isinstance(operand, Traced) else ROW([float(operand)] * LANES)


class TracedRows:
    """A contiguous array of shape (n, LANES), whose rows are read and written by number."""

    def __init__(self, builder: Any, data: Any) -> None:
        self._builder, self._rows = builder, builder.bitcast(data, ROW.as_pointer())

    def _pointer(self, index: int) -> Any:
        return self._builder.gep(self._rows, [ir.IntType(64)(int(index))])

    def __getitem__(self, index: int) -> Traced:
        return Traced(self._builder, self._builder.load(self._pointer(index), align=8))

    def __setitem__(self, index: int, row: Any) -> None:
        self._builder.store(_value(row), self._pointer(index), align=8)


def unrolled(function: Callable[..., Traced]) -> Callable[..., Any]:
    """For kernels, which pass vectors, floats for every lane, or arrays of rows, and get a vector."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = (
            TracedRows(builder, context.make_array(kind)(context, builder, value).data)
            if isinstance(kind, types.Array)
            else Traced(builder, rows_of(builder, kind, value, 1)[0])
            for kind, value in zip(signature.args, args, strict=True)
        )
        return cgutils.pack_array(builder, [function(*operands).value])

    def definition(typing: Any, *kinds: Any) -> Any:
        return VECTOR(*kinds), generate

    own = inspect.signature(function)
    typing = inspect.Parameter("typing", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    definition.__dict__["__signature__"] = own.replace(parameters=[typing, *own.parameters.values()])
    definition.__dict__["traced"] = function  # which an uncompiled kernel calls
    return extending.intrinsic(definition)
