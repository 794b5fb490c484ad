"""Pack the data for the page's plots of mice. A series' controls are stored once for all its plots."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.interpret.columns import is_one_of, is_true
from kompute_dask.interpret.genes import named
from kompute_dask.interpret.impc import is_disputed
from kompute_dask.methods import METHODS_WITH_MICE
from kompute_dask.report.courses import BAND_MEANING, Course
from kompute_dask.report.html.packing import packed, rounded, script_json
from kompute_dask.report.mice import AnalysisView, SeriesView, views_by_series
from kompute_dask.report.wording import Row, printable
from kompute_dask.stats.comparisons import Floats
from kompute_dask.storage.schemas.series import SERIES_KEY
from kompute_dask.storage.stored_run import StoredRun

MOST_PLOTS, MOST_SERIES, MOST_BYTES = 2000, 300, 3_500_000
MOST_DRAWN = 20_000  # controls of a series, and mutants of a line
_DIGITS = 5


class Viewer(NamedTuple):
    plots: Floats  # the number of each result's plot, or NaN
    places: list[tuple[int, int]]  # by that number: its series, and its place among that series' plots
    series: list[Any]


def collect(run: StoredRun, results: pa.Table, *, every: bool) -> Viewer:
    """Plots of the strongest of these results, a series at a time until the room for them is full."""
    viewer, room = Viewer(np.full(len(results), np.nan), [], []), MOST_BYTES
    places = _wanted(results, run.testing.alpha, every)
    rows = results.append_column("place", pa.array(np.arange(len(results)))).take(places).to_pylist()
    for series, members in views_by_series(run, rows):
        data = _series_data(series, members)
        room -= len(script_json(data))
        if room < 0:
            break
        for place, result in enumerate(members):
            viewer.plots[result["place"]] = len(viewer.places)
            viewer.places.append((len(viewer.series), place))
        viewer.series.append(data)
    return viewer


def _wanted(results: pa.Table, alpha: float, every: bool) -> np.ndarray:
    """Calls, then disputed calls and each gene's first result, from as many series as are allowed."""
    is_call, is_first = is_true(results, "significant"), np.zeros(len(results), bool)
    is_first[np.unique(named(results)["gene_symbol"].to_numpy(), return_index=True)[1]] = True
    disputes = is_disputed(results, alpha)
    has_mice = is_one_of(results, "method", METHODS_WITH_MICE)
    order = np.lexsort([results["p_value"].to_numpy(), ~disputes & ~is_call, ~is_call])
    order = order[((is_call | disputes | is_first | every) & has_mice)[order]]
    keys = pc.binary_join_element_wise(*results.select(SERIES_KEY).take(order).columns, "\x1f")
    return order[keys.combine_chunks().dictionary_encode().indices.to_numpy() < MOST_SERIES][:MOST_PLOTS]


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
            "quantity": series.quantity,
            "axis": series.axis._asdict(),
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
        "effect": view.effect,
        "p": view.p_values(),
        "course": view.course and _course_data(view.course),
        "remarks": view.remarks() + thinned,
        "guide": view.guide_meaning,
        "limits": view.limits,
        "panels": [panel._asdict() for panel in view.panels()],
        "curve": _corners(*view.curve) if view.curve and view.is_windowed else None,
        "unused": np.diff(np.flatnonzero(~view.used[controls]), prepend=0).tolist(),
        "mutants": {
            "id": view.series.ids.take(view.rows[mutants]).to_pylist(),
            "day": view.mice.day[mutants].tolist(),
            "sex": view.mice.sex[mutants].tolist(),
            "height": rounded(view.height[mutants], _DIGITS),
            "used": view.used[mutants].astype(int).tolist(),
        },
    }


def _course_data(course: Course) -> dict[str, Any]:
    def short(points: Sequence[Sequence[float]]) -> list[list[float | None]]:
        return [rounded(np.array(values), _DIGITS) for values in points]

    panels = [
        {
            "sex": panel.sex,
            "controls": short(panel.controls),
            "mutants": short(panel.mutants[:2]),
            "curves": [[mouse, *short(points)] for mouse, *points in panel.curves],
        }
        for panel in course.panels
    ]
    return {"quantity": course.quantity, "limits": course.limits, "band": BAND_MEANING, "panels": panels}


def _corners(days: np.ndarray, weights: np.ndarray) -> dict[str, list[int]]:
    """The weight curve in percent, without the days on which it runs level."""
    percent = (100 * weights).round().astype(int)
    changes = np.diff(percent) != 0
    kept = np.append(True, changes) | np.append(changes, True)
    return {"day": days[kept].tolist(), "percent": percent[kept].tolist()}
