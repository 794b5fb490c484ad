"""Scan each chunk: set aside unusable rows, sort the rest by series, and save them with a tally."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kompute_dask.engine import Output, Unit
from kompute_dask.engine.plan import Content
from kompute_dask.readers.observations import schema, words
from kompute_dask.readers.observations.bad_rows import BAD
from kompute_dask.readers.observations.records import RECORD
from kompute_dask.readers.observations.schema import COVARIATE, MUTANT, STRATEGY, TIME, UNKNOWN, Kind
from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.groups import Codes, group_rows
from kompute_dask.stages.ingest import bad_rows, records, spill
from kompute_dask.stages.ingest.chunks import CHUNK_ROWS, Chunk
from kompute_dask.stages.ingest.parquet_writer import Coded
from kompute_dask.stages.ingest.spill import PROFILE_CODES, PROFILE_LABELS, spill_path, spilled
from kompute_dask.storage.schemas.series import GENE_NAMES, SERIES_KEY, SERIES_NAMES
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import RowCounts

_SECONDS_PER_ROW, _BYTES_PER_ROW = 2e-6, 500
_USED = -1
_REASONS = list(schema.SET_ASIDE_REASONS)
_ELSEWHERE = {*SERIES_KEY, *SERIES_NAMES, *PROFILE_LABELS, *PROFILE_CODES, schema.GENOTYPE, STRATEGY}

Rows = dict[str, pa.Array]


def scan_unit(name: str, chunk: Chunk, on_driver: bool) -> Unit:
    args = (name, chunk._replace(frame=None), chunk.frame)  # Dask must see the partition as an argument
    seconds, memory = chunk.rows * _SECONDS_PER_ROW, min(chunk.rows, CHUNK_ROWS) * _BYTES_PER_ROW
    on_driver = (on_driver and chunk.frame is None) or chunk.is_private
    return Unit(name, _save, args, seconds, memory, on_driver=on_driver)


def _save(_: Store, name: str, chunk: Chunk, frame: Any) -> Output | Iterator[Output]:
    if frame is None and not chunk.is_streamed:
        return _sorted_chunk(name, chunk.read())
    tables = (chunk if frame is None else chunk.holding(frame)).stream()
    return (_sorted_chunk(f"{name}-{index:05d}", table) for index, table in enumerate(tables))


def _reasons(rows: Rows) -> NDArray[np.int8]:
    """Each row's reason for being set aside, or `_USED`."""
    kind, group, sex, value = (rows[name].to_numpy() for name in ("kind", "group", "sex", "value"))
    is_point = kind == Kind.TIME_SERIES
    has_time = ~np.isnan(rows[TIME].to_numpy()) if TIME in rows else np.False_
    has_colony = cells.matches(rows["colony_id"], lambda label: not words.is_no_colony(label))
    is_of_line = _is_of_line(kind)
    faults = {
        "bad_row": kind == Kind.BAD,
        "duplicate": kind == Kind.COPY,
        "text": kind == Kind.TEXT,
        "image": kind == Kind.IMAGE,
        "ontological": kind == Kind.ONTOLOGICAL,
        "no_parameter": ~cells.present(rows["parameter_stable_id"]),
        "unknown_sex": (sex == UNKNOWN) & ~is_of_line,
        "unknown_group": (group == UNKNOWN) & ~is_of_line,
        "missing_value": ((kind == Kind.NUMERIC) | is_point) & ~np.isfinite(value),
        "missing_category": (kind == Kind.CATEGORICAL) & ~cells.present(rows["category"]),
        "no_colony": ((group == MUTANT) | is_of_line) & ~has_colony,
        "no_time": is_point & ~has_time,
        "no_mouse_id": is_point & ~rows["is_named"].to_numpy(zero_copy_only=False),
    }
    reasons = np.full(len(kind), _USED, np.int8)
    for reason, applies in reversed(faults.items()):
        if applies.any():
            reasons[applies] = _REASONS.index(reason)
    return reasons


def _is_of_line(kind: NDArray[np.int8]) -> NDArray[np.bool_]:
    return (kind == Kind.BREEDING) | (kind == Kind.BREEDING_DETAIL)


