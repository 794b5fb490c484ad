"""Values over time with the weights of their window."""

import textwrap
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D

from kompute_dask.report.mice import AnalysisView, Panel
from kompute_dask.report.plots.canvas import BLUE, GREY, INK, PALE, VERMILION, Plot, add_key, dress, literal
from kompute_dask.stats.comparisons import FEMALE, MALE

if TYPE_CHECKING:
    from kompute_dask.stats.soft_window.search import SoftWindow

SHADES = LinearSegmentedColormap.from_list("weight", [PALE, BLUE])
MOST_LABELLED_CATEGORIES = 12
_MARKERS = {FEMALE: "o", MALE: "s"}


def window_plot(view: AnalysisView) -> Plot:
    """A panel for each sex of the line, under the p-values and above the weight curve."""
    panels = view.panels()
    panel_height = max(1.9, 0.42 * min(len(view.series.categories), MOST_LABELLED_CATEGORIES))
    heights = [1.15, *[panel_height] * len(panels), *([0.55] if view.curve else [])]
    figure = Plot(8.5, sum(heights) + 1.1)
    heading, *plots = figure.subplots(len(heights), height_ratios=heights)
    _write_heading(heading, view)
    for axes in plots[1:]:
        axes.sharex(plots[0])
    for axes, panel in zip(plots, panels, strict=False):
        _draw_mice(axes, view, panel)
    if view.curve:
        _draw_curve(plots[-1], view.curve[0].astype("datetime64[D]"), view.curve[1])
    for axes in plots[:-1]:
        axes.tick_params(labelbottom=False)
    if not np.ptp(view.mice.day):  # matplotlib would span years around a single day
        plots[0].set_xlim((view.mice.day[0] + np.array([-3, 3])).astype("datetime64[D]"))
    _label_dates(plots[-1])
    add_key(figure, handles=_key(view))
    return figure


def plot_soft_window(window: "SoftWindow") -> Plot:
    """A series shaded by its weights, above the weight curve."""
    data = window.data.dropna()
    are_dates = not (
        pd.api.types.is_numeric_dtype(data["time"]) or pd.api.types.is_timedelta64_dtype(data["time"])
    )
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
    write(0, 0.97, literal(view.title), min(12.5, 850 / len(view.title)), weight="bold", color=INK)
    write(0, 0.76, literal(view.subtitle, 120), 8.5, color=GREY)
    p_values = view.p_values()
    for column, (name, p, sexes) in enumerate(p_values):
        weight = "bold" if column == len(p_values) - 1 else "normal"
        write(column / 3, 0.55, f"{name.capitalize()} p = {p}", 10.5, weight=weight, color=INK)
        write(column / 3, 0.37, ", ".join(sexes), 8.5, color=GREY)
    write(0, 0.19, textwrap.fill(view.remarks(), 120), 8.5, color=INK)


def _draw_mice(axes: Axes, view: AnalysisView, panel: Panel) -> None:
    low, high = view.limits
    dates, height = view.mice.day.astype("datetime64[D]"), np.clip(view.height, low, high)

    def draw(chosen: np.ndarray, marker: str = _MARKERS[panel.sex], **style: Any) -> None:
        axes.scatter(dates[chosen], height[chosen], clip_on=False, marker=marker, **style)

    here = view.mice.sex == panel.sex
    controls, mutants = here & ~view.is_mutant, here & view.is_mutant
    draw(controls & ~view.used, s=9, color=PALE, marker="x", linewidths=0.7)
    draw(controls & view.used, s=8, c=SHADES(view.weight[controls & view.used]), linewidths=0, alpha=0.8)
    # Translucent, since mutants of one day often lie on top of each other.
    draw(mutants & view.used, s=38, color=(VERMILION, 0.7), edgecolors=INK, linewidths=0.7, zorder=4)
    draw(mutants & ~view.used, s=38, color="white", edgecolors=VERMILION, zorder=4)
    for spot, count in Counter(zip(dates[mutants], height[mutants], strict=True)).items():
        if count > 1:
            axes.annotate(f"×{count}", spot, (5, 0), textcoords="offset points", va="center", fontsize=8)
    for guide in panel.guides:
        axes.axhline(guide, color=INK, linestyle="--", linewidth=0.8)
    axes.set_ylim(low, high)
    categories = view.series.categories
    dress(axes, panel.title, y="" if categories else "Value")
    if 0 < len(categories) <= MOST_LABELLED_CATEGORIES:
        axes.set_yticks(range(len(categories)), [literal(category, 24) for category in categories])
        for place, note in enumerate(panel.notes):
            axes.text(0.005, place + 0.26, note, transform=axes.get_yaxis_transform(), fontsize=8, color=INK)


def _draw_curve(axes: Axes, times: Any, weights: Any) -> None:
    axes.fill_between(times, weights, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(times, weights, color=BLUE, linewidth=1.2)
    axes.set(ylim=(0, 1.08), yticks=[0, 1])
    dress(axes, y="Window\nweight")


def _label_dates(axes: Axes) -> None:
    locator = AutoDateLocator(minticks=3, maxticks=9)
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))


def _key(view: AnalysisView) -> list[Line2D]:
    def mark(label: str, colour: str, size: float = 4, marker: str = "o", **style: Any) -> Line2D:
        return Line2D(
            [], [], linestyle="", marker=marker, markersize=size, color=colour, label=label, **style
        )

    key = [mark("mutant", VERMILION, 6.5, markeredgecolor=INK, markeredgewidth=0.7)]
    key += (
        [mark("control in the window", BLUE), mark("outside it", PALE)]
        if view.curve
        else [mark("control", BLUE)]
    )
    if not view.used[np.isin(view.mice.sex, view.mice.sex[view.is_mutant])].all():
        key.append(mark("not used (hollow if mutant)", PALE, marker="x"))
    if view.guide_meaning:
        key.append(Line2D([], [], color=INK, linestyle="--", linewidth=0.8, label=view.guide_meaning))
    return key
