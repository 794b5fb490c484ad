"""Plot controls beside mutants in each sex, and the differences with their intervals, for a paper."""

import numpy as np
from matplotlib.axes import Axes

from kompute_dask.report.axes import scatter
from kompute_dask.report.effects import Effect, counted_categories, each_effect, shown_effects
from kompute_dask.report.mice import SEXES, AnalysisView
from kompute_dask.report.plots.canvas import BLUE, GREY, INK, VERMILION, Plot, axis_name, dress, literal
from kompute_dask.report.plots.courses import draw_course
from kompute_dask.report.wording import line_name

FEW_MICE = 100
_SEXES_APART = 2.4


def effect_plot(view: AnalysisView) -> Plot:
    """The mice beside their effects, under the time course if there is one."""
    figure = Plot(7, 6.2 if view.course else 3.4)
    rows = figure.add_gridspec(2 if view.course else 1)
    if view.course:
        draw_course(rows[0], view.course, view.series.plurals)
    effects = each_effect(view.result) if view.series.has_sexes else shown_effects(view.result)
    columns = rows[-1].subgridspec(1, 2, width_ratios=[5, 3]) if effects else rows[-1].subgridspec(1, 1)
    _draw_groups(figure.add_subplot(columns[0]), view)
    if effects:
        _draw_effects(figure.add_subplot(columns[1]), effects, counted_categories(view.result))
    return figure


def _draw_groups(axes: Axes, view: AnalysisView) -> None:
    (low, high), categories, ticks = view.limits, view.series.categories, {}
    sexes = [sex for sex in SEXES if (view.used & view.is_mutant & (view.mice.sex == sex)).any()]
    for place, sex in enumerate(sexes):
        for is_mutant, colour in ((False, BLUE), (True, VERMILION)):
            values = view.height[view.used & (view.mice.sex == sex) & (view.is_mutant == is_mutant)]
            middle = _SEXES_APART * place + is_mutant
            across, heights = middle + 0.55 * scatter(len(values)), np.clip(values, low, high)
            size, alpha = (22, 0.8) if len(values) <= FEW_MICE else (6, 0.4)
            for side, marker in ((0, "o"), (1, "^"), (-1, "v")):
                own = np.sign(values - heights) == side
                axes.scatter(
                    across[own], heights[own], size, colour, marker=marker, alpha=alpha, lw=0, clip_on=False
                )
            if len(values) and not categories:
                axes.hlines(np.median(values), middle - 0.36, middle + 0.36, color=INK, linewidth=1.4)
            name = literal(line_name(view.result), 12) if is_mutant else "control"
            ticks[middle] = f"{name}\n{view.series.plurals[sex]}\nn = {len(values):,}"
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set_ylim(low, high)
    if categories:
        axes.set_yticks(range(len(categories)), [literal(category, 24) for category in categories])
    shown = view.height[view.used]
    beyond = " (triangles: off the axis)" * bool(((shown < low) | (shown > high)).any())
    title = "Each mouse" if categories else f"Each mouse, and the median{beyond}"
    dress(axes, title, y=axis_name(view.series.quantity))


def _draw_effects(axes: Axes, effects: list[Effect], counted_as: str) -> None:
    scale = 100 if effects[0].is_share else 1
    for place, effect in enumerate(effects):
        if effect.interval:
            axes.vlines(place, *scale * np.array(effect.interval), color=INK, linewidth=1.4)
        axes.plot(place, scale * effect.estimate, "o" if effect.sex else "D", color=INK)
    axes.axhline(0, color=GREY, linestyle="--", linewidth=0.8)
    together = "both" if len(effects) > 1 else "all mice"
    axes.set_xticks(range(len(effects)), [f"{effect.sex}s" if effect.sex else together for effect in effects])
    axes.set_xlim(-0.6, len(effects) - 0.4)
    unit = " (percentage points)" if effects[0].is_share else ""
    share = f"\nin the share {literal(counted_as, 36)}" if counted_as else ""
    title = "Difference" + ", 95% interval" * any(effect.interval for effect in effects)
    dress(axes, title, y=f"Mutants less controls{unit}{share}")
