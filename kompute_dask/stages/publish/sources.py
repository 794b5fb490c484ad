"""Plan the parts of a release, and read each one's records and results from the run."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.config.analysis import AnalyseSettings
from kompute_dask.interpret.columns import is_one_of
from kompute_dask.methods import METHODS
from kompute_dask.readers.mp_terms import MpTerms, course_of
from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.groups import group_rows
from kompute_dask.steps.release.lines import RecordedLines
from kompute_dask.storage.records import GROUP_LABELS, ROW_LABELS, RecordPart, folded_keys, record_parts
from kompute_dask.storage.schemas.diseases import MP_TERMS
from kompute_dask.storage.schemas.results import ASSOCIATIONS, LATE_CONTROLS, RESULTS
from kompute_dask.storage.schemas.series import (
    BREEDING,
    GENE_NAMES,
    SERIES_KEY,
    SERIES_NAMES,
    SeriesEntry,
    read_each_series,
)
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun, read_part

_TEXTS = (*GROUP_LABELS, *SERIES_KEY, *SERIES_NAMES)
_GROUPS = pa.schema(
    {"series": pa.int32(), "is_control": pa.bool_(), "is_skipped": pa.bool_()}
    | dict.fromkeys(_TEXTS, pa.string())
)
_ROWS = pa.schema({"group": pa.int32(), "value": pa.float64()} | dict.fromkeys(ROW_LABELS, pa.string()))


class Source(NamedTuple):
    """What one part of the release is made from: records, else series, else verdicts on whole lines."""

    store: Store
    settings: AnalyseSettings
    has_impc_calls: bool
    records: RecordPart | None
    entries: list[SeriesEntry]
    verdicts: pa.Table | None  # rows of `breeding`
    results: list[str]  # the paths of those that may have its lines
    late_controls: Sequence[str]
    terms: MpTerms | None

    @property
    def size(self) -> int:
        recorded = pc.sum(self.records.series["rows"]).as_py() if self.records else 0
        return max(recorded, sum(entry.n_rows for entry in self.entries))

    def lines(self) -> RecordedLines:
        if self.records:
            return RecordedLines(
                self.records.groups(self.store), self.records.rows(self.store, ["value", *ROW_LABELS])
            )
        if self.verdicts is not None:
            return _from_verdicts(self.verdicts)
        return _from_series(self.store, [entry for entry in self.entries if not entry.summary])

    def read(self, table: str, lines: RecordedLines) -> pa.Table:
        """This part's rows of `results` or of `associations`."""
        paths = [table + path.removeprefix(RESULTS.name) for path in self.results]
        schema = {own.name: own for own in (RESULTS, ASSOCIATIONS)}[table]
        keys = {*folded_keys(lines.groups, SERIES_KEY).unique().to_pylist(), *map(series_key, self.entries)}
        wanted = pa.array(keys, pa.string())
        parts = (read_part(self.store, path) for path in paths)
        own = (part.filter(pc.is_in(folded_keys(part, SERIES_KEY), wanted)) for part in parts)
        return pa.concat_tables([schema.arrow.empty_table(), *own])


def series_key(entry: SeriesEntry) -> str:
    return "\x1f".join(entry.key).lower()


