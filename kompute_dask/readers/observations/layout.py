"""Build a table's `ReadPlan`: give each column its role, from its header and its cells."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from kompute_dask.config.reading import ReadSettings
from kompute_dask.errors import InputError
from kompute_dask.readers.observations import design, headers, times
from kompute_dask.readers.observations.evidence import MAX_CATEGORIES, Evidence
from kompute_dask.readers.observations.measurements import Judge, Untested, holds_dates
from kompute_dask.readers.observations.profile import TableProfile, column_key
from kompute_dask.readers.observations.roles import (
    find_covariates,
    is_impc,
    is_long,
    missing_column,
    named_columns,
    stated_columns,
)
from kompute_dask.readers.observations.schema import Kind
from kompute_dask.readers.tables import Table, cells, name_key

_MOUSE_GRAMS = (8, 70)


@dataclass
class ReadPlan:
    roles: dict[str, int]
    covariates: dict[int, Kind] = field(default_factory=dict)
    measurements: dict[int, Kind] | None = None  # of a wide table
    untested: dict[int, Untested] = field(default_factory=dict)  # likewise
    # Where ids are reused: the columns that tell mice apart, besides their line, sex and litter.
    id_scope: tuple[int, ...] | None = None
    is_about_lines: bool = False  # only viability or fertility
    is_report: bool = False  # and as the IMPC's report has them


def open_columns(table: Table, roles: dict[str, int], settings: ReadSettings) -> list[int]:
    """The columns whose cells must be profiled. An IMPC release has none, so it is read only once."""
    taken = {at for role, at in roles.items() if role not in ("batch", "time")}
    columns = [at for at, name in enumerate(table.columns) if name and at not in taken]
    if not is_long(roles):
        return [*columns, *named_columns(table, settings.measurements, "--measurements")]
    if is_impc(table):
        names = table.columns
        columns = [
            at for at in columns if headers.is_condition(names[at]) and not headers.is_impc_field(names[at])
        ]
    return [*columns, *find_covariates(table, settings), *([roles["batch"]] if "batch" in roles else [])]


def free_columns(table: Table, layout: ReadPlan, survey: TableProfile) -> Iterator[tuple[int, str, Evidence]]:
    """The profiled columns that have no role and are no covariate, with their headers and evidence."""
    taken = {*layout.roles.values(), *layout.covariates}
    for at, header in enumerate(table.columns):
        if at not in taken and (key := column_key(table, at)) in survey.evidence:
            yield at, header, survey.evidence[key]


def lay_out(table: Table, roles: dict[str, int], survey: TableProfile, settings: ReadSettings) -> ReadPlan:
    """Plan the roles and covariates. `choose_measurements` adds the measurements."""
    kinds = {
        at: _covariate_kind(survey.evidence[column_key(table, at)]) for at in find_covariates(table, settings)
    }
    layout = ReadPlan(dict(roles), kinds)
    roles, stated = layout.roles, stated_columns(settings)
    if "batch" in roles and holds_dates("batch", survey.evidence[column_key(table, roles["batch"])]):
        roles.setdefault("date_of_experiment", roles.pop("batch"))
    finders: dict[str, Callable[[Table, ReadPlan, TableProfile], int | None]] = {
        "weight": _find_weight,
        "date_of_experiment": _find_date,
        "time": _find_time,
        "batch": _find_batch,
        "cage": _find_cage,
        "age": _find_age,
        "date_of_birth": _find_birth,
    }
    for role, find in finders.items():
        is_settled = role in roles or role in stated or (role == "date_of_experiment" and "batch" in roles)
        is_settled |= role == "date_of_birth" and ("age" in roles or "age" in stated)
        if not is_settled and (at := find(table, layout, survey)) is not None:
            roles[role] = at
    if "time" in roles and "external_sample_id" not in roles:
        raise missing_column(table, "external_sample_id", " to tie a mouse's points together")
    return layout


def _covariate_kind(seen: Evidence) -> Kind:
    """Categorical if there are few values and not all are numbers. Words among many numbers are typos."""
    has_others = seen.n_words or seen.n_odd_numbers or seen.n_dates
    is_numeric = not has_others or (seen.kind == Kind.NUMERIC and len(seen.numbers) > MAX_CATEGORIES)
    return Kind.NUMERIC if is_numeric else Kind.CATEGORICAL


def possible_weights(table: Table, layout: ReadPlan, survey: TableProfile) -> list[int]:
    def is_of_a_mouse(at: int) -> bool:
        grams = survey.numbers(column_key(table, at))
        return bool((grams > 0).any() and _MOUSE_GRAMS[0] <= np.median(grams[grams > 0]) <= _MOUSE_GRAMS[1])

    return [
        at
        for at, header, seen in free_columns(table, layout, survey)
        if seen.n_numbers and seen.kind == Kind.NUMERIC and headers.may_be_body_weight(header)
        if headers.is_body_weight(header) or is_of_a_mouse(at)
    ]


def _find_weight(table: Table, layout: ReadPlan, survey: TableProfile) -> int | None:
    possible = possible_weights(table, layout, survey)
    best = [at for at in possible if headers.is_body_weight(table.columns[at])] or possible
    return best[0] if len(best) == 1 else None


def _find_date(table: Table, layout: ReadPlan, survey: TableProfile) -> int | None:
    found = [
        at
        for at, header, seen in free_columns(table, layout, survey)
        if holds_dates(header, seen) and not headers.is_another_date(header)
        if not headers.is_label(header) and not headers.is_notes(header)
    ]
    found = [at for at in found if headers.is_batch(table.columns[at])] or found
    if len(found) > 1:
        raise InputError(
            f"{table.name} has dates in {' and '.join(repr(table.columns[at]) for at in found)}. Say which "
            "is the day of the test with --column date=HEADER, or give --column date= if none is."
        )
    return found[0] if found else None


def _find_batch(table: Table, layout: ReadPlan, survey: TableProfile) -> int | None:
    if "date_of_experiment" in layout.roles and survey.has_dates:
        return None
    labelled = [(at, header) for at, header, seen in free_columns(table, layout, survey) if not seen.is_empty]
    found = [at for is_it in (headers.is_batch, headers.is_test_day) for at, name in labelled if is_it(name)]
    return found[0] if found else None


def _find_cage(table: Table, layout: ReadPlan, survey: TableProfile) -> int | None:
    free = free_columns(table, layout, survey)
    return next((at for at, header, seen in free if headers.is_cage(header) and not seen.is_empty), None)


def _find_age(table: Table, layout: ReadPlan, survey: TableProfile) -> int | None:
    if any(headers.is_age(table.columns[at]) for at in (*layout.covariates, *layout.roles.values())):
        return None
    if is_impc(table):
        return table.find("age_in_days", "age_in_weeks")
    free = free_columns(table, layout, survey)
    return next(
        (at for at, name, _ in free if headers.is_age(name) and _are_times(survey, column_key(table, at))),
        None,
    )


def _find_birth(table: Table, layout: ReadPlan, survey: TableProfile) -> int | None:
    if "date_of_experiment" not in layout.roles or any(
        headers.is_age(table.columns[at]) for at in layout.covariates
    ):
        return None
    free = free_columns(table, layout, survey)
    return next((at for at, name, seen in free if headers.is_birth(name) and holds_dates(name, seen)), None)


def _find_time(table: Table, layout: ReadPlan, survey: TableProfile) -> int | None:
    """A column named like a time, of which a mouse has several values for one parameter."""
    if "external_sample_id" not in layout.roles or "discrete_point" in layout.roles:
        return None
    free = list(free_columns(table, layout, survey))
    if not survey.n_rows:
        return next((at for at, name, seen in free if name_key(name) == "time" and seen.n_numbers), None)
    measured = design.joined(survey.mice, survey.series)
    ranked = []
    for at, header, seen in free:
        key = column_key(table, at)
        if not headers.mentions_time(header) or holds_dates(header, seen) or not _are_times(survey, key):
            continue
        values = survey.codes(key)
        if not design.varies_within_mice(values, survey.mice, survey.series):
            continue
        is_schedule = design.is_schedule(values, measured)
        if is_long(layout.roles) or is_schedule or _is_own_times(header, table, layout, survey):
            n_told_apart = len(design.distinct_rows(measured, values))
            ranked.append((-n_told_apart, not is_schedule, "age" in key, key, at))
    if any(headers.is_time(name := table.columns[at]) and not headers.is_age(name) for *_, at in ranked):
        ranked = [rank for rank in ranked if not headers.is_age(table.columns[rank[-1]])]
    return min(ranked)[-1] if ranked else None


def _is_own_times(header: str, table: Table, layout: ReadPlan, survey: TableProfile) -> bool:
    """Whether a wide table's `Time` is the time of a course, and not what was measured in each trial."""
    if not headers.is_time(header):
        return False
    others = [(name, seen) for _, name, seen in free_columns(table, layout, survey) if name != header]
    measured = design.joined(survey.mice, survey.series)
    has_values = "weight" in layout.roles or any(seen.n_numbers for _, seen in others)
    return has_values and not any(
        design.is_schedule(survey.codes(cells.fold(n)), measured) for n, _ in others
    )


