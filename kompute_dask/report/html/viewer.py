"""Pack the mice of each series, from which the page draws any line's plot.

A file holds a series' controls and some of its lines, or those lines' points of a time course. It is named by
numbers alone, and a row of the page's results names its own as `plot` and `course`.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.engine.shuffle import bucket_of
from kompute_dask.interpret.columns import is_known, is_one_of, numbers, only
from kompute_dask.methods import METHODS, METHODS_WITH_MICE
from kompute_dask.report.axes import time_axis
from kompute_dask.report.courses import BAND_MEANING, CoursePoints
from kompute_dask.report.figures import joined_text, significant
from kompute_dask.report.html.packing import packed_table
from kompute_dask.report.html.source import ReportSource, codes, places_in, turns
from kompute_dask.report.wording import printable
from kompute_dask.stats.comparisons import Integers
from kompute_dask.storage.lines import LINE_KEY, arrivals, line_keys
from kompute_dask.storage.schemas.results import LATE_CONTROLS
from kompute_dask.storage.schemas.series import (
    SERIES_KEY,
    SeriesCatalog,
    SeriesEntry,
    read_curves,
    read_each_series,
)

VALUES_PER_FILE = 15_000  # of mutants, on average at most
MOST_DRAWN = 20_000  # controls of a series, and mutants of a line
_USUAL_POINTS = 20  # of a time course, unless it has more series
_DIGITS, _HASHES = 5, 2**31
_BYTES_PER_CONTROL, _BYTES_PER_MUTANT, _BYTES_PER_POINT, _BYTES_PER_FILE = 5, 10, 5, 1000
_READ = ("mouse_id", "is_control", "sex", "day", "value", "category", "weight", "batch", *LINE_KEY)


def _layout(catalog: SeriesCatalog) -> pa.Table:
    """For each series, its files of mice; and the first series and the files of its course."""
    table = catalog.table
    mutants, has_course = numbers(table, "n_mutants"), is_known(table, "curves_row_group")
    course = codes(joined_text(table["path"], "/", table["curves_row_group"]))
    first = np.unique(course, return_index=True)[1][course]
    points = np.maximum(np.bincount(course)[course], _USUAL_POINTS) * has_course
    return pa.table(
        {
            "plot": table["series_id"],
            "course": only(table["series_id"].take(first), has_course),
            "plot_files": 1 + (mutants // VALUES_PER_FILE).astype(int),
            "course_files": 1 + (mutants[first] * points // VALUES_PER_FILE).astype(int),
            "points": points,
            "controls": np.minimum(numbers(table, "n_controls"), MOST_DRAWN),
        }
    )


def _file_names(kind: str, series: Any, colonies: pa.ChunkedArray, files: Any) -> pa.Array:
    return joined_text(f"{kind}/", series, "-", pa.array(bucket_of(colonies, _HASHES) % files))


def file_columns(catalog: SeriesCatalog, results: pa.Table) -> dict[str, pa.Array]:
    """The names of each result's files; null where it has no mice, or no course."""
    series = only(
        places_in(results, catalog.table, list(SERIES_KEY)), is_one_of(results, "method", METHODS_WITH_MICE)
    )
    own = _layout(catalog).take(series)
    return {
        kind: _file_names(kind, own[kind], results["colony_id"], own[f"{kind}_files"].fill_null(1).to_numpy())
        for kind in ("plot", "course")
    }


def series_of(files: pa.ChunkedArray) -> Integers:
    """The series of each file that is named."""
    names = files.drop_null().combine_chunks().dictionary_encode()
    ids = pc.struct_field(pc.extract_regex(names.dictionary, r"/(?P<id>\d+)"), "id").cast(pa.int64())
    return ids.to_numpy()[names.indices.to_numpy()]


def affordable(source: ReportSource, rows: pa.Table, room: float) -> Integers:
    """The places of as many of the page's results as should have their mice in so many bytes.

    Calls come first, then disputed results, then the others in their order.
    """
    order = np.argsort(numbers(rows, "weakness").astype(int), stable=True)
    order = order[is_known(rows, "plot")[order]]
    rows = rows.select(["plot", "n_mutants"]).take(order)
    own = _layout(source.catalog).take(
        pc.index_in(series_of(rows["plot"]), source.catalog.table["series_id"])
    )
    per_mutant = _BYTES_PER_MUTANT + _BYTES_PER_POINT * numbers(own, "points") / 3  # summaries share a course
    cost = np.nan_to_num(numbers(rows, "n_mutants")) * per_mutant
    cost += (turns(codes(rows["plot"])) == 0) * (
        _BYTES_PER_FILE + _BYTES_PER_CONTROL * numbers(own, "controls")
    )
    return order[np.cumsum(cost) <= room]


