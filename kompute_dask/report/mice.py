"""Load the mice behind a result, with their window weights and all else that a plot shows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kompute_dask.analyses import ANALYSES
from kompute_dask.config.analysis import AnalyseSettings
from kompute_dask.interpret.criteria import has_sexes
from kompute_dask.methods import METHODS
from kompute_dask.report.axes import Axis, places, robust_limits, scatter, time_axis
from kompute_dask.report.courses import Course, CoursePoints
from kompute_dask.report.effects import both_figures, counted_categories, effect_text, for_its
from kompute_dask.report.typesetting import listed
from kompute_dask.report.wording import (
    WHY_NOT_TESTED,
    Row,
    counted,
    flag_words,
    joined,
    line_name,
    p_text,
    parameter_name,
    printable,
)
from kompute_dask.stats.comparisons import FEMALE, MALE, Floats, Integers, Mice
from kompute_dask.storage.lines import LINE_KEY, SeriesMice, arrivals, series_mice
from kompute_dask.storage.schemas.results import LATE_CONTROLS
from kompute_dask.storage.schemas.series import SERIES_KEY, SeriesEntry, read_curves, read_series
from kompute_dask.storage.stored_run import StoredRun

if TYPE_CHECKING:
    import pandas as pd

SEXES = {FEMALE: "female", MALE: "male"}
Redraw = Callable[[SeriesEntry, SeriesMice], SeriesMice]


class Panel(NamedTuple):
    """One sex's part of a plot."""

    sex: int
    title: str
    guides: list[float]
    notes: list[str]  # one for each category


class SeriesView:
    """A series' mice: its dated controls, then the mutants of each line. `redraw` gives a resample's."""

    def __init__(
        self, run: StoredRun, entry: SeriesEntry, late: pa.Table, redraw: Redraw | None = None
    ) -> None:
        self.method, rows = METHODS[entry.method], read_series(run.store, entry)
        self.entry, self._store = entry, run.store
        self.has_sexes = has_sexes(run)
        self.plurals = {sex: f"{name}s" if self.has_sexes else "all mice" for sex, name in SEXES.items()}
        split = series_mice(rows, is_categorical=self.method.holds_categories)
        split = redraw(entry, split) if redraw else split
        order = np.append(split.control_rows, split.mutant_rows)
        self.testing = run.settings_of(AnalyseSettings, "resample") if redraw else run.testing
        self.adjusts_for_weight = entry.adjusts_for_weight
        self.n_controls = len(split.control_rows)
        self.mice = Mice._make(map(np.concatenate, zip(split.controls, split.lines.mutants, strict=True)))
        self.ids = rows["mouse_id"].take(order)
        self.categories: list[str] = split.categories.to_pylist()
        self.arrival = arrivals(entry, late)[order]
        self.height = self.mice.value
        if self.categories:
            self.height = self.height + 0.4 * scatter(len(order), upwards=True)
        self.axis: Axis = time_axis(entry, self.mice.day, rows["batch"].take(order))
        self.place = places(self.mice.day, self.n_controls)  # along that axis
        self.quantity = printable(entry.parameter_name or entry.parameter_stable_id, 70)  # of the other axis
        keys = zip(*split.line_names.select(LINE_KEY).to_pydict().values(), strict=True)
        starts = self.n_controls + split.lines.start
        self._lines = {key: (starts[line], starts[line + 1]) for line, key in enumerate(keys)}

    @cached_property
    def course_points(self) -> CoursePoints | None:
        points = read_curves(self._store, self.entry)
        return None if points is None else CoursePoints(self.entry, points)

    def analysis(self, result: Row) -> "AnalysisView":
        mutants = np.arange(*self._lines[tuple(result[name] for name in LINE_KEY)])
        return AnalysisView(self, result, np.append(np.arange(self.n_controls), mutants))


