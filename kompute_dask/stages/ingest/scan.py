"""The scan: each portion is read, screened, sorted by series and saved with a tally of its series."""

import hashlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from kompute_dask.engine import Output, Unit
from kompute_dask.readers.observations import words
from kompute_dask.readers.observations.schema import CONTROL, MUTANT, SET_ASIDE_REASONS, TIME, UNKNOWN, Kind
from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.groups import group_rows
from kompute_dask.stages.ingest.portions import PORTION_ROWS, Portion
from kompute_dask.stages.ingest.spill import LINE_LABELS, SPILL_GROUP_ROWS, spill_path
from kompute_dask.storage.schemas.series import GENE_NAMES, SERIES_KEY, SERIES_NAMES
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import RowCounts

_SECONDS_PER_ROW, _BYTES_PER_ROW = 2e-6, 500
_USED = -1
_REASONS = list(SET_ASIDE_REASONS)


def scan_unit(name: str, portion: Portion, on_driver: bool) -> Unit:
    return Unit(
        name,
        _save_stream if portion.is_streamed else _save_whole,
        (name, portion),
        seconds=portion.rows * _SECONDS_PER_ROW,
        memory=min(portion.rows, PORTION_ROWS) * _BYTES_PER_ROW,
        on_driver=on_driver or portion.is_private,
    )


def _save_whole(_: Store, name: str, portion: Portion) -> Output:
    return _sorted_portion(name, portion.read())


def _save_stream(_: Store, name: str, portion: Portion) -> Iterator[Output]:
    for index, table in enumerate(portion.stream()):
        yield _sorted_portion(f"{name}-{index:05d}", table)


def _reasons(rows: dict[str, pa.Array]) -> NDArray[np.int8]:
    """Each row's reason for being set aside, or `_USED`."""
    kind, group, sex, value = (rows[name].to_numpy() for name in ("kind", "group", "sex", "value"))
    is_point = kind == Kind.TIME_SERIES
    has_time = ~np.isnan(rows[TIME].to_numpy()) if TIME in rows else np.False_
    has_colony = cells.matches(rows["colony_id"], lambda label: not words.is_no_colony(label))
    faults = {
        "text": kind == Kind.TEXT,
        "image": kind == Kind.IMAGE,
        "ontological": kind == Kind.ONTOLOGICAL,
        "no_parameter": ~cells.present(rows["parameter_stable_id"]),
        "unknown_sex": sex == UNKNOWN,
        "unknown_group": group == UNKNOWN,
        "missing_value": ((kind == Kind.NUMERIC) | is_point) & ~np.isfinite(value),
        "missing_category": (kind == Kind.CATEGORICAL) & ~cells.present(rows["category"]),
        "no_colony": (group == MUTANT) & ~has_colony,
        "no_time": is_point & ~has_time,
        "no_mouse_id": is_point & ~rows["is_named"].to_numpy(zero_copy_only=False),
    }
    reasons = [np.int8(_REASONS.index(reason)) for reason in faults]
    return np.select(list(faults.values()), reasons, np.int8(_USED))


def _sorted_portion(name: str, table: pa.Table) -> Output:
    rows = {column: table[column].combine_chunks() for column in table.column_names}
    if TIME in rows:
        rows[TIME] = rows[TIME].fill_null(np.nan)
    reason = _reasons(rows)
    used = np.flatnonzero(reason == _USED)
    counted = reason[rows["kind"].to_numpy() != Kind.WEIGHING]
    n_used, *set_aside = np.bincount(counted - _USED, minlength=1 + len(_REASONS))
    counts = RowCounts(len(counted), n_used, dict(zip(_REASONS, set_aside, strict=True)))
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
    kind = rows["kind"].to_numpy()[used]
    is_weighing = kind == Kind.WEIGHING
    spelling, first = group_rows([*(cells.codes(rows[name])[used] for name in names), is_weighing])
    labels = {name: rows[name].take(used[first]) for name in names}
    folded = [cells.relabel(labels[name], cells.fold).dictionary_decode() for name in SERIES_KEY]
    key = pc.binary_join_element_wise(*folded, "\x1f", null_handling="replace")
    # Weighings never join a parameter of the same name.
    key = pc.if_else(is_weighing[first], pc.binary_join_element_wise(key, "", "\x1f"), key)
    digests = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in key.to_pylist())
    tally = pa.table(
        {name: column.dictionary_decode() for name, column in labels.items()}
        | {"key": key, "series": np.frombuffer(digests, "<i8"), "rows": np.bincount(spelling)}
        | {"points": np.bincount(spelling[kind == Kind.TIME_SERIES], minlength=len(first))}
        | {"weighings": np.bincount(spelling[is_weighing], minlength=len(first))}
    )
    order = pc.sort_indices(key).to_numpy()
    return tally.take(order), np.argsort(order)[spelling]


def _mice(rows: dict[str, pa.Array], chosen: NDArray[np.intp]) -> pa.Table:
    """The chosen rows, without what does not apply to them, such as a control's gene."""
    mice = {name: rows[name].take(chosen) for name in rows if name not in (*SERIES_KEY, *SERIES_NAMES)}
    is_mutant = mice["group"].to_numpy() != CONTROL
    mice |= {name: cells.only(mice[name], is_mutant) for name in ("zygosity", *GENE_NAMES)}
    mice["colony_id"] = cells.relabel(
        mice["colony_id"], lambda name: None if words.is_no_colony(name) else name
    )
    mice["category"] = cells.only(mice["category"], mice["kind"].to_numpy() == Kind.CATEGORICAL)
    return pa.table(mice)


def _lines(rows: dict[str, pa.Array], used: NDArray[np.intp]) -> pa.Table:
    mutants = used[rows["group"].to_numpy()[used] == MUTANT]
    line, first = group_rows(cells.codes(rows[name])[mutants] for name in LINE_LABELS)
    labels = {name: rows[name].take(mutants[first]).dictionary_decode() for name in LINE_LABELS}
    return pa.table(labels | {"rows": np.bincount(line), "position": rows["position"].take(mutants[first])})


def _encode(mice: pa.Table) -> bytes:
    """Labels are saved as plain text; Arrow would repeat a whole dictionary in every row group."""
    schema = pa.schema(f.with_type(pa.string()) if f.type == cells.LABEL else f for f in mice.schema)
    repetitive = [name for name in schema.names if name not in ("value", "position")]
    sink = pa.BufferOutputStream()
    options = {"compression": "lz4", "write_statistics": False, "write_page_checksum": True}
    with pq.ParquetWriter(sink, schema, use_dictionary=repetitive, **options) as writer:
        for start in range(0, len(mice), SPILL_GROUP_ROWS):
            writer.write_table(mice.slice(start, SPILL_GROUP_ROWS).cast(schema))
    return sink.getvalue().to_pybytes()
