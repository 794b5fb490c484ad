"""Count the calls among resampled lines, and turn the counts into rates with intervals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.stats.comparisons import Integers
from kompute_dask.stats.equal_rates import N_BINS, bins_of, power_at_equal_rates
from kompute_dask.stats.rates import rate_intervals
from kompute_dask.steps.rivals.p_values import PValues
from kompute_dask.storage.schemas.results import FALSE_POSITIVES, P_HISTOGRAM

USUAL_THRESHOLDS = (0.05, 1e-2, 1e-3, 1e-4)
BINS_PER_DECADE, LAST_BIN = 20, 400

CENTRE, PROCEDURE, PARAMETER = "phenotyping_center", "procedure_stable_id", "parameter_stable_id"
PLACE = [CENTRE, PROCEDURE, PARAMETER, "method"]
LEVELS = {
    "overall": [],
    "method": ["method"],
    "pooled_procedure": [PROCEDURE],
    "centre": [CENTRE],
    "procedure": [CENTRE, PROCEDURE],
    "parameter": PLACE,
}
_COUNTING = ["analysis", "rule"]
# Mice are shared within a period at one centre.
_CLUSTER = [CENTRE, "period"]
# All that any level but `parameter` needs.
_CELL = [PROCEDURE, "method", *_COUNTING, "is_planted", *_CLUSTER]
_RATE = ["tests", "calls", "rate", "lower", "upper"]
_EQUAL = ["equal_threshold", "equal_power", "equal_lower", "equal_upper"]
_BIN = [CENTRE, PROCEDURE, "method", "analysis", "p_below"]


def thresholds_for(alpha: float) -> list[float]:
    return sorted({*USUAL_THRESHOLDS, alpha}, reverse=True)


class PeriodCells:
    """Counts p-values by the series and period of their resamples."""

    def __init__(self, resamples: pa.Table, series: Integers, period: Integers, is_planted: bool) -> None:
        first, self._cell = _cells(series, period)
        places = resamples.select(PLACE).take(first).append_column("period", pa.array(period[first]))
        self._places = _labelled(places, is_planted=is_planted)

    def tally(self, p_values: PValues, thresholds: Sequence[float]) -> pa.Table:
        """Tests, and calls at each threshold."""
        tables = []
        for (analysis, rule), p in p_values.items():
            below = {f"calls_{index}": p < threshold for index, threshold in enumerate(thresholds)}
            table = _labelled(self._places, analysis=analysis, rule=rule)
            for name, counted in {"tests": ~np.isnan(p), **below}.items():
                table = table.append_column(
                    name, pa.array(np.bincount(self._cell[counted], minlength=len(table)))
                )
            tables.append(table.filter(pc.greater(table["tests"], 0)))
        return add_up(pa.concat_tables(tables), [PARAMETER, *_CELL])

    def bins(self, p_values: PValues) -> pa.Table:
        """Tests by the bin of their p-value, from which power at an equal rate is found."""
        tables = []
        for (analysis, rule), p in p_values.items():
            tested = ~np.isnan(p)
            pairs, tests = np.unique(self._cell[tested] * N_BINS + bins_of(p[tested]), return_counts=True)
            table = _labelled(self._places.take(pairs // N_BINS), analysis=analysis, rule=rule)
            tables.append(
                table.append_column("bin", pa.array(pairs % N_BINS)).append_column("tests", pa.array(tests))
            )
        return over_parameters(pa.concat_tables(tables))


def histogram(resamples: pa.Table, series: Integers, p_values: PValues) -> pa.Table:
    tables = []
    for (analysis, rule), p in p_values.items():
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


def over_parameters(counts: pa.Table) -> pa.Table:
    """Sum tallies, or bins, over the parameters of each procedure."""
    return add_up(counts, _CELL + ["bin"] * ("bin" in counts.column_names))


def add_up(counts: pa.Table, by: Sequence[str]) -> pa.Table:
    """Sum the tests and calls, sorted by the groups."""
    names = [name for name in counts.column_names if name.startswith(("tests", "calls_"))]
    sums = counts.group_by(list(by), use_threads=False).aggregate([(name, "sum") for name in names])
    sums = sums.rename_columns({f"{name}_sum": name for name in names})
    return sums.sort_by([(name, "ascending") for name in by])


def rates(tallies: pa.Table, bins: pa.Table | None, level: str, thresholds: Sequence[float]) -> pa.Table:
    """The rows of `false_positives` at one level. Only a study of power has `bins`."""
    groups = [*LEVELS[level], *_COUNTING]
    found = _rates(tallies.filter(pc.field("is_planted") == (bins is not None)), groups, thresholds)
    if not len(found):
        return FALSE_POSITIVES.arrow.empty_table()
    if bins is None:
        found = found.assign(
            measure="false_positive_rate", rate_over_nominal=found["rate"] / found["threshold"]
        )
    else:
        null = _rates(tallies.filter(~pc.field("is_planted")), groups, thresholds)
        null = null.rename(columns={name: f"null_{name}" for name in _RATE})
        found = found.merge(null, "left", [*groups, "threshold"]).assign(measure="power")
        if PARAMETER not in groups:
            found[_EQUAL] = _at_equal_rates(bins, groups, thresholds)
    return FALSE_POSITIVES.table(dict(found.assign(level=level).items()))


def _rates(tallies: pa.Table, groups: Sequence[str], thresholds: Sequence[float]) -> pd.DataFrame:
    """A row for each group and threshold."""
    if not len(tallies):
        return FALSE_POSITIVES.arrow.empty_table().select([*groups, "threshold", *_RATE]).to_pandas()
    clusters = add_up(tallies, list(dict.fromkeys([*groups, *_CLUSTER])))
    first, tests = np.flatnonzero(_begins(clusters, groups)), clusters["tests"].to_numpy()
    calls = np.column_stack([clusters[f"calls_{index}"].to_numpy() for index in range(len(thresholds))])
    lower, upper = rate_intervals(tests, calls, first)
    found = clusters.select(groups).take(first.repeat(len(thresholds))).to_pandas()
    found["threshold"] = np.tile(thresholds, len(first))
    found["tests"] = np.add.reduceat(tests, first).repeat(len(thresholds))
    found["calls"] = np.add.reduceat(calls, first).ravel()
    return found.assign(rate=found["calls"] / found["tests"], lower=lower.ravel(), upper=upper.ravel())


def _at_equal_rates(bins: pa.Table, groups: Sequence[str], thresholds: Sequence[float]) -> np.ndarray:
    """The columns `_EQUAL`, row for row with the `_rates` of the planted resamples."""
    keys = list(dict.fromkeys([*groups, *_CLUSTER]))
    bins = add_up(bins, [*keys, "is_planted", "bin"])
    period, first = np.cumsum(_begins(bins, keys)), np.flatnonzero(_begins(bins, groups))
    state, place, tests = (bins[name].to_numpy().astype(np.int64) for name in ("is_planted", "bin", "tests"))
    found = []
    for own in map(slice, first, [*first[1:], len(bins)]):
        row = period[own] - period[own.start]
        counts = np.zeros((2, row[-1] + 1, N_BINS))
        counts[state[own], row, place[own]] = tests[own]
        if counts[1].any():
            found.append(power_at_equal_rates(counts[0], counts[1], np.array(thresholds)))
    return np.concatenate(found)


def _begins(rows: pa.Table, key: Sequence[str]) -> np.ndarray:
    """Whether each of these sorted rows is the first with its key."""
    return np.append(
        True, np.any([pc.not_equal(rows[name][1:], rows[name][:-1]).to_numpy() for name in key], 0)
    )


def _cells(series: Integers, within: Integers) -> tuple[Integers, Integers]:
    """The first row of each distinct pair, and each row's pair."""
    _, first, cell = np.unique((series << 32) + within, return_index=True, return_inverse=True)
    return first, cell


def _labelled(table: pa.Table, **labels: str | bool) -> pa.Table:
    for name, label in labels.items():
        table = table.append_column(name, pa.repeat(label, len(table)))
    return table
