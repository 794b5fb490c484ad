"""Plot the mice behind a result: their values over time, the window's weights and any time course."""

import textwrap
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D

from kompute_dask.report.axes import Axis
from kompute_dask.report.mice import AnalysisView, Panel
from kompute_dask.report.plots import canvas
from kompute_dask.report.plots.canvas import BLUE, GREY, INK, PALE, VERMILION, Plot, dress, literal
from kompute_dask.report.plots.courses import draw_course
from kompute_dask.stats.comparisons import FEMALE, MALE

if TYPE_CHECKING:
    from kompute_dask.stats.soft_window.search import SoftWindow

SHADES = LinearSegmentedColormap.from_list("weight", [PALE, BLUE])
MOST_LABELLED_CATEGORIES = MOST_LABELLED_BATCHES = 12
MOST_BATCHES_SIDE_BY_SIDE = 5
FEW_CONTROLS = 100
_MARKERS = {FEMALE: "o", MALE: "s"}


def window_plot(view: AnalysisView) -> Plot:
    """From top to bottom: the p-values, any time course, the mice of each sex, and the weight curve."""
    panels, axis = view.panels(), view.series.axis
    panel_height = max(1.9, 0.42 * min(len(view.series.categories), MOST_LABELLED_CATEGORIES))
    # Without dates a panel needs little width, so the sexes stand side by side.
    is_stacked = axis.is_dated or len(axis.ticks) > MOST_BATCHES_SIDE_BY_SIDE
    rows = [panel_height] * len(panels) + [0.55] * view.is_windowed if is_stacked else [panel_height]
    heights = [1.5, *([2.9] if view.course else []), sum(rows) + (0.9 if is_stacked else 1.4)]
    figure = Plot(8.5, sum(heights) + 0.3)
    parts = figure.add_gridspec(len(heights), height_ratios=heights)
    _write_heading(figure.add_subplot(parts[0]), view)
    if view.course:
        draw_course(parts[1], view.course, view.series.plurals)
    if is_stacked:
        grid = parts[-1].subgridspec(len(rows), 1, height_ratios=rows)
    else:
        grid = parts[-1].subgridspec(1, len(panels))
    plots = list(grid.subplots(sharex=True, squeeze=False).flat)
    for axes, panel in zip(plots, panels, strict=False):
        _draw_mice(axes, view, panel)
    if view.curve and view.is_windowed:
        _draw_curve(plots[-1], *view.curve)
    for axes in plots[-1:] if is_stacked else plots:
        _label_places(axes, axis)
    for axes in [] if is_stacked else plots[1:]:
        axes.set_ylabel("")
        axes.tick_params(labelleft=False)
    canvas.add_key(figure, handles=_key(view))
    return figure


def plot_soft_window(window: "SoftWindow") -> Plot:
    """A series shaded by its weights, above the weight curve."""
    import pandas as pd
    from pandas.api.types import is_numeric_dtype, is_timedelta64_dtype

    data = window.data.dropna()
    are_dates = not (is_numeric_dtype(data["time"]) or is_timedelta64_dtype(data["time"]))
    if are_dates:
        data = data.assign(time=pd.to_datetime(data["time"], format="ISO8601", utc=True).dt.tz_localize(None))
    data = data.sort_values("time")
    figure = Plot(8.5, 4.2)
    values, weights = figure.subplots(2, sharex=True, height_ratios=[4, 1])
    others, peaks = data[~data["is_peak"]], data[data["is_peak"]]
    values.scatter(others["time"], others["response"], s=9, c=SHADES(others["weight"]), linewidths=0)
    values.scatter(peaks["time"], peaks["response"], s=30, c=VERMILION, edgecolors=INK, label="at a peak")
    values.legend(fontsize=9)
    dress(values, f"Window: l = {window.l:.4g}, k = {window.k:.2g}", y="Response")
    _draw_curve(weights, data["time"], data["weight"])
    if are_dates:
        _label_dates(weights)
    return figure


def _write_heading(axes: Axes, view: AnalysisView) -> None:
    def write(x: float, y: float, text: str, size: float, **style: Any) -> None:
        axes.text(x, y, text, fontsize=size, va="top", **style).set_in_layout(False)

    axes.set_axis_off()
    write(0, 0.98, literal(view.title), min(12.5, 850 / len(view.title)), weight="bold", color=INK)
    write(0, 0.82, literal(view.subtitle, 120), 8.5, color=GREY)
    if view.effect:
        interval = ", with 95% interval" * (view.result["lower"] is not None)
        write(0, 0.68, f"Mutants less controls{interval}: {literal(view.effect, 100)}", 9.5, color=INK)
    for column, (title, p, sexes) in enumerate(reversed(view.p_values())):
        write(column / 3, 0.51, f"{title} p = {p}", 9.5, weight="normal" if column else "bold", color=INK)
        write(column / 3, 0.38, ", ".join(sexes), 8.5, color=GREY)
    write(0, 0.23, textwrap.fill(view.remarks(), 115), 8.5, color=INK)


