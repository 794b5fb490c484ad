"""Prepare a time course for plotting: each mutant's curve, and the controls' mean and band."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.report.axes import robust_limits
from kompute_dask.report.wording import printable
from kompute_dask.stats.comparisons import Floats
from kompute_dask.storage.schemas.series import SeriesEntry, course_name

BAND = (0.05, 0.95)
BAND_MEANING = "middle 90% of controls"
MOST_TIMES, MOST_CURVES = 50, 100
_POINTS_PER_TIME = 3


class Band(NamedTuple):
    """A group's course. Where mice have times of their own, neighbouring times are taken together."""

    time: list[float]
    mean: list[float]
    low: list[float]
    high: list[float]


class MouseCurve(NamedTuple):
    mouse_id: str
    time: list[float]
    value: list[float]


class CoursePanel(NamedTuple):
    sex: int
    controls: Band
    mutants: Band
    curves: list[MouseCurve]  # of the first MOST_CURVES mutants


class Course(NamedTuple):
    quantity: str
    limits: tuple[float, float]
    panels: list[CoursePanel]  # one for each sex of the line


class CoursePoints:
    """The rows of `read_curves`. The controls' bands are made once, for all lines."""

    def __init__(self, entry: SeriesEntry, points: pa.Table) -> None:
        name = entry.parameter_name or entry.parameter_stable_id
        self.quantity = printable(course_name(name), 70)
        self.mutants = points.filter(pc.invert(points["is_control"]))
        controls = points.filter(points["is_control"])
        self.bands = {sex: _band(_of_sex(controls, sex)) for sex in pc.unique(points["sex"]).to_pylist()}

    def of_line(self, colony: str, zygosity: str) -> Course:
        line = self.mutants.filter((pc.field("colony_id") == colony) & (pc.field("zygosity") == zygosity))
        by_sex = {sex: _of_sex(line, sex) for sex in sorted(pc.unique(line["sex"]).to_pylist())}
        panels = [CoursePanel(sex, self.bands[sex], _band(own), _curves(own)) for sex, own in by_sex.items()]
        edges = np.concatenate(
            [edge for panel in panels for edge in (panel.controls.low, panel.controls.high)]
        )
        values = np.append(line["value"].to_numpy(), edges)
        moments = np.append(_moments(line["time"].to_numpy()), np.full(len(edges), -1))
        return Course(self.quantity, robust_limits(values, moments >= 0, moments), panels)


def _of_sex(points: pa.Table, sex: int) -> pa.Table:
    return points.filter(pc.field("sex") == sex)


def _moments(time: Floats) -> np.ndarray:
    """Numbers the distinct times or, where those are too many or too thinly filled, equal shares of them."""
    distinct, moment = np.unique(time, return_inverse=True)
    most = min(MOST_TIMES, max(len(time) // _POINTS_PER_TIME, 12))
    return moment if len(distinct) <= most else moment * most // len(distinct)


def _band(points: pa.Table) -> Band:
    time, value = points["time"].to_numpy(), points["value"].to_numpy()
    moments = _moments(time)
    groups = [moments == moment for moment in np.unique(moments)]
    ends = [np.quantile(value[group], BAND).tolist() for group in groups]
    return Band(
        [float(np.median(time[group])) for group in groups],
        [float(value[group].mean()) for group in groups],
        [low for low, _ in ends],
        [high for _, high in ends],
    )


def _curves(points: pa.Table) -> list[MouseCurve]:
    mice = points.group_by("mouse_id", use_threads=False).aggregate([("time", "list"), ("value", "list")])
    return [
        MouseCurve(mouse["mouse_id"], mouse["time_list"], mouse["value_list"])
        for mouse in mice[:MOST_CURVES].to_pylist()
    ]
