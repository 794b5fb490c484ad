"""The calls to score, as distinct rows of a line, an analysis and an MP term."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.config.analysis import AnalyseSettings
from kompute_dask.config.reading import TableFormat
from kompute_dask.engine import Output, RowCounts
from kompute_dask.methods import CATEGORICAL_METHODS
from kompute_dask.readers.calls import HEADER_NAMES, read_calls
from kompute_dask.readers.exports import open_export
from kompute_dask.readers.mp_terms import MpTerms
from kompute_dask.readers.tables import InputFile, Table, open_table
from kompute_dask.storage.schemas.diseases import SUPPLIED
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import read_part

LINE = (
    *("gene_symbol", "gene_accession_id", "allele_symbol", "allele_accession_id"),
    *("zygosity", "life_stage_name"),
)
# A row without a term says only that the line was tested.
CALLS = pa.schema([(name, pa.string()) for name in (*LINE, "analysis", "mp_term_id")])
# Their verdicts come from no model of the mice, and so are the same in every analysis.
IS_LINE_LEVEL = pc.field("method").isin(["viability", "fertility"])
_SITUATION = ("pipeline_stable_id", "parameter_stable_id", "direction", "sex", "category")
# The IMPC's three tests. On a tie, that of one sex says more.
_TESTS = {"female": "female_", "male": "male_", "both": ""}
_IMPC_ANALYSES = ("standard", "windowed")
_RESULT_COLUMNS = [
    *(*LINE, "status", "method", "pipeline_stable_id", "parameter_stable_id", "category"),
    *("z", "female_estimate", "male_estimate"),
    *(
        f"{a}_{test}{figure}"
        for a in _IMPC_ANALYSES
        for test in _TESTS.values()
        for figure in ("p", "estimate")
    ),
]


def open_calls(source: Any, form: TableFormat) -> Table:
    if isinstance(source, InputFile):
        return open_export(source, form, HEADER_NAMES)
    return open_table(source, form)


def from_table(_: Store, path: str, source: Any, form: TableFormat) -> Output:
    rows, tally = [], Counter[str]()
    for line, terms, times in read_calls(open_calls(source, form)):
        rows += [line | {"analysis": SUPPLIED, "mp_term_id": term} for term in [None, *terms]]
        tally["no_gene" if not line["gene_symbol"] else "used" if terms else "no_mp_term"] += times
    return _output(path, [pa.Table.from_pylist(rows, CALLS)], tally)


def from_results(
    _: Store, path: str, source: Store, parts: Sequence[str], settings: AnalyseSettings, terms: MpTerms
) -> Output:
    """The lines that were tested, and their standard and windowed calls."""
    found, tally = [], Counter[str]()
    for results in (read_part(source, part, _RESULT_COLUMNS) for part in parts):
        results = results.filter(pc.field("status") == "ok")
        lines = _distinct(results.select(LINE))
        for analysis in settings.analyses:
            found.append(_rows(lines, analysis, pa.nulls(len(lines), pa.string())))
            if analysis in _IMPC_ANALYSES and terms.by_parameter:
                calls = impc_calls(results, analysis, settings.alpha)
                found.append(_rows(calls, analysis, _chosen(calls, terms)))
                tally += _tally(found[-1])
    return _output(path, found, tally)


def from_associations(
    _: Store, path: str, source: Store, parts: Sequence[str], settings: AnalyseSettings, terms: MpTerms
) -> Output:
    """The calibrated calls, and those of viability and fertility. Without a map, their own terms serve."""
    calls = pa.concat_tables(
        read_part(source, part, [*LINE, *_SITUATION, "method", "mp_term_id"]) for part in parts
    )
    verdicts, tested = calls.filter(IS_LINE_LEVEL), calls.filter(~IS_LINE_LEVEL)
    found = [_rows(verdicts, analysis, verdicts["mp_term_id"]) for analysis in settings.analyses]
    if not terms.by_parameter:
        found.append(_rows(tested, settings.analyses[-1], tested["mp_term_id"]))
    elif "calibrated" in settings.analyses:
        found.append(_rows(tested, "calibrated", _chosen(tested, terms)))
    return _output(path, found, sum(map(_tally, found), Counter[str]()))


def impc_calls(results: pa.Table, analysis: str, alpha: float) -> pa.Table:
    """The rows whose genotype, female or male p-value is below `alpha`, with that test's sex and direction.

    A result without a windowed fit, such as any categorical one, keeps its standard figures.
    """

    def figures(pattern: str) -> np.ndarray:
        return np.array([results[pattern.format(test)].to_numpy() for test in _TESTS.values()])

    p, estimate = figures(f"{analysis}_{{}}p"), figures(f"{analysis}_{{}}estimate")
    is_unfitted = np.isnan(p).all(axis=0)
    p = np.where(is_unfitted, figures("standard_{}p"), p)
    estimate = np.where(is_unfitted, figures("standard_{}estimate"), estimate)
    # A reference range has no coefficient; its side is that of the result.
    sides = [results[name].to_numpy() for name in ("female_estimate", "male_estimate", "z")]
    estimate = np.where(np.isnan(estimate), sides, estimate)
    test, rows = np.nan_to_num(p, nan=1).argmin(axis=0), np.arange(len(results))
    effect = np.where(np.isin(results["method"].to_numpy(), CATEGORICAL_METHODS), 0, estimate[test, rows])
    direction = np.select([effect > 0, effect < 0], ["increased", "decreased"], "abnormal")
    is_call = p[test, rows] < alpha
    calls = results.filter(is_call).append_column("direction", pa.array(direction[is_call], pa.string()))
    return calls.append_column("sex", pa.array(list(_TESTS)).take(test[is_call]))


def _chosen(calls: pa.Table, terms: MpTerms) -> pa.Array:
    chosen = map(terms.choose, *(calls[name].to_pylist() for name in _SITUATION))
    return pa.array([term and term.id for term in chosen], pa.string())


def _rows(lines: pa.Table, analysis: str, terms: pa.Array | pa.ChunkedArray) -> pa.Table:
    return pa.table([*lines.select(LINE).columns, pa.repeat(analysis, len(lines)), terms], schema=CALLS)


def _has_gene(rows: pa.Table) -> pa.ChunkedArray:
    return pc.not_equal(rows["gene_symbol"].fill_null(""), "")


def _tally(rows: pa.Table) -> Counter[str]:
    named = rows.filter(_has_gene(rows))["mp_term_id"]
    return Counter(
        no_gene=len(rows) - len(named), no_mp_term=named.null_count, used=len(named) - named.null_count
    )


def _distinct(table: pa.Table) -> pa.Table:
    return table.group_by(table.column_names, use_threads=False).aggregate([])


def _output(path: str, found: Sequence[pa.Table], tally: Counter[str]) -> Output:
    rows = pa.concat_tables(found)
    read, used = tally.total(), tally.pop("used", 0)
    return Output({path: _distinct(rows.filter(_has_gene(rows)))}, rows=RowCounts(read, used, tally))