def _draw_mice(axes: Axes, view: AnalysisView, panel: Panel) -> None:
    low, high = view.limits
    place, height = view.series.place[view.rows], np.clip(view.height, low, high)
    beyond = np.sign(view.height - height)

    def draw(chosen: np.ndarray, colours: Any, marker: str = _MARKERS[panel.sex], **style: Any) -> None:
        colours = np.broadcast_to(to_rgba_array(colours), (len(chosen), 4))
        for side, shape in ((0, marker), (1, "^"), (-1, "v")):
            if (own := chosen & (beyond == side)).any():
                axes.scatter(place[own], height[own], c=colours[own], clip_on=False, marker=shape, **style)

    here = view.mice.sex == panel.sex
    controls, mutants = here & ~view.is_mutant, here & view.is_mutant
    size = 8 if controls.sum() > FEW_CONTROLS else 26
    draw(controls & ~view.used, PALE, s=size, marker="x", linewidths=0.7)
    shades = SHADES(view.weight) if view.is_windowed else BLUE
    draw(controls & view.used, shades, s=size, linewidths=0, alpha=0.8)
    # Translucent, since mutants of one day often lie on top of each other.
    draw(mutants & view.used, (VERMILION, 0.7), s=38, edgecolors=INK, linewidths=0.7, zorder=4)
    draw(mutants & ~view.used, "white", s=38, edgecolors=VERMILION, zorder=4)
    if view.series.axis.is_dated:
        for spot, count in Counter(zip(view.mice.day[mutants], height[mutants], strict=True)).items():
            if count > 1:
                axes.annotate(f"×{count}", spot, (6, 0), textcoords="offset points", va="center", fontsize=8)
    for guide in panel.guides:
        axes.axhline(guide, color=INK, linestyle="--", linewidth=0.8)
    axes.set_ylim(low, high)
    categories = view.series.categories
    dress(axes, panel.title, y=canvas.axis_name(view.series.quantity))
    if 0 < len(categories) <= MOST_LABELLED_CATEGORIES:
        axes.set_yticks(range(len(categories)), [literal(category, 24) for category in categories])
        for row, note in enumerate(panel.notes):
            axes.text(0.005, row + 0.26, note, transform=axes.get_yaxis_transform(), fontsize=8, color=INK)


def _label_places(axes: Axes, axis: Axis) -> None:
    axes.set_xlabel(axis.label, fontsize=9)
    if axis.is_dated:
        _label_dates(axes)  # matplotlib, too, counts days from 1970-01-01
        return
    ticks = axis.ticks[:: -(-len(axis.ticks) // MOST_LABELLED_BATCHES)]
    axes.set_xticks([place for place, _ in ticks], [literal(name) for _, name in ticks])
    axes.set_xlim(round(axis.ticks[0][0]) - 0.5, round(axis.ticks[-1][0]) + 0.5)


def _draw_curve(axes: Axes, times: Any, weights: Any) -> None:
    axes.fill_between(times, weights, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(times, weights, color=BLUE, linewidth=1.2)
    axes.set(ylim=(0, 1.08), yticks=[0, 1])
    dress(axes, y="Window\nweight")


class _DateTicks(AutoDateLocator):
    """Remembers its ticks, which are slow to find and which the layout asks for dozens of times."""

    _limits: tuple[float, ...] = ()

    def __call__(self) -> Any:
        assert self.axis
        if (limits := tuple(self.axis.get_view_interval())) != self._limits:
            self._limits, self._ticks = limits, super().__call__()
        return self._ticks


def _label_dates(axes: Axes) -> None:
    locator = _DateTicks(minticks=3, maxticks=9)
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))


def _key(view: AnalysisView) -> list[Line2D]:
    def mark(label: str, colour: str, size: float = 4, marker: str = "o", **style: Any) -> Line2D:
        return Line2D(
            [], [], linestyle="", marker=marker, markersize=size, color=colour, label=label, **style
        )

    key = [mark("mutant", VERMILION, 6.5, markeredgecolor=INK, markeredgewidth=0.7)]
    if view.is_windowed:
        key += [mark("control in the window", BLUE), mark("outside it", PALE)]
    else:
        key.append(mark("control", BLUE))
    if not view.used[np.isin(view.mice.sex, view.mice.sex[view.is_mutant])].all():
        key.append(mark("not used (hollow if mutant)", PALE, marker="x"))
    if view.guide_meaning:
        key.append(Line2D([], [], color=INK, linestyle="--", linewidth=0.8, label=view.guide_meaning))
    return key
