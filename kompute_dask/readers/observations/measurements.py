"""Which columns of a table with one row per mouse are measurements."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.config.reading import ReadSettings
from kompute_dask.errors import InputError
from kompute_dask.readers.observations.roles import named_column
from kompute_dask.readers.observations.schema import Kind
from kompute_dask.readers.tables import Batch, Table, cells, name_key
from kompute_dask.readers.tables.numbers import is_numeric, means_missing

MAX_CATEGORIES = 12
_ENOUGH = MAX_CATEGORIES + 1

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
    """What a column's cells look like. The sets stop growing once they are too large for categories."""

    n_numbers: int = 0
    n_words: int = 0
    numbers: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)

    def add(self, batch: Batch, column: int) -> None:
        array = batch.cells[column]
        if is_numeric(array.type):
            self.n_numbers += len(array) - array.null_count
        elif not (array.type.num_fields or pa.types.is_temporal(array.type)):
            distinct, counts = batch.labels(column).drop_null().value_counts().flatten()
            texts = distinct.dictionary_decode()
            is_number = pc.match_substring_regex(texts, _LIKE_A_NUMBER)
            is_word = pc.invert(is_number)
            missing = batch.table.form.missing_values
            words = zip(texts.filter(is_word).to_pylist(), counts.filter(is_word).to_pylist(), strict=True)
            self.merge(
                _Evidence(
                    pc.sum(counts.filter(is_number), min_count=0).as_py(),
                    sum(count for word, count in words if not means_missing(word, missing)),
                    set(texts.filter(is_number)[:_ENOUGH].to_pylist()),
                    set(pc.utf8_lower(texts.filter(is_word)).unique()[:_ENOUGH].to_pylist()),
                )
            )

    def merge(self, other: "_Evidence") -> None:
        self.n_numbers += other.n_numbers
        self.n_words += other.n_words
        self.numbers = set(list(self.numbers | other.numbers)[:_ENOUGH])
        self.words = set(list(self.words | other.words)[:_ENOUGH])

    @property
    def kind(self) -> Kind:
        mostly_numbers = self.n_numbers >= self.n_words
        return Kind.NUMERIC if mostly_numbers or len(self.numbers) > len(self.words) else Kind.CATEGORICAL

    @property
    def is_measurement(self) -> bool:
        if self.kind == Kind.NUMERIC:
            return self.n_numbers > 0
        return 2 <= len(self.words | self.numbers) <= MAX_CATEGORIES


class Survey:
    """One pass over the columns of a table that may be measurements."""

    def __init__(self, table: Table, roles: dict[str, int], settings: ReadSettings) -> None:
        self.table, self.roles = table, roles
        self.stated = [named_column(table, header, "--measurements") for header in settings.measurements]
        self.evidence = {column: _Evidence() for column in self.stated or _candidates(table, roles)}
        self.n_mice = 0
        for batch in table.batches([roles["sex"], *self.evidence]):
            self.n_mice += len(batch)
            for column, evidence in self.evidence.items():
                evidence.add(batch, column)

    def measurements(self) -> dict[int, Kind]:
        kinds = {at: seen.kind for at, seen in self.evidence.items() if self.stated or seen.is_measurement}
        if not kinds and "weight" in self.roles:
            kinds = {self.roles["weight"]: Kind.NUMERIC}
        if not kinds and self.n_mice:
            raise InputError(
                f"{self.table.name} has no column 'data_point', nor any column of measurements. "
                "Name the columns to analyse with --measurements."
            )
        _refuse_twins(self.table, kinds)
        return kinds


def share_evidence(surveys: Iterable[Survey]) -> None:
    """Judge columns of one name together, so that splitting a table into files changes nothing."""
    shared: defaultdict[str, _Evidence] = defaultdict(_Evidence)
    for survey in surveys:
        for column, evidence in survey.evidence.items():
            survey.evidence[column] = shared[cells.fold(survey.table.columns[column])]
            survey.evidence[column].merge(evidence)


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
        if first.setdefault(cells.fold(name), column) != column:
            raise InputError(
                f"{table.name}: columns {first[cells.fold(name)] + 1} and {column + 1} are both named "
                f"{name!r}. Rename or remove one."
            )
