"""Decide whether a column is a measurement, and give the reason if it is not."""

from enum import StrEnum
from functools import cached_property

import numpy as np

from kompute_dask.readers.observations import categories, design, words
from kompute_dask.readers.observations.evidence import MAX_CATEGORIES, Evidence
from kompute_dask.readers.observations.first_plan import holds_genotypes
from kompute_dask.readers.observations.plan import DATE
from kompute_dask.readers.observations.profile import TableProfile
from kompute_dask.readers.observations.schema import Kind
from kompute_dask.readers.observations.vocabulary import header_is
from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.groups import Codes

_LEAST_ROW_NUMBERS = 10


class Untested(StrEnum):
    EMPTY = "empty"
    DATES = "dates"
    LABEL = "names or notes"
    CONSTANT = "the same for all"
    CONDITION = "about the mouse or the test"
    SHARED = "shared by the mice of a day, cage or litter"
    SCHEDULE = "numbers repeats, which are averaged"
    GENOTYPE = "goes wholly with the genotype"
    GROUP_LABEL = "repeats the sex or genotype"
    GENOTYPES = "holds other genotypes"


def holds_dates(header: str, seen: Evidence) -> bool:
    return seen.holds_dates or (header_is(header, "mentions_date") and seen.may_be_day_numbers)


def hinted(header: str) -> Untested | None:
    """What the header suggests that a column is, if no measurement."""
    if header_is(header, "condition"):
        return Untested.CONDITION
    if header_is(header, "count"):
        return None
    if header_is(header, "id", "label"):
        return Untested.LABEL
    return Untested.CONDITION if header_is(header, "ends_as_condition") else None


def _at_sight(header: str, seen: Evidence) -> Untested | None:
    """Why a column is no measurement by its own cells. A header counts only where they agree with it."""
    if seen.is_empty:
        return Untested.EMPTY
    if holds_dates(header, seen):
        return Untested.DATES
    if seen.kind == Kind.NUMERIC:
        if header_is(header, "age"):
            return Untested.CONDITION
        if seen.is_whole and header_is(header, "id"):
            return Untested.LABEL
        are_codes = seen.n_distinct <= min(MAX_CATEGORIES, seen.n_numbers / 2)
        return hinted(header) if are_codes and (seen.is_whole or header_is(header, "condition")) else None
    if seen.n_distinct > MAX_CATEGORIES or header_is(header, "notes"):
        return Untested.LABEL
    if categories.are_findings(seen.words) and not header_is(header, "condition"):
        return None
    if seen.n_distinct == 1:
        return Untested.CONSTANT
    if header_is(header, "names_condition"):
        return Untested.CONDITION
    return hinted(header) or (Untested.CONDITION if categories.are_conditions(seen.words) else None)


class ColumnRules:
    """Judges a column by its cells, and by how they vary across mice, days, cages and lines."""

    def __init__(self, survey: TableProfile, places: list[str], moments: Codes) -> None:
        """`places` are the keys of the days, batches and cages; rows of one moment are repeats."""
        self._survey, self._keys, self._moments = survey, [f":{DATE}", *places], moments
        self._has_repeats = bool(survey.n_rows) and moments.max() + 1 <= 0.9 * survey.n_rows

    def why_untested(self, header: str) -> Untested | None:
        survey, key = self._survey, cells.fold(header)
        seen = survey.evidence[key]
        reason, is_words = _at_sight(header, seen), seen.kind == Kind.CATEGORICAL
        if not survey.n_rows or reason in (Untested.EMPTY, Untested.DATES, Untested.CONSTANT):
            return reason
        if is_words and not reason and categories.are_findings(seen.words):
            return None
        values = survey.codes(key)
        if self.is_schedule(values):
            return Untested.SCHEDULE
        if seen.n_distinct <= MAX_CATEGORIES and (of_group := self._names_groups(values, header, seen)):
            return of_group
        if reason:
            return reason
        if not is_words and _are_row_numbers(values, seen):
            return Untested.LABEL
        if any(self._follows(values, *unit) for unit in self._places + ([] if is_words else self._broods)):
            return Untested.SHARED
        if is_words and not categories.may_be_findings(seen.words) and not header_is(header, "part_of_mouse"):
            for units in (survey.lines, self._lines_and_sexes):
                if design.determines(units, values):
                    return Untested.GENOTYPE
        return None

    def is_schedule(self, values: Codes) -> bool:
        return self._has_repeats and design.is_schedule(values, self._moments)

    def _names_groups(self, values: Codes, header: str, seen: Evidence) -> Untested | None:
        is_cre = header_is(header, "cre") and seen.n_distinct <= 3
        is_sex = bool(seen.words) and all(words.read_sex(word) >= 0 for word in seen.words)
        is_genotype = holds_genotypes(seen.words) or bool(seen.words & {"cre+", "cre-"})
        is_coded = not seen.words and seen.is_whole and header_is(header, "label")
        if not (is_cre or is_sex or is_genotype or is_coded):
            return None
        if design.determines(self._lines_and_sexes, values):
            return Untested.GROUP_LABEL
        if header_is(header, "parent", "notes"):
            return Untested.LABEL
        return Untested.GENOTYPES if is_cre or is_genotype else None

    def _follows(self, values: Codes, units: Codes, neighbours: tuple[Codes, Codes]) -> bool:
        one, other = values[neighbours[0]], values[neighbours[1]]
        # Most measurements end here, which keeps a table of thousands of them quick.
        if 2 * np.count_nonzero((one != other) & (one >= 0) & (other >= 0)) >= len(one):
            return False
        return design.follows(values, units, self._survey.mice, self._survey.lines, self._survey.sexes)

    @cached_property
    def _lines_and_sexes(self) -> Codes:
        survey = self._survey
        return np.where(
            survey.lines < 0, -1, design.joined(survey.codes(":genotype"), survey.lines, survey.sexes)
        )

    @cached_property
    def _places(self) -> list[tuple[Codes, tuple[Codes, Codes]]]:
        return [self._with_neighbours(self._survey.codes(key)) for key in self._keys]

    @cached_property
    def _broods(self) -> list[tuple[Codes, tuple[Codes, Codes]]]:
        """Litters, and mice of one age: those that share the day of the test and another date."""
        survey = self._survey
        day = design.joined(*(survey.codes(key) for key in self._keys if not header_is(key, "cage")))
        births = [survey.codes(key) for key, seen in survey.evidence.items() if holds_dates(key, seen)]
        same_age = [np.where(born < 0, -1, design.joined(day, born)) for born in births]
        return [self._with_neighbours(units) for units in (survey.codes(":litter"), *same_age)]

    def _with_neighbours(self, units: Codes) -> tuple[Codes, tuple[Codes, Codes]]:
        """The units, and pairs of rows that share unit and line."""
        cell = design.joined(units, self._survey.lines)
        rows = np.flatnonzero(units >= 0)
        rows = rows[np.argsort(cell[rows], kind="stable")]
        together = cell[rows[1:]] == cell[rows[:-1]]
        return units, (rows[1:][together], rows[:-1][together])


def _are_row_numbers(values: Codes, seen: Evidence) -> bool:
    is_run = seen.is_whole and seen.high - seen.low + 1 == seen.n_numbers >= _LEAST_ROW_NUMBERS
    return bool(is_run and values.max() + 1 == seen.n_numbers)
