"""Passing tuples of many arrays between kernels without counting references to each at every call."""

from typing import Any, cast

from numba import extending, types
from numba.core import cgutils


def _without_owner(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        members = zip(cast(Any, kind).types, cgutils.unpack_tuple(builder, value), strict=True)
        return context.make_tuple(
            builder, kind, [_without_owner(context, builder, *pair) for pair in members]
        )
    if not isinstance(kind, types.Array):
        return value
    array = context.make_array(kind)(context, builder, value)
    array.meminfo = array.meminfo.type(None)
    return array._getvalue()


def _borrow(typing: Any, arrays: Any) -> Any:
    """The same arrays, uncounted. Borrow only an argument, which the caller holds; return no part of it."""
    return arrays(arrays), lambda context, builder, _, args: _without_owner(context, builder, arrays, args[0])


borrowed: Any = extending.intrinsic(_borrow)