def plan_sources(run: StoredRun) -> list[Source]:
    notes, results = run.recorded("analyse", "notes"), run.parts(RESULTS.name)
    first_series, last_series = np.array(notes["series_of_parts"]).T
    terms = MpTerms.from_table(run.read(MP_TERMS.name)) if run.has(MP_TERMS.name) else None
    late = sorted(run.files(LATE_CONTROLS.name))

    def source(records: RecordPart | None, entries: list[SeriesEntry], verdicts: pa.Table | None) -> Source:
        ids = np.array([entry.series_id for entry in entries])[:, None]
        holds = ((first_series <= ids) & (ids <= last_series)).any(axis=0)
        holds[-1] |= bool(records) or verdicts is not None  # The last part has the results of whole lines.
        named = records.series if records else verdicts
        parameters = [entry.parameter_stable_id for entry in entries]
        parameters += [] if named is None else named["parameter_stable_id"].unique().to_pylist()
        paths = [path for path, is_held in zip(results, holds, strict=True) if is_held]
        args = records, entries, verdicts, paths, late, terms and terms.only(parameters)
        return Source(run.store, run.testing, notes["calls"] == "impc", *args)

    parts = record_parts(run)
    part_of = {key: part.name for part in parts for key in folded_keys(part.series, SERIES_KEY).to_pylist()}
    recorded, others = (defaultdict[str, list[SeriesEntry]](list) for _ in range(2))
    for entry in run.catalog():
        course = entry._replace(parameter_stable_id=course_of(entry.parameter_stable_id, entry.summary))
        name = part_of.get(series_key(course))
        (recorded[name] if name else others[entry.path]).append(entry)
    sources = [source(part, recorded[part.name], None) for part in parts]
    sources += [source(None, entries, None) for entries in others.values()]
    if run.has(BREEDING.name):
        verdicts = run.read(BREEDING.name)
        keys = pa.table({"key": folded_keys(verdicts, SERIES_KEY)})
        if len(verdicts := verdicts.filter(~is_one_of(keys, "key", part_of))):
            sources.append(source(None, [], verdicts))
    return sources


def _completed(schema: pa.Schema, columns: dict[str, pa.Array], size: int) -> pa.Table:
    return pa.table([columns.get(name, pa.nulls(size)) for name in schema.names], schema.names).cast(schema)


def _groups(rows: pa.Table, **columns: pa.Array) -> pa.Table:
    """An input without a release's columns names no production centre, which is mostly the same one."""
    named = {name: rows[name] for name in rows.column_names} | columns
    named |= {"production_center": named["phenotyping_center"], "is_skipped": pa.repeat(False, len(rows))}
    return _completed(_GROUPS, named, len(rows))


def _from_series(store: Store, entries: Sequence[SeriesEntry]) -> RecordedLines:
    groups, rows, n_groups = [_GROUPS.empty_table()], [_ROWS.empty_table()], 0
    labels = ["is_control", "sex", "colony_id", "zygosity"]
    stored = read_each_series(store, entries, [*labels, *GENE_NAMES, "value", "category", "mouse_id"])
    for series, (entry, mice) in enumerate(zip(entries, stored, strict=True)):
        group, first = group_rows(cells.codes(cells.encode(mice[name].cast(pa.string()))) for name in labels)
        kind = "categorical" if METHODS[entry.method].holds_categories else "unidimensional"
        shared = {name: getattr(entry, name) for name in (*SERIES_KEY, *SERIES_NAMES)}
        shared |= {"series": series, "observation_type": kind}
        columns = {name: pa.repeat(value, len(first)) for name, value in shared.items()}
        groups.append(
            _groups(
                mice.take(first), sex=pa.array(["female", "male"]).take(mice["sex"].take(first)), **columns
            )
        )
        values = {"group": pa.array(n_groups + group), "given": mice["category"]}
        rows.append(
            _completed(_ROWS, values | {name: mice[name] for name in ("value", "mouse_id")}, len(mice))
        )
        n_groups += len(first)
    return RecordedLines(pa.concat_tables(groups), pa.concat_tables(rows))


def _from_verdicts(verdicts: pa.Table) -> RecordedLines:
    size, verdict = len(verdicts), verdicts["supplied_verdict"]
    fixed = {"is_control": False, "observation_type": "text", "sex": "both", "series": 0}
    zygosity = pc.replace_substring(verdicts["zygosity"], "zygote", "zygous")
    is_fertility = is_one_of(verdicts, "assay", ["fertility"])
    given = pc.if_else(is_fertility, verdict, pc.binary_join_element_wise(zygosity, verdict, " - "))
    groups = _groups(verdicts, **{name: pa.repeat(value, size) for name, value in fixed.items()})
    groups = groups.set_column(0, "series", cells.encode(folded_keys(verdicts, SERIES_KEY)).indices)
    return RecordedLines(
        groups, _completed(_ROWS, {"group": pa.array(np.arange(size)), "given": given}, size)
    )
