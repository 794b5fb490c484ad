"""Parse each column as its role requires: into labels, numbers, days or times."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kompute_dask.config.reading import DateOrder, ReadSettings
from kompute_dask.errors import InputError
from kompute_dask.readers.observations import dates, times, words
from kompute_dask.readers.observations.categories import scored_category
from kompute_dask.readers.observations.plan import ReadPlan
from kompute_dask.readers.observations.schema import OPTIONAL_LABELS, UNKNOWN, Kind
from kompute_dask.readers.tables import RowBlock, Table, cells
from kompute_dask.readers.tables.missing import means_missing
from kompute_dask.readers.tables.numbers import is_numeric

# NA is one of the IMPC's life stages, and a lab's name for sodium.
_KEEPS_NA = ("life_stage_name", "parameter_name")

Mask = NDArray[np.bool_]


@dataclass
class FieldReader:
    """Parses a table's columns. Where a method takes `rows`, only those rows' cells must be valid."""

    table: Table
    number: int  # among the inputs
    settings: ReadSettings
    plan: ReadPlan
    date_orders: list[DateOrder] = field(default_factory=list, kw_only=True)  # once they are known

    @property
    def roles(self) -> dict[str, int]:
        return self.plan.roles

    def _labels(self, batch: RowBlock, role: str) -> pa.DictionaryArray:
        if role not in self.roles:
            return cells.repeated(None, len(batch))
        labels = batch.labels(
            self.roles[role], cells.MISSING - {"NA"} if role in _KEEPS_NA else cells.MISSING
        )
        return cells.relabel(labels, words.known_label) if role in OPTIONAL_LABELS else labels

    def _covariate(self, batch: RowBlock, column: int, kind: Kind, rows: Mask) -> pa.DictionaryArray:
        if kind == Kind.CATEGORICAL:
            missing = cells.MISSING.union(self.settings.missing_values)
            return cells.relabel(batch.labels(column, missing), words.known_label)
        values = self._numbers(batch, column, rows) + 0.0
        return cells.encode(pa.array(values, mask=~np.isfinite(values)))

    def _times(self, batch: RowBlock, rows: Mask) -> NDArray[np.float64] | None:
        column = self.roles.get("time", self.roles.get("discrete_point"))
        if column is None or not rows.any():
            return None
        if "time" in self.roles and not is_numeric(batch.cells[column].type):
            labels = cells.only(batch.labels(column), rows)
            with batch.reading(column):
                if times.has_units(labels):
                    return times.parse_times(labels)
        try:
            time = self._numbers(batch, column, rows, words_are_missing="time" not in self.roles)
        except InputError:
            if (is_word := self._numbers_and_words(batch, column, rows)[1]).any():
                problem = "is not a time. Write it as a number, such as 0 for a baseline."
                raise batch.error(np.flatnonzero(is_word), column, problem) from None
            raise
        return np.where(np.isfinite(time), time + 0.0, np.nan)

    def _categories(self, batch: RowBlock, column: int | None) -> pa.DictionaryArray:
        if column is None:
            return cells.repeated(None, len(batch))
        labels = batch.labels(column, cells.MISSING.union(self.settings.missing_values))
        return cells.relabel(labels, scored_category)

    def _meanings(
        self, batch: RowBlock, role: str, vocabulary: words.Vocabulary, rows: Mask | bool = True
    ) -> NDArray[np.int8]:
        meanings = cells.look_up(self._labels(batch, role), vocabulary.meaning, UNKNOWN)
        return self._checked(batch, role, meanings, vocabulary.advice, rows)

    def _checked(
        self, batch: RowBlock, role: str, meanings: NDArray[np.int32], advice: str, rows: Mask | bool
    ) -> NDArray[np.int8]:
        if (bad := (meanings == words.UNRECOGNISED) & rows).any():
            raise batch.error(np.flatnonzero(bad), self.roles[role], advice)
        return np.maximum(meanings, UNKNOWN).astype(np.int8)

    @cached_property
    def numeric_columns(self) -> frozenset[int]:
        """The columns of numbers, from which the file's decimal mark is told."""
        kinds = (self.plan.measurements or {}) | self.plan.covariates
        roles = (
            self.roles[role]
            for role in ("data_point", "weight", "time", "discrete_point")
            if role in self.roles
        )
        return frozenset([*(at for at, kind in kinds.items() if kind == Kind.NUMERIC), *roles])

    def _numbers(
        self, batch: RowBlock, column: int | None, rows: Mask, words_are_missing: bool = False
    ) -> NDArray[np.float64]:
        values = np.full(len(batch), np.nan)
        if column is not None and batch.cells[column].null_count < len(batch) and rows.any():
            texts = batch.cells[column]
            if unit := dict(self.plan.units).get(column):
                texts = cells.relabel(batch.labels(column), lambda text: text.removesuffix(unit).strip())
            own = RowBlock(self.table, {column: texts}, batch.rows).filter(rows)
            found = own.numbers(column, self.numeric_columns, words_are_missing=words_are_missing)
            if len(own) == len(batch):
                return found
            values[rows] = found
        return values

    def _numbers_and_words(self, batch: RowBlock, column: int, rows: Mask) -> tuple[Mask, Mask]:
        """Which cells hold a number, and which a word that does not stand for a missing value."""
        is_number = ~np.isnan(self._numbers(batch, column, rows, words_are_missing=True))
        missing = self.settings.missing_values
        is_word = cells.matches(
            batch.labels(column), lambda text: text[:1].isalpha() and not means_missing(text, missing)
        )
        return is_number, rows & is_word & ~is_number

    def _ages(self, batch: RowBlock, days: NDArray[np.int32], rows: Mask) -> pa.DictionaryArray:
        """Each mouse's age as given, in days where the unit is weeks, or else from its date of birth."""
        if (column := self.roles.get("age")) is None:
            born = self._days(batch, rows, "date_of_birth")
            ages = np.where((days == UNKNOWN) | (born == UNKNOWN), np.nan, days - born)
        elif not is_numeric(batch.cells[column].type) and times.has_units(
            labels := cells.only(batch.labels(column), rows)
        ):
            with batch.reading(column):
                ages = times.parse_times(labels)
        else:
            days_each = 7 if "week" in self.table.columns[column].casefold() else 1
            ages = days_each * self._numbers(batch, column, rows, words_are_missing=True)
        return cells.encode(pa.array(ages, mask=~(np.isfinite(ages) & (ages > 0))))

    def _days(self, batch: RowBlock, rows: Mask, role: str = "date_of_experiment") -> NDArray[np.int32]:
        column = self.roles.get(role)
        if column is None:
            return np.full(len(batch), UNKNOWN, np.int32)
        with batch.reading(column):
            texts = cells.only(dates.date_texts(batch.cells[column], self.settings.time_zone), rows)
            return dates.parse_days(texts, self.settings.date_order, self.survey_dates)

    def survey_dates(self) -> list[DateOrder]:
        """The orders that the whole file allows, whichever part of it is being read."""
        if not self.date_orders and "date_of_experiment" in self.roles:
            column = self.roles["date_of_experiment"]
            batches = self.table.whole().batches([column])
            distinct = (dates.date_texts(batch.cells[column], None).dictionary for batch in batches)
            self.date_orders = dates.possible_orders(text for texts in distinct for text in texts.to_pylist())
        return self.date_orders
