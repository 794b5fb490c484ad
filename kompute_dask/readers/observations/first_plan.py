"""Start a table's plan: find the columns that say who each mouse is, from headers and the first rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from kompute_dask.errors import InputError
from kompute_dask.readers.observations import breeding, design, words
from kompute_dask.readers.observations.evidence import Evidence
from kompute_dask.readers.observations.plan import (
    BY,
    COVARIATE,
    DATE,
    GROUP,
    ID,
    MEASUREMENT,
    ReadPlan,
    Use,
    is_impc,
)
from kompute_dask.readers.observations.schema import Kind
from kompute_dask.readers.observations.statements import missing_column
from kompute_dask.readers.observations.vocabulary import ROLE_NAMES, header_is
from kompute_dask.readers.tables import RowBlock, Table, cells
from kompute_dask.readers.tables.groups import Codes
from kompute_dask.storage.schemas.series import GENE_NAMES

_BY_HEADER, _ONLY_NUMBERS = "its header", "the one column of numbers"
ONLY_GROUPS = "no other column names groups"
_MOST_LABELS = 200  # in a column of sexes or genotypes
_NOT_ADJUSTED_FOR = ("sex", "genotype", GROUP, ID, DATE, "colony_id", "zygosity", "phenotyping_center")
_ALSO_STRATA = ("sex", "genotype", "colony_id", "phenotyping_center")
_REPORT_ROLES = {
    role: ROLE_NAMES["any"][role] for role in ("phenotyping_center", "colony_id", "zygosity", *GENE_NAMES)
} | {"strain_accession_id": ["background_strain_accession_id"], "strain_name": ["background_strain_name"]}


class FirstRows:
    """The first block of a table, which is read only if the headers leave something open."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._seen: dict[int, Evidence] = {}

    @cached_property
    def block(self) -> RowBlock | None:
        return next(self.table.batches(), None)

    def seen(self, column: int) -> Evidence:
        if column not in self._seen:
            self._seen[column] = Evidence()
            if self.block:
                self._seen[column].add(self.block, column)
        return self._seen[column]

    def is_numeric(self, column: int) -> bool:
        return self.seen(column).kind == Kind.NUMERIC and self.seen(column).n_numbers > 0

    def words(self, column: int) -> list[str]:
        """The labels of a column that has few, without those for a missing value."""
        if not self.block or not self.seen(column).n_words:
            return []
        found = self.block.labels(column).dictionary
        return [w for w in found.to_pylist() if not words.is_untyped(w)] if len(found) <= _MOST_LABELS else []

    def codes(self, column: int) -> Codes:
        return self.block.labels(column).indices.fill_null(-1).to_numpy() if self.block else np.empty(0, int)

    def free(self, plan: ReadPlan) -> list[int]:
        return [at for at, header in enumerate(self.table.columns) if header and at not in plan.taken]


def first_plan(table: Table, stated: ReadPlan, names_controls: bool) -> ReadPlan:
    """Add to what the user stated. `names_controls` is whether `--control-genotype` is given."""
    if breeding.is_report(table):
        plan = _named(table, ReadPlan(is_about_lines=True, is_report=True), _REPORT_ROLES)
        if "colony_id" not in plan.roles:
            raise InputError(f"{table.name} has no column 'Colony Id'. Download the report again.")
        return plan
    is_whole = None not in (table.find("sex"), table.find(GROUP), table.find("data_point", "category"))
    plan, rows = stated, FirstRows(table)
    if (stated.covariates or not is_whole) and breeding.is_about_lines(table):
        plan = replace(stated.without(COVARIATE, BY), is_about_lines=True)
    if "batch" in plan.roles and DATE not in plan.roles:
        plan = replace(plan, unfilled=plan.unfilled | {DATE})
    plan = _named(table, _with_values(rows, plan), ROLE_NAMES["any"])
    if not plan.is_long or not is_impc(table):
        plan = _named(table, plan, {ID: ["id"]})
    if is_impc(table) and not stated.of("litter") and table.find("litter") is None:
        # The IMPC's litter_id is what each centre makes of it, such as a whole cohort's date of birth.
        plan = plan.without("litter")
    if is_impc(table) and (plan.is_long or plan.has_groups):
        plan = plan if plan.has_groups else _named(table, plan, {GROUP: ["group"]})
    else:
        for rule in (_genotype, _cre, _sex, _conditions):
            plan = plan.adding(rule(rows, plan))
        plan = _with_assays(rows, plan)
    if names_controls and GROUP in plan.roles:
        groups = [use._replace(role="genotype") for use in plan.of(GROUP) if "genotype" not in plan.roles]
        plan = plan.without(GROUP).adding(groups)
    return plan


