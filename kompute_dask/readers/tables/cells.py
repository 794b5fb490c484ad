"""Clean and transform columns of dictionary-encoded text, once per distinct value and not per row."""

import unicodedata
from collections.abc import Callable, Collection
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

LABEL = pa.dictionary(pa.int32(), pa.string())

# Letter case matters: Nan is a gene and Na is sodium.
MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL", "\\N"})

_UNTIDY = r"[^ -~]|^ | $|  "


class BadCell(Exception):
    """Cells that cannot be read. Whoever knows the file and the column turns them into an `InputError`."""

    def __init__(self, codes: NDArray[np.int32], problems: dict[int, str]) -> None:
        """`problems` says what is wrong with each bad label, by its code."""
        super().__init__(codes, problems)
        self.places = np.flatnonzero(np.isin(codes, list(problems)))
        self.problems = [problems[code] for code in codes[self.places].tolist()]


def encode(cells: pa.Array | pa.ChunkedArray) -> pa.DictionaryArray:
    """Any column as dictionary-encoded text."""
    if pa.types.is_null(cells.type):
        return repeated(None, len(cells))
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
    tidied = pa.array(map(tidy, names.filter(untidy).to_pylist()), pa.string())
    names = pc.replace_with_mask(names, untidy, tidied)
    return renamed(encoded, pc.if_else(pc.is_in(names, absent), None, names))


def tidy(text: str) -> str:
    visible = text.replace("\0", "").replace("\ufeff", "").replace("\u200b", "")
    return unicodedata.normalize("NFC", " ".join(visible.split()))


def fold(label: str) -> str:
    """A key for comparing labels, which ignores case, full-width letters and a final full stop."""
    plain = label if label.isascii() else unicodedata.normalize("NFKC", label)
    return plain.casefold().removesuffix(".") or label


def relabel(column: pa.DictionaryArray, rename: Callable[[str], str | None]) -> pa.DictionaryArray:
    return renamed(column, pa.array(map(rename, column.dictionary.to_pylist()), pa.string()))


def codes(column: pa.DictionaryArray) -> NDArray[np.int32]:
    """Each row's place in the dictionary; a null is one past its end."""
    if column.null_count == len(column):
        return np.full(len(column), len(column.dictionary), np.int32)
    indices = column.indices.fill_null(len(column.dictionary)) if column.null_count else column.indices
    return indices.to_numpy()


def look_up(column: pa.DictionaryArray, meaning: Callable[[str], int], null: int) -> NDArray[np.int32]:
    """A number for each row, worked out once per distinct label."""
    return _by_row(column, np.array([*map(meaning, column.dictionary.to_pylist()), null], np.int32))


def matches(column: pa.DictionaryArray, test: Callable[[str], bool]) -> NDArray[np.bool_]:
    return _by_row(column, np.array([*map(test, column.dictionary.to_pylist()), False], bool))


def _by_row(column: pa.DictionaryArray, by_code: np.ndarray) -> np.ndarray:
    possible = by_code if column.null_count else by_code[:-1]
    if len(possible) and (possible == possible[0]).all():
        return np.full(len(column), possible[0])
    return by_code.take(codes(column))


def present(column: pa.Array) -> NDArray[np.bool_]:
    if column.null_count in (0, len(column)):
        return np.full(len(column), not column.null_count)
    return column.is_valid().to_numpy(zero_copy_only=False)


def only(column: pa.DictionaryArray, rows: NDArray[np.bool_]) -> pa.DictionaryArray:
    """The column with null outside the chosen rows."""
    if column.null_count == len(column) or rows.all():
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
    zeros = _zeros(max(rows - 1, 1).bit_length())
    validity, n_nulls = (zeros, rows) if label is None else (None, 0)
    indices = pa.Array.from_buffers(pa.int32(), rows, [validity, zeros], n_nulls)
    names = pa.array([] if label is None else [label], pa.string())
    return pa.DictionaryArray.from_arrays(indices, names, safe=False)


@cache
def _zeros(bits: int) -> pa.Buffer:
    """A buffer of 2**bits zeros, shared by every column that is empty or constant, as most are."""
    return pa.py_buffer(np.zeros(1 << bits, np.int32))


def joined(column: pa.ChunkedArray) -> pa.Array:
    """The chunks as one array."""
    if column.num_chunks == 1:
        return column.chunk(0)
    if column.type == LABEL and all(len(chunk.dictionary) <= 1 for chunk in column.chunks):
        names = {name for chunk in column.chunks for name in chunk.dictionary.to_pylist()}
        if column.null_count == len(column) or (not column.null_count and len(names) == 1):
            return repeated(None if column.null_count or not names else names.pop(), len(column))
    return column.combine_chunks()


def _with_names(column: pa.DictionaryArray, names: pa.Array) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(column.indices.cast(pa.int32()), names, safe=False)


def renamed(column: pa.DictionaryArray, names: pa.Array) -> pa.DictionaryArray:
    """Give each label a new name; names may coincide or be null."""
    merged = names.dictionary_encode()
    if len(merged.dictionary) == len(names):
        return _with_names(column, names)
    return pa.DictionaryArray.from_arrays(merged.indices.take(column.indices), merged.dictionary, safe=False)
