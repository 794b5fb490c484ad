"""The scan: each piece is read, screened, sorted by series and saved with a tally of its series."""

import hashlib
from collections.abc import Iterator, Sequence

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from dask.delayed import Delayed
from numpy.typing import NDArray

from kompute_dask.io.manifest import RowCounts
from kompute_dask.io.observations import words
from kompute_dask.io.observations.schema import (
    CONTROL,
    MOUSE_LABELS,
    MUTANT,
    OBSERVATIONS,
    SET_ASIDE_REASONS,
    UNKNOWN,
    Kind,
)
from kompute_dask.io.series import GENE_NAMES, SERIES_KEY, SERIES_NAMES
from kompute_dask.io.store import Store
from kompute_dask.io.tables import cells
from kompute_dask.io.tables.groups import group_rows
from kompute_dask.stages.engine import Output, Unit, part_name
from kompute_dask.stages.ingest.pieces import PIECE_ROWS, Piece
from kompute_dask.stages.ingest.spill import LINE_LABELS, SPILL_GROUP_ROWS, spill_path

_SECONDS_PER_ROW, _BYTES_PER_ROW = 2e-6, 500
_USED = -1
_REASONS = list(SET_ASIDE_REASONS)
_NUMBERS = ("kind", "group", "sex", "day", "value", "weight", "is_named", "position")


def scan_units(pieces: Sequence[Piece], content: str, on_driver: bool) -> list[Unit]:
    """A unit for each piece. `content` identifies the inputs, so that Dask never mistakes them for others."""
    partitions = iter(_partitions([piece for piece in pieces if not piece.is_streamed], content))
    units = []
    for index, piece in enumerate(pieces):
        name = part_name(index)
        units.append(
            Unit(
                name,
                _save_stream if piece.is_streamed else _save_partition,
                (name, piece if piece.is_streamed else next(partitions)),
                seconds=piece.rows * _SECONDS_PER_ROW,
                memory=min(piece.rows, PIECE_ROWS) * _BYTES_PER_ROW,
                on_driver=on_driver or piece.is_private,
            )
        )
    return units


def _partitions(pieces: list[Piece], content: str) -> list[Delayed]:
    if not pieces:
        return []
    empty = _as_frame(OBSERVATIONS.empty_table())
    observations = dd.from_map(_read_piece, pieces, args=[content], meta=empty, enforce_metadata=False)
    return observations.map_partitions(_screen, meta=_screen(empty), enforce_metadata=False).to_delayed()


def _read_piece(piece: Piece, _content: str) -> pd.DataFrame:
    return _as_frame(piece.read())


def _save_partition(_: Store, name: str, frame: pd.DataFrame) -> Output:
    return _sorted_piece(name, frame)


def _save_stream(_: Store, name: str, piece: Piece) -> Iterator[Output]:
    for index, table in enumerate(piece.stream()):
        yield _sorted_piece(f"{name}-{index:05d}", _screen(_as_frame(table)))


def _as_frame(table: pa.Table) -> pd.DataFrame:
    """Arrow's own types, so that nothing is copied and labels stay dictionary-encoded."""
    return table.to_pandas(types_mapper=pd.ArrowDtype)


def _arrays(frame: pd.DataFrame) -> dict[str, pa.Array]:
    arrays = {name: pa.array(frame[name]) for name in frame.columns}
    return {name: a.combine_chunks() if isinstance(a, pa.ChunkedArray) else a for name, a in arrays.items()}


def _screen(frame: pd.DataFrame) -> pd.DataFrame:
    """Add each row's `reason` for being set aside."""
    rows = _arrays(frame)
    kind, group, sex, day, value = (
        rows[name].to_numpy() for name in ("kind", "group", "sex", "day", "value")
    )
    has_category = cells.matches(rows["category"], lambda label: not words.is_no_category(label))
    has_colony = cells.matches(rows["colony_id"], lambda label: not words.is_no_colony(label))
    faults = {
        "time_series": kind == Kind.TIME_SERIES,
        "text": kind == Kind.TEXT,
        "image": kind == Kind.IMAGE,
        "ontological": kind == Kind.ONTOLOGICAL,
        "no_parameter": ~cells.present(rows["parameter_stable_id"]),
        "unknown_sex": sex == UNKNOWN,
        "unknown_group": group == UNKNOWN,
        "missing_value": (kind == Kind.NUMERIC) & ~np.isfinite(value),
        "missing_category": (kind == Kind.CATEGORICAL) & ~has_category,
        "no_colony": (group == MUTANT) & ~has_colony,
        "no_date": (group == MUTANT) & (day == UNKNOWN),
    }
    reasons = [np.int8(_REASONS.index(reason)) for reason in faults]
    return frame.assign(reason=np.select(list(faults.values()), reasons, np.int8(_USED)))


