"""Hold the rows of some series as arrays, and clean them: one spelling, kind and gene name each."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kompute_dask.readers.observations.categories import is_dash, is_plus
from kompute_dask.readers.observations.schema import (
    AGE,
    CONTROL,
    COVARIATE,
    MUTANT,
    OPTIONAL_LABELS,
    TIME,
    UNKNOWN,
    Kind,
)
from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.groups import commonest, group_rows, order_by, sorted_labels, usual_spelling
from kompute_dask.stages.ingest.parquet_writer import Coded
from kompute_dask.stages.ingest.spill import split_profiles
from kompute_dask.storage.schemas.schema import TableSchema
from kompute_dask.storage.schemas.series import GENE_NAMES

Columns = dict[str, np.ndarray]
Mask = NDArray[np.bool_]

# All that a row says, so that rows in this order are in an order that depends on content alone.
_CONTENT = ("day", "group", "sex", "colony_id", "zygosity", "category", "value", "weight")
_UNDATED = 2**21 - 1  # after every day and batch


@dataclass
class SeriesRows:
    """Columns of equal length. A label is a code into its sorted `names`, whose last entry is null."""

    columns: Columns
    names: dict[str, pa.Array]
    set_aside: Counter[str] = field(default_factory=Counter)
    genes_agree: bool = False  # whether each colony has one gene and allele throughout

    @classmethod
    def of(cls, rows: pa.Table) -> "SeriesRows":
        """Build from the rows that the scan saved, and add the columns that it left out as empty."""
        profiles = cells.encode(rows["profile"])
        profile, (texts, numbers) = cells.codes(profiles).astype(np.intp), split_profiles(profiles.dictionary)
        labels = {name: sorted_labels(column) for name, column in texts.items()}
        has_one_name = _has_one_name(labels, numbers["group"] == MUTANT)
        labels = {
            name: (names, _spread(codes.astype(np.min_scalar_type(-len(names))), profile))
            for name, (names, codes) in labels.items()
        }
        columns = {name: _spread(codes, profile) for name, codes in numbers.items()}
        others = dict.fromkeys(["mouse_id", "category", *rows.drop_columns("profile").column_names])
        for name in others:
            if name not in rows.column_names:
                labels[name] = pa.nulls(1, pa.string()), _constant(np.int8(0), len(rows))
            elif _is_label(rows[name].type):
                labels[name] = sorted_labels(rows[name])
            else:
                columns[name] = rows[name].to_numpy()
        columns.setdefault("weight", _constant(np.nan, len(rows)))
        columns |= {name: codes for name, (_, codes) in labels.items()}
        columns["day"] = np.where(columns["day"] == UNKNOWN, _UNDATED, columns["day"])
        # Adding zero makes -0.0 the same bytes as 0.0, whichever of two duplicates is kept.
        columns["value"] = columns["value"] + 0.0
        if TIME in columns:
            columns[TIME] = np.where(columns["kind"] == Kind.TIME_SERIES, columns[TIME], np.nan)
        columns["first_value"] = _constant(np.nan, len(rows))
        return cls(columns, {name: names for name, (names, _) in labels.items()}, genes_agree=has_one_name)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self["series"])

    def null(self, label: str) -> int:
        return len(self.names[label]) - 1

    def take(self, rows: np.ndarray | slice) -> "SeriesRows":
        if isinstance(rows, slice):
            return replace(self, columns={name: column[rows] for name, column in self.columns.items()})
        places = np.flatnonzero(rows) if rows.dtype == bool else rows
        return replace(self, columns={name: _taken(column, places) for name, column in self.columns.items()})

    def without(self, unwanted: Mask, reason: str) -> "SeriesRows":
        self.set_aside[reason] += int(unwanted.sum())
        return self.take(~unwanted) if unwanted.any() else self

    def split(self, chosen: Mask) -> tuple["SeriesRows", "SeriesRows"]:
        """The chosen rows, and the others."""
        if not chosen.any() or chosen.all():
            none = self.take(slice(0))
            return (self, none) if chosen.any() else (none, self)
        return self.take(chosen), self.take(~chosen)

    def joined(self, other: "SeriesRows") -> "SeriesRows":
        columns = {name: np.append(column, other[name]) for name, column in self.columns.items()}
        return replace(self, columns=columns)

    @property
    def covariates(self) -> list[str]:
        count = sum(name.startswith(COVARIATE) for name in self.names)
        return [f"{COVARIATE}{number}" for number in range(count)]

    @property
    def extras(self) -> list[str]:
        """The labels that only some inputs have."""
        return [*(name for name in (*OPTIONAL_LABELS, AGE) if name in self.names), *self.covariates]

    def content_order(self, leading: Sequence[str]) -> NDArray[np.intp]:
        return np.lexsort([self[name] for name in reversed([*leading, *_CONTENT, *self.extras])])

    def in_final_order(self) -> "SeriesRows":
        """Sort by series, day and mouse. Where mice have no ids of their own, the rest of the row decides."""
        if not self["is_named"].all():
            return self.take(self.content_order(["series", "day", "mouse_id"]))
        day = np.minimum(self["day"], self["day"].max(initial=0, where=self.is_dated) + 1)
        return self.take(order_by(self["series"], day, self["mouse_id"]))

    def changes(self, names: Sequence[str]) -> Mask:
        """Whether each row differs from the one before in any of these columns."""
        changed = np.arange(len(self)) == 0
        for name in names:
            now, before = self[name][1:], self[name][:-1]
            differs = now != before
            changed[1:] |= differs & ~(np.isnan(now) & np.isnan(before)) if now.dtype.kind == "f" else differs
        return changed

    @property
    def is_dated(self) -> Mask:
        return self["day"] != _UNDATED

    def columns_of(self, schema: TableSchema, **given: pa.Array) -> dict[str, Coded | pa.Array]:
        """A table's columns, null where the rows have none."""
        return {
            field.name: given[field.name] if field.name in given else self._column(field.name, field.type)
            for field in schema.arrow
        }

    def _column(self, name: str, kind: pa.DataType) -> Coded | pa.Array:
        if name == AGE and name in self.names:
            return self.names[name].cast(kind).take(self[name])
        if name in self.names:
            return Coded(self[name], self.names[name][:-1])
        if name == "is_control":
            return pa.array(self["group"] == CONTROL)
        if name == "day":
            return pa.array(self["day"], kind, mask=None if self.is_dated.all() else ~self.is_dated)
        if name == "covariates" and (covariates := self.covariates):
            values = pa.concat_arrays([self.names[name].take(self[name]) for name in covariates])
            by_mouse = np.arange(len(values)).reshape(len(covariates), -1).T.ravel()
            return pa.FixedSizeListArray.from_arrays(values.take(by_mouse), len(covariates)).cast(kind)
        if name in self.columns:
            return pa.array(self[name], kind, from_pandas=True)
        return pa.nulls(len(self), kind)


