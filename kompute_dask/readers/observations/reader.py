"""One input of observations, long (a row per value) or wide (a row per mouse), read as standard tables."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kompute_dask.config.reading import DateOrder, ReadSettings
from kompute_dask.readers.observations import dates, words
from kompute_dask.readers.observations.genotypes import describe_lines, genotype_groups
from kompute_dask.readers.observations.measurements import Survey, share_evidence
from kompute_dask.readers.observations.roles import EXPECTED_NAMES, find_roles, stated_columns
from kompute_dask.readers.observations.schema import CONTROL, MUTANT, OBSERVATIONS, UNKNOWN, Kind
from kompute_dask.readers.tables import Batch, InputFile, Table, cells, open_table
from kompute_dask.storage.retry import retrying
from kompute_dask.storage.schemas.series import GENE_NAMES, SERIES_KEY, SERIES_NAMES

if TYPE_CHECKING:
    import pandas as pd

_ROW_BITS = 40
_OPENING_THREADS = 4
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
    roles: dict[str, int]
    measurements: dict[int, Kind] | None = None  # of a wide table
    n_mice: int = 0  # likewise
    _date_orders: list[DateOrder] = field(default_factory=list, init=False)

    @property
    def group_column(self) -> int | None:
        return self.roles.get("biological_sample_group", self.roles.get("genotype"))

    def __iter__(self) -> Iterator[pa.Table]:
        """Tables of bounded size with the columns of `OBSERVATIONS`. A bad cell raises `InputError`."""
        for batch in self.table.batches({*self.roles.values(), *(self.measurements or ())}):
            for columns in [self._long(batch)] if self.measurements is None else self._wide(batch):
                yield pa.table({name: columns[name] for name in OBSERVATIONS.names}, OBSERVATIONS)

    def _long(self, batch: Batch) -> Columns:
        category = self._categories(batch, self.roles.get("category"))
        kind = self._meanings(batch, "observation_type", words.KINDS)
        if (kind == UNKNOWN).any():
            inferred = np.where(cells.present(category), Kind.CATEGORICAL, Kind.NUMERIC)
            inferred[cells.present(self._labels(batch, "discrete_point"))] = Kind.TIME_SERIES
            kind = np.where(kind == UNKNOWN, inferred, kind).astype(np.int8)
        columns, usable = self._mice(batch, kind <= Kind.CATEGORICAL)
        if "observation_type" in self.roles:
            self._require_values(batch, np.where(usable, kind, UNKNOWN))
        value = self._numbers(batch, self.roles.get("data_point"), usable & (kind == Kind.NUMERIC))
        return columns | {"kind": kind, "value": value, "category": category}

    def _require_values(self, batch: Batch, kinds: NDArray[np.int8]) -> None:
        for role, kind in (("data_point", Kind.NUMERIC), ("category", Kind.CATEGORICAL)):
            if role not in self.roles and (kinds == kind).any():
                problem = f"needs a value, but there is no column {role!r}. Add it, or name it with --column."
                raise batch.error(int(np.argmax(kinds == kind)), self.roles["observation_type"], problem)

    def _wide(self, batch: Batch) -> Iterator[Columns]:
        assert self.measurements is not None
        mice, usable = self._mice(batch, np.ones(len(batch), bool))
        measured = {
            column: (
                self._numbers(batch, column if kind == Kind.NUMERIC else None, usable),
                self._categories(batch, column if kind == Kind.CATEGORICAL else None),
            )
            for column, kind in self.measurements.items()
        }
        if not mice["is_named"].all():
            by_name = sorted(measured, key=lambda column: self.table.columns[column].casefold())
            features = [mice["sex"], mice["day"], mice["weight"], *(f for c in by_name for f in measured[c])]
            mice["mouse_id"] = cells.first_present(mice["mouse_id"], _content_names(features))
        for column, (value, category) in measured.items():
            name = cells.repeated(self.table.columns[column], len(batch))
            yield mice | {
                "parameter_stable_id": name,
                "parameter_name": name,
                "kind": np.full(len(batch), self.measurements[column], np.int8),
                "value": value,
                "category": category,
            }

    def _mice(self, batch: Batch, analysable: Mask) -> tuple[Columns, Mask]:
        """All but the measurement, and the rows whose cells must be readable because they may be used."""
        columns: Columns = {role: self._labels(batch, role) for role in _LABEL_ROLES}
        for identifier, name in _ID_STAND_INS.items():
            columns[identifier] = cells.first_present(columns[identifier], columns[name])
        sex = self._meanings(batch, "sex", words.SEXES, analysable)
        usable = analysable & (sex != UNKNOWN)
        group = self._groups(batch, columns["genotype"], usable)
        with batch.reading(self.roles.get("genotype", 0)):
            columns |= describe_lines(columns, usable & (group == MUTANT), "colony_id" in self.roles)
        weight = self._numbers(batch, self.roles.get("weight"), usable)
        columns |= {
            "mouse_id": columns["external_sample_id"],
            "is_named": cells.present(columns["external_sample_id"]),
            "sex": sex,
            "group": group,
            "day": self._days(batch, usable),
            "weight": np.where((weight > 0) & np.isfinite(weight), weight, np.nan),
            "position": (self.number << _ROW_BITS) + batch.rows,
        }
        return columns, usable

    def _labels(self, batch: Batch, role: str) -> pa.DictionaryArray:
        if role not in self.roles:
            return cells.repeated(None, len(batch))
        return batch.labels(self.roles[role], cells.MISSING - {"NA"} if role in _KEEPS_NA else cells.MISSING)

    def _categories(self, batch: Batch, column: int | None) -> pa.DictionaryArray:
        if column is None:
            return cells.repeated(None, len(batch))
        return batch.labels(column, cells.MISSING.union(self.settings.missing_values))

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
            return self._meanings(batch, "biological_sample_group", words.GROUPS, rows)
        if "genotype" in self.roles:
            return genotype_groups(genotypes, self.settings.control_genotype).astype(np.int8)
        return np.full(len(batch), CONTROL, np.int8)

    def _numbers(self, batch: Batch, column: int | None, rows: Mask) -> NDArray[np.float64]:
        values = np.full(len(batch), np.nan)
        if column is not None:
            numeric = [c for c, kind in (self.measurements or {}).items() if kind == Kind.NUMERIC]
            numeric += [self.roles[role] for role in ("data_point", "weight") if role in self.roles]
            values[rows] = (
                Batch(self.table, {column: batch.cells[column]}, batch.rows)
                .filter(rows)
                .numbers(column, numeric)
            )
        return values

    def _days(self, batch: Batch, rows: Mask) -> NDArray[np.int32]:
        column = self.roles.get("date_of_experiment")
        if column is None:
            return np.full(len(batch), UNKNOWN, np.int32)
        with batch.reading(column):
            texts = cells.only(dates.date_texts(batch.cells[column], self.settings.time_zone), rows)
            return dates.parse_days(texts, self.settings.date_order, self._survey_dates)

    def _survey_dates(self) -> list[DateOrder]:
        """The orders that the whole file allows, whichever part of it is being read."""
        if not self._date_orders:
            column = self.roles["date_of_experiment"]
            batches = self.table.whole().batches([column])
            distinct = (dates.date_texts(batch.cells[column], None).dictionary for batch in batches)
            self._date_orders = dates.possible_orders(
                text for texts in distinct for text in texts.to_pylist()
            )
        return self._date_orders


def open_readers(
    sources: "Sequence[InputFile | pd.DataFrame]", settings: ReadSettings
) -> list[ObservationReader]:
    """Work out the layout of each input. A wide table is read through once, to tell its measurements."""
    expected = {*EXPECTED_NAMES, *stated_columns(settings).values(), *settings.measurements} - {""}

    def inspect(source: "InputFile | pd.DataFrame") -> tuple[Table, dict[str, int], Survey | None]:
        table = open_table(source, settings, expected)
        roles = find_roles(table, settings)
        is_long = roles.keys() & {"parameter_stable_id", "parameter_name"}
        return table, roles, None if is_long else Survey(table, roles, settings)

    def inspect_patiently(source: "InputFile | pd.DataFrame") -> tuple[Table, dict[str, int], Survey | None]:
        return retrying(lambda: inspect(source), source.name if isinstance(source, InputFile) else "")

    with ThreadPoolExecutor(_OPENING_THREADS) as threads:
        layouts = list(threads.map(inspect_patiently, sources))
    share_evidence(survey for _, _, survey in layouts if survey)
    return [
        ObservationReader(table, number, settings, roles, survey.measurements(), survey.n_mice)
        if survey
        else ObservationReader(table, number, settings, roles)
        for number, (table, roles, survey) in enumerate(layouts)
    ]


def _content_names(features: list[Any]) -> pa.DictionaryArray:
    """Names for mice without an id, which tie a row's values together whatever the order of the rows."""
    lists = [f.dictionary_decode().to_pylist() if isinstance(f, pa.Array) else f.tolist() for f in features]
    digests = (hashlib.blake2b(repr(row).encode(), digest_size=8) for row in zip(*lists, strict=True))
    return pa.array((f"unnamed-{digest.hexdigest()}" for digest in digests), pa.string()).dictionary_encode()