@dataclass(frozen=True)
class AnalysisView:
    """One line with its controls. Arrays have an entry for each of `rows`, which index the series' mice."""

    series: SeriesView
    result: Row
    rows: Integers

    @cached_property
    def mice(self) -> Mice:
        return self.series.mice.take(self.rows)

    @cached_property
    def height(self) -> Floats:
        return self.series.height[self.rows]

    @cached_property
    def is_mutant(self) -> NDArray[np.bool_]:
        return self.rows >= self.series.n_controls

    @cached_property
    def used(self) -> NDArray[np.bool_]:
        """Whether each mouse was eligible for `p_value`. Without an analysis, all are shown alike."""
        result = self.result
        if result["status"] != "ok":
            return np.ones(len(self.rows), bool)
        sexes = np.array([bool(result[f"n_{name}_mutants"]) for name in SEXES.values()])
        used = sexes[self.mice.sex] & self._known & ~self._on_faulty_days
        # The counts tell whether the model took body weight, and so lost the mice without one.
        if used.sum() > result["n_mutants"] + result["n_controls"]:
            used &= ~np.isnan(self.mice.weight)
        return used

    @cached_property
    def _on_faulty_days(self) -> NDArray[np.bool_]:
        return np.isin(self.mice.day, self.series.entry.faulty_days) & self.series.testing.is_calibrated

    @cached_property
    def _known(self) -> NDArray[np.bool_]:
        return self.series.arrival[self.rows] <= (self.result["fitted_in_release"] or np.inf)

    @cached_property
    def _windowed(self) -> NDArray[np.bool_]:
        """The mice of the windowed analysis, which keeps the IMPC's rules."""
        from kompute_dask.stats.numeric import impc_mice

        testing, chosen = self.series.testing, self._known.copy()
        chosen[self._known] = impc_mice(
            self.mice.take(self._known),
            self.is_mutant[self._known],
            testing.min_mice,
            self.series.adjusts_for_weight,
        )
        return chosen

    @cached_property
    def curve(self) -> tuple[Integers, Floats] | None:
        """Each day of the series with its weight in the windowed analysis, if there was one."""
        from kompute_dask.stats.soft_window.weights import coverage, stretched

        width, k, day = self.result["window_l"], self.result["window_k"], self.mice.day
        if width is None or not self.series.axis.is_dated:
            return None
        days = np.arange(day.min(), day.max() + 1)
        peaks = np.unique(day[self._windowed & self.is_mutant])
        covered = coverage(days.astype(float), peaks.astype(float), (width, width), (k, k))
        return days, stretched(covered, among=covered[day[self._windowed] - days[0]])

    @cached_property
    def weight(self) -> Floats:
        if self.curve is None:
            return self.used.astype(float)
        days, weights = self.curve
        return weights[self.mice.day - days[0]] * self._windowed

    @cached_property
    def is_windowed(self) -> bool:
        """Whether a window leaves out any control, and so is worth drawing."""
        return bool(self.curve and (self.weight[self._windowed & ~self.is_mutant] < 0.99).any())

    @cached_property
    def limits(self) -> tuple[float, float]:
        if self.series.categories:
            return -0.5, len(self.series.categories) - 0.3
        shown = self._shown & ~self._on_faulty_days
        shown = shown if shown.any() else self._shown
        return robust_limits(self.height[shown], self.is_mutant[shown], self.mice.sex[shown])

    @cached_property
    def _shown(self) -> NDArray[np.bool_]:
        """The mice of the sexes that the line has."""
        return np.isin(self.mice.sex, self.mice.sex[self.is_mutant])

    @cached_property
    def course(self) -> Course | None:
        """The curves, where the parameter is a summary of a time course."""
        points = None if "repeat" in self.result else self.series.course_points
        return points.of_line(*(self.result[name] for name in LINE_KEY)) if points else None

    @property
    def effect(self) -> str:
        text, counted_as = effect_text(self.result), counted_categories(self.result)
        return (f"{text} in the share {counted_as}" if text and counted_as else text) + for_its(self.result)

    @property
    def title(self) -> str:
        posing = "Controls posing as " * ("repeat" in self.result)
        return (
            f"{posing}{printable(line_name(self.result), 40)}: {printable(parameter_name(self.result), 70)}"
        )

    @property
    def subtitle(self) -> str:
        names = ("zygosity", "colony_id", "phenotyping_center", "parameter_stable_id", "life_stage_name")
        return joined(*(self.result[name] for name in names))

    @property
    def guide_meaning(self) -> str:
        return self.series.method.guide_meaning + (" in the window" if self.is_windowed else "")

    def p_values(self) -> list[tuple[str, str, list[str]]]:
        """Each analysis's title, p-value, and p-values by sex."""
        found: list[tuple[str, str, list[str]]] = []
        for name in self.series.testing.analyses:
            title, prefix, p_column, _ = ANALYSES[name]
            p = self.result[p_column]
            by_sex = {sex: self.result[f"{prefix}{sex}_p"] for sex in SEXES.values()}
            if p is not None:
                sexes = [
                    f"{sex} {p_text(p)}"
                    for sex, p in by_sex.items()
                    if p is not None and self.series.has_sexes
                ]
                found.append((title, p_text(p), sexes))
        return found

    def remarks(self) -> str:
        result, (low, high) = self.result, self.limits
        is_beyond = ((self.height < low) | (self.height > high)) & self._shown
        counts = {
            "mutant": np.sum(is_beyond & self.is_mutant),
            "control": np.sum(is_beyond & ~self.is_mutant),
        }
        beyond = " and ".join(counted(int(count), group) for group, count in counts.items() if count)
        days = np.unique(self.mice.day[self._on_faulty_days & self.is_mutant])
        faulty = list(map(self.series.axis.name, days.tolist()))
        remarks = [
            result.get("planted_sign") and "An effect was planted in these mutants.",
            result["status"] != "ok" and f"Could not be tested: {WHY_NOT_TESTED[result['status']]}.",
            not self.series.entry.is_dated and "No dates, so no window and no drift.",
            self.is_windowed
            and f"The IMPC's window reaches {counted(round(result['window_l']), 'day')} to each side (l), "
            f"with sharpness {result['window_k']:.2g} (k).",
            faulty and f"Left out of the calibrated analysis, as the assay failed: {listed(faulty)}.",
            both_figures(result) and f"Both sexes: {both_figures(result)}.",
            result["frozen"] and "Kept from the previous run, without later controls.",
            flag_words(result) and f"Doubts: {flag_words(result)}.",
            beyond and f"Beyond the axis, drawn on its edge: {beyond}.",
        ]
        return " ".join(remark for remark in remarks if isinstance(remark, str) and remark)

    def panels(self) -> list[Panel]:
        return [self._panel(sex) for sex in SEXES if (self.mice.sex[self.is_mutant] == sex).any()]

    def loaded(self) -> "AnalysisView":
        """Itself, with all that takes the store or a kernel, so that another process needs neither."""
        _ = self.course, self.weight
        return self

    def frame(self) -> "pd.DataFrame":
        from kompute_dask.storage.mouse_frames import mouse_frame  # pandas, which drawing does without

        series = self.series
        frame = mouse_frame(
            self.mice, series.ids.take(self.rows), self.is_mutant, series.categories, series.entry.is_dated
        )
        frame = frame if series.has_sexes else frame.assign(sex=None)
        return frame.assign(eligible=self.used, window_weight=self.weight if self.curve else np.nan)

    def _panel(self, sex: int) -> Panel:
        name, here = self.series.plurals[sex].capitalize(), self.used & (self.mice.sex == sex)
        controls, mutants = here & ~self.is_mutant, here & self.is_mutant
        if not here.any():
            return Panel(sex, f"{name}: not analysed (no controls of this sex, or too few mice)", [], [])
        title = f"{name}: {counted(mutants.sum(), 'mutant')}, {counted(controls.sum(), 'control')}"
        if self.series.categories:
            in_mutants, in_controls = (
                np.bincount(self.mice.value[group].astype(int), minlength=len(self.series.categories))
                for group in (mutants, controls)
            )
            shares = in_controls / max(controls.sum(), 1)
            notes = [
                f"{n} of {counted(mutants.sum(), 'mutant')}, {share:.1%} of controls"
                for n, share in zip(in_mutants, shares, strict=True)
            ]
            return Panel(sex, title, [], notes)
        values, weights = self.mice.value[controls], self.weight[controls]
        if not weights.any():
            return Panel(sex, title, [], [])
        quantiles = self.series.method.guide_quantiles
        weighting: dict[str, Any] = {"weights": weights, "method": "inverted_cdf"} if self.is_windowed else {}
        return Panel(sex, title, np.quantile(values, quantiles, **weighting).tolist(), [])


def views_by_series(
    run: StoredRun, results: Iterable[Row], redraw: Redraw | None = None
) -> Iterator[tuple[SeriesView, list[Row]]]:
    """Read the series of these results one at a time, in order of first mention."""
    grouped = defaultdict(list)
    for result in (result for result in results if METHODS[result["method"]].has_mice):
        grouped[tuple(result[name] for name in SERIES_KEY)].append(result)
    entries = {entry.key: entry for entry in run.catalog() if entry.key in grouped}
    late = LATE_CONTROLS.arrow.empty_table().drop_columns("mouse_id")
    if entries and run.has(LATE_CONTROLS.name):
        wanted = [("series_id", "in", [entry.series_id for entry in entries.values()])]
        late = run.read(LATE_CONTROLS.name, late.column_names, wanted)
    for key, members in grouped.items():
        entry = entries[key]
        own_late = late.filter(pc.equal(late["series_id"], entry.series_id))
        yield SeriesView(run, entry, own_late, redraw), members