def _has_one_name(labels: dict[str, tuple[pa.Array, np.ndarray]], is_mutant: Mask) -> bool:
    names, codes = labels["colony_id"]
    colony = usual_spelling(names, codes, np.zeros_like(codes))[is_mutant]
    _, combinations = group_rows([colony, *(labels[name][1][is_mutant] for name in GENE_NAMES)])
    return len(combinations) == len(np.unique(colony))


def _constant(value: Any, n_rows: int) -> np.ndarray:
    """A column that takes no memory, and no time to reorder. It cannot be written to."""
    return np.broadcast_to(value, n_rows)


def _spread(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    return _constant(values[0], len(places)) if (values == values[0]).all() else values.take(places)


def _taken(column: np.ndarray, places: np.ndarray) -> np.ndarray:
    return _constant(column[0], len(places)) if len(column) and not column.strides[0] else column.take(places)


def _is_label(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_dictionary(kind)


def without_dashes(mice: SeriesRows) -> SeriesRows:
    """Set aside the category '-', which means 'not scored' except in a series that also has a plus."""
    labels = [label or "" for label in mice.names["category"].to_pylist()]
    if not any(map(is_dash, labels)):
        return mice
    dashes, pluses = (np.array(list(map(test, labels)))[mice["category"]] for test in (is_dash, is_plus))
    return mice.without(dashes & ~np.isin(mice["series"], mice["series"][pluses]), "missing_category")


def of_colonies(mice: SeriesRows, colonies: Collection[str]) -> SeriesRows:
    """The controls, and the mutants of these colonies."""
    is_wanted = np.array([cells.fold(name or "") in colonies for name in mice.names["colony_id"].to_pylist()])
    return mice.without((mice["group"] == MUTANT) & ~is_wanted[mice["colony_id"]], "not_selected")


def of_one_kind(mice: SeriesRows) -> SeriesRows:
    """Keep each series' commonest kind of row: categories, numbers or points of a time course."""
    for kind in (Kind.CATEGORICAL, Kind.TIME_SERIES):
        if (is_of_kind := mice["kind"] == kind).any():
            mostly = 2 * np.bincount(mice["series"], is_of_kind) > np.bincount(mice["series"])
            mice = mice.without(is_of_kind != mostly[mice["series"]], "mixed_types")
    return mice


def harmonise(mice: SeriesRows) -> None:
    """Give each label one spelling in a series, and each colony one gene and allele."""
    for label in ("colony_id", "category", *mice.extras):
        mice.columns[label] = usual_spelling(mice.names[label], mice[label], mice["series"])
    if mice.genes_agree:
        return
    mutants = np.flatnonzero(mice["group"] == MUTANT)
    colony, first = group_rows([mice["series"][mutants], mice["colony_id"][mutants]])
    for label in GENE_NAMES:
        codes = mice[label][mutants]
        if (codes != codes[first][colony]).any():
            mice.columns[label] = mice[label].copy()
            mice[label][mutants] = commonest(colony, codes, mice.null(label))