def _are_times(survey: TableProfile, key: str) -> bool:
    seen = survey.evidence[key]
    if seen.n_numbers > seen.n_words + seen.n_odd_numbers:
        return True
    with suppress(cells.BadCell):
        return bool(np.isfinite(times.parse_times(survey.labels(key))).any())
    return False


def choose_measurements(table: Table, layout: ReadPlan, judge: Judge, settings: ReadSettings) -> None:
    """Fill in `measurements` and `untested` of a wide table."""
    survey = judge.survey
    stated = named_columns(table, settings.measurements, "--measurements")
    for at in set(stated) & set(layout.covariates):
        raise InputError(f"{table.columns[at]!r} is in both --measurements and --covariates. Choose one.")
    reasons = (
        {}
        if stated
        else {at: judge.why_untested(name) for at, name, _ in free_columns(table, layout, survey)}
    )
    layout.untested = {at: reason for at, reason in reasons.items() if reason}
    chosen = stated or [at for at in reasons if at not in layout.untested]
    layout.measurements = {at: survey.evidence[column_key(table, at)].kind for at in chosen}
    if "weight" in layout.roles and not stated:
        layout.measurements[layout.roles["weight"]] = Kind.NUMERIC
    _refuse_twins(table, layout.measurements)


def _refuse_twins(table: Table, kinds: dict[int, Kind]) -> None:
    first: dict[str, int] = {}
    for column in kinds:
        name = table.columns[column]
        if first.setdefault(cells.fold(name), column) != column:
            raise InputError(
                f"{table.name}: columns {first[cells.fold(name)] + 1} and {column + 1} are both named "
                f"{name!r}. Rename or remove one."
            )
