"""Count the calls among resampled lines, and turn the counts into rates with intervals."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.analyses import CALIBRATED, IMPC_ANALYSES
from kompute_dask.interpret.impc import impc_p
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.rates import rate_intervals
from kompute_dask.storage.schemas.results import FALSE_POSITIVES, P_HISTOGRAM

USUAL_THRESHOLDS = (0.05, 1e-2, 1e-3, 1e-4)
BINS_PER_DECADE, LAST_BIN = 20, 400

CENTRE, PROCEDURE, PARAMETER = "phenotyping_center", "procedure_stable_id", "parameter_stable_id"
PLACE = [CENTRE, PROCEDURE, PARAMETER, "method"]
LEVELS = {
    "overall": [],
    "method": ["method"],
    "centre": [CENTRE],
    "procedure": [CENTRE, PROCEDURE],
    "parameter": PLACE,
}
_COUNTING = ["analysis", "rule"]
# Mice are shared within a period at one centre.
_CLUSTER = [CENTRE, "period"]
_BIN = [CENTRE, PROCEDURE, "method", "analysis", "p_below"]


def thresholds_for(alpha: float) -> list[float]:
    return sorted({*USUAL_THRESHOLDS, alpha}, reverse=True)


def tally(
    resamples: pa.Table,
    series: Integers,
    period: Integers,
    analyses: Sequence[str],
    thresholds: Sequence[float],
) -> pa.Table:
    """Tests, and calls at each threshold, by series, period, analysis and rule."""
    first, cell = _cells(series, period)
    places = resamples.select(PLACE).take(first).append_column("period", pa.array(period[first]))
    tables = []
    for analysis, rule, p in _p_values(resamples, analyses):
        below = {f"calls_{index}": p < threshold for index, threshold in enumerate(thresholds)}
        table = _labelled(places, analysis=analysis, rule=rule)
        for name, counted in {"tests": ~np.isnan(p), **below}.items():
            table = table.append_column(name, pa.array(np.bincount(cell[counted], minlength=len(first))))
        tables.append(table.filter(pc.greater(table["tests"], 0)))
    return add_up(pa.concat_tables(tables), [*PLACE, *_COUNTING, "period"])


def histogram(resamples: pa.Table, series: Integers, analyses: Sequence[str]) -> pa.Table:
    tables = []
    for analysis, rule, p in _p_values(resamples, analyses):
        if rule == "genotype":
            tested = np.flatnonzero(~np.isnan(p))
            with np.errstate(divide="ignore"):
                bins = np.clip(-BINS_PER_DECADE * np.log10(p[tested]), 0, LAST_BIN).astype(np.int64)
            first, cell = _cells(series[tested], bins)
            table = _labelled(resamples.select(PLACE).take(tested[first]), analysis=analysis)
            table = table.append_column("p_below", pa.array(10.0 ** (-bins[first] / BINS_PER_DECADE)))
            tables.append(table.append_column("tests", pa.array(np.bincount(cell))))
    return merge_histograms(tables)


def merge_histograms(tables: Sequence[pa.Table]) -> pa.Table:
    return add_up(pa.concat_tables(tables), _BIN).select(P_HISTOGRAM.names)


def by_method(tallies: pa.Table) -> pa.Table:
    """All that the levels `overall` and `method` need."""
    return add_up(tallies, ["method", *_COUNTING, *_CLUSTER])


def add_up(counts: pa.Table, by: Sequence[str]) -> pa.Table:
    """Sum the tests and calls, sorted by the groups."""
    names = [name for name in counts.column_names if name.startswith(("tests", "calls_"))]
    sums = counts.group_by(list(by), use_threads=False).aggregate([(name, "sum") for name in names])
    sums = sums.rename_columns({f"{name}_sum": name for name in names})
    return sums.sort_by([(name, "ascending") for name in by])


def rates(tallies: pa.Table, level: str, thresholds: Sequence[float], *, is_power: bool) -> pa.Table:
    """The rows of `false_positives` at one level."""
    if not len(tallies):
        return FALSE_POSITIVES.arrow.empty_table()
    groups = [*LEVELS[level], *_COUNTING]
    clusters = add_up(tallies, list(dict.fromkeys([*groups, *_CLUSTER])))
    differs = [pc.not_equal(clusters[name][1:], clusters[name][:-1]).to_numpy() for name in groups]
    first = np.flatnonzero(np.append(True, np.any(differs, axis=0)))
    tests = clusters["tests"].to_numpy()
    calls = np.column_stack([clusters[f"calls_{index}"].to_numpy() for index in range(len(thresholds))])
    lower, upper = rate_intervals(tests, calls, first)
    labels = clusters.select(groups).take(first.repeat(len(thresholds)))
    labels = _labelled(labels, level=level, measure="power" if is_power else "false_positive_rate")
    values = dict(zip(labels.column_names, labels.columns, strict=True)) | {
        "threshold": np.tile(thresholds, len(first)),
        "tests": np.add.reduceat(tests, first).repeat(len(thresholds)),
        "calls": np.add.reduceat(calls, first).ravel(),
        "lower": lower.ravel(),
        "upper": upper.ravel(),
    }
    values["rate"] = values["calls"] / values["tests"]
    if not is_power:
        values["rate_over_nominal"] = values["rate"] / values["threshold"]
    return FALSE_POSITIVES.table(values)


def _p_values(resamples: pa.Table, analyses: Sequence[str]) -> Iterator[tuple[str, str, Floats]]:
    # Categories get a standard p-value also when only the windowed analysis is asked for.
    for analysis in IMPC_ANALYSES:
        yield analysis, "genotype", resamples[f"{analysis}_p"].to_numpy()
        yield analysis, "impc", impc_p(resamples, analysis)
    if CALIBRATED in analyses:
        yield CALIBRATED, "genotype", resamples["p_value"].to_numpy()


def _cells(series: Integers, within: Integers) -> tuple[Integers, Integers]:
    """The first row of each distinct pair, and each row's pair."""
    _, first, cell = np.unique((series << 32) + within, return_index=True, return_inverse=True)
    return first, cell


def _labelled(table: pa.Table, **labels: str) -> pa.Table:
    for name, label in labels.items():
        table = table.append_column(name, pa.repeat(label, len(table)))
    return table