def _sorted_chunk(name: str, table: pa.Table) -> Output:
    rows = {column: cells.joined(table[column]) for column in table.column_names}
    if TIME in rows:
        rows[TIME] = rows[TIME].fill_null(np.nan)
    reason, kind = _reasons(rows), rows["kind"].to_numpy()
    counted = reason[kind <= Kind.COPY]
    set_aside = np.bincount(counted[counted != _USED], minlength=len(_REASONS))
    n_used = len(counted) - set_aside.sum()
    counts = RowCounts(len(counted), n_used, dict(zip(_REASONS, set_aside, strict=True)))
    is_used, is_of_line = reason == _USED, _is_of_line(kind)
    files: dict[str, Content] = {}
    temporary: dict[str, Content] = {}
    if (kind == Kind.BAD).any():
        files[spill_path("bad", name)] = bad_rows.listed(_chosen(rows, kind == Kind.BAD))
    if f"{RECORD}given" in rows and (is_record := records.are_records(rows)).any():
        saved = records.spilled_records(name, rows, *_tally(rows, is_record))
        files, temporary = {**files, **saved.files}, {**saved.temporary}
    rows = {column: values for column, values in rows.items() if not column.startswith((RECORD, BAD))}
    if (is_used & is_of_line).any():
        files[spill_path("breeding", name)] = _breeding(_chosen(rows, is_used & is_of_line))
    if not (is_used := is_used & ~is_of_line).any():
        return Output(files, rows=counts, temporary=temporary)
    tally, place = _tally(rows, is_used)
    # The rows that are not used have the last place. Small numbers are sorted in one pass.
    small = place.astype(np.min_scalar_type(len(tally)))
    order = np.argsort(small, kind="stable")[: np.count_nonzero(is_used)]
    profile, lines = _profiles(rows, is_used)
    columns: dict[str, Coded | pa.Array] = {
        "series": pa.array(np.repeat(tally["series"].to_numpy(), tally["rows"].to_numpy())),
        "profile": Coded(profile.codes.take(order), profile.names),
    }
    rows["category"] = cells.only(rows["category"], kind == Kind.CATEGORICAL)
    for column, values in rows.items():
        if column in _ELSEWHERE or (values.null_count == len(values) and not column.startswith(COVARIATE)):
            continue
        if column == "mouse_id":  # these hardly repeat within a series
            columns[column] = values.dictionary.take(values.indices.take(order))
        elif isinstance(values, pa.DictionaryArray):
            columns[column] = Coded(cells.codes(values).take(order), values.dictionary)
        elif column != "weight" or not np.isnan(values.to_numpy()).all():
            columns[column] = pa.array(values.to_numpy().take(order))
    # The tallies stay: they are small, and redoing a damaged part starts from them.
    files |= {spill_path("tally", name): tally, spill_path("lines", name): lines}
    files[spill_path("days", name)] = _days(rows["day"].to_numpy()[is_used & (kind != Kind.WEIGHING)])
    temporary[spill_path("rows", name)] = spilled(columns, len(order))
    return Output(files, rows=counts, temporary=temporary)


def _chosen(rows: Rows, places: NDArray[Any]) -> Rows:
    places = np.flatnonzero(places) if places.dtype == bool else places
    return {name: column.take(places) for name, column in rows.items()}


def _combinations(rows: Rows, labels: Iterable[str], *codes: NDArray[Any]) -> tuple[Codes, Codes]:
    """As `group_rows`, but skip the labels that are the same throughout."""
    varied = (rows[name] for name in labels if len(rows[name].dictionary) + (rows[name].null_count > 0) > 1)
    return group_rows(chain(codes, map(cells.codes, varied)))


def _tally(rows: Rows, is_used: NDArray[np.bool_]) -> tuple[pa.Table, NDArray[np.intp]]:
    """A row for each spelling and kind of each series, in the order of the series, and each row's place."""
    names = (*SERIES_KEY, *SERIES_NAMES)
    spelling, first = _combinations(rows, names, is_used, rows["kind"].to_numpy())
    kept = np.flatnonzero(is_used[first])
    labels, n_rows = _chosen(rows, first[kept]), np.bincount(spelling)[kept]
    kind = labels["kind"].to_numpy()
    folded = [cells.relabel(labels[name], cells.fold).dictionary_decode() for name in SERIES_KEY]
    key = pc.binary_join_element_wise(*folded, "\x1f", null_handling="replace")
    # Weighings never join a parameter of the same name.
    key = pc.if_else(kind == Kind.WEIGHING, pc.binary_join_element_wise(key, "", "\x1f"), key)
    digests = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in key.to_pylist())
    tally = pa.table(
        {name: labels[name].dictionary_decode() for name in names}
        | {"key": key, "series": np.frombuffer(digests, "<i8"), "rows": n_rows}
        | {"points": n_rows * (kind == Kind.TIME_SERIES), "weighings": n_rows * (kind == Kind.WEIGHING)}
    )
    order = pc.sort_indices(key).to_numpy()
    places = np.full(len(first), len(kept))
    places[kept[order]] = np.arange(len(kept))
    return tally.take(order), places.take(spelling)


def _profiles(rows: Rows, is_used: NDArray[np.bool_]) -> tuple[Coded, pa.Table]:
    """Each row's profile, without what does not apply, such as a control's gene; and the mutants' lines."""
    codes = (rows[name].to_numpy(zero_copy_only=False).view(np.int8) + 1 for name in PROFILE_CODES)
    combination, first = _combinations(rows, {*PROFILE_LABELS, *spill.LINE_LABELS}, is_used, *codes)
    distinct = _chosen(rows, first)
    is_mutant = (distinct["group"].to_numpy() == MUTANT) & is_used[first]
    lines = {name: distinct[name].dictionary_decode() for name in spill.LINE_LABELS}
    lines |= {"rows": np.bincount(combination), "position": distinct["position"]}
    distinct |= {name: cells.only(distinct[name], is_mutant) for name in ("zygosity", *GENE_NAMES)}
    has_colony = ~cells.matches(distinct["colony_id"], words.is_no_colony)
    distinct["colony_id"] = cells.only(distinct["colony_id"], has_colony)
    profiles = spill.join_profiles(distinct).dictionary_encode()
    by_row = Coded(cells.codes(profiles).take(combination), profiles.dictionary)
    return by_row, pa.table(lines).filter(is_mutant)


def _days(days: NDArray[np.int32]) -> pa.Table:
    counts = np.bincount(days - UNKNOWN)[1:]
    return pa.table({"day": np.flatnonzero(counts), "rows": counts[counts > 0]})


def _breeding(rows: Rows) -> pa.Table:
    labels = (*SERIES_KEY, *SERIES_NAMES, *GENE_NAMES, "colony_id", "zygosity", "category", STRATEGY)
    columns = {name: rows[name].dictionary_decode() for name in labels if name in rows}
    return pa.table(columns | {name: rows[name] for name in ("kind", "value")})
