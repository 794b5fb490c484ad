"""Finish a table's `ReadPlan` from the profile of all cells: rule by rule, and only where it is certain."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from kompute_dask.errors import InputError
from kompute_dask.readers.observations import categories, design, times
from kompute_dask.readers.observations.column_rules import ColumnRules, Untested, holds_dates
from kompute_dask.readers.observations.curves import find_curves, read_point
from kompute_dask.readers.observations.evidence import MAX_CATEGORIES, Evidence
from kompute_dask.readers.observations.first_plan import FirstRows
from kompute_dask.readers.observations.plan import (
    BY,
    COVARIATE,
    CURVE,
    DATE,
    ID,
    IGNORE,
    MEASUREMENT,
    STATED,
    ReadPlan,
    Use,
    column_key,
    is_impc,
)
from kompute_dask.readers.observations.profile import TableProfile
from kompute_dask.readers.observations.schema import Kind
from kompute_dask.readers.observations.statements import missing_column
from kompute_dask.readers.observations.vocabulary import header_is, is_body_weight
from kompute_dask.readers.tables import Table, cells, name_key
from kompute_dask.readers.tables.groups import Codes
from kompute_dask.readers.tables.held import borrowed_columns

LEAST_STRAIN_CONTROLS = 6
_AGREE = "its header and cells"
_WITH_UNIT = re.compile(r"[-−]?[\d.,]*\d ?([^\d\s]+)")


class Planner:
    """Holds a table's plan while the rules add to it."""

    def __init__(self, table: Table, plan: ReadPlan, survey: TableProfile, subject: str) -> None:
        """`subject` names a curve whose headers hold only times."""
        self.table, self.plan, self.survey, self._subject = table, plan, survey, subject
        self.first_rows = FirstRows(table)
        self.test_dates: list[int] = []  # the columns that may hold them, if no header says which

    def plan_design(self) -> None:
        """Fill the roles that depend on the cells."""
        batch = self.plan.roles.get("batch")
        if batch is not None and DATE not in self.plan.roles and holds_dates("batch", self.seen(batch)):
            self.plan = self.plan.without("batch").adding([Use(batch, DATE, STATED)])
        self._type_stated_columns()
        self.test_dates = self._dates() if self.plan.is_open(DATE) else []
        for role, find in {
            DATE: lambda: self.test_dates if len(self.test_dates) == 1 else [],
            "time": self._times,
            "batch": self._batches,
            "cage": lambda: [at for at, name, seen in self.free("cage") if not seen.is_empty],
            "age": self._ages,
            "date_of_birth": self._births,
        }.items():
            if self.plan.is_open(role) and (found := find()):
                self.plan = self.plan.adding([Use(found[0], role, _AGREE)])
        if "time" in self.plan.roles and ID not in self.plan.roles:
            raise missing_column(self.table, ID, " to tie a mouse's points together")
        self.plan = self.plan.adding(self._strata())
        if self._weighs_organs():
            self.plan = replace(self.plan.without("weight"), unfilled=self.plan.unfilled | {"weight"})
        for rule in (self._strains, self._weight, self._curves):
            self.plan = self.plan.adding(rule())

    def plan_columns(self, everywhere: Collection[str]) -> None:
        """Make each other column a measurement or a covariate, or give the reason to ignore it.

        Only the columns whose keys are `everywhere`, in all inputs, can be covariates.
        """
        table, plan = self.table, self.plan
        places = [column_key(table, use.column) for use in plan.of(DATE, "batch", "cage")]
        rules, borrowed = ColumnRules(self.survey, places, self.moments()), borrowed_columns(table)
        is_chosen = MEASUREMENT in plan.unfilled
        otherwise = "not the column of values" if plan.is_long else "not chosen" if is_chosen else None
        uses = []
        for at, header, seen in self.free():
            reason: str | None = rules.why_untested(header)
            if is_impc(table) and header_is(header, "impc_field"):
                reason = Untested.LABEL
            elif not reason and seen.n_words and plan.is_long and not categories.are_findings(seen.words):
                reason = Untested.CONDITION
            is_condition = reason == Untested.CONDITION and cells.fold(header) in everywhere
            reason = reason or ("from another table" if at in borrowed else otherwise)
            if is_condition and self._needs_adjusting(at):
                rule = "a condition that differs between the groups"
                uses.append(Use(at, COVARIATE, rule, self._covariate_kind(at)))
            elif reason:
                uses.append(Use(at, IGNORE, str(reason)))
            else:
                rule = "numbers" if seen.kind == Kind.NUMERIC else "categories"
                uses.append(Use(at, MEASUREMENT, rule, seen.kind))
        weight = plan.roles.get("weight")
        if (
            weight is not None
            and weight not in borrowed
            and not is_chosen
            and plan.measurements is not None
            and weight not in plan.measurements
        ):
            uses.append(Use(weight, MEASUREMENT, "numbers"))
        plan = plan.adding(uses)
        numeric = dict.fromkeys(use.column for use in plan.of(MEASUREMENT, CURVE, COVARIATE, "weight"))
        self.plan = replace(plan, units=tuple((at, unit) for at in numeric if (unit := self._unit(at))))
        self._refuse_twins()

    def seen(self, column: int) -> Evidence:
        return self.survey.evidence.get(column_key(self.table, column), Evidence())

    def codes(self, column: int) -> Codes:
        return self.survey.codes(column_key(self.table, column))

    def free(self, *kinds: str) -> list[tuple[int, str, Evidence]]:
        """The profiled columns without a role, or those of them with such a header."""
        return [
            (at, header, self.survey.evidence[key])
            for at, header in enumerate(self.table.columns)
            if at not in self.plan.taken and (key := cells.fold(header)) in self.survey.evidence
            if not kinds or header_is(header, *kinds)
        ]

    def moments(self, *, across_tables: bool = False) -> Codes:
        """A code for each mouse, parameter, stratum and time."""
        series = self.survey.shared_series if across_tables else self.survey.series
        return design.joined(
            self.survey.mice, series, *(self.codes(use.column) for use in self.plan.of("time", BY))
        )

    def is_confounded(self, column: int) -> bool:
        survey, is_ordered = self.survey, self.seen(column).kind == Kind.NUMERIC
        return bool(survey.n_rows) and design.differs_sharply(
            self.codes(column), is_ordered, survey.mice, survey.lines
        )

    def is_nested(self, column: int) -> bool:
        """Whether no value of the column is shared by a control and a mutant."""
        return design.determines(self.codes(column), np.minimum(self.survey.lines, 1))

    def weights(self) -> list[int]:
        """The columns of numbers whose header is a true synonym of body weight."""
        is_listed = MEASUREMENT in self.plan.unfilled  # by --measurements, which says nothing of the weight
        own = [use.column for use in self.plan.of(MEASUREMENT, CURVE) if is_listed or use.rule != STATED]
        own += [at for at, *_ in self.free()]
        found = (at for at in sorted(own) if is_body_weight(self.table.columns[at]))
        return [at for at in found if self.seen(at).n_numbers and self.seen(at).kind == Kind.NUMERIC]

    def _type_stated_columns(self) -> None:
        def typed(use: Use) -> Use:
            header = self.table.columns[use.column]
            if use.role == CURVE:
                if not (point := read_point(header)):
                    raise InputError(
                        f"{self.table.name}: {header!r} holds no time. Put the time in the header."
                    )
                return use._replace(point=(point[0] or self._subject, point[2]))
            if use.role == COVARIATE:
                if use.column in (self.plan.measurements or ()):
                    raise InputError(f"{header!r} is in both --measurements and --covariates. Choose one.")
                # As a covariate, cages of one genotype would leave nothing to test.
                if header_is(header, "cage") and self.plan.is_open("cage") and self.is_nested(use.column):
                    return use._replace(role="cage")
                return use._replace(kind=self._covariate_kind(use.column))
            return use._replace(kind=self.seen(use.column).kind) if use.role == MEASUREMENT else use

        uses = list(map(typed, self.plan.uses))
        self.plan = self.plan.without(*(use.role for use in self.plan.uses)).adding(uses)

    def _covariate_kind(self, column: int) -> Kind:
        """Categorical if there are few values and not all are numbers. Words among many numbers are typos."""
        seen = self.seen(column)
        has_others = seen.n_words or seen.n_odd_numbers or seen.n_dates
        is_numeric = not has_others or (seen.kind == Kind.NUMERIC and len(seen.numbers) > MAX_CATEGORIES)
        return Kind.NUMERIC if is_numeric else Kind.CATEGORICAL

    def _needs_adjusting(self, column: int) -> bool:
        is_free = not is_impc(self.table) and not header_is(self.table.columns[column], "age", "batch")
        return (
            is_free
            and self.is_confounded(column)
            and not self.is_nested(column)
            and not is_export(self.table)
        )

    def _dates(self) -> list[int]:
        found = [
            at
            for at, header, seen in self.free()
            if holds_dates(header, seen) and not header_is(header, "another_date", "id", "notes", "cage")
            if not header_is(header, "label") or header_is(header, "mentions_date")
        ]
        return [at for at in found if header_is(self.table.columns[at], "batch")] or found

    def _batches(self) -> list[int]:
        if DATE in self.plan.roles and self.survey.has_dates:
            return []
        return [at for kind in ("batch", "test_day") for at, _, seen in self.free(kind) if not seen.is_empty]

    def _has_age(self) -> bool:
        return any(header_is(self.table.columns[at], "age") for at in self.plan.taken)

    def _ages(self) -> list[int]:
        if self._has_age():
            return []
        if is_impc(self.table):
            return [at for at in [self.table.find("age_in_days", "age_in_weeks")] if at is not None]
        return [at for at, *_ in self.free("age") if self._are_times(at)]

    def _births(self) -> list[int]:
        if DATE not in self.plan.roles or not self.plan.is_open("age") or self._has_age():
            return []
        return [at for at, header, seen in self.free("birth") if holds_dates(header, seen)]

    def _times(self) -> list[int]:
        """The columns named like a time of which a mouse has several values for one parameter, best first."""
        if ID not in self.plan.roles or "discrete_point" in self.plan.roles:
            return []
        survey, free = self.survey, self.free("mentions_time")
        if not survey.n_rows:
            return [at for at, name, seen in free if name_key(name) == "time" and seen.n_numbers]
        measured, ranked = self.moments(), []
        for at, header, seen in free:
            if holds_dates(header, seen) or not self._are_times(at):
                continue
            values = self.codes(at)
            if not design.varies_within_mice(values, survey.mice, survey.series):
                continue
            is_schedule = design.is_schedule(values, measured)
            if self.plan.is_long or is_schedule or self._is_own_times(at, measured):
                n_told_apart = len(design.distinct_rows(measured, values))
                ranked.append((header_is(header, "age"), -n_told_apart, not is_schedule, header, at))
        return [rank[-1] for rank in sorted(ranked)]

    def _is_own_times(self, column: int, measured: Codes) -> bool:
        """Whether a wide table's `Time` is the time of a course, and not what was measured in each trial."""
        if not header_is(self.table.columns[column], "time"):
            return False
        others = [(at, seen) for at, _, seen in self.free() if at != column]
        has_values = "weight" in self.plan.roles or any(seen.n_numbers for _, seen in others)
        return has_values and not any(design.is_schedule(self.codes(at), measured) for at, _ in others)

    def _are_times(self, column: int) -> bool:
        seen = self.seen(column)
        if seen.n_numbers > seen.n_words + seen.n_odd_numbers:
            return True
        with suppress(cells.BadCell):
            return bool(
                np.isfinite(times.parse_times(self.survey.labels(column_key(self.table, column)))).any()
            )
        return False

    def _strata(self) -> Iterator[Use]:
        """Words that tell a mouse's rows apart, such as a maze's zones. They are never averaged."""
        survey, moments = self.survey, self.moments()
        for at, header, seen in self.free() if survey.n_rows and not is_impc(self.table) else ():
            if (
                seen.kind != Kind.CATEGORICAL
                or holds_dates(header, seen)
                or header_is(header, "replicate", "id", "notes")
            ):
                continue
            if categories.are_findings(seen.words):
                continue
            if header_is(header, "stratum") and not design.determines(survey.series, self.codes(at)):
                yield Use(at, BY, _AGREE)
            elif moments.max() + 1 < survey.n_rows and design.is_schedule(self.codes(at), moments):
                yield Use(at, BY, "tells a mouse's rows apart")
            else:
                continue
            moments = design.joined(moments, self.codes(at))

    def _weighs_organs(self) -> bool:
        """Whether `Weight` differs between the organs of one mouse."""
        weight, survey = self.plan.roles.get("weight"), self.survey
        if weight is None or self.plan.is_stated("weight") or not survey.n_rows or "time" in self.plan.roles:
            return False
        has_organs = any(header_is(self.table.columns[use.column], "stratum") for use in self.plan.of(BY))
        return has_organs and design.varies_within_mice(self.codes(weight), survey.mice, 0 * survey.mice)

    def _strains(self) -> Iterator[Use]:
        """Mutants meet the controls of their own strain, if each of their strains has enough."""
        survey = self.survey
        if (
            not survey.n_rows
            or is_export(self.table)
            or not all(map(self.plan.is_open, ("strain_name", "strain_accession_id")))
        ):
            return
        for at, _, seen in self.free("strain"):
            if seen.kind == Kind.CATEGORICAL and seen.n_distinct > 1:
                n_controls = survey.controls_beside_mutants(self.codes(at))
                if len(n_controls) and n_controls.min() >= LEAST_STRAIN_CONTROLS:
                    role = BY if len(n_controls) > 1 else "strain_name"
                    yield Use(at, role, "the mutants' strain has controls enough")
                    return

    def _weight(self) -> Iterator[Use]:
        found = self.weights() if self.plan.is_open("weight") else []
        plain = [at for at in found if header_is(self.table.columns[at], "plain_body_weight")]
        best = found if len(found) == 1 else [at for at in plain if not read_point(self.table.columns[at])]
        if len(best) == 1:
            yield Use(best[0], "weight", _AGREE)

    def _curves(self) -> Iterator[Use]:
        if (
            not self.plan.is_long
            and "time" not in self.plan.roles
            and self.plan.is_open(MEASUREMENT)
            and self.plan.is_open(CURVE)
        ):
            borrowed = borrowed_columns(self.table)
            headers = {
                at: name
                for at, name, seen in self.free()
                if seen.n_numbers and seen.kind == Kind.NUMERIC and at not in borrowed
            }
            for at, point in find_curves(headers, self._subject):
                yield Use(at, CURVE, "one of several headers that differ in a time", point=point)

    def _unit(self, column: int) -> str:
        """The unit of a column such as `22.3 g`, if all its numbers have the same."""
        seen = self.seen(column)
        if not seen.n_numbers or seen.n_odd_numbers < seen.n_numbers:
            return ""
        found = map(_WITH_UNIT.fullmatch, self.survey.examples(column_key(self.table, column)))
        units = {match[1] for match in found if match}
        return units.pop() if len(units) == 1 else ""

    def _refuse_twins(self) -> None:
        first: dict[str, int] = {}
        for column in sorted(self.plan.measurements or ()):
            name = self.table.columns[column]
            if first.setdefault(cells.fold(name), column) != column:
                raise InputError(
                    f"{self.table.name}: columns {first[cells.fold(name)] + 1} and {column + 1} are both "
                    f"named {name!r}. Rename or remove one."
                )


def is_export(table: Table) -> bool:
    """Whether it names a pipeline, as a centre's export does. Such a table is read as PhenStat reads it."""
    return table.find("pipeline_stable_id", "pipeline_name", "pipeline") is not None
