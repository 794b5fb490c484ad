"""Plot the controls' correlation, the variance that ComBat removed, and imputation's calibration."""

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, linkage

from kompute_dask.report.frames import csv_frame, rows_with
from kompute_dask.report.plots.canvas import BLUE, GREY, INK, LINE_STYLES, PALE, Plot, add_key, dress, literal
from kompute_dask.report.wording import readable_names
from kompute_dask.storage.schemas.imputation import CORRELATION_FILE, EVALUATION
from kompute_dask.storage.stored_run import StoredRun

MOST_LABELLED = 60
FEW_CELLS = 20
_EFFECTS = {"phenotyping_center": "centre", "resid": "unexplained"}
_RELIABILITY_AXES = {
    "info": ("Does info predict accuracy?", "info (predicted r²)", "r² on hidden cells"),
    "hit_probability": (
        "Are likely hits really hits?",
        "Predicted chance of a hit",
        "Share of hidden cells that are hits",
    ),
}


def correlation_plot(run: StoredRun) -> Plot:
    """A heat map with like phenotypes side by side. Where they are too many to name, procedures are named."""
    matrix, catalog = csv_frame(run, CORRELATION_FILE), run.catalog()
    known = {
        entry.parameter_stable_id: entry.procedure_name or entry.procedure_stable_id for entry in catalog
    }
    procedures = [known.get(name, "") for name in matrix.index]
    correlation = matrix.rename(index=readable_names(catalog, "parameter"))
    size, values = len(correlation), correlation.to_numpy(float)
    order = np.arange(size)
    if size > 2:
        order = leaves_list(linkage((1 - np.abs(values))[np.triu_indices(size, 1)].clip(0), "average"))
    names, places = list(correlation.index[order]), np.arange(size, dtype=float)
    if size > MOST_LABELLED:
        order = order[np.argsort(np.array(procedures)[order], stable=True)]
        groups, sizes = np.unique(procedures, return_counts=True)
        has_room = sizes * MOST_LABELLED >= size
        names, places = list(groups[has_room]), (np.cumsum(sizes) - (sizes + 1) / 2)[has_room]
    # Long names often differ only at their ends.
    names = [literal(name if len(name) <= 40 else f"{name[:24]}…{name[-15:]}") for name in map(str, names)]
    side = float(np.clip(1.2 + 0.15 * size, 3.2, 8))
    figure = Plot(side + 1.2 + 0.065 * max(map(len, names), default=0), side)
    axes = figure.subplots()
    image = axes.imshow(values[np.ix_(order, order)], cmap="RdBu_r", vmin=-1, vmax=1, interpolation="none")
    axes.set_yticks(places, [f"{name} ({number})" for number, name in enumerate(names, 1)], fontsize=8)
    axes.set_xticks(places, map(str, range(1, len(names) + 1)), fontsize=7, rotation=90 * (size > 45))
    axes.tick_params(length=0)
    figure.colorbar(image, label="Correlation", cax=axes.inset_axes((1.03, 0.2, 0.03, 0.6)), ticks=[-1, 0, 1])
    return figure


def pvca_plot(pvca: pd.DataFrame) -> Plot:
    """Each effect's share of the controls' variance, before and after ComBat."""
    figure = Plot(4.2, 1.5 + 0.5 * len(pvca))
    axes = figure.subplots()
    places = np.arange(len(pvca))
    for offset, column, label, colour in (
        (-0.2, "proportion", "before ComBat", PALE),
        (0.2, "proportion_after_combat", "after", BLUE),
    ):
        bars = axes.barh(places + offset, pvca[column], 0.38, color=colour, label=label)
        axes.bar_label(bars, fmt="{:.1%}", fontsize=8.5, padding=2)
    axes.set_yticks(places, [literal(_EFFECTS.get(effect, effect), 24) for effect in pvca["effect"]])
    axes.set(xlim=(0, 1.2), xticks=[0, 0.5, 1], xticklabels=["0", "50%", "100%"])
    axes.invert_yaxis()
    dress(axes, "Share of the controls' variance")
    add_key(figure)
    return figure


def reliability_plot(run: StoredRun, subset: str, design: str | None = None) -> Plot:
    """Predicted `info` or `hit_probability` against the observed, by default in the first design."""
    rows = rows_with(run, EVALUATION.name, {"subset": subset, "design": design})
    share = rows["hidden_share"].fillna(0)
    evaluation = rows[(rows["design"] == rows["design"][0]) & (share == share[0])]
    figure = Plot(4.2, 3.6)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color=INK, linewidth=0.7, label="as promised")
    for method, rows in evaluation[evaluation["subset"] == subset].groupby("method"):
        rows = rows.sort_values(f"mean_{subset}")
        outcome = rows["r"].clip(lower=0) ** 2 if subset == "info" else rows["hit_share"]
        promise, few, style = rows[f"mean_{subset}"], rows["cells"] < FEW_CELLS, LINE_STYLES[str(method)]
        axes.plot(promise[~few], outcome[~few], label=method, markersize=5, **style)
        # A line through a handful of cells would make their noise look like a trend.
        axes.plot(promise[few], outcome[few], style["marker"], color=style["color"], ms=5, fillstyle="none")
    axes.text(1, 0, f"hollow: under {FEW_CELLS} cells", ha="right", fontsize=8, color=GREY)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    dress(axes, *_RELIABILITY_AXES[subset])
    add_key(figure)
    return figure
