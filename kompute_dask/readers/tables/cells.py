"""Columns of text, cleaned once per distinct value."""

import unicodedata
from collections.abc import Callable, Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

LABEL = pa.dictionary(pa.int32(), pa.string())

# Letter case matters: Nan is a gene and Na is sodium.
MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL", "\\N"})

_UNTIDY = r"[^ -~]|^ | $|  "


class BadCell(Exception):
    """A cell that cannot be read. Whoever knows the file and the column turns it into an `InputError`."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(index, problem)
        self.index = index
        self.problem = problem


def encode(cells: pa.Array | pa.ChunkedArray) -> pa.DictionaryArray:
    """Any column as dictionary-encoded text."""
    if pa.types.is_null(cells.type):
        return pa.nulls(len(cells), LABEL)
    encoded = pc.dictionary_encode(cells)
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    return _with_names(encoded, encoded.dictionary.cast(pa.string()))


def labels(cells: pa.Array | pa.ChunkedArray, missing: Collection[str] = MISSING) -> pa.DictionaryArray:
    """Text without stray spaces, and null where it says that it is missing."""
    encoded = encode(cells)
    names = encoded.dictionary
    untidy = pc.match_substring_regex(names, _UNTIDY)
    absent = pa.array(list(missing), pa.string())
    if not untidy.true_count and not pc.is_in(names, absent).true_count:
        return encoded
    names = pc.replace_with_mask(
        names, untidy, pa.array(map(tidy, names.filter(untidy).to_pylist()), pa.string())
    )
    return renamed(encoded, pc.if_else(pc.is_in(names, absent), None, names))


def tidy(text: str) -> str:
    visible = text.replace("\0", "").replace("\ufeff", "").replace("\u200b", "")
    return unicodedata.normalize("NFC", " ".join(visible.split()))


def fold(label: str) -> str:
    """What two spellings of one label share: case, full-width letters and a final full stop do not count."""
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".") or label


def relabel(column: pa.DictionaryArray, rename: Callable[[str], str | None]) -> pa.DictionaryArray:
    return renamed(column, pa.array(map(rename, column.dictionary.to_pylist()), pa.string()))


def codes(column: pa.DictionaryArray) -> NDArray[np.int32]:
    """Each row's place in the dictionary; a null is one past its end."""
    return column.indices.fill_null(len(column.dictionary)).to_numpy()


def look_up(column: pa.DictionaryArray, meaning: Callable[[str], int], null: int) -> NDArray[np.int32]:
    """A number for each row, worked out once per distinct label."""
    return np.array([*map(meaning, column.dictionary.to_pylist()), null], np.int32)[codes(column)]


def matches(column: pa.DictionaryArray, test: Callable[[str], bool]) -> NDArray[np.bool_]:
    return look_up(column, test, False).astype(bool)


def present(column: pa.Array) -> NDArray[np.bool_]:
    return column.is_valid().to_numpy(zero_copy_only=False)


def only(column: pa.DictionaryArray, rows: NDArray[np.bool_]) -> pa.DictionaryArray:
    """The column with null outside the chosen rows."""
    if rows.all():
        return column
    indices = pa.array(codes(column), mask=~(rows & present(column)))
    return pa.DictionaryArray.from_arrays(indices, column.dictionary, safe=False)


def first_present(first: pa.DictionaryArray, second: pa.DictionaryArray) -> pa.DictionaryArray:
    """The first column, with its gaps filled from the second."""
    if first.null_count == 0 or second.null_count == len(second):
        return first
    if first.null_count == len(first):
        return second
    both = pa.chunked_array([first, second]).unify_dictionaries()
    indices = pc.coalesce(*(chunk.indices for chunk in both.chunks))
    return pa.DictionaryArray.from_arrays(indices, both.chunk(0).dictionary, safe=False)


def repeated(label: str | None, rows: int) -> pa.DictionaryArray:
    if label is None:
        return pa.nulls(rows, LABEL)
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [label], safe=False)


def _with_names(column: pa.DictionaryArray, names: pa.Array) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(column.indices.cast(pa.int32()), names, safe=False)


def renamed(column: pa.DictionaryArray, names: pa.Array) -> pa.DictionaryArray:
    """Give each label a new name; names may coincide or be null."""
    merged = names.dictionary_encode()
    return pa.DictionaryArray.from_arrays(merged.indices.take(column.indices), merged.dictionary, safe=False)
