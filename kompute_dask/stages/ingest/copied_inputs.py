"""Find inputs, and rows without mouse ids, that are copies. `duplicates` handles rows with ids."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kompute_dask.readers.observations.reader import ObservationReader
from kompute_dask.readers.observations.schema import ROW_BITS
from kompute_dask.readers.tables.columnar import joint_hashes
from kompute_dask.readers.tables.lazy import LazyTable
from kompute_dask.storage.retry import retrying

MOST_INPUTS, MOST_ROWS = 200, 2_000_000  # without ids, that are compared row by row
_TELLING = 8  # different rows, or values, that do not all agree by chance
_MOSTLY = 0.9


class _Rows(NamedTuple):
    reader: ObservationReader
    numbers: np.ndarray
    hashes: np.ndarray  # the second of two equal rows has another hash than the first
    repeats: np.ndarray  # how many equal rows come before each
    counts: np.ndarray  # of each different row
    n_values: int

    @property
    def is_distinctive(self) -> bool:
        return len(self.counts) >= _MOSTLY * len(self.hashes)


def mark_copies(readers: Sequence[ObservationReader], fingerprints: Sequence[str]) -> Iterator[str]:
    """Tell each reader which of its rows are copies, and give a warning for each finding."""
    firsts: dict[str, ObservationReader] = {}
    for reader, fingerprint in zip(readers, fingerprints, strict=True):
        if (first := firsts.setdefault(fingerprint, reader)) is not reader:
            reader.is_copy = True
            if next(reader.table.batches([0]), None):
                yield f"{reader.table.name} is a copy of {first.table.name}, so its rows count as duplicates."
    unnamed = [
        reader
        for reader in firsts.values()
        if "external_sample_id" not in reader.roles
        and reader.n_rows > 0
        and not isinstance(reader.table, LazyTable)
    ]
    if len(unnamed) > MOST_INPUTS or sum(reader.n_rows for reader in unnamed) > MOST_ROWS:
        return
    tables = [retrying(partial(_hashed, reader), reader.table.name) for reader in unnamed]
    for rows in tables:
        times = np.gcd.reduce(rows.counts)
        if times > 1 and min(len(rows.counts) / 2, rows.n_values) >= _TELLING:
            yield _mark(rows, rows.repeats % times > 0, f"it holds every row {times} times")
    for one, other in combinations(tables, 2):
        shared = np.isin(other.hashes, one.hashes)
        is_same = shared.all() and len(one.hashes) == len(other.hashes) and len(one.counts) >= _TELLING
        overlaps = shared.sum() >= max(_TELLING / 2, min(len(one.hashes), len(other.hashes)) / 2)
        if is_same or (overlaps and one.is_distinctive and other.is_distinctive):
            yield _mark(other, shared, f"they are also in {one.reader.table.name}")


def _hashed(reader: ObservationReader) -> _Rows:
    """Hash each row as parsed, so that a copy is found even in another format or order."""
    table = pa.concat_tables(reader, promote_options="default")
    columns = (table[name] for name in sorted(set(table.column_names) - {"position"}))
    cells = joint_hashes((c.to_pandas() for c in columns if c.null_count < len(table)), len(table))
    numbers, row = np.unique(table["position"].to_numpy() % (1 << ROW_BITS), return_inverse=True)
    hashes = np.zeros(len(numbers), np.uint64)
    np.add.at(hashes, row, cells)
    order = np.argsort(hashes, kind="stable")
    numbers, hashes = numbers[order], hashes[order]
    repeats = np.arange(len(hashes)) - np.searchsorted(hashes, hashes)
    counts = np.unique(hashes, return_counts=True)[1]
    n_values = len(np.unique(table["value"].to_numpy()))
    return _Rows(reader, numbers, hashes + repeats.astype(np.uint64), repeats, counts, n_values)


def _mark(rows: _Rows, are_copies: np.ndarray, why: str) -> str:
    reader = rows.reader
    reader.copied_rows = np.union1d(reader.copied_rows, rows.numbers[are_copies])
    return (
        f"{are_copies.sum():,} rows of {reader.table.name} are taken for copies and count as duplicates: "
        f"{why}. If they are different mice, add a column of mouse ids."
    )
