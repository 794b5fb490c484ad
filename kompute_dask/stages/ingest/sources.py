"""Opening the inputs on the driver, and what to tell the user about them."""

import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

import pandas as pd

from kompute_dask.config.reading import ReadSettings
from kompute_dask.errors import InputError
from kompute_dask.readers.observations.reader import ObservationReader, open_readers
from kompute_dask.readers.observations.roles import missing_column
from kompute_dask.readers.tables import find_files
from kompute_dask.storage.retry import retrying

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame

_HASHING_THREADS = 4
_LISTED = 8

logger = logging.getLogger(__name__)


def open_sources(sources: Sequence[Source], settings: ReadSettings) -> list[ObservationReader]:
    """A reader for each file and DataFrame. Files come first, in the order given."""
    frames = [source for source in sources if isinstance(source, pd.DataFrame)]
    inputs = [*find_files(source for source in sources if not isinstance(source, pd.DataFrame)), *frames]
    if not inputs:
        raise InputError("No observations were given. Name a file, a folder, a glob or a URL.")
    return open_readers(inputs, settings)


def fingerprints(readers: Sequence[ObservationReader]) -> list[str]:
    with ThreadPoolExecutor(_HASHING_THREADS) as threads:
        return list(
            threads.map(lambda reader: retrying(reader.table.fingerprint, reader.table.name), readers)
        )


def require_analysable(reader: ObservationReader) -> None:
    if reader.group_column is None:
        role = "biological_sample_group" if reader.measurements is None else "genotype"
        raise missing_column(reader.table, role, " to tell the controls from the mutants")
    if "date_of_experiment" not in reader.roles:
        raise missing_column(reader.table, "date_of_experiment", " for the day of the test")


def no_controls_error(readers: Sequence[ObservationReader], n_undated: int, rows: str) -> InputError:
    reader, where = readers[0], describe_inputs(readers)
    if n_undated:
        column = reader.table.columns[reader.roles["date_of_experiment"]]
        return InputError(f"{where}: no control has a date in column {column!r}. Fill in the dates.")
    at = reader.group_column
    batch = None if at is None else next(reader.table.batches([at]), None)
    if at is None or batch is None:
        return InputError(f"{where}: there are no controls ({rows}). Add the control mice.")
    seen = sorted(batch.labels(at).dictionary.to_pylist())
    listed = ", ".join(map(repr, seen[:_LISTED])) + (" and more" if len(seen) > _LISTED else "")
    return InputError(
        f"{where}: there are no controls ({rows}). Column {reader.table.columns[at]!r} holds "
        f"{listed or 'nothing'}. Add the control mice, or say which they are with --control-genotype."
    )


def describe_inputs(readers: Sequence[ObservationReader]) -> str:
    others = f" and {len(readers) - 1} more" if len(readers) > 1 else ""
    return readers[0].table.name + others


def explain_guesses(readers: Sequence[ObservationReader]) -> None:
    """Say what was inferred, once for each layout."""
    for reader in {tuple(reader.table.columns): reader for reader in reversed(readers)}.values():
        table = reader.table
        if reader.group_column is None:
            logger.info(
                "%s has no group or genotype column, so every mouse is taken as a control.", table.name
            )
        if reader.measurements is not None:
            known = {*reader.roles.values(), *reader.measurements}
            unused = [name for at, name in enumerate(table.columns) if name and at not in known]
            logger.info(
                "%s has one row per mouse and %d measurements; columns not used: %s.",
                table.name,
                len(reader.measurements),
                ", ".join(unused) or "none",
            )
            if (weight := reader.roles.get("weight")) is not None and weight not in reader.measurements:
                name = table.columns[weight]
                logger.info("%r is adjusted for and not tested; --measurements can name it.", name)
