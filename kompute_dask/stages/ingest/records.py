"""Keep a release's records: sort each chunk's by series, and gather them into parts."""

import contextlib
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kompute_dask.config.reading import Selection
from kompute_dask.engine import Output, Unit, part_name
from kompute_dask.errors import InputError
from kompute_dask.interpret.columns import only
from kompute_dask.interpret.impc_rules import RuleClass, rule_class
from kompute_dask.readers.observations.records import RECORD
from kompute_dask.readers.observations.schema import CONTROL, UNKNOWN, Kind
from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.groups import group_rows, order_by, runs_within, sorted_labels
from kompute_dask.stages.ingest.parquet_writer import Coded
from kompute_dask.stages.ingest.selection import MethodLists, selected_series
from kompute_dask.stages.ingest.series_index import index_series
from kompute_dask.stages.ingest.spill import Content, Stretch, spill_path, spilled, spilled_chunks
from kompute_dask.storage.ledger import StepRecord
from kompute_dask.storage.records import BETWEEN, GROUP_LABELS, INDEX, ROW_LABELS, part_path
from kompute_dask.storage.store import Store

PART_ROWS = 400_000
_SECONDS_PER_ROW, _BYTES_PER_ROW = 2e-6, 500
_TALLY: Content = "record-tally"
_ROWS: Content = "record-rows"

Rows = Mapping[str, pa.Array]


def are_records(rows: Rows) -> NDArray[np.bool_]:
    """The rows of a release that name their parameter and group. Images get no result."""
    kind, group = rows["kind"].to_numpy(), rows["group"].to_numpy()
    is_of_release = cells.present(rows[f"{RECORD}observation_type"]) & cells.present(
        rows["parameter_stable_id"]
    )
    is_placed = (group == CONTROL) | ((group != UNKNOWN) & cells.present(rows["colony_id"]))
    return is_of_release & is_placed & (kind < Kind.BAD) & (kind != Kind.IMAGE)


def spilled_records(chunk: str, rows: Rows, tally: pa.Table, place: NDArray[np.intp]) -> Output:
    """Save the rows that have a place in the tally. Embryos of all centres are sorted together."""
    is_pooled = np.array([own == RuleClass.EMBRYO for own in _classes(tally)])
    procedure = pc.utf8_lower(tally["procedure_stable_id"].fill_null(""))
    centre = pc.if_else(is_pooled, "", pc.utf8_lower(tally["phenotyping_center"].fill_null("")))
    key = pc.binary_join_element_wise(centre, procedure, tally["key"], BETWEEN)
    order = pc.sort_indices(key).to_numpy()
    tally = tally.set_column(tally.column_names.index("key"), "key", key).take(order)
    kept = order_by(np.append(np.argsort(order), len(order))[place])[: pc.sum(tally["rows"]).as_py()]

    labels = [rows[RECORD + name if RECORD + name in rows else name] for name in GROUP_LABELS]
    is_control = rows["group"].to_numpy() == CONTROL
    profile, first = group_rows([is_control, *map(cells.codes, labels)])
    texts = [pa.array(is_control[first]), *(label.take(first) for label in labels)]
    joined = pc.binary_join_element_wise(
        *(t.cast(pa.string()) for t in texts), BETWEEN, null_handling="replace"
    )
    given = rows[f"{RECORD}given"]
    columns: dict[str, Coded | pa.Array] = {
        "series": pa.array(np.repeat(tally["series"].to_numpy(), tally["rows"].to_numpy())),
        "profile": Coded(profile[kept], joined),
        "value": rows["value"].take(kept),
        "mouse_id": rows["mouse_id"].take(kept).dictionary_decode(),
        "given": Coded(cells.codes(given)[kept], given.dictionary),
        **{name: rows[RECORD + name].take(kept) for name in ("visit", "observation_id")},
    }
    return Output(
        {spill_path(_TALLY, chunk): tally}, temporary={spill_path(_ROWS, chunk): spilled(columns, len(kept))}
    )


def _classes(series: pa.Table) -> list[RuleClass]:
    return list(
        map(rule_class, *series.select(["procedure_stable_id", "procedure_name"]).to_pydict().values())
    )


