"""Give each function of the API real keywords and a docstring, generated from its settings."""

import inspect
import types
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Any

from pydantic import ByteSize
from pydantic.fields import FieldInfo

from kompute_dask.stages.definition import Groups

_TYPE_NAMES = {type(None): "None", ByteSize: "int | str", list: "Location | Sequence[Location]"}
# Where a function differs from its command.
_OWN = {
    "out": ("Location | None", None, "Folder or s3:// URL for the results; by default a temporary folder."),
    "client": ("Client | None", None, "A `distributed.Client`; by default a local cluster if need be."),
}
_WIDER_TYPES = {
    **dict.fromkeys(("previous", "correlation", "mask", "method_map", "exception_list"), "Location | None"),
    **dict.fromkeys(
        ("test", "window"),
        "str | Callable[..., Any] | Sequence[Any] | Mapping[str, str | Callable[..., Any]]",
    ),
    "column": "str | Sequence[str] | Mapping[str, str | None]",
}


class _Text(str):
    """An annotation that `help` prints without quotes."""

    __repr__ = str.__str__


def describe(function: Callable[..., Any], groups: Groups, frames: Collection[str] = ()) -> None:
    """Replace the function's `**settings` by the fields of these groups, and list them in its docstring."""
    fields: dict[str, FieldInfo] = {}
    for group in groups:
        fields |= {name: field for name, field in group.model_fields.items() if name not in fields}
    keywords: Mapping[str, tuple[str, Any, str]] = {
        name: (
            _WIDER_TYPES.get(name) or _type_text(field.annotation),
            "none" if name == "progress" else field.get_default(),
            field.description or "",
        )
        for name, field in fields.items()
    } | (_OWN if "out" in fields else {})
    signature, keyword = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
    parameters = [own for own in signature.parameters.values() if own.kind < keyword]
    lines = [inspect.cleandoc(function.__doc__ or ""), "", "Parameters", "----------"]
    if "observations" in signature.parameters:
        lines += ["observations : path, glob, URL or DataFrame, or a list of them"]
        lines += ["    A row per mouse or per value, with at least a genotype and a measurement."]
    for name, (kind, default, meaning) in keywords.items():
        kind = f"DataFrame | {kind}" if name in frames else kind
        default = () if default == [] else default
        parameters.append(inspect.Parameter(name, keyword, default=default, annotation=_Text(kind)))
        lines += [f"{name} : {kind}, default {default!r}", f"    {meaning}"]
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    function.__doc__ = "\n".join(lines)


def _type_text(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _type_text(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return " | ".join(map(_type_text, arguments))
    if origin is tuple:
        return "{0} | Sequence[{0}]".format(_type_text(arguments[0]))
    if origin is typing.Literal:
        return f"Literal[{', '.join(map(repr, arguments))}]"
    return _TYPE_NAMES.get(origin or annotation) or annotation.__name__
