"""Open a run's tables as Dask DataFrames, with one partition for each stored file."""

from collections.abc import Sequence
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd

from kompute_dask.storage.schemas import SCHEMAS
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun, read_part

# Text then has the same type as in the table that is read at once.
_TYPES_AS_READ = {"dataframe.convert-string": False}


class _PartReader:
    """It holds the run's own `Store` object, which keeps a temporary run on disk."""

    def __init__(self, store: Store, chosen: Sequence[str] | None, filters: Any) -> None:
        self.store, self.chosen, self.filters = store, chosen, filters

    def __call__(self, path: str, md5: str, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Dask gives `columns` when it needs only some. `md5` keeps it from reusing a replaced part."""
        return read_part(
            self.store, path, self.chosen if columns is None else columns, self.filters
        ).to_pandas()


def from_run(run: StoredRun, table: str, columns: Sequence[str] | None, filters: Any) -> dd.DataFrame:
    parts, reader = run.parts(table), _PartReader(run.store, columns, filters)
    empty = SCHEMAS[table].arrow.empty_table() if table in SCHEMAS else read_part(run.store, parts[0])[:0]
    meta = (empty if columns is None else empty.select(list(columns))).to_pandas()
    digests = [checksum.md5 for _, checksum in sorted(run.files(table).items())]
    with dask.config.set(_TYPES_AS_READ):
        return dd.from_map(reader, parts, digests, meta=meta, label=f"read-{table}", enforce_metadata=False)


def from_frame(frame: pd.DataFrame) -> dd.DataFrame:
    with dask.config.set(_TYPES_AS_READ):
        return dd.from_pandas(frame, npartitions=1, sort=False)
