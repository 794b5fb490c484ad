"""Merge and check the settings that a job file, command-line options or keywords give."""

import csv
import difflib
import os
import tomllib
import types
import typing
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from kompute_dask.config.base import Settings
from kompute_dask.errors import InputError

Group = TypeVar("Group", bound=Settings)


def option_name(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def plain_type(annotation: Any) -> Any:
    """An annotation without its `| None` and its constraints."""
    if typing.get_origin(annotation) in (typing.Union, types.UnionType, typing.Annotated):
        return plain_type(next(kind for kind in typing.get_args(annotation) if kind is not type(None)))
    return annotation


def takes_several(annotation: Any) -> bool:
    return typing.get_origin(plain_type(annotation)) is tuple


def _split(text: str) -> list[str]:
    """At the commas that are not within double quotes."""
    return next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])


def rejoined(pieces: Sequence[str], known: Iterable[str]) -> list[str]:
    """A setting's values, with those put together again that are one known name with a comma in it."""
    whole = {
        tuple(part.strip().casefold() for part in name.split(",")): name for name in known if "," in name
    }
    folded, longest = [piece.casefold() for piece in pieces], max(map(len, whole), default=1)
    values, start = [], 0
    while start < len(pieces):
        runs = (tuple(folded[start : start + length]) for length in range(longest, 1, -1))
        run = next((run for run in runs if run in whole), None)
        values.append(whole[run] if run else pieces[start])
        start += len(run) if run else 1
    return values


@dataclass(frozen=True)
class Job:
    """`options` override `file_values`, which were read from `file`."""

    inputs: Sequence[Any] = ()  # paths, URLs and DataFrames
    options: Mapping[str, Any] = field(default_factory=dict)
    file: str | None = None
    file_values: Mapping[str, Any] = field(default_factory=dict)
    frames: Mapping[str, Any] = field(default_factory=dict)  # settings given as DataFrames

    def settings(self, group: type[Group]) -> Group:
        """The group's settings, checked; those that were not given keep their defaults."""
        given = {**self.file_values, **self.options}
        values = {
            name: self._shape(name, given[name], spec.annotation)
            for name, spec in group.model_fields.items()
            if name in given
        }
        try:
            return group(**values)
        except ValidationError as error:
            raise InputError(self._explain(error.errors()[0])) from None

    def _shape(self, name: str, value: Any, annotation: Any) -> Any:
        """The value as pydantic should see it: "a,b" is several values, where the setting takes several."""
        if isinstance(value, bool) and plain_type(annotation) is not bool:
            raise InputError(f"{self._place(name)} cannot be {value}: it is not a switch.")
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if not takes_several(annotation) or value is None:
            return value
        if name == "column" and isinstance(value, Mapping):
            return [f"{role}={'' if header is None else header}" for role, header in value.items()]
        items = list(value) if isinstance(value, list | tuple | set | frozenset) else [value]
        typed = isinstance(value, str) or (name in self.options and isinstance(value, tuple))
        if typed and all(isinstance(item, str) for item in items):
            pieces = (piece.strip() for item in items for piece in _split(item))
            return [piece for piece in pieces if piece]
        return items

    def _place(self, name: str) -> str:
        return f"{self.file}: {name}" if name in self.file_values.keys() - self.options else option_name(name)

    def _explain(self, problem: Mapping[str, Any]) -> str:
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
        if not problem["loc"]:
            return f"{reason}."
        name = str(problem["loc"][0])
        if problem["type"] == "missing":
            return f"{option_name(name)} is needed: give the option, or `{name}` in a job file."
        return f"{self._place(name)} cannot be {problem['input']!r}: {reason}."


def refuse_unknown(names: Collection[str], known: Collection[str], place: str) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, n=1)
            fix = f"Did you mean `{close[0]}`?" if close else "The settings are the options in --help."
            raise InputError(f"{place}: `{name}` is not a setting. {fix}")


def read_job_file(path: str, known: Collection[str]) -> tuple[list[str], dict[str, Any]]:
    """The inputs and settings in a job file. `known` holds the settings of every command."""
    try:
        content = tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the job file {path}: {error.strerror}. Check --config.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f'{path} is not TOML: {error}. Write one `key = "value"` a line.') from None
    values = {key.replace("-", "_"): value for key, value in content.items()}
    for key, value in values.items():
        if isinstance(value, dict):
            raise InputError(
                f"{path}: [{key}] is not a setting. Write the keys at the top level, in no section."
            )
    refuse_unknown(values, [*known, "inputs"], path)
    inputs = values.pop("inputs", [])
    inputs = inputs if isinstance(inputs, list) else [inputs]
    if not all(isinstance(source, str) for source in inputs):
        raise InputError(f"{path}: inputs must be a path or URL in quotes, or a list of them.")
    return inputs, values
