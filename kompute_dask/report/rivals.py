"""Set analyses side by side, ours and the rivals: their false positives, power and replication."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from kompute_dask.analyses import ANALYSES
from kompute_dask.errors import InputError
from kompute_dask.report.wording import METHOD_TITLES, Row, p_text, times_text
from kompute_dask.storage.schemas.results import FALSE_POSITIVES
from kompute_dask.storage.schemas.studies import REPLICATION
from kompute_dask.storage.stored_run import StoredRun

_ENDS = ("", "_lower", "_upper")
_BETWEEN = {"halves": "in the other half of the line's days", "centres": "at the gene's other centres"}


class SideBySide(NamedTuple):
    """A table in words, with the rows behind it."""

    title: str
    headings: list[str]
    cells: list[list[str]]
    rows: pd.DataFrame


def in_order(names: Iterable[str]) -> list[str]:
    """Our analyses, and then the rivals by name."""
    found = set(names)
    return [name for name in ANALYSES if name in found] + sorted(found - set(ANALYSES))


def analysis_name(row: Row) -> str:
    analysis = ANALYSES.get(row["analysis"])
    name = analysis.title if analysis and analysis.is_impc else row["analysis"]
    return name + ", or either sex" * (row["rule"] == "impc")


def sorted_by_analysis(rows: pd.DataFrame) -> pd.DataFrame:
    place = {name: index for index, name in enumerate(in_order(rows["analysis"]))}
    ordered = rows.assign(place=rows["analysis"].map(place)).sort_values(["place", "rule"], kind="stable")
    return ordered.drop(columns="place").reset_index(drop=True)


def error_and_power(rates: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """From one place's rows of a study of power, a row for each analysis and rule.

    `equal_rate` is the strictest threshold down to `alpha` at which most analyses have enough resamples.
    """
    if rates["null_rate"].isna().all():
        raise InputError(
            "Comparing error and power takes a run of `resample --effect`. Make one, such as 1.25."
        )
    rates = rates[rates["threshold"] >= alpha].set_index(["analysis", "rule"])
    known = rates["equal_power"].notna().groupby(rates["threshold"]).mean()
    equal_rate = known.index[known > 0.5].min()
    nominal, equal = (rates[rates["threshold"] == at] for at in (alpha, equal_rate))
    sources = {
        "false_positive_rate": nominal[["null_rate", "null_lower", "null_upper"]],
        "power": nominal[["rate", "lower", "upper"]],
        "equal_power": equal[["equal_power", "equal_lower", "equal_upper"]],
    }
    table = nominal[["tests", "threshold"]].assign(equal_rate=equal_rate)
    for name, figures in sources.items():
        table = table.join(figures.set_axis([name + end for end in _ENDS], axis=1))
    return sorted_by_analysis(table.reset_index())


def power_comparisons(run: StoredRun) -> list[SideBySide]:
    """One for each method, if the run is a study of power that also measured false positives."""
    if not run.has(FALSE_POSITIVES.name):
        return []
    rates = run.read(FALSE_POSITIVES.name, filters=[("level", "=", "method")]).to_pandas()
    alpha, effect, found = run.study["alpha"], run.study["effect"], []
    for method, title in METHOD_TITLES.items():
        if (own := rates[rates["method"] == method])["null_rate"].isna().all():
            continue
        rows = error_and_power(own, alpha)
        headings = ["analysis", "resamples", f"false positives ÷ nominal, p < {p_text(alpha)}"]
        headings += [
            f"power, p < {p_text(alpha)}",
            f"power at an equal rate of {p_text(rows['equal_rate'][0])}",
        ]
        cells = [
            [
                analysis_name(row),
                f"{row['tests']:,}",
                _figure(row, "false_positive_rate", alpha),
                _figure(row, "power"),
                _figure(row, "equal_power"),
            ]
            for row in rows.to_dict("records")
        ]
        title = f"{title}: the same resamples without and with an effect of {effect:g} SD (95% intervals)"
        found.append(SideBySide(title, headings, cells, rows))
    return found


def _figure(row: Row, name: str, nominal: float | None = None) -> str:
    return with_interval(row[name], row[f"{name}_lower"], row[f"{name}_upper"], nominal)


def replication_comparisons(run: StoredRun) -> list[SideBySide]:
    """One for each design and method."""
    if not run.has(REPLICATION.name):
        return []
    table, found = run.read(REPLICATION.name).to_pandas(), []
    for between, where in _BETWEEN.items():
        for method, title in METHOD_TITLES.items():
            rows = sorted_by_analysis(table[(table["between"] == between) & (table["method"] == method)])
            if rows.empty:
                continue
            calls, strongest = (
                rows[rows["selection"] == kind].to_dict("records") for kind in ("calls", "strongest")
            )
            most = max(row["findings"] for row in strongest)
            headings = ["analysis", f"calls at p < {p_text(calls[0]['threshold'])}", "calls that recur"]
            cells = [
                [
                    analysis_name(call),
                    f"{call['findings']:,}",
                    *(with_interval(row["rate"], row["lower"], row["upper"]) for row in (call, top)),
                ]
                for call, top in zip(calls, strongest, strict=True)
            ]
            title = (
                f"{title}: findings that recur {where} (95% intervals). "
                f"Of all {calls[0]['tests']:,} results, {calls[0]['base_rate']:.0%} do"
            )
            found.append(SideBySide(title, [*headings, f"of the {most:,} strongest"], cells, rows))
    return found


def with_interval(rate: float, lower: float, upper: float, nominal: float | None = None) -> str:
    """A share, or a multiple of the nominal rate. One short period, or one gene, gives no interval."""
    if pd.isna(rate):
        return ""
    texts = [times_text(value / nominal) if nominal else f"{value:.0%}" for value in (rate, lower, upper)]
    return texts[0] if (lower, upper) == (0, 1) else "{} ({} to {})".format(*texts)
