"""Choose which rows of a large table fit in the report, so that every gene gets its strongest."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.storage.stored_run import StoredRun

# Every gene gets so many rows before any class of rows is favoured.
ASSURED_ROWS = 5


class Ranking:
    """A table's rows, told part by part. A row's weakness is its class (0, 1, 2...) plus a fraction below 1.

    A row whose weakness is NaN is not wanted.
    """

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._genes: list[np.ndarray] = []
        self._weakness: list[np.ndarray] = []
        self._places: list[np.ndarray] = []
        self._told = 0

    def add(self, genes: pa.ChunkedArray, weakness: Floats) -> None:
        wanted = np.flatnonzero(~np.isnan(weakness))
        encoded = genes.take(wanted).combine_chunks().dictionary_encode()
        numbers = [
            self._numbers.setdefault(gene, len(self._numbers)) for gene in encoded.dictionary.to_pylist()
        ]
        self._genes.append(np.array(numbers, np.int32)[encoded.indices.to_numpy()])
        self._weakness.append(weakness[wanted].astype(np.float32))
        self._places.append((self._told + wanted).astype(np.uint32))
        self._told += len(weakness)

    def rows_by_gene(self) -> Counter[str]:
        counts = np.bincount(np.concatenate(self._genes), minlength=len(self._numbers)).tolist()
        return Counter(dict(zip(self._numbers, counts, strict=True)))

    def best(self, most: int) -> Integers:
        """Places in the table. Class by class, every gene's strongest row comes before any gene's second."""
        weakness = np.concatenate(self._weakness)
        order = np.argsort(weakness, stable=True)
        turn = _turns(np.concatenate(self._genes)[order])
        claim = (1 + weakness[order].astype(np.int8)) * (turn >= ASSURED_ROWS)
        return np.concatenate(self._places)[order[np.lexsort([turn, claim])[:most]]].astype(int)


def _turns(groups: np.ndarray) -> np.ndarray:
    """How many of its group come before each entry."""
    sizes = np.bincount(groups)
    starts, turn = (np.cumsum(sizes) - sizes).astype(np.int32), np.empty(len(groups), np.int32)
    turn[np.argsort(groups, stable=True)] = np.arange(len(groups), dtype=np.int32) - np.repeat(starts, sizes)
    return turn


def rows_at(parts: Iterable[pa.Table], places: Integers) -> Iterator[tuple[pa.Table, Integers]]:
    """Each part's rows among these places of the whole table, and where they stand in `places`."""
    order = np.argsort(places)
    rising, start = places[order], 0
    for part in parts:
        first, last = np.searchsorted(rising, [start, start + len(part)])
        yield part.take(rising[first:last] - start), order[first:last]
        start += len(part)


def in_order(found: Iterable[tuple[pa.Table, Integers]]) -> pa.Table:
    tables, ranks = zip(*found, strict=True)
    return pa.concat_tables(tables).take(np.argsort(np.concatenate(ranks)))


class ReportRows(NamedTuple):
    rows: pa.Table  # the most wanted first
    totals: Counter[str]  # by gene, of the rows that were wanted


def select(
    run: StoredRun, table: str, judged: Sequence[str], weakness: Callable[[pa.Table], Floats], most: int
) -> ReportRows:
    """`weakness` sees only the columns `judged`."""
    ranking = Ranking()
    for part in run.scan(table, ["gene_symbol", *judged]):
        ranking.add(pc.fill_null(part["gene_symbol"], ""), weakness(part))
    return ReportRows(in_order(rows_at(run.scan(table), ranking.best(most))), ranking.rows_by_gene())
