"""Summarise each time course as series (mean, slope, curvature, single points), and keep its curves."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kompute_dask.readers.observations.schema import AGE, CONTROL, TIME, Kind
from kompute_dask.readers.tables.groups import order_by
from kompute_dask.stages.ingest.duplicates import disagreeing, means_by_mouse
from kompute_dask.stages.ingest.rows import SeriesRows
from kompute_dask.stats.time_courses.summaries import MOST_POINTS, SUMMARIES, single_points, summarise
from kompute_dask.storage.schemas.series import summary_names


class Courses(NamedTuple):
    summaries: SeriesRows  # a row for each mouse and summary
    curves: SeriesRows  # the points of true courses
    conflicts: SeriesRows
    n_used: int  # of the points
    names: dict[int, str]  # of the summaries, such as `slope` or `at 15`, by their place among the series


def with_summaries(series: pa.Table) -> pa.Table:
    """After each series that has points, add catalog rows for its slope, its curvature and single points."""
    n_rows = np.where(series["points"].to_numpy() > 0, len(SUMMARIES) + MOST_POINTS, 1)
    own = np.repeat(np.arange(len(series)), n_rows)
    summary = np.arange(len(own)) - np.repeat(np.cumsum(n_rows) - n_rows, n_rows)
    return series.take(own).append_column("summary", pa.array(summary, pa.int8()))


def with_summary_names(series: pa.Table, summaries: Mapping[int, str]) -> pa.Table:
    """Give these rows the ids and names of their summaries."""
    ids, names = (series[name].to_pylist() for name in ("parameter_stable_id", "parameter_name"))
    for at, summary in summaries.items():
        ids[at], names[at] = summary_names(ids[at], names[at], summary)
    for column, labels in (("parameter_stable_id", ids), ("parameter_name", names)):
        series = series.drop_columns(column).append_column(column, pa.array(labels, pa.string()))
    return series


def summarise_courses(points: SeriesRows) -> Courses:
    """Compute each mouse's summaries from `points`, which have no time twice for a mouse."""
    times = np.unique(points[TIME], return_inverse=True)[1]
    points = points.take(order_by(points["series"], points["mouse_id"], times))
    is_first = points.changes(["series", "mouse_id"])
    is_torn = disagreeing(points, is_first)
    conflicts = points.take(is_torn)
    conflicts.columns["is_averaged"] = np.zeros(len(conflicts), bool)
    points, is_first = points.without(is_torn, "conflict"), is_first[~is_torn]

    mouse, starts = np.cumsum(is_first) - 1, np.flatnonzero(is_first)
    mice = _mice(points, mouse, starts)
    values = np.full((len(mice), len(SUMMARIES) + MOST_POINTS), np.nan)
    names: dict[int, str] = {}
    is_used, is_curve = np.ones(len(points), bool), np.zeros(len(points), bool)
    bounds = np.append(np.flatnonzero(mice.changes(["series"])), len(mice))
    for first, stop in pairwise(bounds):
        own, rows = slice(first, stop), slice(*np.searchsorted(mouse, [first, stop]))
        time, value = points[TIME][rows], points["value"][rows]
        if _is_one_measurement(time, value, is_first[rows]):
            values[own, 0] = mice["value"][own]
            continue
        course = mouse[rows] - first, time, value, mice["group"][own] == CONTROL
        summaries, is_used[rows] = summarise(*course, mice["sex"][own])
        shared_times, at_times = single_points(*course)
        labels = [*SUMMARIES, *(f"at {moment:.12g}" for moment in shared_times)]
        values[own, : len(labels)] = np.hstack([summaries, at_times])
        names |= dict(enumerate(labels, int(mice["series"][first])))
        is_curve[rows] = is_used[rows]
    points.set_aside["unmatched_time"] += int((~is_used).sum())

    owner, summary = np.nonzero(np.isfinite(values))
    tested = mice.take(owner)
    tested.columns["series"] = tested["series"] + summary.astype(np.int32)
    tested.columns["value"] = values[owner, summary] + 0.0
    tested.columns["first_value"] = np.full(len(tested), np.nan)
    return Courses(tested, points.take(is_curve), conflicts, int(is_used.sum()), names)


def _is_one_measurement(time: np.ndarray, value: np.ndarray, is_first: np.ndarray) -> bool:
    """Whether no mouse's value varies, as for a weight repeated in each row or given only in the first."""
    varies = (value[1:] != value[:-1])[~is_first[1:]]
    return not varies.any() and (len(varies) > 0 or np.ptp(time) == 0)


def _mice(points: SeriesRows, mouse: np.ndarray, starts: np.ndarray) -> SeriesRows:
    """A row for each mouse: on its first day, with its mean weight and its first known covariates."""

    def first_where(holds: np.ndarray) -> np.ndarray:
        found = np.minimum.reduceat(np.where(holds, np.arange(len(holds)), len(holds)), starts)
        return np.where(found < len(holds), found, starts)

    mice = points.take(first_where(points["day"] == np.minimum.reduceat(points["day"], starts)[mouse]))
    for name in set(points.extras) - {"batch"}:
        mice.columns[name] = points[name][first_where(points[name] != points.null(name))]
    if AGE in points.names:  # Over a long course, the times already stand for age.
        grows = np.logical_or.reduceat(points[AGE] != mice[AGE][mouse], starts)
        mice.columns[AGE] = np.where(grows, points.null(AGE), mice[AGE])
    mice.columns["weight"] = means_by_mouse(mouse, points["weight"])
    mice.columns["position"] = np.minimum.reduceat(points["position"], starts)
    mice.columns["kind"] = np.full(len(mice), Kind.NUMERIC, np.int8)
    return mice
