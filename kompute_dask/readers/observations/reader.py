"""Read one input, long (a row per value) or wide (a row per mouse), as standard tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kompute_dask.errors import InputError
from kompute_dask.readers.observations import breeding, labels, records, words
from kompute_dask.readers.observations.bad_rows import screened
from kompute_dask.readers.observations.fields import FieldReader, Mask
from kompute_dask.readers.observations.genotypes import describe_lines
from kompute_dask.readers.observations.plan import BY, CURVE, DATE, GROUP, IGNORE, MEASUREMENT, is_impc
from kompute_dask.readers.observations.reshaping import content_names, qualified_ids, stacked, weighings
from kompute_dask.readers.observations.schema import (
    AGE,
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
from kompute_dask.readers.tables import RowBlock, cells
from kompute_dask.readers.tables.base import CellError
from kompute_dask.readers.tables.groups import combine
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
)

Columns = dict[str, Any]


@dataclass
class ObservationReader(FieldReader):
    n_rows: int = 0  # where the table was surveyed
    is_copy: bool = False
    copied_rows: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def group_column(self) -> int | None:
        return self.roles.get("biological_sample_group", self.roles.get("genotype"))

    @property
    def draws_weighings(self) -> bool:
        """Whether the weight column becomes a parameter: in a lab's long table. The IMPC's have one."""
        is_labs = self.plan.measurements is None and not is_impc(self.table)
        return is_labs and {"weight", "external_sample_id"} <= self.roles.keys()

    @property
    def columns_read(self) -> set[int]:
        if self.plan.is_report:
            return set(range(len(self.table.columns)))
        return {
            *(use.column for use in self.plan.uses if use.role != IGNORE),
            *(self.plan.id_scope or ()),
            *records.record_columns(self.table).values(),
        }

    def __iter__(self) -> Iterator[pa.Table]:
        """Tables of bounded size with the columns of `OBSERVATIONS`. A bad cell makes its row `BAD`."""
        of_lines = []
        for batch in self.table.batches(self.columns_read):
            for rows in screened(self._tables, batch, self.number):
                kind = rows["kind"].to_numpy()
                if self.is_copy or len(self.copied_rows):
                    is_copy = self.is_copy | np.isin(_row_numbers(rows), self.copied_rows)
                    kind = np.where(is_copy & (kind < Kind.COPY), np.int8(Kind.COPY), kind)
                    rows = rows.set_column(rows.column_names.index("kind"), "kind", pa.array(kind))
                if not self.plan.is_report and (kind == Kind.BREEDING).any():
                    of_lines.append(rows.filter(kind == Kind.BREEDING))
                yield rows
        if of_lines:
            rows = pa.concat_tables(of_lines, promote_options="default")
            yield from breeding.with_strategies(self.table, rows, _row_numbers(rows))

    def _tables(self, batch: RowBlock) -> Iterator[pa.Table]:
        if self.plan.is_report:
            yield from breeding.report_rows(batch, self._mice(batch, np.zeros(len(batch), bool))[0])
        elif self.plan.measurements is not None:
            yield from self._wide(batch)
        else:
            yield (rows := _standard(self._long(batch)))
            if self.draws_weighings:
                yield weighings(rows, bool(self.plan.of(BY)))

    def _long(self, batch: RowBlock) -> Columns:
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
        is_finding = np.zeros(len(batch), bool)
        if of_release := records.record_columns(self.table):
            finding = records.findings(batch, of_release, kind)
            category, is_finding = cells.first_present(finding, category), cells.present(finding)
        columns, usable = self._mice(batch, (kind <= Kind.TIME_SERIES) | is_finding)
        columns |= records.records(batch, of_release, kind) if of_release else {}
        if "observation_type" in self.roles:
            self._require_values(batch, np.where(usable, kind, UNKNOWN))
        # Among the IMPC's series are some of words, which must not stop a release from being read.
        is_series = usable & (declared == Kind.TIME_SERIES)
        at = self.roles.get("data_point")
        value = self._values(batch, at, usable & (kind == Kind.NUMERIC), columns["parameter_stable_id"])
        if (lenient := is_series | is_of_line).any():
            value = np.where(lenient, self._numbers(batch, at, lenient, words_are_missing=True), value)
        may_be_timed = (kind == Kind.NUMERIC) & ((declared == UNKNOWN) | ("time" in self.roles))
        if (time := self._times(batch, is_series | (usable & may_be_timed))) is not None:
            columns[TIME], kind = time, np.where(np.isnan(time), kind, Kind.TIME_SERIES)
        kind = np.where(is_finding, Kind.CATEGORICAL, kind)
        return columns | {"kind": kind.astype(np.int8), "value": value, "category": category}

    def _values(
        self, batch: RowBlock, at: int | None, rows: Mask, parameters: pa.DictionaryArray
    ) -> NDArray[np.float64]:
        """Parse the values. A parameter with only words gets the advice to move them to `category`."""
        try:
            return self._numbers(batch, at, rows)
        except InputError:
            assert at is not None
            is_number, is_word = self._numbers_and_words(batch, at, rows)
            parameter = cells.codes(parameters)
            if (is_category := is_word & ~np.isin(parameter, parameter[is_number])).any():
                problem = (
                    "is not a number. If this parameter holds categories, put its words in a column "
                    "'category' and leave these cells blank."
                )
                raise batch.error(np.flatnonzero(is_category), at, problem) from None
            raise

    def _require_values(self, batch: RowBlock, kinds: NDArray[np.int8]) -> None:
        for role, kind in (("data_point", Kind.NUMERIC), ("category", Kind.CATEGORICAL)):
            if role not in self.roles and (kinds == kind).any():
                problem = f"needs a value, but there is no column {role!r}. Add it, or name it with --column."
                raise batch.error(np.flatnonzero(kinds == kind), self.roles["observation_type"], problem)

    def _wide(self, batch: RowBlock) -> Iterator[pa.Table]:
        assert self.plan.measurements is not None
        mice, usable = self._mice(batch, np.ones(len(batch), bool))
        values = {
            at: mice["weight"]
            if at == self.roles.get("weight")
            else self._numbers(batch, at, usable)
            if kind == Kind.NUMERIC
            else self._categories(batch, at)
            for at, kind in self.plan.measurements.items()
        }
        if (time := self._times(batch, usable)) is not None:
            mice[TIME] = time
        headers = self.table.columns
        if not mice["is_named"].all():
            by_name = [values[at] for at in sorted(values, key=lambda at: headers[at].casefold())]
            names = content_names([mice["sex"], mice["day"], mice["weight"], *by_name])
            mice["mouse_id"] = cells.first_present(mice["mouse_id"], names)
        measured = {headers[use.column]: values[use.column] for use in self.plan.of(MEASUREMENT)}
        yield from map(_standard, stacked(_kept(mice), measured))
        points: dict[float, Columns] = {}
        for at, (name, moment) in ((use.column, use.point) for use in self.plan.of(CURVE) if use.point):
            points.setdefault(moment, {})[name] = values[at]
        for moment, measured in points.items():
            # A row ties its points together, whether or not it has an id.
            at_time = {TIME: np.full(len(batch), moment), "is_named": np.ones(len(batch), bool)}
            yield from map(_standard, stacked(_kept(mice) | at_time, measured))

    def _mice(self, batch: RowBlock, analysable: Mask) -> tuple[Columns, Mask]:
        """The standard columns but the measurement, and the rows that may be used, and so must be valid."""
        columns: Columns = {role: self._labels(batch, role) for role in _LABEL_ROLES}
        for identifier, name in _ID_STAND_INS.items():
            columns[identifier] = cells.first_present(columns[identifier], columns[name])
        if self.plan.of(BY):
            columns["metadata_group"] = combine(
                _listed, labels.strata(batch, self.plan), columns["metadata_group"]
            )
        sex = self._sexes(batch, analysable)
        usable = analysable & (sex != UNKNOWN)
        columns["genotype"] = labels.genotypes(batch, self.plan)
        codes = labels.groups(batch, self.plan, columns["genotype"], self.settings.control_genotype)
        group = self._checked(batch, GROUP, codes, words.GROUPS.advice, usable)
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
        if self.roles.keys() & {"age", "date_of_birth"}:
            columns[AGE] = self._ages(batch, columns["day"], usable)
        for number, (at, kind) in enumerate(self.plan.covariates.items()):
            columns[f"{COVARIATE}{number}"] = self._covariate(batch, at, kind, usable)
        if self.plan.id_scope is not None:
            columns["mouse_id"] = qualified_ids(columns, [batch.labels(at) for at in self.plan.id_scope])
        return columns, usable

    def _sexes(self, batch: RowBlock, rows: Mask) -> NDArray[np.int8]:
        return self._checked(batch, "sex", labels.sexes(batch, self.plan), words.SEXES.advice, rows)

    def bad_cells(self, batch: RowBlock) -> Iterator[CellError]:
        """The first cell that cannot be read in each column of sexes, dates or numbers."""
        rows = labels.sexes(batch, self.plan) != UNKNOWN
        checks: list[Callable[[], object]] = [partial(self._sexes, batch, rows)]
        checks += [partial(self._days, batch, rows, role) for role in (DATE, "date_of_birth")]
        for at in sorted(self.numeric_columns - {self.roles.get("time"), self.roles.get("discrete_point")}):
            if at != self.roles.get("data_point"):
                checks.append(partial(self._numbers, batch, at, rows))
            elif not self.roles.keys() & {"observation_type", "category"}:
                checks.append(partial(self._values, batch, at, rows, self._labels(batch, "parameter_name")))
        for check in checks:
            try:
                check()
            except CellError as error:
                yield error


def _listed(*names: str | None) -> str | None:
    return ", ".join(filter(None, names)) or None


def _row_numbers(rows: pa.Table) -> NDArray[np.int64]:
    return rows["position"].to_numpy() % (1 << ROW_BITS)


def _kept(columns: Columns) -> Columns:
    """Keep the standard and optional columns, and drop the roles that only led to them."""
    wanted = {*OBSERVATIONS.names, *OPTIONAL_LABELS, AGE, TIME, GENOTYPE}
    return {
        name: column
        for name, column in columns.items()
        if name in wanted or name.startswith((COVARIATE, records.RECORD))
    }


def _standard(columns: Columns) -> pa.Table:
    return pa.table({name: columns[name] for name in OBSERVATIONS.names} | _kept(columns))
