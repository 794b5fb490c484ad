"""Merge or set aside several rows for one mouse in one series, whatever their order in the input."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kompute_dask.readers.observations.schema import MUTANT, TIME, Kind
from kompute_dask.stages.ingest.rows import SeriesRows

_MOUSE = ("series", "mouse_id")
_LINE = ("colony_id", "zygosity")
_IDENTITY = ("group", "sex", "category")
_MEASURED = ("day", "value", "weight")


def one_row_per_mouse(mice: SeriesRows, series: pa.Table) -> tuple[SeriesRows, SeriesRows]:
    """Return a row per mouse, and the conflicting rows with a column `is_averaged`.

    Exact copies are dropped. Rows that differ only in what was measured become their mean, on the first day.
    Rows that differ in who the mouse is, or in its category, are all set aside. In a time course
    this holds for each time. One category on several days is no conflict. In a lab's series, a mouse's
    rows are replicates if their values differ at all, and then the equal ones count too.
    """
    moment = [*_MOUSE, TIME] if TIME in mice.columns else _MOUSE
    is_repeated = _is_repeated(mice)
    repeats = mice.take(np.flatnonzero(is_repeated))
    repeats = repeats.take(repeats.content_order(moment))
    _note_first_in_file(repeats, is_first := repeats.changes(moment))
    mouse = np.cumsum(is_first) - 1
    # A lab's parameters have no ids, so their names stand in.
    is_labs = pc.equal(series["parameter_stable_id"], series["parameter_name"]).fill_null(False).to_numpy()
    varies = np.isin(mouse, mouse[repeats.changes(["value"]) & ~is_first])
    is_copy = ~repeats.changes([*moment, *_LINE, *_IDENTITY, *_MEASURED])
    distinct = repeats.without(is_copy & ~(varies & is_labs[repeats["series"]]), "duplicate")

    is_first = distinct.changes(moment)
    mouse = np.cumsum(is_first) - 1
    is_torn = disagreeing(distinct, is_first)
    agrees = ~is_torn & (np.bincount(mouse, distinct["kind"] != Kind.CATEGORICAL) == 0)[mouse]
    is_conflict = (np.bincount(mouse)[mouse] > 1) & ~agrees
    conflicts = distinct.take(is_conflict)
    conflicts.columns["is_averaged"] = ~is_torn[is_conflict]

    merged = distinct.take(is_first & ~is_torn)
    for name in ("value", "weight"):
        merged.columns[name] = means_by_mouse(mouse, distinct[name])[~is_torn[is_first]]
    mice.set_aside.update(
        conflict=int(is_torn.sum()),
        conflict_averaged=int((~is_first & ~is_torn & ~agrees).sum()),
        duplicate=int((~is_first & agrees).sum()),
    )
    if len(repeats):
        mice = mice.take(~is_repeated).joined(merged)
    return mice, conflicts


def conflicting_parameters(conflicts: SeriesRows, mice: SeriesRows, series: pa.Table) -> dict[str, list[str]]:
    """Name the parameters with any conflict, with a category that changes, and with no mutant left."""
    if not len(conflicts):
        return {}
    names = pc.coalesce(series["parameter_name"], series["parameter_stable_id"])
    own, is_same_mouse = conflicts["series"], ~conflicts.changes(_MOUSE)
    places = {
        "all": own,
        "changing": own[is_same_mouse & conflicts.changes(["category"])],
        "emptied": np.setdiff1d(own[conflicts["group"] == MUTANT], mice["series"][mice["group"] == MUTANT]),
    }
    return {kind: names.take(np.unique(at)).to_pylist() for kind, at in places.items()}


def disagreeing(rows: SeriesRows, is_first: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The rows of mice whose rows differ in who the mouse is. `is_first` marks where each mouse starts."""
    mouse = np.cumsum(is_first) - 1
    differs = rows.changes(_IDENTITY) | (rows.changes(_LINE) & (rows["group"] == MUTANT))
    return np.isin(mouse, mouse[differs & ~is_first])


def _is_repeated(mice: SeriesRows) -> NDArray[np.bool_]:
    key = mice["series"].astype(np.int64) * len(mice.names["mouse_id"]) + mice["mouse_id"]
    if TIME in mice.columns:
        times = pa.array(mice[TIME]).dictionary_encode()
        key = key * len(times.dictionary) + times.indices.to_numpy()
    named = np.sort(key if mice["is_named"].all() else key[mice["is_named"]])
    return np.isin(key, named[1:][named[1:] == named[:-1]]) & mice["is_named"]


def _note_first_in_file(repeats: SeriesRows, is_first: NDArray[np.bool_]) -> None:
    """Give a mouse's rows the position and value of its first, for `correlate --duplicates first`."""
    mouse = np.cumsum(is_first) - 1
    earliest = np.lexsort((repeats["position"], mouse))[is_first][mouse]
    repeats.columns |= {"position": repeats["position"][earliest], "first_value": repeats["value"][earliest]}


def means_by_mouse(mouse: NDArray[np.int64], values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each mouse's mean, NaN aside. It is taken about the least value, so that equal values stay exact."""
    known = ~np.isnan(values)
    least = np.fmin.reduceat(values, np.flatnonzero(np.diff(mouse, prepend=-1)))
    excess = np.bincount(mouse, np.where(known, values - least[mouse], 0))
    return least + excess / np.maximum(np.bincount(mouse, known), 1)
