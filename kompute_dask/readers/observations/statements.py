"""Collect what the user states about columns, in options and in a `--read-plan` file."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from kompute_dask.config.job import rejoined
from kompute_dask.config.reading import ReadSettings
from kompute_dask.errors import InputError
from kompute_dask.readers.observations.plan import (
    BY,
    COVARIATE,
    GROUP,
    ID,
    MEASUREMENT,
    SHARED_ROLES,
    STATED,
    ReadPlan,
    Use,
)
from kompute_dask.readers.observations.vocabulary import ROLE_NAMES
from kompute_dask.readers.tables import Table, find_files, name_key

_ROLES = [*dict.fromkeys(role for roles in ROLE_NAMES.values() for role in roles), *SHARED_ROLES]
_ROLE_OF = {
    name_key(name): role
    for roles in ROLE_NAMES.values()
    for role, names in roles.items()
    for name in (role, *names)
} | {"group": GROUP, "id": ID, **{role: role for role in SHARED_ROLES}}
_LISTED = 30


class Statement(NamedTuple):
    role: str
    headers: tuple[str, ...]  # none leaves the role unfilled
    option: str

    def names(self, table: Table) -> list[str]:
        """The headers, with a name that holds a comma put together, and `A+B` taken apart."""
        whole = rejoined(self.headers, table.columns)
        if self.role not in ("genotype", *SHARED_ROLES) or self.option != "--column":
            return whole
        return [
            part.strip()
            for name in whole
            for part in (name.split("+") if table.find(name) is None else [name])
        ]

    def columns(self, table: Table) -> list[int]:
        return [at for name in self.names(table) if (at := table.find(name)) is not None]


@dataclass(frozen=True)
class Statements:
    given: tuple[Statement, ...]

    @classmethod
    def of(cls, settings: ReadSettings) -> "Statements":
        options: dict[object, Statement] = {}
        for pair in settings.column:
            name, _, header = pair.partition("=")
            role = _role(name, f"--column {pair}")
            headers = (header.strip(),) if header.strip() else ()
            options[pair if role in SHARED_ROLES else role] = Statement(role, headers, "--column")
        for role, option in ((MEASUREMENT, "measurements"), (COVARIATE, "covariates"), (BY, "by")):
            if headers := getattr(settings, option):
                options[option] = Statement(role, headers, f"--{option}")
        named = {name_key(header) for given in options.values() for header in given.headers}
        planned = [
            given
            for given in (_from_file(settings.read_plan) if settings.read_plan else ())
            if given.role not in options and named.isdisjoint(map(name_key, given.headers))
            if not (given.role == MEASUREMENT and settings.measurements)
        ]
        return cls((*planned, *options.values()))

    @property
    def headers(self) -> set[str]:
        return {header for given in self.given for header in given.headers}

    def plan(self, table: Table) -> ReadPlan:
        """The start of a table's plan. A header that the table lacks may be in another input."""
        uses = (Use(at, given.role, STATED) for given in self.given for at in given.columns(table))
        # After --measurements, no rule may add another.
        unfilled = frozenset(g.role for g in self.given if not g.headers or g.option == "--measurements")
        plan = ReadPlan(tuple(dict.fromkeys(uses)), unfilled)
        for role in plan.roles.keys() - {"genotype"}:
            if len(headers := [repr(table.columns[use.column]) for use in plan.of(role)]) > 1:
                raise InputError(f"--read-plan gives the role {role} to {' and '.join(headers)}. Choose one.")
        return plan

    def require_columns(self, tables: Sequence[Table]) -> None:
        """Refuse a header that no input has."""
        tables = list({tuple(table.columns): table for table in tables}.values())
        for given in self.given:
            fullest = max(tables, key=lambda table: len(given.columns(table)))
            for name in given.names(fullest):
                if all(table.find(name) is None for table in tables):
                    raise unknown_header(fullest, name, given.option)


def unknown_header(table: Table, header: str, option: str) -> InputError:
    near = get_close_matches(header, table.columns, 3)
    hint = f"Did you mean {' or '.join(map(repr, near))}?" if near else f"It has {_listed(table)}."
    return InputError(f"{table.name} has no column {header!r}, which {option} names. {hint}")


def missing_column(table: Table, role: str, purpose: str = "") -> InputError:
    return InputError(
        f"{table.name} has no column {role!r}{purpose}. Add it, or say which column it is with "
        f"--column {role}=HEADER. The columns are {_listed(table)}."
    )


def _role(name: object, place: str) -> str:
    if not isinstance(name, str) or name_key(name) not in _ROLE_OF:
        raise InputError(f"{place}: there is no role {name!r}. The roles are {', '.join(_ROLES)}.")
    return _ROLE_OF[name_key(name)]


def _from_file(location: str) -> Iterator[Statement]:
    file = find_files([location])[0]
    try:
        with file.open() as stream:
            content = tomllib.loads(stream.read().decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{file.name} is not TOML: {error}. Start from what --dry-run prints.") from None
    if not isinstance(content.get("columns"), dict):
        raise InputError(f"{file.name} has no section [columns]. Start from what --dry-run prints.")
    holders: dict[str, str] = {}
    for header, entry in content["columns"].items():
        names = entry.get("role") if isinstance(entry, dict) else entry
        for name in names if isinstance(names, list) else [names]:
            yield Statement(role := _role(name, f"{file.name}, {header!r}"), (header,), "--read-plan")
            holders.setdefault(role, header)
    unfilled = content.get("unfilled", [])
    for name in unfilled if isinstance(unfilled, list) else [unfilled]:
        if (role := _role(name, f"{file.name}, unfilled")) not in holders:
            yield Statement(role, (), "--read-plan")


def _listed(table: Table) -> str:
    names = [repr(name[:40]) for name in table.columns if name]
    return ", ".join(names[:_LISTED]) + (f" and {len(names) - _LISTED} more" if len(names) > _LISTED else "")
