"""Plot the results of `resample`: Q-Q plots, and rates of calls by threshold."""

from collections.abc import Iterable, Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from kompute_dask.analyses import ANALYSES
from kompute_dask.report.plots.canvas import (
    GREEN,
    INK,
    LINE_STYLES,
    PURPLE,
    VERMILION,
    Plot,
    add_key,
    dress,
    literal,
)
from kompute_dask.report.rivals import in_order
from kompute_dask.report.wording import p_text
from kompute_dask.stats.comparisons import Floats

LOWEST_RATIO = 0.1


def styles_of(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Each analysis's line, in their order. Rivals take the colours and marks that ours leave."""
    spare = zip(cycle([GREEN, VERMILION, PURPLE, INK]), cycle("DvPX*"))
    styles = {}
    for name in in_order(names):
        colour, marker = (None, None) if name in ANALYSES else next(spare)
        styles[name] = {"color": colour, "linestyle": "-.", "marker": marker} if colour else LINE_STYLES[name]
    return styles


def ratio_label(ratio: float, _: Any) -> str:
    return f"{'≤' * int(ratio < 1.01 * LOWEST_RATIO)}{ratio:g}×"


def qq_curves(histogram: pd.DataFrame) -> Iterator[tuple[str, Floats, Floats]]:
    """For each analysis: −log10 of the share of resamples under each bin's upper edge, and of that edge."""
    analysis, edge, tests = (histogram[name].to_numpy() for name in ("analysis", "p_below", "tests"))
    for name in in_order(analysis):
        edges, place = np.unique(edge[analysis == name], return_inverse=True)
        below = np.cumsum(np.bincount(place, tests[analysis == name]))
        yield name, -np.log10(below / below[-1]), -np.log10(edges)


def qq_plot(histogram: pd.DataFrame, title: str = "") -> Plot:
    """Observed against expected p-values, from rows of `p_histogram`."""
    figure = Plot(4.2, 3.6)
    axes = figure.subplots()
    farthest, styles = 1.0, styles_of(histogram["analysis"])
    for name, expected, observed in qq_curves(histogram):
        axes.plot(expected, observed, label=_label(name), markersize=0, linewidth=1.9, **styles[name])
        farthest = max(farthest, expected.max())
    axes.plot([0, farthest], [0, farthest], color=INK, linewidth=0.7, label="as claimed")
    axes.set(xlim=(0, farthest * 1.03), ylim=(0, min(axes.get_ylim()[1], 2.5 * farthest)))
    dress(axes, literal(title, 50), "Expected −log₁₀ p", "Observed −log₁₀ p")
    _add_key(figure, len(styles))
    return figure


def rate_plot(rates: pd.DataFrame, title: str = "") -> Plot:
    """False positives over the nominal rate, or power, from the rows of `false_positives` for one place."""
    is_power = (rates["measure"] == "power").any()
    rates = rates[rates["rule"] == "genotype"].sort_values("threshold")
    # Where no call was expected and none was made, there is only a vast interval to show.
    telling = (rates["calls"] > 0) | (rates["tests"] * rates["threshold"] >= 1)
    if telling.any() and not is_power:
        rates = rates[rates["threshold"] >= rates["threshold"][telling].min()]
    thresholds = np.unique(rates["threshold"])[::-1]
    values = rates[["rate", "lower", "upper"]]
    if not is_power:
        values = values.div(rates["threshold"], axis=0).clip(lower=LOWEST_RATIO)
    figure = Plot(4.2, 3.6)
    axes = figure.subplots()
    styles = styles_of(rates["analysis"])
    for index, (name, style) in enumerate(styles.items()):
        own, offset = (
            rates["analysis"] == name,
            (index - (len(styles) - 1) / 2) * min(0.09, 0.6 / len(styles)),
        )
        places = np.searchsorted(-thresholds, -rates["threshold"][own]) + offset
        rate, lower, upper = values[own].to_numpy().T
        is_known = (rates["upper"] - rates["lower"])[own].to_numpy() < 1  # else there is no interval
        axes.vlines(places[is_known], lower[is_known], upper[is_known], color=style["color"], linewidth=1)
        axes.plot(places, rate, label=_label(name), markersize=5, **style)
    axes.set_xticks(range(len(thresholds)), map(p_text, thresholds))
    axes.set_xlim(-0.4, len(thresholds) - 0.6)
    if is_power:
        axes.set_ylim(0, 1.02)
    else:
        _scale_as_ratios(axes, values["upper"].max())
    measure = "Share of planted effects called" if is_power else "False positives ÷ nominal rate"
    dress(axes, literal(title, 50), "Threshold", measure)
    _add_key(figure, len(styles))
    return figure


def _scale_as_ratios(axes: Axes, highest: float) -> None:
    axes.axhline(1, color=INK, linewidth=0.7, label="as claimed")
    axes.set(yscale="log", ylim=(0.85 * LOWEST_RATIO, max(10, 1.3 * highest)))
    axes.yaxis.set_major_formatter(ratio_label)


def _label(name: str) -> str:
    """A key leaves out a label that starts with an underscore."""
    return literal(name.lstrip("_"), 20)


def _add_key(figure: Plot, analyses: int) -> None:
    add_key(figure, **({"ncols": 3} if analyses > len(ANALYSES) else {}))
