"""A resumable shuffle: regroup rows by key, through storage.

Each unit of one step splits its rows into buckets and returns them as `Output.buckets`. They are saved as one
temporary file, whose offsets go into the unit's receipt. A unit of the next step then reads its `Bucket` from
every such file. A lost worker costs one unit, where Dask's own shuffle would start over.
"""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kompute_dask.storage.ledger import StepRecord
from kompute_dask.storage.store import Store, arrow_bytes, arrow_table


def bucket_of(names: pa.ChunkedArray, buckets: int) -> NDArray[np.int64]:
    """Each name's bucket, which is the same in every process."""
    coded = names.combine_chunks().dictionary_encode()
    hashes = np.array([zlib.crc32(name.encode()) for name in coded.dictionary.to_pylist()], np.int64)
    return hashes[coded.indices.to_numpy()] % buckets


def split(rows: pa.Table, bucket: NDArray[np.integer], buckets: int) -> list[pa.Table]:
    """The rows of each bucket, in their order."""
    sizes, rows = np.bincount(bucket, minlength=buckets), rows.take(np.argsort(bucket, stable=True))
    return [rows.slice(stop - size, size) for stop, size in zip(np.cumsum(sizes), sizes, strict=True)]


def shuffle_path(step: str, unit: str) -> str:
    return f"work/{step}/{unit}.arrows"


def packed_buckets(buckets: Sequence[pa.Table]) -> tuple[bytes, list[int]]:
    """The content of a unit's file, and the offsets at which its buckets start and end."""
    streams = list(map(arrow_bytes, buckets))
    return b"".join(streams), np.cumsum([0, *map(len, streams)]).tolist()


class Bucket(NamedTuple):
    """Where one bucket's rows are: a range of bytes in the file of each unit."""

    paths: list[str]
    ranges: NDArray[np.int64]

    def read(self, store: Store) -> pa.Table:
        spans = list(zip(self.paths, *self.ranges.T.tolist(), strict=True))
        return pa.concat_tables(map(arrow_table, store.each(lambda span: store.read_bytes(*span), spans)))


def buckets_of(record: StepRecord) -> list[Bucket]:
    """The buckets that a step's units filled."""
    receipts = [receipt for receipt in record.receipts if receipt.offsets]
    paths = [shuffle_path(record.plan.name, receipt.unit) for receipt in receipts]
    offsets = np.array([receipt.offsets for receipt in receipts])
    return [Bucket(paths, offsets[:, index : index + 2]) for index in range(offsets.shape[1] - 1)]
