"""Plot a time course: each mutant's curve and their mean, against the controls' mean and band."""

from collections.abc import Mapping

from matplotlib.gridspec import SubplotSpec

from kompute_dask.report.courses import BAND_MEANING, Course
from kompute_dask.report.plots.canvas import BLUE, VERMILION, axis_name, dress


def draw_course(space: SubplotSpec, course: Course, plurals: Mapping[int, str]) -> None:
    """Draw the time course in a panel for each sex, side by side."""
    plots = space.subgridspec(1, len(course.panels)).subplots(sharex=True, sharey=True, squeeze=False)[0]
    for axes, (sex, controls, mutants, curves) in zip(plots, course.panels, strict=True):
        band = controls.time, controls.low, controls.high
        axes.fill_between(*band, color=BLUE, alpha=0.15, linewidth=0, label=BAND_MEANING)
        for curve in curves:
            axes.plot(curve.time, curve.value, color=VERMILION, alpha=0.35, linewidth=0.7)
        axes.plot(controls.time, controls.mean, "--", color=BLUE, linewidth=1.8, label="controls' mean")
        axes.plot(mutants.time, mutants.mean, "o-", color=VERMILION, ms=4, label="mutants' mean (thin: each)")
        axes.set_ylim(course.limits)
        quantity = axis_name(course.quantity) if axes is plots[0] else ""
        dress(axes, f"{plurals[sex].capitalize()}: the time course", x="Time", y=quantity)
    plots[0].legend(fontsize=7.5, frameon=False)
