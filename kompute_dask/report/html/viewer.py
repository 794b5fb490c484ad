"""The mice that the page draws. A series' controls are stored once, for all of its plots."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from kompute_dask.report.html.listings import keys
from kompute_dask.report.html.packing import packed, rounded, script_json
from kompute_dask.report.mice import AnalysisView, SeriesView, views_by_series
from kompute_dask.report.wording import Row, printable
from kompute_dask.storage.schemas.results import KEY, RESULTS
from kompute_dask.storage.stored_run import StoredRun, read_part

MOST_PLOTS, MOST_SERIES, MOST_BYTES = 3000, 400, 5_000_000
MOST_DRAWN = 20_000  # controls of a series, and mutants of a line
CALLS_PER_CHANGE = 2
_DIGITS = 5
_SERIES_KEY_LENGTH = KEY.index("colony_id")


class Viewer(NamedTuple):
    plots: dict[tuple[str, ...], int]  # the number of each analysis's plot
    places: list[tuple[int, int]]  # by that number: its series, and its place among that series' plots
    series: list[Any]


def collect(run: StoredRun, calls: pd.DataFrame, changes: pd.DataFrame) -> Viewer:
    """Plots of the strongest calls and changes, a series at a time until the room for them is full."""
    viewer, room = Viewer({}, [], []), MOST_BYTES
    for series, results in views_by_series(run, _results(run, _wanted(calls, changes))):
        data = _series_data(series, results)
        room -= len(script_json(data))
        if room < 0:
            break
        for place, result in enumerate(results):
            viewer.plots[tuple(result[name] for name in KEY)] = len(viewer.places)
            viewer.places.append((len(viewer.series), place))
        viewer.series.append(data)
    return viewer


def _wanted(calls: pd.DataFrame, changes: pd.DataFrame) -> list[tuple[str, ...]]:
    """Keys, most wanted first. Once enough series are named, only more plots of those are taken."""
    ranked = [*enumerate(keys(calls))]
    ranked += [((rank + 1) * CALLS_PER_CHANGE, key) for rank, key in enumerate(keys(changes))]
    series, wanted = set[tuple[str, ...]](), dict[tuple[str, ...], None]()
    for _, key in sorted(ranked):
        if len(series) < MOST_SERIES:
            series.add(key[:_SERIES_KEY_LENGTH])
        if key[:_SERIES_KEY_LENGTH] in series and len(wanted) < MOST_PLOTS:
            wanted[key] = None
    return list(wanted)


def _results(run: StoredRun, wanted: Sequence[tuple[str, ...]]) -> list[Row]:
    """The results with these keys, in their order. Only parts that hold one are read in full."""
    if not wanted:
        return []
    ranks = pa.table([*zip(*wanted, strict=True), range(len(wanted))], names=[*KEY, "rank"])
    found: dict[int, Row] = {}
    for path in run.parts(RESULTS.name):
        part = read_part(run.store, path, KEY)
        matches = part.append_column("row", pa.array(np.arange(len(part)))).join(
            ranks, KEY, join_type="inner", use_threads=False
        )
        if len(matches):
            results = read_part(run.store, path).take(matches["row"])
            found.update(zip(matches["rank"].to_pylist(), results.to_pylist(), strict=True))
    return [found[rank] for rank in sorted(found)]


def _spread(count: int) -> np.ndarray:
    """At most MOST_DRAWN of so many positions, evenly spaced."""
    return np.linspace(0, count - 1, min(count, MOST_DRAWN)).round().astype(int)


def _series_data(series: SeriesView, results: Sequence[Row]) -> Any:
    controls = _spread(series.n_controls)
    return packed(
        {
            "steps": np.diff(series.mice.day[controls], prepend=0).tolist(),
            "sex": series.mice.sex[controls].tolist(),
            "height": rounded(series.height[controls], 3 if series.categories else _DIGITS),
            "categories": [printable(category, 60) for category in series.categories],
            "plots": [_plot_data(series.analysis(result), controls) for result in results],
        }
    )


def _plot_data(view: AnalysisView, controls: np.ndarray) -> dict[str, Any]:
    n_controls = view.series.n_controls
    mutants = n_controls + _spread(len(view.rows) - n_controls)
    thinned = f" Only {MOST_DRAWN:,} of the controls, evenly spread, are drawn." * (n_controls > MOST_DRAWN)
    return {
        "title": view.title,
        "subtitle": view.subtitle,
        "p": view.p_values(),
        "remarks": view.remarks() + thinned,
        "guide": view.guide_meaning,
        "limits": view.limits,
        "panels": [panel._asdict() for panel in view.panels()],
        "curve": view.curve and _corners(*view.curve),
        "unused": np.diff(np.flatnonzero(~view.used[controls]), prepend=0).tolist(),
        "mutants": {
            "id": view.series.ids.take(view.rows[mutants]).to_pylist(),
            "day": view.mice.day[mutants].tolist(),
            "sex": view.mice.sex[mutants].tolist(),
            "height": rounded(view.height[mutants], _DIGITS),
            "used": view.used[mutants].astype(int).tolist(),
        },
    }


def _corners(days: np.ndarray, weights: np.ndarray) -> dict[str, list[int]]:
    """The weight curve in percent, without the days on which it runs level."""
    percent = (100 * weights).round().astype(int)
    changes = np.diff(percent) != 0
    kept = np.append(True, changes) | np.append(changes, True)
    return {"day": days[kept].tolist(), "percent": percent[kept].tolist()}
