"""Collect the calls to score, from a run or a table, as distinct rows of line, analysis and MP term."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.analyses import CALIBRATED, IMPC_ANALYSES
from kompute_dask.config.analysis import AnalyseSettings
from kompute_dask.config.reading import TableFormat
from kompute_dask.engine import Output, RowCounts
from kompute_dask.interpret.columns import is_one_of
from kompute_dask.interpret.impc import FIT_OF, RULE_COLUMNS, asserted, makes_call
from kompute_dask.methods import FERTILITY, VIABILITY
from kompute_dask.readers.calls import HEADER_NAMES, read_calls
from kompute_dask.readers.exports import open_export
from kompute_dask.readers.mp_terms import MpTerms
from kompute_dask.storage.schemas.diseases import SUPPLIED
from kompute_dask.storage.schemas.series import GENE_NAMES
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import read_part

LINE = (*GENE_NAMES, "zygosity", "life_stage_name")
# A row without a term says only that the line was tested.
CALLS = pa.schema([(name, pa.string()) for name in (*LINE, "analysis", "mp_term_id")])
# Viability and fertility verdicts come from no model of the mice, and so are the same in every analysis.
BREEDING_METHODS = [VIABILITY.name, FERTILITY.name]
IS_LINE_LEVEL = pc.field("method").isin(BREEDING_METHODS)
_SITUATION = ("pipeline_stable_id", "parameter_stable_id", "direction", "sex", "category", "summary")
_RESULT_COLUMNS = [*LINE, "status", "impc_call", *RULE_COLUMNS]


def from_table(_: Store, path: str, source: Any, form: TableFormat) -> Output:
    rows, tally = [], Counter[str]()
    for line, terms, times in read_calls(open_export(source, form, HEADER_NAMES)):
        rows += [line | {"analysis": SUPPLIED, "mp_term_id": term} for term in [None, *terms]]
        tally["no_gene" if not line["gene_symbol"] else "used" if terms else "no_mp_term"] += times
    return _output(path, [pa.Table.from_pylist(rows, CALLS)], tally)


def from_results(
    _: Store, path: str, source: Store, parts: Sequence[str], settings: AnalyseSettings, terms: MpTerms
) -> Output:
    """The lines that were tested, and their standard and windowed calls."""
    found, tally = [], Counter[str]()
    for results in source.ahead(lambda part: read_part(source, part, _RESULT_COLUMNS), parts, most=8):
        results = results.filter((pc.field("status") == "ok") | pc.field("impc_call").isin([True]))
        lines = _distinct(results.select(LINE))
        for analysis in settings.analyses:
            found.append(_rows(lines, analysis, pa.nulls(len(lines), pa.string())))
            if analysis in IMPC_ANALYSES and terms.by_parameter:
                found.append(_impc_rows(results, analysis, settings.alpha, terms))
                tally += _tally(found[-1])
    return _output(path, found, tally)


def _impc_rows(results: pa.Table, analysis: str, alpha: float, terms: MpTerms) -> pa.Table:
    """A row for each MP term that the IMPC asserts of mice, by a test or by a rule."""
    texts = asserted(results, alpha, terms.listed, FIT_OF[analysis])
    is_call = makes_call(results, texts) & ~is_one_of(results, "method", BREEDING_METHODS)
    words = pc.split_pattern_regex(texts.filter(is_call), ";? ")
    rows = _rows(results.filter(is_call).take(pc.list_parent_indices(words)), analysis, words.flatten())
    return rows.filter(pc.starts_with(rows["mp_term_id"], "MP:"))


def from_associations(
    _: Store, path: str, source: Store, parts: Sequence[str], settings: AnalyseSettings, terms: MpTerms
) -> Output:
    """The calibrated calls, and those of viability and fertility. Without a map, their own terms serve."""
    columns = [*LINE, *_SITUATION, "method", "mp_term_id"]
    calls = pa.concat_tables(source.each(lambda part: read_part(source, part, columns), parts))
    verdicts, tested = calls.filter(IS_LINE_LEVEL), calls.filter(~IS_LINE_LEVEL)
    found = [_rows(verdicts, analysis, verdicts["mp_term_id"]) for analysis in settings.analyses]
    if not terms.by_parameter:
        found.append(_rows(tested, settings.analyses[-1], tested["mp_term_id"]))
    elif settings.is_calibrated:
        found.append(_rows(tested, CALIBRATED, _chosen(tested, terms)))
    return _output(path, found, sum(map(_tally, found), Counter[str]()))


def _chosen(calls: pa.Table, terms: MpTerms) -> pa.Array:
    chosen = map(terms.choose, *(calls[name].to_pylist() for name in _SITUATION))
    ids = pa.array([term and term.id for term in chosen], pa.string())
    # No map has the terms that pathologists give.
    return pc.if_else(pc.match_substring(calls["parameter_stable_id"], "_PAT_"), calls["mp_term_id"], ids)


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