def _sorted_piece(name: str, frame: pd.DataFrame) -> Output:
    rows = _arrays(frame)
    reason = rows["reason"].to_numpy()
    used = np.flatnonzero(reason == _USED)
    set_aside = np.bincount(reason[reason != _USED], minlength=len(_REASONS))
    counts = RowCounts(len(reason), len(used), dict(zip(_REASONS, set_aside, strict=True)))
    if not len(used):
        return Output(rows=counts)
    tally, place = _tally(rows, used)
    order = pc.sort_indices(pa.array(place)).to_numpy()
    mice = _mice(rows, used[order]).append_column("series", tally["series"].take(place[order]))
    # The tallies stay: they are small, and redoing a damaged part starts from them.
    files = {spill_path("tally", name): tally, spill_path("lines", name): _lines(rows, used)}
    return Output(files, rows=counts, temporary={spill_path("rows", name): _encode(mice)})


def _tally(rows: dict[str, pa.Array], used: NDArray[np.intp]) -> tuple[pa.Table, NDArray[np.intp]]:
    """A row for each spelling of each series, in the order of the series, and each used row's place in it."""
    names = (*SERIES_KEY, *SERIES_NAMES)
    spelling, first = group_rows(cells.codes(rows[name])[used] for name in names)
    labels = {name: rows[name].take(used[first]) for name in names}
    folded = [cells.relabel(labels[name], cells.fold).dictionary_decode() for name in SERIES_KEY]
    key = pc.binary_join_element_wise(*folded, "\x1f", null_handling="replace")
    digests = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in key.to_pylist())
    tally = pa.table(
        {name: column.dictionary_decode() for name, column in labels.items()}
        | {"key": key, "series": np.frombuffer(digests, "<i8"), "rows": np.bincount(spelling)}
    )
    order = pc.sort_indices(key).to_numpy()
    return tally.take(order), np.argsort(order)[spelling]


def _mice(rows: dict[str, pa.Array], chosen: NDArray[np.intp]) -> pa.Table:
    """The chosen rows, without what does not apply to them, such as a control's gene."""
    mice = {name: rows[name].take(chosen) for name in (*MOUSE_LABELS, *_NUMBERS)}
    is_mutant = mice["group"].to_numpy() != CONTROL
    mice |= {name: cells.only(mice[name], is_mutant) for name in ("zygosity", *GENE_NAMES)}
    mice["colony_id"] = cells.relabel(
        mice["colony_id"], lambda name: None if words.is_no_colony(name) else name
    )
    mice["category"] = cells.only(mice["category"], mice["kind"].to_numpy() == Kind.CATEGORICAL)
    return pa.table(mice)


def _lines(rows: dict[str, pa.Array], used: NDArray[np.intp]) -> pa.Table:
    mutants = used[rows["group"].to_numpy()[used] == MUTANT]
    _, first = group_rows(cells.codes(rows[name])[mutants] for name in LINE_LABELS)
    return pa.table({name: rows[name].take(mutants[first]).dictionary_decode() for name in LINE_LABELS})


def _encode(mice: pa.Table) -> bytes:
    """Labels are saved as plain text; Arrow would repeat a whole dictionary in every row group."""
    schema = pa.schema(f.with_type(pa.string()) if f.name in MOUSE_LABELS else f for f in mice.schema)
    repetitive = [name for name in schema.names if name not in ("value", "position")]
    sink = pa.BufferOutputStream()
    options = {"compression": "lz4", "write_statistics": False, "write_page_checksum": True}
    with pq.ParquetWriter(sink, schema, use_dictionary=repetitive, **options) as writer:
        for start in range(0, len(mice), SPILL_GROUP_ROWS):
            writer.write_table(mice.slice(start, SPILL_GROUP_ROWS).cast(schema))
    return sink.getvalue().to_pybytes()