def _named(table: Table, plan: ReadPlan, names: dict[str, list[str]]) -> ReadPlan:
    """Give each open role the free column that has one of its names."""
    for role in filter(plan.is_open, names):
        if (at := table.find(role, *names[role])) is None:
            continue
        if at in plan.covariates and role in _NOT_ADJUSTED_FOR:
            raise InputError(
                f"{table.name}: --covariates names {table.columns[at]!r}, which is the column for {role} "
                "and is taken into account as that. Leave it out of --covariates."
            )
        # To name a column in --measurements does not keep it from being the weight as well.
        may_share = (
            {BY} if role in _ALSO_STRATA else plan.unfilled & {MEASUREMENT} if role == "weight" else set()
        )
        if all(use.role in {"cohort", *may_share} for use in plan.uses if use.column == at):
            plan = plan.adding([Use(at, role, _BY_HEADER)])
    return plan


def _with_values(rows: FirstRows, plan: ReadPlan) -> ReadPlan:
    """The plan of a table with a row per value, if it is one."""
    table, long = rows.table, _named(rows.table, plan, ROLE_NAMES["long"])
    is_stated_wide = plan.of(MEASUREMENT) or plan.unfilled & {"parameter_name", "parameter_stable_id"}
    if long.is_long and (plan.is_about_lines or plan.is_long or "data_point" in long.roles):
        return long
    if is_stated_wide and not (
        "category" in long.roles and long.is_long and MEASUREMENT not in plan.unfilled
    ):
        return plan
    if not long.is_long and table.find("data_point") is not None:
        raise missing_column(table, "parameter_stable_id", " (or 'parameter_name')")
    if long.is_long and "category" in long.roles and not rows.seen(long.roles["category"]).is_empty:
        return long
    if table.find("parameter_stable_id", "parameter_name") is not None:
        named = _named(table, long, ROLE_NAMES["any"])
        if not _is_pivoted(rows, named) and (is_impc(table) or len(_values(rows, named)) != 1):
            raise missing_column(table, "data_point", " (or 'category') for the values")
    return plan


def _values(rows: FirstRows, plan: ReadPlan) -> list[int]:
    """The free columns of numbers that may be measurements."""
    others = ["age", "body_weight", "time", *["impc_field"] * is_impc(rows.table)]
    return [
        at
        for at in rows.free(plan)
        if not header_is(header := rows.table.columns[at], *others) and rows.is_numeric(at)
        if not (rows.seen(at).is_whole and header_is(header, "id", "condition", "cage", "birth", "replicate"))
    ]


def _is_pivoted(rows: FirstRows, plan: ReadPlan) -> bool:
    """Whether a download was pivoted to a row per mouse, but kept its column of parameters."""
    values = _values(rows, plan)
    parameters = rows.codes(plan.roles.get("parameter_stable_id", plan.roles.get("parameter_name", 0)))
    if len(np.unique(parameters)) == 1 or ID not in plan.roles:
        return len(values) > (len(np.unique(parameters)) > 1)
    who = (plan.roles[role] for role in (ID, "phenotyping_center") if role in plan.roles)
    mice = design.joined(*map(rows.codes, who))
    return len(values) > 1 and not any(
        design.varies_within_mice(rows.codes(at), mice, 0 * mice) for at in values
    )


def _with_assays(rows: FirstRows, plan: ReadPlan) -> ReadPlan:
    """Read `Assay`, or a `Gene` that a mouse has several of, beside one column of numbers as a long table."""

    def varies(column: int) -> bool:
        who = [rows.codes(plan.roles[role]) for role in (ID, "sex", "genotype") if role in plan.roles]
        return ID in plan.roles and design.varies_within_mice(
            rows.codes(column), design.joined(*who), 0 * who[0]
        )

    gene = plan.roles.get("gene_symbol")
    if gene is not None and not plan.is_stated("gene_symbol") and varies(gene):
        plan = plan.without("gene_symbol")
    if plan.is_long and not plan.roles.keys() & {"data_point", "category"}:
        if len(values := _values(rows, plan)) != 1:
            raise missing_column(rows.table, "data_point", " (or 'category') for the values")
        return plan.adding([Use(values[0], "data_point", _ONLY_NUMBERS)])
    if plan.is_long or plan.of(MEASUREMENT) or not plan.is_open("parameter_name"):
        return plan
    assays = [
        at
        for at in rows.free(plan)
        if header_is(header := rows.table.columns[at], "parameter", "like_parameter")
        if rows.seen(at).n_words
        and not rows.is_numeric(at)
        and (header_is(header, "parameter") or varies(at))
    ]
    values = (
        [plan.roles["data_point"]] if "data_point" in plan.roles else _values(rows, plan) if assays else []
    )
    if not assays or len(values) != 1:
        return plan
    rule = "names what the one column of numbers holds"
    return plan.adding([Use(assays[0], "parameter_name", rule), Use(values[0], "data_point", _ONLY_NUMBERS)])


