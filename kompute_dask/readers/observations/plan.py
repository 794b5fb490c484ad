"""Define the `ReadPlan`, which gives each column of a table its role, and write plans as TOML."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from kompute_dask.readers.observations.schema import Kind
from kompute_dask.readers.tables import Table, cells

# Any number of columns may have these roles. Each other role has one column, or for a genotype several.
MEASUREMENT, CURVE, COVARIATE, BY, IGNORE = "measurement", "curve", "covariate", "by", "ignore"
SHARED_ROLES = (MEASUREMENT, CURVE, COVARIATE, BY, IGNORE)
ID, GROUP, DATE = "external_sample_id", "biological_sample_group", "date_of_experiment"
STATED = "stated"  # the rule of all that the user said


class Use(NamedTuple):
    """One role of one column, and the rule that gave it."""

    column: int
    role: str
    rule: str
    kind: Kind = Kind.NUMERIC  # of a measurement or a covariate
    point: tuple[str, float] | None = None  # the name of a curve, and this column's time in it


@dataclass(frozen=True)
class ReadPlan:
    uses: tuple[Use, ...] = ()
    unfilled: frozenset[str] = frozenset()  # roles that the user wants no column to have
    # Where ids are reused: the columns that tell mice apart, besides their line, sex and litter.
    id_scope: tuple[int, ...] | None = None
    units: tuple[tuple[int, str], ...] = ()  # the columns in which every number has the same unit after it
    is_about_lines: bool = False  # only viability or fertility
    is_report: bool = False  # and as the IMPC's report has them

    def adding(self, uses: Iterable[Use]) -> "ReadPlan":
        return replace(self, uses=(*self.uses, *uses))

    def without(self, *roles: str) -> "ReadPlan":
        return replace(self, uses=tuple(use for use in self.uses if use.role not in roles))

    def of(self, *roles: str) -> list[Use]:
        return [use for use in self.uses if use.role in roles]

    def is_open(self, role: str) -> bool:
        return role not in self.roles and role not in self.unfilled

    def is_stated(self, role: str) -> bool:
        return role in self.unfilled or any(use.rule == STATED for use in self.of(role))

    @cached_property
    def roles(self) -> dict[str, int]:
        """The first column of each role, the shared roles aside."""
        return {use.role: use.column for use in reversed(self.uses) if use.role not in SHARED_ROLES}

    @cached_property
    def taken(self) -> frozenset[int]:
        """The columns that no rule may give a further role. A cohort's may also be the date's."""
        return frozenset(use.column for use in self.uses if use.role != "cohort")

    @property
    def is_long(self) -> bool:
        return bool(self.roles.keys() & {"parameter_stable_id", "parameter_name"})

    @property
    def has_groups(self) -> bool:
        return bool(self.roles.keys() & {GROUP, "genotype"})

    @cached_property
    def measurements(self) -> dict[int, Kind] | None:
        """The tested columns of a table with a row per mouse; None for any other table."""
        is_wide = not (self.is_long or self.is_about_lines)
        return {use.column: use.kind for use in self.of(MEASUREMENT, CURVE)} if is_wide else None

    @cached_property
    def covariates(self) -> dict[int, Kind]:
        return {use.column: use.kind for use in self.of(COVARIATE)}


def is_impc(table: Table) -> bool:
    """Whether the table comes from the IMPC, and not from a lab's own study."""
    return table.find("parameter_stable_id") is not None


def column_key(table: Table, column: int) -> str:
    return cells.fold(table.columns[column])


def as_toml(plans: Iterable[tuple[Table, ReadPlan]]) -> str:
    """The plans of all inputs, as `--read-plan` takes them. Columns of one name have one entry."""
    entries: dict[str, tuple[str, dict[str, str]]] = {}
    unfilled: set[str] = set()
    for table, plan in plans:
        unfilled |= plan.unfilled
        # The order of covariates and strata is that of the plan.
        for use in sorted(plan.uses, key=lambda use: (use.role not in (COVARIATE, BY)) * (1 + use.column)):
            header = table.columns[use.column]
            if header and not plan.is_report:
                entries.setdefault(cells.fold(header), (header, {}))[1].setdefault(use.role, use.rule)
    lines = ["# How each column is read. Change a role, and give the file to --read-plan."]
    lines += [f"unfilled = {_quoted(sorted(unfilled))}"] * bool(unfilled) + ["[columns]"]
    for header, rules in entries.values():
        rules = {role: rule for role, rule in rules.items() if role != IGNORE} or rules
        role, rule = list(rules) if len(rules) > 1 else next(iter(rules)), next(iter(rules.values()))
        lines.append(f"{_quoted(header)} = {{ role = {_quoted(role)}, rule = {_quoted(rule)} }}")
    return "\n".join(lines)


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
