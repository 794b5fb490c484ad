"""Several rows for one mouse in one series. Their order in the input never changes what is kept."""

import numpy as np
from numpy.typing import NDArray

from kompute_dask.readers.observations.schema import MUTANT
from kompute_dask.stages.ingest.rows import SeriesRows

_MOUSE = ("series", "mouse_id")
_LINE = ("colony_id", "zygosity")
_IDENTITY = ("group", "sex", "category")
_MEASURED = ("day", "value", "weight")


def one_row_per_mouse(mice: SeriesRows) -> tuple[SeriesRows, SeriesRows]:
    """The mice, and the conflicting rows with a column `is_averaged`.

    Exact copies are dropped. Rows that differ only in what was measured become their mean, on the first day.
    Rows that differ in who the mouse is, or in its category, are all set aside.
    """
    is_repeated = _is_repeated(mice)
    repeats = mice.take(np.flatnonzero(is_repeated))
    repeats = repeats.take(repeats.content_order(_MOUSE))
    _note_first_in_file(repeats)
    distinct = repeats.without(~repeats.changes([*_MOUSE, *_LINE, *_IDENTITY, *_MEASURED]), "duplicate")

    is_first = distinct.changes(_MOUSE)
    mouse = np.cumsum(is_first) - 1
    disagrees = distinct.changes(_IDENTITY) | (distinct.changes(_LINE) & (distinct["group"] == MUTANT))
    is_torn = (np.bincount(mouse, disagrees & ~is_first) > 0)[mouse]
    conflicts = distinct.take(np.bincount(mouse)[mouse] > 1)
    conflicts.columns["is_averaged"] = ~is_torn[np.bincount(mouse)[mouse] > 1]

    merged = distinct.take(is_first & ~is_torn)
    for name in ("value", "weight"):
        merged.columns[name] = _means(mouse, distinct[name])[~is_torn[is_first]]
    mice.set_aside.update(conflict=int(is_torn.sum()), conflict_averaged=int((~is_first & ~is_torn).sum()))
    if len(repeats):
        columns = {name: np.append(mice[name][~is_repeated], merged[name]) for name in mice.columns}
        mice = SeriesRows(columns, mice.names, mice.set_aside)
    return mice, conflicts


def _is_repeated(mice: SeriesRows) -> NDArray[np.bool_]:
    mouse = mice["series"].astype(np.int64) * len(mice.names["mouse_id"]) + mice["mouse_id"]
    named = np.sort(mouse[mice["is_named"]])
    return np.isin(mouse, named[1:][named[1:] == named[:-1]]) & mice["is_named"]


def _note_first_in_file(repeats: SeriesRows) -> None:
    """Give a mouse's rows the position and value of its first, for `correlate --duplicates first`."""
    is_first = repeats.changes(_MOUSE)
    mouse = np.cumsum(is_first) - 1
    earliest = np.lexsort((repeats["position"], mouse))[is_first][mouse]
    repeats.columns |= {"position": repeats["position"][earliest], "first_value": repeats["value"][earliest]}


def _means(mouse: NDArray[np.int64], values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each mouse's mean, NaN aside. It is taken about the least value, so that equal values stay exact."""
    known = ~np.isnan(values)
    least = np.fmin.reduceat(values, np.flatnonzero(np.diff(mouse, prepend=-1)))
    excess = np.bincount(mouse, np.where(known, values - least[mouse], 0))
    return least + excess / np.maximum(np.bincount(mouse, known), 1)