def holds_genotypes(found: Iterable[str]) -> bool:
    """Whether one of the labels says wild type, or all can only be genotypes."""
    plain = [words.split_condition(words.without_sex(label))[0] for label in found]
    sure = list(filter(words.is_genotype, plain))
    return any(map(words.is_wild, sure)) or len(sure) == len(plain) > 0


def _genotype(rows: FirstRows, plan: ReadPlan) -> Iterator[Use]:
    if plan.has_groups or "genotype" in plan.unfilled or not rows.block:
        return
    table, strata = rows.table, [use.column for use in plan.of(BY)]
    group = table.find("group")
    group = group if group not in plan.taken or group in strata else None
    named = [plan.roles[role] for role in ("zygosity", "colony_id") if role in plan.roles]
    named = [at for at in named if any(map(words.is_wild, rows.words(at)))]
    found = [
        at
        for at in (*rows.free(plan), *strata)
        if not header_is(table.columns[at], "parent", "notes", "cre") and holds_genotypes(rows.words(at))
    ]
    found = (
        sorted(found, key=lambda at: (at != group, all(words.read_sex(w) >= 0 for w in rows.words(at))))
        + named
    )
    if group is not None and group not in found:
        # `Group` is a treatment if it cuts across the genotypes of another column.
        is_wild = {at: cells.matches(rows.block.labels(at), words.is_wild) for at in found}
        found = [at for at in found if not design.determines(rows.codes(group), is_wild[at].astype(int))]
    if found:
        yield Use(found[0], "genotype", "its cells are genotypes")
    elif group is not None:
        are_groups = plan.is_long and all(words.GROUPS.meaning(label) >= 0 for label in rows.words(group))
        yield Use(group, GROUP if are_groups else "genotype", ONLY_GROUPS)
    elif "zygosity" in plan.roles and not plan.is_long:
        yield Use(plan.roles["zygosity"], "genotype", _BY_HEADER)


def _cre(rows: FirstRows, plan: ReadPlan) -> Iterator[Use]:
    genotype = plan.roles.get("genotype")
    if GROUP in plan.roles or plan.is_stated("genotype"):
        return
    for at in rows.free(plan):
        if header_is(rows.table.columns[at], "cre") and rows.block and 0 < rows.seen(at).n_distinct <= 3:
            found = [] if genotype is None else rows.words(genotype)
            if genotype is None or (
                any(map(words.is_floxed, found)) and "cre" not in "".join(found).casefold()
            ):
                yield Use(at, "genotype", "says which mice have Cre")
            return


def _sex(rows: FirstRows, plan: ReadPlan) -> Iterator[Use]:
    if not plan.is_open("sex"):
        return
    for at in (*(use.column for use in plan.of("genotype")), *rows.free(plan)):
        found, header = rows.words(at), rows.table.columns[at]
        sexes = set(map(words.read_sex, found))
        is_source = header in ("Sheet", "File")
        if not sexes or min(sexes) < 0 or (len(sexes) < 2 and not is_source and at in rows.free(plan)):
            continue
        rests = [words.without_sex(label) for label in found]
        if is_source or at not in rows.free(plan) or not any(rests) or holds_genotypes(rests):
            yield Use(at, "sex", "its cells name the sex")
            return


def _conditions(rows: FirstRows, plan: ReadPlan) -> Iterator[Use]:
    """Labels such as `WT chow` and `KO HFD` hold a stratum beside the genotype."""
    for use in plan.of("genotype")[:1] if not plan.is_stated("genotype") else ():
        found = [words.without_sex(label) for label in rows.words(use.column)]
        leads = all(label.startswith(words.split_condition(label)[0]) for label in found)
        if (
            found
            and leads
            and words.are_crossed(found)
            and all(by.column != use.column for by in plan.of(BY))
        ):
            yield Use(use.column, BY, "its cells name a condition after the genotype")
