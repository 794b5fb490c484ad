"""Group, sort and label rows by columns of integer codes."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kompute_dask.readers.tables import cells

Codes = NDArray[np.integer]


def group_rows(columns: Iterable[Codes]) -> tuple[Codes, Codes]:
    """Each row's group and each group's first row, for codes from 0. Groups are numbered as they appear."""
    combined: Codes | None = None
    size = 1
    for codes in columns:
        radix = int(codes.max(initial=0)) + 1
        if combined is None:
            combined = codes.astype(np.int64)
        elif radix > 1:
            if size * radix >= 2**63:
                combined, size = _renumbered(combined).astype(np.int64), len(combined)
            combined *= radix
            combined += codes
        size *= radix
    assert combined is not None
    if size > len(combined):
        groups = _renumbered(combined)
        return groups, np.flatnonzero(np.diff(np.maximum.accumulate(groups), prepend=-1))
    # A table with a place for every combination is quicker than hashing.
    firsts = np.full(size, len(combined))
    np.minimum.at(firsts, combined, np.arange(len(combined)))
    first = np.sort(firsts[firsts < len(combined)])
    numbers = np.zeros(size, np.int32)
    numbers[combined[first]] = np.arange(len(first))
    return numbers.take(combined), first


def commonest(groups: Codes, codes: Codes, null: int, weights: Codes | None = None) -> Codes:
    """For each row, the code that its group has most often, `null` aside. The lowest code wins a tie."""
    pairs, first = group_rows([groups, codes])
    group, code = groups[first], codes[first]
    votes = np.where(code == null, 0, np.bincount(pairs, weights, len(first)))
    ranked = np.lexsort((code, -votes, group))
    winners = ranked[np.diff(group[ranked], prepend=-1) != 0]
    return code[winners][np.searchsorted(group[winners], group)][pairs]


def sorted_labels(column: pa.ChunkedArray) -> tuple[pa.Array, Codes]:
    """The distinct labels in order, followed by a null, and each row's place among them."""
    encoded = cells.encode(column)
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    names = pa.concat_arrays([encoded.dictionary.take(order), pa.nulls(1, pa.string())])
    return names, np.append(np.argsort(order), len(order)).astype(np.int32).take(cells.codes(encoded))


def usual_spelling(names: pa.Array, codes: Codes, groups: Codes, weights: Codes | None = None) -> Codes:
    """Codes from `sorted_labels`, with each label spelt as most of its group spell it."""
    folded = pa.array([cells.fold(name or "") for name in names.to_pylist()]).dictionary_encode()
    if len(folded.dictionary) == len(names):
        return codes
    same_word, _ = group_rows([groups, folded.indices.to_numpy()[codes]])
    return commonest(same_word, codes, len(names) - 1, weights)


def order_by(*columns: Codes) -> NDArray[np.intp]:
    """A stable order by columns of codes. With the row's number they are sorted as one, which is fastest."""
    n_rows = len(columns[0])
    widths = [int(codes.max(initial=0)).bit_length() for codes in columns]
    if sum(widths) + n_rows.bit_length() > 63:
        return np.lexsort(columns[::-1])
    keys = np.zeros(n_rows, np.int64)
    for codes, width in zip((*columns, np.arange(n_rows)), (*widths, n_rows.bit_length()), strict=True):
        keys <<= width
        keys |= codes
    keys.sort()
    return np.bitwise_and(keys, (1 << n_rows.bit_length()) - 1, out=keys)


def combine(join: Callable[..., str | None], *columns: pa.DictionaryArray) -> pa.DictionaryArray:
    """A label made from several, worked out once per combination."""
    groups, first = group_rows(map(cells.codes, columns))
    joined = map(join, *(column.take(first).dictionary_decode().to_pylist() for column in columns))
    return pa.array(joined, pa.string()).dictionary_encode().take(groups)


def runs_within(sizes: Sequence[float], limit: float) -> Iterator[range]:
    """Cut the items into consecutive runs whose sizes fit within the limit. A larger item is alone."""
    start, total = 0, 0.0
    for index, size in enumerate(sizes):
        if index > start and total + size > limit:
            yield range(start, index)
            start, total = index, 0.0
        total += size
    if len(sizes):
        yield range(start, len(sizes))


def _renumbered(numbers: Codes) -> Codes:
    return pa.array(numbers).dictionary_encode().indices.to_numpy()