def record_units(
    store: Store,
    scan: StepRecord,
    selection: Selection,
    lists: MethodLists,
    colonies: Collection[str] | None,
    on_driver: bool,
) -> list[Unit]:
    if not (chunks := spilled_chunks(scan.files, _TALLY)):
        return []
    index, kept = index_series(store, chunks, _TALLY), np.arange(0)
    with contextlib.suppress(InputError):  # The selection may be of other inputs.
        kept = np.flatnonzero(selected_series(index.series, selection))
    if not len(kept):
        return []
    series = index.series.take(kept)
    starts = np.append(_family_starts(series), len(series))
    sizes = np.add.reduceat(series["rows"].to_numpy(), starts[:-1])
    bounds = np.array(
        [(starts[run.start], starts[run.stop]) for run in runs_within(sizes.tolist(), PART_ROWS)]
    )
    stretches = index.stretches(kept[bounds[:, 0]], kept[bounds[:, 1] - 1])
    units = []
    for number, (start, stop) in enumerate(bounds):
        size, name = series["rows"].to_numpy()[start:stop].sum(), part_name(number)
        args = (name, series["series"].to_numpy()[start:stop], stretches[number], colonies)
        costs = size * _SECONDS_PER_ROW, size * _BYTES_PER_ROW
        units.append(Unit(f"records-{name}", _gather, args, *costs, on_driver=on_driver))
    names = np.repeat([part_name(number) for number in range(len(bounds))], bounds[:, 1] - bounds[:, 0])
    series = series.append_column("part", pa.array(names))
    series = series.append_column("is_skipped", pa.array(lists.is_excepted(series)))
    return [*units, Unit("records-index", _save_index, (series,), 0.05, needs=(), on_driver=True)]


def _family_starts(series: pa.Table) -> NDArray[np.intp]:
    """Where a part may begin: anywhere but within a procedure whose rule compares several series."""
    classes = np.array(_classes(series))
    procedure, centre = (
        pc.utf8_lower(series[name]).to_numpy() for name in ("procedure_stable_id", "phenotyping_center")
    )
    is_same = (procedure[1:] == procedure[:-1]) & (
        (centre[1:] == centre[:-1]) | (classes[1:] == RuleClass.EMBRYO)
    )
    return np.flatnonzero(np.append(True, ~is_same | (classes[1:] == RuleClass.TESTED)))


def _save_index(_: Store, series: pa.Table) -> Output:
    return Output({INDEX: series})


def _gather(
    store: Store,
    name: str,
    series: NDArray[np.int64],
    stretches: Sequence[Stretch],
    colonies: Collection[str] | None,
) -> Output:
    rows = pa.concat_tables(store.each(lambda stretch: stretch.read(store, _ROWS), stretches))
    profiles, profile = sorted_labels(rows["profile"])
    fields = pc.split_pattern(profiles[:-1], BETWEEN)
    texts = {name: pc.list_element(fields, at) for at, name in enumerate(("is_control", *GROUP_LABELS))}
    labels = pa.table({name: only(text, pc.not_equal(text, "")) for name, text in texts.items()})
    labels = labels.set_column(0, "is_control", labels["is_control"].cast(pa.bool_()))
    place = pc.index_in(rows["series"], pa.array(series)).fill_null(-1).to_numpy()
    is_wanted = labels["is_control"].to_numpy() | cells.matches(
        cells.encode(labels["colony_id"]), lambda colony: colonies is None or cells.fold(colony) in colonies
    )
    # This order depends on content alone, and so do the sums that are made in it.
    content = [sorted_labels(rows[label])[1] for label in ("given", "mouse_id")]
    order = np.lexsort([rows["value"].to_numpy(), *content, profile, place])
    order = order[((place >= 0) & is_wanted[profile])[order]]
    group, first = group_rows([place[order], profile[order]])
    groups = labels.take(profile[order][first]).append_column("series", pa.array(place[order][first]))
    rows = rows.select(["value", *ROW_LABELS]).take(order).append_column("group", pa.array(group))
    rows = rows.set_column(rows.column_names.index("given"), "given", rows["given"].cast(pa.string()))
    return Output({part_path("groups", name): groups, part_path("rows", name): rows})
