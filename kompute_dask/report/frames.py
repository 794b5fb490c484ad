"""Read a run's small tables as pandas DataFrames."""

import io
from collections.abc import Mapping

import pandas as pd

from kompute_dask.errors import InputError
from kompute_dask.readers.matrices.matrix import unguarded
from kompute_dask.storage.schemas.imputation import CORRELATION_FILE
from kompute_dask.storage.stored_run import StoredRun


def csv_frame(run: StoredRun, name: str) -> pd.DataFrame:
    frame = pd.read_csv(
        io.BytesIO(run.store.read_bytes(run.parts(name)[0])), keep_default_na=False, na_values=[""]
    )
    if name != CORRELATION_FILE:
        return frame
    matrix = frame.iloc[:, 1:].rename(columns=unguarded)
    return matrix.set_axis(matrix.columns)


def rows_with(run: StoredRun, table: str, values: Mapping[str, str | None]) -> pd.DataFrame:
    """The rows that have these values, of which None stands for any."""
    chosen = {name: value for name, value in values.items() if value is not None}
    rows = run.read(table, filters=[(name, "=", value) for name, value in chosen.items()] or None)
    if not len(rows):
        raise InputError(f"{run.store.locate(table)} has no rows with {chosen}.")
    return rows.to_pandas()
