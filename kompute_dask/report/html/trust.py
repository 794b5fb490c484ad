"""Prepare the page's section on false positives or power, by method, centre and procedure."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kompute_dask.analyses import ANALYSES
from kompute_dask.interpret.trust import judged_threshold, too_high
from kompute_dask.report.html.side_by_side import power_tables
from kompute_dask.report.plots.resamples import qq_curves, qq_plot, rate_plot
from kompute_dask.report.rivals import in_order
from kompute_dask.report.wording import METHOD_TITLES, Row, times_text
from kompute_dask.storage.schemas.results import FALSE_POSITIVES, P_HISTOGRAM
from kompute_dask.storage.stored_run import StoredRun

MOST_CENTRES, MOST_PROCEDURES = 50, 600
_SKETCH_SIZE, _SKETCH_POINTS = 60, 16
CENTRE, PROCEDURE = "phenotyping_center", "procedure_stable_id"


def trust_section(run: StoredRun, names: Mapping[str, str]) -> dict[str, Any] | None:
    if not run.has(FALSE_POSITIVES.name):
        return None
    rates = run.read(FALSE_POSITIVES.name, filters=[("level", "!=", "parameter")]).to_pandas()
    if rates.empty:
        return None
    study = run.study
    rates = rates[rates["threshold"] >= study["alpha"]].assign(too_high=too_high)
    rivals = run.recorded("resample", "notes").get("rivals", {})
    if not (study["effect"] or rivals) and judged_threshold(rates) is None:
        return None
    histogram = run.read(P_HISTOGRAM.name).to_pandas()
    by_method = rates[rates["level"] == "method"]
    methods = [
        _method(name, rows, histogram[histogram["method"] == method], study)
        for method, name in METHOD_TITLES.items()
        if len(rows := by_method[by_method["method"] == method])
    ]
    centres = _centres(rates[rates["rule"] == "genotype"], histogram, study, names)
    places = rates[rates["level"] == "procedure"].drop_duplicates([CENTRE, PROCEDURE])
    left_out = len(places) - sum(len(centre["procedures"]) for centre in centres)
    for centre in centres:
        if len(centre["procedures"]) == 1:  # it would repeat the centre's row
            centre["procedures"] = []
    return {
        "study": study,
        "analyses": in_order([*study["analyses"], *rivals]),
        "rivals": rivals,
        "side_by_side": power_tables(run),
        "methods": methods,
        "centres": centres,
        "places_left_out": left_out,
    }


def _telling_rows(rates: pd.DataFrame, study: Row) -> tuple[list[Row], bool]:
    """A place's rates at one threshold, and whether the analysis that makes the calls fails there.

    The threshold is the strictest at which it fails or, if it never does, the strictest that can be judged.
    """
    columns = {name: rates[name].tolist() for name in rates.columns}
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    ours = (row for row in rows if (row["analysis"], row["rule"]) == (study["analyses"][-1], "genotype"))
    failing = [row["threshold"] for row in ours if row["too_high"]]
    threshold = min(failing) if failing else judged_threshold(rates) or max(columns["threshold"])
    rows = [row for row in rows if row["threshold"] == (study["alpha"] if study["effect"] else threshold)]
    order = in_order(columns["analysis"])
    rows.sort(key=lambda row: (order.index(row["analysis"]), row["rule"]))
    return list(map(_cell, rows)), len(failing) > 0


def _cell(row: Any) -> Row:
    """A row of `false_positives`, with its rate and interval in words."""
    rate, lower, upper = (
        f"{row[name]:.0%}" if row["measure"] == "power" else times_text(row[name] / row["threshold"])
        for name in ("rate", "lower", "upper")
    )
    # Resamples from one short period give no interval.
    return {**row, "text": rate, "interval": f"{lower} to {upper}" * ((row["lower"], row["upper"]) != (0, 1))}


def _centres(
    rates: pd.DataFrame, histogram: pd.DataFrame, study: Row, names: Mapping[str, str]
) -> list[dict[str, Any]]:
    """Each centre with its procedures. Those with too many false positives come first."""
    bins = histogram.groupby([CENTRE, PROCEDURE]).indices
    centres: list[dict[str, Any]] = []
    room = MOST_PROCEDURES
    for centre, rows in list(rates.groupby(CENTRE))[:MOST_CENTRES]:
        by_procedure = list(rows.groupby(PROCEDURE))[:room]
        room -= len(by_procedure)
        procedures = [
            _place(names.get(procedure, procedure), own, histogram.iloc[bins[centre, procedure]], study)
            | {"id": procedure}
            for procedure, own in by_procedure
        ]
        procedures.sort(key=lambda place: not place["doubtful"])
        place = _place(centre, rows[rows["level"] == "centre"], histogram[histogram[CENTRE] == centre], study)
        centres.append(place | {"procedures": procedures})
    return centres


def _place(name: Any, rates: pd.DataFrame, histogram: pd.DataFrame, study: Row) -> dict[str, Any]:
    rows, doubtful = _telling_rows(rates, study)
    return {
        "name": name,
        "tests": rates["tests"].max(),
        "threshold": rows[0]["threshold"],
        "doubtful": doubtful,
        "rows": rows,
        "sketch": {} if study["effect"] else _sketch(histogram),
    }


def _method(name: str, rates: pd.DataFrame, histogram: pd.DataFrame, study: Row) -> Row:
    figures = {"rates": rate_plot(rates), "qq": None if study["effect"] else qq_plot(histogram)}
    return _place(name, rates, histogram, study) | figures


def _sketch(histogram: pd.DataFrame) -> dict[str, str]:
    """A small Q-Q plot as SVG points by analysis. The observed axis reaches twice as far as the expected."""
    curves = [curve for curve in qq_curves(histogram) if curve[0] in ANALYSES]
    scale = _SKETCH_SIZE / max([1.0, *(expected.max() for _, expected, _ in curves)])
    points = {}
    for name, expected, observed in curves:
        x = np.linspace(0, expected.max(), _SKETCH_POINTS)
        y = np.interp(x, expected[::-1], observed[::-1])
        points[name] = " ".join(
            f"{a:.1f},{b:.1f}" for a, b in zip(x * scale, _SKETCH_SIZE - y * scale / 2, strict=True)
        )
    return points
