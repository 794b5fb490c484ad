"""Give all figures one style. The colours are Okabe and Ito's, and marks also differ in other ways."""

import io
import textwrap
import warnings
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from kompute_dask.analyses import CALIBRATED, STANDARD, WINDOWED
from kompute_dask.report.wording import printable

BLUE, ORANGE, VERMILION, PURPLE, GREEN = "#0072b2", "#e69f00", "#d55e00", "#a4508b", "#009e73"
INK, GREY, PALE = "#1c2530", "#66707c", "#ccd2d9"

LINE_STYLES: dict[str, dict[str, Any]] = {
    STANDARD: {"color": GREY, "linestyle": ":", "marker": "s"},
    WINDOWED: {"color": ORANGE, "linestyle": "--", "marker": "^"},
    CALIBRATED: {"color": BLUE, "linestyle": "-", "marker": "o"},
    "svd": {"color": GREY, "linestyle": ":", "marker": "s"},
    "kompute": {"color": GREEN, "linestyle": "--", "marker": "^"},
    "learned": {"color": PURPLE, "linestyle": "-", "marker": "o"},
}


class Plot(Figure):
    """A figure that a notebook shows by itself."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), dpi=130, layout="constrained", facecolor="white")

    def encode(self, form: str) -> bytes:
        """The figure as `png` or `svg`; equal figures give equal bytes."""
        sink = io.BytesIO()
        with rc_context({"svg.hashsalt": "kompute-dask"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            blank = dict.fromkeys(("Date", "Creator", "Type", "Format") if form == "svg" else ("Software",))
            if form == "svg":
                self.savefig(sink, format=form, metadata=blank)
            else:
                # `savefig` would draw twice, the first time only for the layout.
                FigureCanvasAgg(self).print_png(sink, metadata=blank, pil_kwargs={"compress_level": 3})
        return sink.getvalue()

    def _repr_png_(self) -> bytes:
        return self.encode("png")


def literal(text: Any, most: int = 200) -> str:
    """Escape a user's text, so that matplotlib does not take dollar signs for a formula."""
    return printable(text, most).replace("$", r"\$")


def axis_name(quantity: str) -> str:
    """Wrap a user's name for a quantity into lines that fit beside a panel."""
    return "\n".join(map(literal, textwrap.wrap(quantity, 26, max_lines=3, placeholder="…")))


def dress(axes: Axes, title: str = "", x: str = "", y: str = "") -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(labelsize=9, color=GREY)
    axes.set_title(title, loc="left", fontsize=10, color=INK)
    axes.set_xlabel(x, fontsize=9)
    axes.set_ylabel(y, fontsize=9)


def add_key(figure: Plot, **entries: Any) -> None:
    """A legend in one row under the figure, where it hides no mark."""
    spacing = {"handlelength": 1.7, "handletextpad": 0.35, "columnspacing": 0.9}
    figure.legend(loc="outside lower center", fontsize=8.5, frameon=False, **{"ncols": 5} | spacing | entries)
