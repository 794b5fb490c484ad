"""Which columns of a table with one row per mouse are measurements."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from kompute_dask.config.reading import ReadSettings
from kompute_dask.errors import InputError
from kompute_dask.io.observations.roles import named_column
from kompute_dask.io.observations.schema import Kind
from kompute_dask.io.tables import Batch, Table, cells, name_key
from kompute_dask.io.tables.numbers import is_numeric, means_missing

MAX_CATEGORIES = 12

# Columns that describe the mouse or the test, by their whole name, their first word or their last word.
_DESCRIPTIVE = re.compile(
    r"|x|\d+ ?x|no|number|row|index|unnamed \d+|year|month|week|day|time|group|site|diet|sample|dam|sire"
    r"|(age|date|birth|born|dob|notes?|comments?|remarks?)( .*)?"
    r"|(cage|litter|animal|mouse|sample|batch|ear|tag|box|rack|plate)( (no|nr|number|tag))?"
    r"|(.* )?(id|name|date|age|strain|background|cohort|colony|pipeline|project|study|procedure|genotype|gene"
    r"|allele|zygosity|sex|gender|barcode|operator|experimenter|technician|room|notes?|comments?|remarks?)"
)
# Loose on purpose: a column of '12 g' or '<0.5' is numeric, so that its cells are refused, not ignored.
_LIKE_A_NUMBER = (
    r"^[<>~≤≥$€£]? ?[+\-−]?[.,]?\p{Nd}[\p{Nd}., '’]*([eE][+-]?\d+)?( ?%| [^\d\s]{1,8}|[mkµnc]?[gml])?$"
)


@dataclass
class _Evidence:
    """What a column's cells look like."""

    numbers: int = 0
    others: int = 0
    categories: set[str] = field(default_factory=set)

    def add(self, batch: Batch, column: int) -> None:
        array = batch.cells[column]
        if is_numeric(array.type):
            self.numbers += len(array) - array.null_count
        elif not array.type.num_fields:
            labels = batch.labels(column)
            counts = np.bincount(cells.codes(labels), minlength=len(labels.dictionary) + 1)[:-1]
            numeric = pc.match_substring_regex(labels.dictionary, _LIKE_A_NUMBER).to_numpy(
                zero_copy_only=False
            )
            self.numbers += counts[numeric].sum()
            missing = batch.table.form.missing_values
            for text, count in zip(
                labels.dictionary.filter(~numeric).to_pylist(), counts[~numeric], strict=True
            ):
                self.others += 0 if means_missing(text, missing) else count
                if len(self.categories) <= MAX_CATEGORIES and count:
                    self.categories.add(text.casefold())

    @property
    def kind(self) -> Kind:
        return Kind.NUMERIC if self.numbers >= self.others else Kind.CATEGORICAL

    @property
    def is_measurement(self) -> bool:
        if self.kind == Kind.CATEGORICAL:
            return 2 <= len(self.categories) <= MAX_CATEGORIES
        return self.numbers > 0


def find_measurements(
    table: Table, roles: dict[str, int], settings: ReadSettings
) -> tuple[dict[int, Kind], int]:
    """The columns to analyse, each with its kind, and the number of mice. This reads the whole table."""
    stated = [named_column(table, header, "--measurements") for header in settings.measurements]
    evidence = {column: _Evidence() for column in stated or _candidates(table, roles)}
    n_mice = 0
    for batch in table.batches([roles["sex"], *evidence]):
        n_mice += len(batch)
        for column, seen in evidence.items():
            seen.add(batch, column)
    kinds = {column: seen.kind for column, seen in evidence.items() if stated or seen.is_measurement}
    if not kinds and "weight" in roles:
        kinds = {roles["weight"]: Kind.NUMERIC}
    if not kinds and n_mice:
        raise InputError(
            f"{table.name} has no column 'data_point', nor any column of measurements. "
            "Name the columns to analyse with --measurements."
        )
    _refuse_twins(table, kinds)
    return kinds, n_mice


def _candidates(table: Table, roles: dict[str, int]) -> list[int]:
    # 'Weight' is what a study adjusts for; 'Body weight' is also a phenotype of its own.
    taken = {at for at in roles.values() if not name_key(table.columns[at]).startswith("bodyweight")}
    return [at for at, name in enumerate(table.columns) if at not in taken and not _describes(name)]


def _describes(header: str) -> bool:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))
    return bool(_DESCRIPTIVE.fullmatch(" ".join(words).casefold()))


def _refuse_twins(table: Table, kinds: dict[int, Kind]) -> None:
    first: dict[str, int] = {}
    for column in kinds:
        name = table.columns[column]
        if first.setdefault(name.casefold(), column) != column:
            raise InputError(
                f"{table.name}: columns {first[name.casefold()] + 1} and {column + 1} are both named "
                f"{name!r}. Rename or remove one."
            )
