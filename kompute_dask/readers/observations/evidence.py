"""Count a column's numbers, dates and words, as evidence of what it holds."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.interpret.columns import only
from kompute_dask.readers.observations import dates
from kompute_dask.readers.observations.schema import Kind
from kompute_dask.readers.tables import RowBlock, cells
from kompute_dask.readers.tables.missing import means_missing
from kompute_dask.readers.tables.numbers import is_numeric

MAX_CATEGORIES = 12
_ENOUGH = MAX_CATEGORIES + 1

# Loose on purpose: a column of '12 g' or '<0.5' is numeric, so that its cells are refused, not ignored.
_LIKE_A_NUMBER = (
    r"^[<>~≤≥$€£]? ?[+\-−]?[.,]?[0-9０-９][0-9０-９., '’]*([eE][+-]?\d+)?( ?%| [^\d\s]{1,8}|[mkµnc]?[gml])?$"
)
_NUMBER = r"^[+\-−]?[\d., '’]*\d\.?([eE][+-]?\d+)?$"
_LIKE_A_DATE = r"\d\D+\d{1,2}\D+\d|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*\d\d"
_MISSING = pa.array(sorted(cells.MISSING))


@dataclass
class Evidence:
    """Counts of cells, and their distinct values until those are too many for categories."""

    n_numbers: int = 0
    n_words: int = 0
    n_dates: int = 0
    n_odd_numbers: int = 0  # of the numbers: those with a unit or a sign such as '<'
    numbers: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)  # in lower case
    low: float = np.inf
    high: float = -np.inf
    is_whole: bool = True

    def add(self, batch: RowBlock, column: int) -> pa.Array:
        """Count a column's cells, and return them: as floats if all are plain numbers, else as labels."""
        array = batch.cells[column]
        if (numbers := _plain_numbers(array)) is not None:
            values = numbers.to_numpy(zero_copy_only=False)
            self._add_numbers(values, int(np.isfinite(values).sum()))
            return numbers
        if array.type.num_fields or pa.types.is_binary(array.type):
            return cells.repeated(None, len(batch))
        with batch.reading(column):
            labels = dates.date_texts(array, None)
        counts = np.bincount(cells.codes(labels), minlength=len(labels.dictionary) + 1)[:-1]
        self._add_texts(
            labels.dictionary.filter(counts > 0), counts[counts > 0], batch.table.form.missing_values
        )
        return labels

    def _add_numbers(self, values: np.ndarray, count: int) -> None:
        distinct = np.unique(values[np.isfinite(values)])
        self.merge(
            Evidence(
                n_numbers=count,
                numbers=set(map(repr, distinct[:_ENOUGH].tolist())),
                low=distinct.min(initial=np.inf),
                high=distinct.max(initial=-np.inf),
                is_whole=bool((distinct == np.rint(distinct)).all()),
            )
        )

    def _add_texts(self, texts: pa.Array, counts: np.ndarray, missing: tuple[str, ...]) -> None:
        is_date = _matches(texts, _LIKE_A_DATE)
        is_date[is_date] = list(map(dates.is_date, texts.filter(is_date).to_pylist()))
        is_number = _matches(texts, _LIKE_A_NUMBER) & ~is_date
        is_word = ~is_date & ~is_number
        numbers = rough_numbers(texts.filter(is_number))
        self._add_numbers(numbers, int(counts[is_number].sum()))
        words = texts.filter(is_word)
        # Names and notes are many, and too many to be anything but words.
        is_few = len(words) <= 100 * MAX_CATEGORIES
        is_said = [not means_missing(word, missing) for word in words.to_pylist()] if is_few else slice(None)
        self.merge(
            Evidence(
                n_words=int(counts[is_word][is_said].sum()),
                n_dates=int(counts[is_date].sum()),
                n_odd_numbers=int(counts[is_number][np.isnan(numbers)].sum()),
                numbers=set(texts.filter(is_number).filter(np.isnan(numbers))[:_ENOUGH].to_pylist()),
                words=set(pc.utf8_lower(words).unique()[:_ENOUGH].to_pylist()),
            )
        )

    def merge(self, other: "Evidence") -> None:
        self.n_numbers += other.n_numbers
        self.n_words += other.n_words
        self.n_dates += other.n_dates
        self.n_odd_numbers += other.n_odd_numbers
        self.numbers = set(sorted(self.numbers | other.numbers)[:_ENOUGH])
        self.words = set(sorted(self.words | other.words)[:_ENOUGH])
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.is_whole &= other.is_whole

    @property
    def is_empty(self) -> bool:
        return not (self.n_numbers or self.n_words or self.n_dates)

    @property
    def holds_dates(self) -> bool:
        return self.n_dates > self.n_numbers + self.n_words

    @property
    def may_be_day_numbers(self) -> bool:
        """Whether the numbers are like 20240331, or like a date that lost its format in a spreadsheet."""
        ends = (self.low, self.high)
        return self.low <= self.high and not self.n_words and all(dates.is_date(f"{end:.0f}") for end in ends)

    @property
    def kind(self) -> Kind:
        mostly_numbers = self.n_numbers >= self.n_words
        return Kind.NUMERIC if mostly_numbers or len(self.numbers) > len(self.words) else Kind.CATEGORICAL

    @property
    def n_distinct(self) -> int:
        return len(self.words | self.numbers)


def rough_numbers(texts: pa.Array) -> np.ndarray:
    """Parse numbers loosely, to judge a column by: any comma is a decimal mark, and a word is NaN."""
    plain = pc.replace_substring_regex(pc.replace_substring(texts, "−", "-"), r"[., '’](\d{3}[.,])", r"\1")
    plain = pc.replace_substring(pc.replace_substring_regex(plain, "[ '’]", ""), ",", ".")
    is_plain = _matches(texts, _NUMBER) & _matches(plain, r"^[+-]?\d*\.?\d*([eE][+-]?\d+)?$")
    return pc.if_else(is_plain, plain, None).cast(pa.float64()).to_numpy(zero_copy_only=False)


def _matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def _plain_numbers(array: pa.Array) -> pa.Array | None:
    if is_numeric(array.type):
        return array.cast(pa.float64(), safe=False)
    if pa.types.is_string(array.type):
        texts = only(array, pc.invert(pc.is_in(array, _MISSING)))
        with suppress(pa.ArrowInvalid):
            return pc.replace_substring(texts, ",", ".").cast(pa.float64())
    return None
