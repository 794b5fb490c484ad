"""The rows of some series as arrays, and the steps that leave one consistent row per mouse."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kompute_dask.readers.observations.schema import CONTROL, MOUSE_LABELS, MUTANT, UNKNOWN, Kind
from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.groups import commonest, group_rows, sorted_labels, usual_spelling
from kompute_dask.storage.schemas.series import GENE_NAMES

Columns = dict[str, np.ndarray]
Mask = NDArray[np.bool_]

# All that a row says, so that rows in this order are in an order that depends on content alone.
_CONTENT = ("day", "group", "sex", "colony_id", "zygosity", "category", "value", "weight")
_UNDATED = 2**16 - 1  # after every real day


@dataclass
class SeriesRows:
    """Columns of equal length. A label is a code into its sorted `names`, whose last entry is null."""

    columns: Columns
    names: dict[str, pa.Array]
    set_aside: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, rows: pa.Table) -> "SeriesRows":
        labels = {name: sorted_labels(rows[name]) for name in MOUSE_LABELS}
        columns = {name: rows[name].to_numpy() for name in rows.column_names if name not in labels}
        columns |= {name: codes for name, (_, codes) in labels.items()}
        columns["day"] = np.where(columns["day"] == UNKNOWN, _UNDATED, columns["day"])
        # Adding zero makes -0.0 the same bytes as 0.0, whichever of two duplicates is kept.
        columns["value"] = columns["value"] + 0.0
        columns["first_value"] = columns["value"].copy()
        return cls(columns, {name: names for name, (names, _) in labels.items()})

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self["series"])

    def null(self, label: str) -> int:
        return len(self.names[label]) - 1

    def take(self, rows: np.ndarray) -> "SeriesRows":
        return SeriesRows(
            {name: column[rows] for name, column in self.columns.items()}, self.names, self.set_aside
        )

    def without(self, unwanted: Mask, reason: str) -> "SeriesRows":
        self.set_aside[reason] += int(unwanted.sum())
        return self.take(~unwanted) if unwanted.any() else self

    def content_order(self, leading: Sequence[str]) -> NDArray[np.intp]:
        return np.lexsort([self[name] for name in reversed([*leading, *_CONTENT])])

    def changes(self, names: Sequence[str]) -> Mask:
        """Whether each row differs from the one before in any of these columns."""
        changed = np.arange(len(self)) == 0
        for name in names:
            now, before = self[name][1:], self[name][:-1]
            changed[1:] |= (now != before) & ~(np.isnan(now) & np.isnan(before))
        return changed

    @property
    def is_dated(self) -> Mask:
        return self["day"] != _UNDATED

    def arrays(self) -> dict[str, pa.Array | np.ndarray]:
        """The columns that the `series` table has, its id aside."""
        return {name: self.names[name].take(self[name]) for name in MOUSE_LABELS} | {
            "is_control": self["group"] == CONTROL,
            "sex": self["sex"],
            "day": pa.array(self["day"], mask=~self.is_dated),
            "value": self["value"],
            "weight": self["weight"],
        }


def of_colonies(mice: SeriesRows, colonies: Collection[str]) -> SeriesRows:
    """The controls, and the mutants of these colonies."""
    is_wanted = np.array([cells.fold(name or "") in colonies for name in mice.names["colony_id"].to_pylist()])
    return mice.without((mice["group"] == MUTANT) & ~is_wanted[mice["colony_id"]], "not_selected")


def of_one_kind(mice: SeriesRows) -> SeriesRows:
    """A series is numeric or categorical, as most of its rows are."""
    is_category = mice["kind"] == Kind.CATEGORICAL
    mostly_categories = 2 * np.bincount(mice["series"], is_category) > np.bincount(mice["series"])
    return mice.without(is_category != mostly_categories[mice["series"]], "mixed_types")


def harmonise(mice: SeriesRows) -> None:
    """Give each colony and category one spelling in a series, and each colony one gene and allele."""
    for label in ("colony_id", "category"):
        mice.columns[label] = usual_spelling(mice.names[label], mice[label], mice["series"])
    mutants = np.flatnonzero(mice["group"] == MUTANT)
    colony, first = group_rows([mice["series"][mutants], mice["colony_id"][mutants]])
    for label in GENE_NAMES:
        codes = mice[label][mutants]
        if (codes != codes[first][colony]).any():
            mice[label][mutants] = commonest(colony, codes, mice.null(label))


def in_final_order(mice: SeriesRows) -> SeriesRows:
    """By series, day and mouse. Where mice have no ids of their own, the rest of the row decides."""
    if not mice["is_named"].all():
        return mice.take(mice.content_order(["series", "day", "mouse_id"]))
    day = mice["series"].astype(np.int64) * (_UNDATED + 1) + mice["day"]
    return mice.take(np.argsort(day * len(mice.names["mouse_id"]) + mice["mouse_id"]))