def mice_files(
    source: ReportSource, series: Sequence[int], wanted: pa.Table | None = None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The name and content of the files of the series with these ids, and of the courses that they begin.

    `wanted` are rows of the page's results, to whose lines the files are then cut.
    """
    run, ids = source.run, set(series)
    layout = _layout(source.catalog)
    entries = [(place, entry) for place, entry in enumerate(source.catalog) if entry.series_id in ids]
    late = LATE_CONTROLS.arrow.empty_table()
    if entries and run.has(LATE_CONTROLS.name):
        late = run.read(
            LATE_CONTROLS.name, ["series_id", "row", "arrived_in_release"], [("series_id", "in", list(ids))]
        )
    tables = read_each_series(run.store, (entry for _, entry in entries), _READ)
    for (place, entry), rows in zip(entries, tables, strict=True):
        (own,) = layout.slice(place, 1).to_pylist()
        arrival = arrivals(entry, late.filter(pc.equal(late["series_id"], entry.series_id)))
        rows = rows.append_column("arrival", pa.array(arrival)).slice(0, entry.n_controls + entry.n_mutants)
        about, controls = _about(source, entry, rows), rows["is_control"].to_numpy()
        for name, is_in_file in _files("plot", own, rows, wanted):
            yield (
                name,
                about
                | _mice(rows if (controls | is_in_file).all() else rows.filter(controls | is_in_file), about),
            )
        if own["course"] == entry.series_id and (points := read_curves(run.store, entry)):
            course = CoursePoints(entry, points)
            for name, is_in_file in _files("course", own, course.mutants, wanted):
                yield name, _course(course, course.mutants.filter(is_in_file))


def _files(
    kind: str, own: dict[str, Any], rows: pa.Table, wanted: pa.Table | None
) -> Iterator[tuple[str, Any]]:
    """Each file that has mutants, and which rows they are."""
    file = bucket_of(rows["colony_id"].fill_null(""), _HASHES) % own[f"{kind}_files"]
    is_mutant = ~rows["is_control"].to_numpy()
    for number in np.unique(file[is_mutant]):
        name, is_in_file = f"{kind}/{own[kind]}-{number}", is_mutant & (file == number)
        if wanted is not None:
            lines = line_keys(wanted.filter(pc.equal(wanted[kind], name)))
            is_in_file &= pc.is_in(line_keys(rows), lines).to_numpy(False)
        if is_in_file.any():
            yield name, is_in_file


def _about(source: ReportSource, entry: SeriesEntry, rows: pa.Table) -> dict[str, Any]:
    method, axis = METHODS[entry.method], time_axis(entry, rows["day"].to_numpy(), rows["batch"])
    categories = pc.unique(rows["category"]).drop_null().sort().to_pylist() if method.holds_categories else []
    return {
        "categories": categories,
        "quantity": printable(entry.parameter_name or entry.parameter_stable_id, 70),
        "axis": axis._asdict(),
        "isDated": entry.is_dated,
        "faultyDays": [[day, axis.name(day)] for day in entry.faulty_days if source.criteria.is_calibrated],
        "guideQuantiles": method.guide_quantiles,
        "guideMeaning": method.guide_meaning,
    }


def _mice(rows: pa.Table, about: dict[str, Any]) -> dict[str, Any]:
    is_mutant = pc.invert(rows["is_control"])
    line = {name: only(rows[name], is_mutant) for name in LINE_KEY}
    value = pc.index_in(rows["category"], pa.array(about["categories"], pa.string()))
    mice = pa.table(
        {
            **line,
            "id": only(rows["mouse_id"], is_mutant),
            **{name: rows[name] for name in ("day", "sex", "arrival")},
            "value": value if about["categories"] else significant(rows["value"], _DIGITS),
            "is_weighed": rows["weight"].is_valid().cast(pa.int8()),
        }
    )
    if len(mice) > MOST_DRAWN:
        group = codes(line_keys(mice))
        mice = mice.filter(turns(group) % -(-np.bincount(group)[group] // MOST_DRAWN) == 0)
    return {"mice": packed_table(mice), "isThinned": len(mice) < len(rows)}


def _course(course: CoursePoints, points: pa.Table) -> dict[str, Any]:
    columns = {name: points[name] for name in (*LINE_KEY, "mouse_id", "sex")}
    columns |= {name: significant(points[name], _DIGITS) for name in ("time", "value")}
    bands = {
        sex: [significant(values, _DIGITS).to_pylist() for values in band]
        for sex, band in course.bands.items()
    }
    return {
        "quantity": course.quantity,
        "band": BAND_MEANING,
        "bands": bands,
        "points": packed_table(pa.table(columns)),
    }
