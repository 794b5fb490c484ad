"""Plot the results of `resample`: Q-Q plots, and rates of calls by threshold."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from kompute_dask.analyses import ANALYSES
from kompute_dask.report.plots.canvas import INK, LINE_STYLES, Plot, add_key, dress, literal
from kompute_dask.report.wording import p_text
from kompute_dask.stats.comparisons import Floats

_LOWEST_RATIO = 0.1


def qq_curves(histogram: pd.DataFrame) -> Iterator[tuple[str, Floats, Floats]]:
    """For each analysis: −log10 of the share of resamples under each bin's upper edge, and of that edge."""
    analysis, edge, tests = (histogram[name].to_numpy() for name in ("analysis", "p_below", "tests"))
    for name in ANALYSES:
        if (chosen := analysis == name).any():
            edges, place = np.unique(edge[chosen], return_inverse=True)
            below = np.cumsum(np.bincount(place, tests[chosen]))
            yield name, -np.log10(below / below[-1]), -np.log10(edges)


def qq_plot(histogram: pd.DataFrame, title: str = "") -> Plot:
    """Observed against expected p-values, from rows of `p_histogram`."""
    figure = Plot(4.2, 3.6)
    axes = figure.subplots()
    farthest = 1.0
    for name, expected, observed in qq_curves(histogram):
        axes.plot(expected, observed, label=name, markersize=0, linewidth=1.9, **LINE_STYLES[name])
        farthest = max(farthest, expected.max())
    axes.plot([0, farthest], [0, farthest], color=INK, linewidth=0.7, label="as claimed")
    axes.set(xlim=(0, farthest * 1.03), ylim=(0, min(axes.get_ylim()[1], 2.5 * farthest)))
    dress(axes, literal(title, 50), "Expected −log₁₀ p", "Observed −log₁₀ p")
    add_key(figure)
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
        values = values.div(rates["threshold"], axis=0).clip(lower=_LOWEST_RATIO)
    figure = Plot(4.2, 3.6)
    axes = figure.subplots()
    for offset, name in enumerate(ANALYSES, -1):
        if (own := rates["analysis"] == name).any():
            places = np.searchsorted(-thresholds, -rates["threshold"][own]) + 0.09 * offset
            rate, lower, upper = values[own].to_numpy().T
            axes.vlines(places, lower, upper, color=LINE_STYLES[name]["color"], linewidth=1)
            axes.plot(places, rate, label=name, markersize=5, **LINE_STYLES[name])
    axes.set_xticks(range(len(thresholds)), map(p_text, thresholds))
    axes.set_xlim(-0.4, len(thresholds) - 0.6)
    if is_power:
        axes.set_ylim(0, 1.02)
    else:
        _scale_as_ratios(axes, values["upper"].max())
    measure = "Share of planted effects called" if is_power else "False positives ÷ nominal rate"
    dress(axes, literal(title, 50), "Threshold", measure)
    add_key(figure)
    return figure


def _scale_as_ratios(axes: Axes, highest: float) -> None:
    axes.axhline(1, color=INK, linewidth=0.7, label="as claimed")
    axes.set(yscale="log", ylim=(0.85 * _LOWEST_RATIO, max(10, 1.3 * highest)))
    axes.yaxis.set_major_formatter(lambda ratio, _: f"{'≤' * int(ratio < 1.01 * _LOWEST_RATIO)}{ratio:g}×")
