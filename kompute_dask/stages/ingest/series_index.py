"""Index all series of the input, and where their rows are, from the tallies of its chunks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.groups import commonest, sorted_labels, usual_spelling
from kompute_dask.stages.ingest.spill import LINE_LABELS, Content, Stretch, spill_path
from kompute_dask.storage.schemas.series import SERIES_KEY, SERIES_NAMES
from kompute_dask.storage.store import Store

_SPELLING = ["key", "series", *SERIES_KEY, *SERIES_NAMES]
_COUNTS = ("rows", "points", "weighings")


@dataclass(frozen=True)
class SeriesIndex:
    """Every series in order of key, with its key, names, digest (`series`) and counts of rows."""

    series: pa.Table
    # For each chunk, the places in `series` of those it holds, and the rows at which they start and end.
    contents: dict[str, tuple[NDArray[np.int32], NDArray[np.int32]]]

    def stretches(self, first: NDArray[np.intp], last: NDArray[np.intp]) -> list[list[Stretch]]:
        """Where the rows are, for each of several ranges of series."""
        found: list[list[Stretch]] = [[] for _ in first]
        for chunk, (places, starts) in self.contents.items():
            start = starts[np.searchsorted(places, first)]
            stop = starts[np.searchsorted(places, last, side="right")]
            for index in np.flatnonzero(stop > start):
                found[index].append(Stretch(chunk, int(start[index]), int(stop[index])))
        return found


def index_series(store: Store, chunks: Sequence[str], content: Content = "tally") -> SeriesIndex:
    if not chunks:
        return SeriesIndex(_empty((*SERIES_KEY, *SERIES_NAMES), ("series", *_COUNTS)), {})
    held = {}
    spellings: list[pa.Table] = []
    for chunk, tally in zip(
        chunks, store.read_tables(spill_path(content, chunk) for chunk in chunks), strict=True
    ):
        starts = np.append(0, np.cumsum(tally["rows"])).astype(np.int32)
        held[chunk] = tally["series"].to_numpy().copy(), starts
        summed = pa.concat_tables([*spellings, tally]).group_by(_SPELLING, use_threads=False)
        totals = summed.aggregate([(name, "sum") for name in _COUNTS])
        totals = totals.rename_columns({f"{name}_sum": name for name in _COUNTS})
        spellings = [totals.select(tally.column_names)]
    series = _one_row_each(spellings[0].sort_by("key"))
    contents = {
        chunk: (pc.index_in(digests, series["series"]).to_numpy(), starts)
        for chunk, (digests, starts) in held.items()
    }
    return SeriesIndex(series, contents)


def distinct_lines(store: Store, chunks: Sequence[str]) -> pa.Table:
    """The `LINE_LABELS` of the mutants, each with its `rows` and its first `position`."""
    lines = _empty(LINE_LABELS, ("rows", "position"))
    for more in store.read_tables(spill_path("lines", chunk) for chunk in chunks):
        both = pa.concat_tables([lines, more])
        grouped = both.group_by(LINE_LABELS, use_threads=False)
        totals = grouped.aggregate([("rows", "sum"), ("position", "min")])
        lines = totals.select([*LINE_LABELS, "rows_sum", "position_min"]).rename_columns(both.column_names)
    return lines


def _empty(labels: Sequence[str], numbers: Sequence[str]) -> pa.Table:
    return pa.schema(dict.fromkeys(labels, pa.string()) | dict.fromkeys(numbers, pa.int64())).empty_table()


def _one_row_each(spellings: pa.Table) -> pa.Table:
    """Settle each label on its commonest form: rows may differ in letter case, or in the names they carry."""
    series = cells.codes(cells.encode(spellings["key"]))
    first = np.flatnonzero(np.diff(series, prepend=-1))
    rows = spellings["rows"].to_numpy()
    columns = {"series": spellings["series"].take(first)}
    columns |= {name: np.add.reduceat(spellings[name].to_numpy(), first) for name in _COUNTS}
    for name in (*SERIES_KEY, *SERIES_NAMES):
        names, codes = sorted_labels(spellings[name])
        if name in SERIES_KEY:
            codes = usual_spelling(names, codes, np.zeros_like(series), rows)
            columns[name] = names.take(codes[first]).fill_null("")
        else:
            columns[name] = names.take(commonest(series, codes, len(names) - 1, rows)[first])
    return pa.table(columns)
