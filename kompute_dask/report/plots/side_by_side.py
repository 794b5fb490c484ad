"""Plot analyses side by side, each with its interval: their error and power, or their replication."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes

from kompute_dask.report.plots.canvas import INK, Plot, dress, literal
from kompute_dask.report.plots.resamples import LOWEST_RATIO, ratio_label, styles_of
from kompute_dask.report.rivals import analysis_name, sorted_by_analysis
from kompute_dask.report.wording import p_text


def power_plot(table: pd.DataFrame, title: str = "") -> Plot:
    """From the table of `error_and_power`."""
    alpha, equal_rate = table["threshold"][0], table["equal_rate"][0]
    labels = {
        "false_positive_rate": f"False positives ÷ nominal\nat p < {p_text(alpha)}",
        "power": f"Power\nat p < {p_text(alpha)}",
        "equal_power": f"Power at an equal\nfalse-positive rate of {p_text(equal_rate)}",
    }
    names = [name for name in labels if table[name].notna().any()]
    figure, panels = _panels(table, len(names), title)
    for axes, name in zip(panels, names, strict=True):
        ends = [f"{name}_lower", f"{name}_upper"]
        figures = table[[name, *ends]].astype(float)
        figures.loc[(figures[ends] == [0, 1]).all(axis=1), ends] = None  # which stands for no interval
        if name == "false_positive_rate":
            figures = (figures / alpha).clip(lower=LOWEST_RATIO)
            axes.set_xscale("log")
            axes.set_xlim(0.8 * LOWEST_RATIO, max(10, 1.3 * figures.max().max()))
            axes.xaxis.set_major_formatter(ratio_label)
            axes.axvline(1, color=INK, linewidth=0.7)
        _draw(axes, table["analysis"], figures, labels[name])
    return figure


def replication_plot(rows: pd.DataFrame, title: str = "") -> Plot:
    """From the rows of `replication` for one design and method. The line is the rate of a blind choice."""
    calls, strongest = (
        sorted_by_analysis(rows[rows["selection"] == kind]) for kind in ("calls", "strongest")
    )
    figure, panels = _panels(calls, 2, title)
    labels = (
        f"Calls at p < {p_text(calls['threshold'][0])}",
        f"The {strongest['findings'].max():,} strongest",
    )
    for axes, own, label in zip(panels, (calls, strongest), labels, strict=True):
        axes.axvline(own["base_rate"][0], color=INK, linewidth=0.7)
        _draw(axes, own["analysis"], own[["rate", "lower", "upper"]], f"{label}:\nshare that recur")
    return figure


def _panels(rows: pd.DataFrame, count: int, title: str) -> tuple[Plot, Sequence[Axes]]:
    figure = Plot(2.2 + 2.1 * count, 1.2 + 0.27 * len(rows))
    panels = list(figure.subplots(1, count, sharey=True, squeeze=False).flat)
    for axes in panels:
        axes.set_xlim(-0.02, 1.02)
    panels[0].set_yticks(range(len(rows)), [literal(analysis_name(row)) for row in rows.to_dict("records")])
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    figure.suptitle(literal(title, 80), x=0.01, ha="left", fontsize=10)
    return figure, panels


def _draw(axes: Axes, analyses: pd.Series, figures: pd.DataFrame, label: str) -> None:
    styles = styles_of(analyses)
    for place, (name, (value, lower, upper)) in enumerate(
        zip(analyses, figures.to_numpy(float), strict=True)
    ):
        axes.plot([lower, upper], [place, place], color=styles[name]["color"], linewidth=1.2)
        axes.plot(value, place, markersize=5, **styles[name])
    dress(axes, x=label)
