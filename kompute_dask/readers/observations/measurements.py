"""Decide which columns of a wide table are measurements, and give the reason why the others are not."""

from enum import StrEnum
from functools import cached_property

import numpy as np

from kompute_dask.readers.observations import categories, design, headers
from kompute_dask.readers.observations.evidence import MAX_CATEGORIES, Evidence
from kompute_dask.readers.observations.profile import TableProfile
from kompute_dask.readers.observations.schema import Kind
from kompute_dask.readers.observations.words import GENOTYPE_WORDS
from kompute_dask.readers.tables import cells, name_key
from kompute_dask.readers.tables.groups import Codes

_LEAST_ROW_NUMBERS = 10


class Untested(StrEnum):
    EMPTY = "empty"
    DATES = "dates"
    LABEL = "names or notes"
    CONSTANT = "the same for all"
    CONDITION = "about the mouse or the test"
    SHARED = "shared by the mice of a day, cage or litter"
    SCHEDULE = "tells a mouse's rows apart"
    GENOTYPE = "goes wholly with the genotype"


# What may be worth adjusting for.
CONDITIONS = (Untested.CONDITION, Untested.SHARED, Untested.GENOTYPE)


def holds_dates(header: str, seen: Evidence) -> bool:
    return seen.holds_dates or (headers.mentions_date(header) and seen.may_be_day_numbers)


def why_untested_at_sight(header: str, seen: Evidence) -> Untested | None:
    """Why a column is no measurement, by its own header and cells. The cells outrank the header."""
    if seen.is_empty:
        return Untested.EMPTY
    if holds_dates(header, seen):
        return Untested.DATES
    if headers.is_notes(header):
        return Untested.LABEL
    if seen.kind == Kind.NUMERIC:
        return _judge_numbers(header, seen)
    if seen.n_distinct > MAX_CATEGORIES:
        return Untested.LABEL
    if categories.are_findings(seen.words) and not headers.is_condition(header):
        return None
    if seen.n_distinct == 1:
        return Untested.CONSTANT
    if set(map(name_key, seen.words)) <= set(GENOTYPE_WORDS) and not categories.may_be_findings(seen.words):
        return Untested.LABEL
    if headers.is_condition(header) or headers.names_condition(header):
        return Untested.CONDITION
    if headers.is_label(header) or headers.ends_as_label(header) or headers.is_impc_field(header):
        return Untested.LABEL
    is_condition = headers.ends_as_condition(header) and not headers.is_count(header)
    return Untested.CONDITION if is_condition or categories.are_conditions(seen.words) else None


def _judge_numbers(header: str, seen: Evidence) -> Untested | None:
    are_labels = seen.is_whole and seen.low >= 0
    are_codes = are_labels and seen.n_distinct <= MAX_CATEGORIES
    # 'Strain' and 'Background' are also a heart's and a microscope's.
    is_measured = not are_labels and cells.fold(header) in ("strain", "background")
    if headers.is_condition(header) and not is_measured:
        return Untested.CONDITION
    if headers.is_label(header) or headers.is_impc_field(header):
        return Untested.LABEL
    if are_labels and headers.ends_as_label(header) and not headers.is_count(header):
        return Untested.LABEL
    is_coded = are_codes and headers.ends_as_condition(header) and not headers.is_count(header)
    return Untested.CONDITION if is_coded else None


class Judge:
    """Decides whether a column is a measurement by how it varies across mice, days, cages and lines."""

    def __init__(self, survey: TableProfile, days: list[str], times: list[str]) -> None:
        """`days` holds the keys of the columns for the day or batch, `times` those for a time course."""
        self._times = times
        self.survey, self._days = survey, [":date_of_experiment", *days]

    def why_untested(self, header: str) -> Untested | None:
        survey, key = self.survey, cells.fold(header)
        seen = survey.evidence[key]
        if reason := why_untested_at_sight(header, seen):
            return reason
        if not survey.n_rows or (seen.kind == Kind.CATEGORICAL and categories.are_findings(seen.words)):
            return None
        values = survey.codes(key)
        if seen.kind == Kind.NUMERIC and _are_row_numbers(values, seen):
            return Untested.LABEL
        if self._has_repeats and design.is_schedule(values, self._measured):
            return Untested.SCHEDULE
        units = self._places if seen.kind == Kind.CATEGORICAL else self._places + self._broods
        if any(self._follows(values, *unit) for unit in units):
            return Untested.SHARED
        if seen.kind == Kind.CATEGORICAL and self._is_only_genotype(values, header, seen):
            return Untested.GENOTYPE
        return None

    def _follows(self, values: Codes, units: Codes, neighbours: tuple[Codes, Codes]) -> bool:
        one, other = values[neighbours[0]], values[neighbours[1]]
        # Most measurements end here, which keeps a table of thousands of them quick.
        if 2 * np.count_nonzero((one != other) & (one >= 0) & (other >= 0)) >= len(one):
            return False
        return design.follows(values, units, self.survey.mice, self.survey.lines, self.survey.sexes)

    def _is_only_genotype(self, values: Codes, header: str, seen: Evidence) -> bool:
        """Whether the column has one value per line and no sign of a phenotype, like the mutants' handler."""
        if categories.may_be_findings(seen.words) or headers.is_part_of_mouse(header):
            return False
        lines = self.survey.lines
        counts = design.n_values(lines, values)
        return bool(counts.max() == 1 and counts.sum() > 1)

    @cached_property
    def _measured(self) -> Codes:
        return design.joined(self.survey.mice, self.survey.series, *map(self.survey.codes, self._times))

    @cached_property
    def _has_repeats(self) -> bool:
        return bool(2 * (self._measured.max() + 1) <= 1.5 * self.survey.n_rows)

    @cached_property
    def _places(self) -> list[tuple[Codes, tuple[Codes, Codes]]]:
        cages = [key for key in self.survey.evidence if headers.is_cage(key)]
        return [self._with_neighbours(self.survey.codes(key)) for key in (*self._days, *cages)]

    @cached_property
    def _broods(self) -> list[tuple[Codes, tuple[Codes, Codes]]]:
        """Litters, and mice of one age: those that share the day of the test and another date."""
        survey = self.survey
        day = design.joined(*map(survey.codes, self._days))
        births = [survey.codes(key) for key, seen in survey.evidence.items() if holds_dates(key, seen)]
        same_age = [np.where(born < 0, -1, design.joined(day, born)) for born in births]
        return [self._with_neighbours(units) for units in (survey.codes(":litter"), *same_age)]

    def _with_neighbours(self, units: Codes) -> tuple[Codes, tuple[Codes, Codes]]:
        """The units, and pairs of rows that share unit and line."""
        cell = design.joined(units, self.survey.lines)
        rows = np.flatnonzero(units >= 0)
        rows = rows[np.argsort(cell[rows], kind="stable")]
        together = cell[rows[1:]] == cell[rows[:-1]]
        return units, (rows[1:][together], rows[:-1][together])


def _are_row_numbers(values: Codes, seen: Evidence) -> bool:
    is_run = seen.is_whole and seen.high - seen.low + 1 == seen.n_numbers >= _LEAST_ROW_NUMBERS
    return bool(is_run and values.max() + 1 == seen.n_numbers)
