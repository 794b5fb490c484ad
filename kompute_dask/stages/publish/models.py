"""Go back to the mice of each numeric series, for its models' details, its window weights and its ranges."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.interpret.columns import is_known, is_one_of, numbers, only
from kompute_dask.interpret.impc import published
from kompute_dask.methods import MIXED_MODEL, REFERENCE_RANGE, impc_least_mice
from kompute_dask.readers.tables import cells
from kompute_dask.stages.publish.sources import Source, series_key
from kompute_dask.stages.publish.statistics import range_columns, window
from kompute_dask.stats.comparisons import Chooser, Floats, Integers, owners, restrict
from kompute_dask.stats.exact.impc_tests import range_tests
from kompute_dask.stats.impc.details import ChosenModels, Refits, Weighted, model_details
from kompute_dask.stats.impc.eligibility import eligibility
from kompute_dask.stats.lmm import design
from kompute_dask.stats.numeric import weight_is_a_covariate
from kompute_dask.steps.release.lines import RecordedLines
from kompute_dask.storage.lines import SeriesMice, arrivals, line_keys, series_mice
from kompute_dask.storage.records import folded_keys
from kompute_dask.storage.schemas.results import LATE_CONTROLS
from kompute_dask.storage.schemas.series import SERIES_KEY, SeriesEntry, read_each_series

PAIRS_AT_ONCE = 1_000_000  # of a line and a control
_TERM_BITS = {
    "Genotype": design.WITH_INTERCEPT | design.WITH_GENOTYPE,
    "Sex": design.WITH_SEX,
    "Weight": design.WITH_WEIGHT,
    "Genotype:Sex": design.WITH_INTERACTION,
}


class _NumericSeries(NamedTuple):
    entry: SeriesEntry
    rows: pa.Table
    mice: SeriesMice
    line: Integers  # the places in `mice` of the lines that have a result
    result: Integers  # and the rows of those results


class SeriesDetails:
    """Fills `columns`, which go row for row with `results`, while `window_weights` is read.

    Only the IMPC's calls are published with those columns, so nothing is refitted for any others.
    """

    def __init__(self, source: Source, recorded: RecordedLines, results: pa.Table, doc_ids: pa.Array) -> None:
        self._source, self._recorded, self._results, self._doc_ids = source, recorded, results, doc_ids
        self.columns: dict[str, Floats] = {}
        self.peaks: list[list[str] | None] = [None] * len(results)
        terms = cells.look_up(cells.encode(published(results, "terms")), _bits, 0).astype(np.int64)
        flags = (
            published(results, name).fill_null(False).to_numpy() for name in ("batch", "unequal_variance")
        )
        self._models = ChosenModels(terms, *flags, *(window(results, name).to_numpy() for name in "lk"))
        self._release = np.where(is_known(results, "window_l"), numbers(results, "fitted_in_release"), np.inf)
        late = (LATE_CONTROLS.read(source.store, path, filters=self._own()) for path in source.late_controls)
        self._late = pa.concat_tables([LATE_CONTROLS.arrow.empty_table(), *late])

    def _own(self) -> pc.Expression:
        return pc.field("series_id").isin(
            pa.array([entry.series_id for entry in self._source.entries], pa.int64())
        )

    def window_weights(self) -> Iterator[pa.Table]:
        for series in self._series(REFERENCE_RANGE.name) if self._source.has_impc_calls else ():
            least = self._least(series.entry)
            tests = range_tests(series.mice.controls, series.mice.subset(series.line), least)
            self._fill(series.result, range_columns(tests))
        numbers_of = dict(
            zip(
                folded_keys(self._recorded.lines, SERIES_KEY).to_pylist(),
                self._recorded.lines["series"].to_pylist(),
                strict=True,
            )
        )
        of_rows = self._recorded.series[self._recorded.group]
        for series in self._series(MIXED_MODEL.name):
            first, stop = np.searchsorted(
                of_rows, numbers_of.get(series_key(series.entry), -1) + np.arange(2)
            )
            records = self._recorded.rows.slice(first, stop - first)
            place = pc.index_in(
                series.rows["mouse_id"], records["mouse_id"].combine_chunks(), skip_nulls=True
            )
            labels = {
                "observation_id": records["observation_id"].take(place),
                "external_sample_id": series.rows["mouse_id"],
            }
            # The mouse's own name stands in where its observation has no id.
            labels["external_sample_id"] = only(series.rows["mouse_id"], labels["observation_id"].is_null())
            encoded = {name: cells.encode(column) for name, column in labels.items()}
            ids, batches = self._doc_ids.take(series.result).dictionary_encode(), []
            place_of = np.zeros(len(self._doc_ids), np.int32)
            place_of[series.result] = ids.indices.to_numpy()
            for result, row, weighted in self._refit(series):
                own = np.flatnonzero(np.isfinite(self._models.width[result])[weighted.line])
                doc_id = pa.DictionaryArray.from_arrays(
                    place_of[result][weighted.line[own]], ids.dictionary, safe=False
                )
                columns = {
                    name: column.take(row).take(weighted.mouse[own]) for name, column in encoded.items()
                }
                batches.append(pa.table({"doc_id": doc_id, **columns, "window_weight": weighted.weight[own]}))
                if sum(map(len, batches)) > PAIRS_AT_ONCE:
                    yield pa.concat_tables(batches)
                    batches = []
            yield from [pa.concat_tables(batches)] if batches else []

    def _least(self, entry: SeriesEntry) -> int:
        return impc_least_mice(entry.parameter_stable_id, self._source.settings.min_mice)

    def _series(self, method: str) -> Iterator[_NumericSeries]:
        is_made = (
            is_one_of(self._results, "method", [method]) & published(self._results, "p").is_valid().to_numpy()
        )
        keys = pa.table({"key": folded_keys(self._results, SERIES_KEY), "row": np.arange(len(is_made))})
        found = keys.filter(is_made).group_by("key", use_threads=False).aggregate([("row", "list")])
        by_series = dict(zip(found["key"].to_pylist(), found["row_list"], strict=True))
        entries = [entry for entry in self._source.entries if series_key(entry) in by_series]
        entries = [entry for entry in entries if not entry.summary]  # whose values are no observations
        lines = line_keys(self._results)
        for entry, rows in zip(entries, read_each_series(self._source.store, entries), strict=True):
            mice, result = (
                series_mice(rows, is_categorical=False),
                by_series[series_key(entry)].values.to_numpy(),
            )
            line = pc.index_in(lines.take(result), line_keys(mice.line_names)).to_numpy()
            yield _NumericSeries(entry, rows, mice, line, result)

    def _refit(self, series: _NumericSeries) -> Iterator[tuple[Integers, Integers, Weighted]]:
        """For each batch of lines: their results, each mouse's row in the series, and the weights."""
        entry, mice = series.entry, series.mice
        # No fit here reads a mouse's colony, so that carries the mouse's row.
        mutants = mice.lines.mutants._replace(colony=mice.mutant_rows)
        mice = replace(mice, lines=mice.lines._replace(mutants=mutants))
        arrived = arrivals(entry, self._late.filter(pc.field("series_id") == entry.series_id))[
            mice.control_rows
        ]
        # A line that was kept from an earlier release has the controls that it had then.
        release = np.minimum(self._release[series.result], arrived.max())
        step = max(PAIRS_AT_ONCE // len(arrived), 1)
        for latest in np.unique(release):
            controls = mice.controls._replace(colony=mice.control_rows).take(arrived <= latest)
            adjusts = entry.adjusts_for_weight and weight_is_a_covariate(controls)
            alike = np.flatnonzero(release == latest)
            for batch in (alike[start : start + step] for start in range(0, len(alike), step)):
                lines = mice.subset(series.line[batch])
                eligible = eligibility(controls, lines, self._least(entry), adjusts)
                kinds = eligible.sexes @ [1, 2] + 4 * eligible.use_weight
                for kind in set(kinds.tolist()) - {0}:
                    own_controls, own = restrict(controls, lines, kinds == kind, _entering(kind))
                    result = series.result[batch[kinds == kind]]
                    models = ChosenModels._make(column[result] for column in self._models)
                    if self._source.has_impc_calls:
                        columns, weighted = model_details(own_controls, own, models)
                        self._fill(result, columns)
                        self._list_peaks(result[owners(own.start)], own.mutants.day)
                    else:
                        weighted = Refits(own_controls, own, models).weighted
                    yield result, np.append(own_controls.colony, own.mutants.colony), weighted

    def _list_peaks(self, result: Integers, day: Integers) -> None:
        is_new = (np.diff(result, prepend=-1) != 0) | (np.diff(day, prepend=0) != 0)
        is_new &= np.isfinite(self._models.width[result])
        for row, peak in zip(result[is_new].tolist(), day[is_new].tolist(), strict=True):
            self.peaks[row] = [*(self.peaks[row] or ()), str(peak)]

    def _fill(self, rows: Integers, columns: dict[str, Floats]) -> None:
        for name, values in columns.items():
            if name not in self.columns:
                self.columns[name] = np.full(len(self._results), np.nan)
            self.columns[name][rows] = values


def _bits(terms: str) -> int:
    return sum(_TERM_BITS[term] for term in terms.split("+"))


def _entering(kind: int) -> Chooser:
    """Chooses the mice of the sexes in the two low bits; with the third, only those with a body weight."""
    return lambda mice: (kind >> mice.sex & 1 > 0) & ~((kind >= 4) & np.isnan(mice.weight))
