"""Read some files or one partition of Z-scores in a task, and keep what the gene matrix needs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from kompute_dask.config.imputation import PoolSettings
from kompute_dask.config.reading import Selection, TableFormat
from kompute_dask.engine import Output, RowCounts
from kompute_dask.errors import InputError
from kompute_dask.readers.exports import open_export
from kompute_dask.readers.line_scores import HEADER_HINTS, holds_lines, read_line_scores
from kompute_dask.readers.matrices.matrix import matrix_part
from kompute_dask.readers.tables import Table
from kompute_dask.steps.packing import packed
from kompute_dask.steps.scores.from_lines import usable_lines
from kompute_dask.steps.scores.stored import FOLDER
from kompute_dask.storage.store import Store


@dataclass(frozen=True)
class Reading:
    """How the scores are read."""

    place: str  # their name in messages
    settings: PoolSettings
    form: TableFormat
    selection: Selection


def read_sources(store: Store, reading: Reading, part: str, sources: Sequence[tuple[int, Any]]) -> Output:
    """Read files or DataFrames, each given with its number among all the inputs."""
    tables = ((number, open_export(source, reading.form, HEADER_HINTS)) for number, source in sources)
    return _read_tables(reading, part, tables)


def read_partition(store: Store, reading: Reading, part: str, number: int, index: int, frame: Any) -> Output:
    table = open_export(frame, reading.form, HEADER_HINTS)
    table.name += f", partition {index}"
    return _read_tables(reading, part, [(number, table)])


def _read_tables(reading: Reading, part: str, tables: Iterable[tuple[int, Table]]) -> Output:
    """Save the tables' scores. The receipt gets a table's name per kind, and counts of rows and scores."""
    lines, counts, matrices, kinds = [], [], [], dict[str, str]()
    for number, table in tables:
        _refuse_observations(table)
        if holds_lines(table):
            kinds.setdefault("lines", table.name)
            for found in read_line_scores(table):
                usable, rows = usable_lines(found, reading.selection)
                lines.append(usable)
                counts.append(rows)
        else:
            kinds.setdefault("matrices", table.name)
            matrices.append((number, matrix_part(table)))
    files: dict[str, Any] = {}
    if lines:
        files[f"{FOLDER}/{part}.parquet"] = pa.concat_tables(lines).combine_chunks()
    if matrices:
        files[f"{FOLDER}/{part}.npz"] = packed(matrices)
    scores = sum(map(len, lines)) + sum(matrix.values.size for _, matrix in matrices)
    return Output(temporary=files, data={"kinds": kinds, "rows": RowCounts.total(counts), "scores": scores})


def _refuse_observations(table: Table) -> None:
    if table.find("data_point") is not None:
        raise InputError(f"{table.name} holds observations, not Z-scores. Give it to `analyse` or `run`.")
