"""Open the inputs on the driver, fingerprint them, and word the errors about them."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from kompute_dask.config.reading import ReadSettings
from kompute_dask.errors import InputError
from kompute_dask.readers.observations.opening import Inputs, open_inputs
from kompute_dask.readers.observations.reader import ObservationReader
from kompute_dask.readers.tables import find_files
from kompute_dask.readers.tables.excel import ExcelTable
from kompute_dask.readers.tables.held import sources_of
from kompute_dask.readers.tables.lazy import Compute, LazyTable
from kompute_dask.stages.ingest import dask_frames
from kompute_dask.storage.retry import retrying

_HASHING_THREADS = 4
_LISTED = 8


def open_sources(
    sources: Sequence[Any], settings: ReadSettings, compute: Compute, needs_groups: bool
) -> Inputs:
    """A reader for each file and DataFrame. Files come first, in the order given."""
    paths = [source for source in sources if isinstance(source, str | os.PathLike)]
    frames = [source for source in sources if not isinstance(source, str | os.PathLike)]
    inputs = [*find_files(paths), *frames]
    if not inputs:
        raise InputError("No observations were given. Name a file, a folder, a glob or a URL.")
    opened = open_inputs(inputs, settings, compute, needs_groups)
    for reader in opened.readers:
        if isinstance(reader.table, LazyTable):
            dask_frames.measure(reader, reader.table)
    return opened


def fingerprints(readers: Sequence[ObservationReader]) -> list[str]:
    with ThreadPoolExecutor(_HASHING_THREADS) as threads:
        tables = (reader.table for reader in readers)
        return list(threads.map(lambda table: retrying(table.fingerprint, table.name), tables))


def no_controls_error(readers: Sequence[ObservationReader], n_undated: int, rows: str) -> InputError:
    reader, where = first_about_mice(readers), describe_inputs(readers)
    if n_undated:
        return InputError(
            f"{where}: the mutants have dates, but no control has one. Fill in the dates, "
            "or do without any with --column date="
        )
    at = reader.group_column
    block = None if at is None else next(reader.table.batches([at]), None)
    if at is None or block is None:
        return InputError(f"{where}: there are no controls ({rows}). Add the control mice.")
    seen = sorted(block.labels(at).dictionary.to_pylist())
    listed = ", ".join(map(repr, seen[:_LISTED])) + (" and more" if len(seen) > _LISTED else "")
    return InputError(
        f"{where}: there are no controls ({rows}). Column {reader.table.columns[at]!r} holds "
        f"{listed or 'nothing'}. Add the control mice, or say which they are with --control-genotype."
    )


def first_about_mice(readers: Sequence[ObservationReader]) -> ObservationReader:
    return min(readers, key=lambda reader: reader.plan.is_about_lines)


def describe_inputs(readers: Sequence[ObservationReader], most_sheets: int = 0) -> str:
    """The first input and how many more, or the name of each if they are a few sheets or joined files."""
    tables = {table.name: table for reader in readers for table in sources_of(reader.table)}
    if len(tables) <= most_sheets and (
        len(tables) > len(readers) or any(isinstance(t, ExcelTable) for t in tables.values())
    ):
        return " and ".join(tables)
    others = f" and {len(readers) - 1} more" if len(readers) > 1 else ""
    return readers[0].table.name + others
