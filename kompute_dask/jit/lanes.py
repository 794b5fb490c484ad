"""Give kernels small vector and matrix types that live in SIMD registers.

A `Vector` is eight numbers and a `Matrix` six such rows. Both are values, like floats: ``+ - * /`` work
element by element, with a float on either side. Numba does not vectorise loops this short by itself, and a
window search is little else. LLVM splits the rows to fit whichever registers the processor has.

A product is fused with a sum only where the code says so. Left to LLVM, that choice differs between freshly
compiled and cached code, and so would the last digits of a result.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

Vector: TypeAlias = Any
Matrix: TypeAlias = Any

LANES = 8
ROWS = 6

ROW = ir.VectorType(ir.DoubleType(), LANES)


class _SimdRows(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(name=f"Rows({count})")


@register_model(_SimdRows)
class _RowsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, rows: _SimdRows) -> None:
        super().__init__(manager, rows, ir.ArrayType(ROW, rows.count))


VECTOR, _MATRIX = _SimdRows(1), _SimdRows(ROWS)


def _instructions(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function for kernels from one that is given its argument types and emits its instructions."""
    return extending.intrinsic(definition)


def _unpack(builder: Any, value: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, value)


def _shuffle(builder: Any, row: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(row, row, ir.Constant(ir.VectorType(ir.IntType(32), LANES), lanes))


def _spread(builder: Any, row: Any, lane: int) -> Any:
    return _shuffle(builder, row, [lane] * LANES)


def _from_numbers(builder: Any, numbers: list[Any]) -> Any:
    row = ir.Constant(ROW, None)
    for lane, number in enumerate(numbers):
        row = builder.insert_element(row, number, ir.IntType(32)(lane))
    return row


def rows_of(builder: Any, kind: Any, value: Any, count: int) -> list[Any]:
    """A vector's or matrix's rows, or a float in every place."""
    if isinstance(kind, _SimdRows):
        return _unpack(builder, value)
    return [_spread(builder, _from_numbers(builder, [value]), 0)] * count


def fused(builder: Any, addend: Any, left: Any, right: Any) -> Any:
    signature = ir.FunctionType(ROW, [ROW] * 3)
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.fmuladd.v{LANES}f64")
    return builder.call(function, [left, right, addend])


def _define_arithmetic(function: Callable[..., Any], instruction: str) -> None:
    @type_callable(function)
    def result_type(context: Any) -> Any:
        return lambda left, right: next((side for side in (left, right) if isinstance(side, _SimdRows)), None)

    @lower_builtin(function, _SimdRows, _SimdRows)
    @lower_builtin(function, _SimdRows, types.float64)
    @lower_builtin(function, types.float64, _SimdRows)
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = (
            rows_of(builder, kind, value, signature.return_type.count)
            for kind, value in zip(signature.args, args, strict=True)
        )
        emit = getattr(builder, instruction)
        return cgutils.pack_array(builder, [emit(a, b) for a, b in zip(left, right, strict=True)])


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_arithmetic(getattr(operator, _name), _instruction)
    _define_arithmetic(getattr(operator, f"i{_name}"), _instruction)


def _row_pointers(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> list[Any]:
    count = 1 if kind.ndim == 2 else ROWS
    rows = builder.bitcast(context.make_array(kind)(context, builder, array).data, ROW.as_pointer())
    first = builder.mul(index, index.type(count))
    return [builder.gep(rows, [builder.add(first, index.type(offset))]) for offset in range(count)]


@_instructions
def load(typing: Any, array: Any, index: Any) -> Any:
    """``array[index]`` of a contiguous array of shape (n, LANES) or (n, ROWS, LANES)."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = _row_pointers(context, builder, array, *args)
        return cgutils.pack_array(builder, [builder.load(pointer, align=8) for pointer in pointers])

    return (VECTOR if array.ndim == 2 else _MATRIX)(array, types.int64), generate


def _run_pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return builder.bitcast(first, ROW.as_pointer())


@_instructions
def load_run(typing: Any, array: Any, index: Any) -> Any:
    """``array[index : index + LANES]`` of a contiguous array of one dimension."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _run_pointer(context, builder, array, *args)
        return cgutils.pack_array(builder, [builder.load(pointer, align=8)])

    return (VECTOR(array, types.int64), generate) if array.layout == "C" else None


@_instructions
def store_run(typing: Any, array: Any, index: Any, values: Any) -> Any:
    """``array[index : index + LANES] = values``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _run_pointer(context, builder, array, args[0], args[1])
        builder.store(_unpack(builder, args[2])[0], pointer, align=8)
        return context.get_dummy_value()

    return (types.none(array, types.int64, VECTOR), generate) if array.layout == "C" else None


@_instructions
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """``array[index] = value``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = _row_pointers(context, builder, array, args[0], args[1])
        for pointer, row in zip(pointers, _unpack(builder, args[2]), strict=True):
            builder.store(row, pointer, align=8)
        return context.get_dummy_value()

    return types.none(array, types.int64, value), generate


@_instructions
def vector(typing: Any, numbers: Any) -> Any:
    """A vector of a tuple's floats, padded with zeros."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, [_from_numbers(builder, _unpack(builder, args[0]))])

    return VECTOR(types.UniTuple(types.float64, len(numbers))), generate


@_instructions
def everywhere(typing: Any, number: Any) -> Any:
    """A vector with one number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, rows_of(builder, types.float64, args[0], 1))

    return VECTOR(types.float64), generate


@_instructions
def at_least(typing: Any, values: Any, limits: Any) -> Any:
    """One in the lanes that reach their limit or cannot be compared, else zero."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_reached = builder.fcmp_unordered(">=", *(_unpack(builder, side)[0] for side in args))
        return cgutils.pack_array(builder, [builder.select(is_reached, ROW([1.0] * LANES), ROW(None))])

    return VECTOR(VECTOR, VECTOR), generate


@_instructions
def any_lane(typing: Any, values: Any) -> Any:
    """Whether any number of a vector is not 0."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_set = builder.fcmp_unordered("!=", _unpack(builder, args[0])[0], ROW(None))
        return cgutils.is_true(builder, builder.bitcast(is_set, ir.IntType(LANES)))

    return types.boolean(VECTOR), generate


@_instructions
def zero_matrix(typing: Any) -> Any:
    return _MATRIX(), lambda context, builder, signature, args: ir.Constant(ir.ArrayType(ROW, ROWS), None)


@_instructions
def lane(typing: Any, values: Any, index: Any) -> Any:
    """One number of a vector."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(_unpack(builder, args[0])[0], args[1])

    return types.float64(VECTOR, types.int64), generate


@_instructions
def row(typing: Any, matrix: Any, index: Any) -> Any:
    """One row of a matrix."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen, *others = _unpack(builder, args[0])
        for number, other in enumerate(others, start=1):
            chosen = builder.select(builder.icmp_signed("==", args[1], args[1].type(number)), other, chosen)
        return cgutils.pack_array(builder, [chosen])

    return VECTOR(_MATRIX, types.int64), generate


@_instructions
def outer(typing: Any, left: Any, right: Any) -> Any:
    """The matrix u·vᵀ."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        u, v = (_unpack(builder, side)[0] for side in args)
        rows = [builder.fmul(_spread(builder, u, i), v) for i in range(ROWS)]
        return cgutils.pack_array(builder, rows)

    return _MATRIX(VECTOR, VECTOR), generate


@_instructions
def add_scaled(typing: Any, addend: Any, factor: Any, values: Any) -> Any:
    """``addend + factor * values``, fused."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = (rows_of(builder, *pair, addend.count) for pair in zip(signature.args, args, strict=True))
        return cgutils.pack_array(builder, [fused(builder, *rows) for rows in zip(*operands, strict=True)])

    return addend(addend, types.float64, values), generate


@_instructions
def add_outer(typing: Any, addend: Any, left: Any, right: Any) -> Any:
    """``addend + outer(left, right)``, fused."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows, (u,), (v,) = (_unpack(builder, operand) for operand in args)
        return cgutils.pack_array(
            builder, [fused(builder, rows[i], _spread(builder, u, i), v) for i in range(ROWS)]
        )

    return _MATRIX(_MATRIX, VECTOR, VECTOR), generate


def _sum_rows(builder: Any, rows: list[Any]) -> Any:
    if len(rows) == 1:
        return rows[0]
    half = len(rows) // 2
    return builder.fadd(_sum_rows(builder, rows[:half]), _sum_rows(builder, rows[half:]))


@_instructions
def times(typing: Any, symmetric: Any, values: Any) -> Any:
    """The vector M·v, for a symmetric M."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        v = _unpack(builder, args[1])[0]
        rows = _unpack(builder, args[0])
        pairs = [
            fused(
                builder,
                builder.fmul(_spread(builder, v, i), rows[i]),
                _spread(builder, v, i + 1),
                rows[i + 1],
            )
            for i in range(0, ROWS, 2)
        ]
        return cgutils.pack_array(builder, [_sum_rows(builder, pairs)])

    return VECTOR(_MATRIX, VECTOR), generate


@_instructions
def total(typing: Any, values: Any) -> Any:
    """The sum of all numbers of a vector or matrix."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = _sum_rows(builder, _unpack(builder, args[0]))
        for distance in (4, 2, 1):
            sums = builder.fadd(sums, _shuffle(builder, sums, [i ^ distance for i in range(LANES)]))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float64(values), generate
