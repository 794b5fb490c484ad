"""One input of observations, long (a row per value) or wide (a row per mouse), read as standard tables."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kompute_dask.config.reading import DateOrder, ReadSettings
from kompute_dask.readers.observations import breeding, dates, times, words
from kompute_dask.readers.observations.categories import scored_category
from kompute_dask.readers.observations.genotypes import describe_lines, genotype_groups
from kompute_dask.readers.observations.layout import Layout
from kompute_dask.readers.observations.reshaping import content_names, qualified_ids, stacked, weighings
from kompute_dask.readers.observations.roles import is_impc
from kompute_dask.readers.observations.schema import (
    CONTROL,
    COVARIATE,
    GENOTYPE,
    MUTANT,
    OBSERVATIONS,
    OPTIONAL_LABELS,
    ROW_BITS,
    TIME,
    UNKNOWN,
    Kind,
)
from kompute_dask.readers.tables import Batch, Table, cells
from kompute_dask.readers.tables.numbers import is_numeric
from kompute_dask.storage.schemas.series import GENE_NAMES, SERIES_KEY, SERIES_NAMES

_ID_STAND_INS = {
    "pipeline_stable_id": "pipeline_name",
    "procedure_stable_id": "procedure_name",
    "parameter_stable_id": "parameter_name",
    "strain_accession_id": "strain_name",
}
_LABEL_ROLES = (
    *SERIES_KEY,
    *SERIES_NAMES,
    *GENE_NAMES,
    "external_sample_id",
    "colony_id",
    "zygosity",
    "genotype",
)
# NA is one of the IMPC's life stages, and a lab's name for sodium.
_KEEPS_NA = ("life_stage_name", "parameter_name")

Columns = dict[str, Any]
Mask = NDArray[np.bool_]


@dataclass
class ObservationReader:
    table: Table
    number: int  # among the inputs
    settings: ReadSettings
    layout: Layout
    n_rows: int = 0  # where the table was surveyed
    is_copy: bool = False
    copied_rows: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    date_orders: list[DateOrder] = field(default_factory=list)  # once they are known

    @property
    def roles(self) -> dict[str, int]:
        return self.layout.roles

    @property
    def group_column(self) -> int | None:
        return self.roles.get("biological_sample_group", self.roles.get("genotype"))

    @property
    def draws_weighings(self) -> bool:
        """In the IMPC's tables body weight is a parameter of its own. In a lab's it may be only a column."""
        is_labs = self.layout.measurements is None and not is_impc(self.table)
        return is_labs and {"weight", "external_sample_id"} <= self.roles.keys()

    @property
    def columns_read(self) -> set[int]:
        layout = self.layout
        if layout.is_report:
            return set(range(len(self.table.columns)))
        return {
            *self.roles.values(),
            *layout.covariates,
            *(layout.measurements or ()),
            *(layout.id_scope or ()),
        }

    def __iter__(self) -> Iterator[pa.Table]:
        """Tables of bounded size with the columns of `OBSERVATIONS`. A bad cell raises `InputError`."""
        of_lines = []
        for batch in self.table.batches(self.columns_read):
            for rows in self._tables(batch):
                kind = rows["kind"].to_numpy()
                if self.is_copy or len(self.copied_rows):
                    is_copy = self.is_copy | np.isin(_row_numbers(rows), self.copied_rows)
                    kind = np.where(is_copy & (kind < Kind.COPY), np.int8(Kind.COPY), kind)
                    rows = rows.set_column(rows.column_names.index("kind"), "kind", pa.array(kind))
                if not self.layout.is_report and (kind == Kind.BREEDING).any():
                    of_lines.append(rows.filter(kind == Kind.BREEDING))
                yield rows
        if of_lines:
            rows = pa.concat_tables(of_lines, promote_options="default")
            yield from breeding.with_strategies(self.table, rows, _row_numbers(rows))

    def _tables(self, batch: Batch) -> Iterator[pa.Table]:
        if self.layout.is_report:
            yield from breeding.report_rows(batch, self._mice(batch, np.zeros(len(batch), bool))[0])
        elif self.layout.measurements is not None:
            yield from self._wide(batch)
        else:
            yield (rows := _standard(self._long(batch)))
            if self.draws_weighings:
                yield weighings(rows)

    def _long(self, batch: Batch) -> Columns:
        category = self._categories(batch, self.roles.get("category"))
        kind = declared = self._meanings(batch, "observation_type", words.KINDS)
        if (kind == UNKNOWN).any():
            is_category = cells.present(self._labels(batch, "category")) | ("data_point" not in self.roles)
            kind = np.where(kind != UNKNOWN, kind, np.where(is_category, Kind.CATEGORICAL, Kind.NUMERIC))
        is_of_line = breeding.are_breeding(self._labels(batch, "parameter_stable_id"))
        if is_of_line.any():
            kind = np.where(is_of_line, Kind.BREEDING, kind)
            category = cells.first_present(
                category, cells.only(self._labels(batch, "text_value"), is_of_line)
            )
        columns, usable = self._mice(batch, kind <= Kind.TIME_SERIES)
        if "observation_type" in self.roles:
            self._require_values(batch, np.where(usable, kind, UNKNOWN))
        # Among the IMPC's series are some of words, which must not stop a release from being read.
        is_series = usable & (declared == Kind.TIME_SERIES)
        at = self.roles.get("data_point")
        value = self._numbers(batch, at, usable & (kind == Kind.NUMERIC))
        if (lenient := is_series | is_of_line).any():
            value = np.where(lenient, self._numbers(batch, at, lenient, words_are_missing=True), value)
        may_be_timed = (kind == Kind.NUMERIC) & ((declared == UNKNOWN) | ("time" in self.roles))
        if (time := self._times(batch, is_series | (usable & may_be_timed))) is not None:
            columns[TIME], kind = time, np.where(np.isnan(time), kind, Kind.TIME_SERIES)
        return columns | {"kind": kind.astype(np.int8), "value": value, "category": category}

    def _require_values(self, batch: Batch, kinds: NDArray[np.int8]) -> None:
        for role, kind in (("data_point", Kind.NUMERIC), ("category", Kind.CATEGORICAL)):
            if role not in self.roles and (kinds == kind).any():
                problem = f"needs a value, but there is no column {role!r}. Add it, or name it with --column."
                raise batch.error(int(np.argmax(kinds == kind)), self.roles["observation_type"], problem)

    def _wide(self, batch: Batch) -> Iterator[pa.Table]:
        assert self.layout.measurements is not None
        mice, usable = self._mice(batch, np.ones(len(batch), bool))
        measured = {
            self.table.columns[at]: mice["weight"]
            if at == self.roles.get("weight")
            else self._numbers(batch, at, usable)
            if kind == Kind.NUMERIC
            else self._categories(batch, at)
            for at, kind in self.layout.measurements.items()
        }
        if (time := self._times(batch, usable)) is not None:
            mice[TIME] = time
        if not mice["is_named"].all():
            by_name = [measured[name] for name in sorted(measured, key=str.casefold)]
            names = content_names([mice["sex"], mice["day"], mice["weight"], *by_name])
            mice["mouse_id"] = cells.first_present(mice["mouse_id"], names)
        return map(_standard, stacked(_kept(mice), measured))

    def _mice(self, batch: Batch, analysable: Mask) -> tuple[Columns, Mask]:
        """All but the measurement, and the rows whose cells must be readable because they may be used."""
        columns: Columns = {role: self._labels(batch, role) for role in _LABEL_ROLES}
        for identifier, name in _ID_STAND_INS.items():
            columns[identifier] = cells.first_present(columns[identifier], columns[name])
        sex = self._meanings(batch, "sex", words.SEXES, analysable)
        usable = analysable & (sex != UNKNOWN)
        group = self._groups(batch, columns["genotype"], usable)
        columns |= describe_lines(columns, usable & (group == MUTANT), "colony_id" in self.roles)
        weight = self._numbers(batch, self.roles.get("weight"), usable)
        columns |= {
            "mouse_id": columns["external_sample_id"],
            "is_named": cells.present(columns["external_sample_id"]),
            "sex": sex,
            "group": group,
            "day": self._days(batch, usable),
            "weight": np.where((weight > 0) & np.isfinite(weight), weight, np.nan),
            "position": (self.number << ROW_BITS) + batch.rows,
        }
        columns |= {role: self._labels(batch, role) for role in OPTIONAL_LABELS if role in self.roles}
        for number, (at, kind) in enumerate(self.layout.covariates.items()):
            columns[f"{COVARIATE}{number}"] = self._covariate(batch, at, kind, usable)
        if self.layout.id_scope is not None:
            columns["mouse_id"] = qualified_ids(columns, [batch.labels(at) for at in self.layout.id_scope])
        return columns, usable

    def _labels(self, batch: Batch, role: str) -> pa.DictionaryArray:
        if role not in self.roles:
            return cells.repeated(None, len(batch))
        labels = batch.labels(
            self.roles[role], cells.MISSING - {"NA"} if role in _KEEPS_NA else cells.MISSING
        )
        return cells.relabel(labels, words.known_label) if role in OPTIONAL_LABELS else labels

    def _covariate(self, batch: Batch, column: int, kind: Kind, rows: Mask) -> pa.DictionaryArray:
        if kind == Kind.CATEGORICAL:
            missing = cells.MISSING.union(self.settings.missing_values)
            return cells.relabel(batch.labels(column, missing), words.known_label)
        values = self._numbers(batch, column, rows) + 0.0
        return cells.encode(pa.array(values, mask=~np.isfinite(values)))

    def _times(self, batch: Batch, rows: Mask) -> NDArray[np.float64] | None:
        column = self.roles.get("time", self.roles.get("discrete_point"))
        if column is None or not rows.any():
            return None
        if "time" in self.roles and not is_numeric(batch.cells[column].type):
            labels = cells.only(batch.labels(column), rows)
            with batch.reading(column):
                if times.has_units(labels):
                    return times.parse_times(labels)
        time = self._numbers(batch, column, rows, words_are_missing="time" not in self.roles)
        return np.where(np.isfinite(time), time + 0.0, np.nan)

    def _categories(self, batch: Batch, column: int | None) -> pa.DictionaryArray:
        if column is None:
            return cells.repeated(None, len(batch))
        labels = batch.labels(column, cells.MISSING.union(self.settings.missing_values))
        return cells.relabel(labels, scored_category)

    def _meanings(
        self, batch: Batch, role: str, vocabulary: words.Vocabulary, rows: Mask | bool = True
    ) -> NDArray[np.int8]:
        meanings = cells.look_up(self._labels(batch, role), vocabulary.meaning, UNKNOWN)
        bad = (meanings == words.UNRECOGNISED) & rows
        if bad.any():
            raise batch.error(int(bad.argmax()), self.roles[role], vocabulary.advice)
        return np.maximum(meanings, UNKNOWN).astype(np.int8)

    def _groups(self, batch: Batch, genotypes: pa.DictionaryArray, rows: Mask) -> NDArray[np.int8]:
        if "biological_sample_group" in self.roles:
            group = self._meanings(batch, "biological_sample_group", words.GROUPS, rows)
            if "genotype" in self.roles:
                group[(group == MUTANT) & cells.matches(genotypes, words.is_untyped)] = UNKNOWN
            return group
        if "genotype" in self.roles:
            return genotype_groups(genotypes, self.settings.control_genotype).astype(np.int8)
        return np.full(len(batch), CONTROL, np.int8)

    @cached_property
    def numeric_columns(self) -> frozenset[int]:
        """Together they show the file's decimal mark."""
        kinds = (self.layout.measurements or {}) | self.layout.covariates
        roles = (
            self.roles[role]
            for role in ("data_point", "weight", "time", "discrete_point")
            if role in self.roles
        )
        return frozenset([*(at for at, kind in kinds.items() if kind == Kind.NUMERIC), *roles])

    def _numbers(
        self, batch: Batch, column: int | None, rows: Mask, words_are_missing: bool = False
    ) -> NDArray[np.float64]:
        values = np.full(len(batch), np.nan)
        if column is not None and batch.cells[column].null_count < len(batch) and rows.any():
            own = Batch(self.table, {column: batch.cells[column]}, batch.rows).filter(rows)
            found = own.numbers(column, self.numeric_columns, words_are_missing=words_are_missing)
            if len(own) == len(batch):
                return found
            values[rows] = found
        return values

    def _days(self, batch: Batch, rows: Mask) -> NDArray[np.int32]:
        column = self.roles.get("date_of_experiment")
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


def _row_numbers(rows: pa.Table) -> NDArray[np.int64]:
    return rows["position"].to_numpy() % (1 << ROW_BITS)


def _kept(columns: Columns) -> Columns:
    """Without the roles that only led to the standard columns."""
    wanted = {*OBSERVATIONS.names, *OPTIONAL_LABELS, TIME, GENOTYPE}
    return {name: column for name, column in columns.items() if name in wanted or name.startswith(COVARIATE)}


def _standard(columns: Columns) -> pa.Table:
    return pa.table({name: columns[name] for name in OBSERVATIONS.names} | _kept(columns))
