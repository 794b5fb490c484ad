"""Apply the IMPC's rules to a release's records, and put their answers into `results`.

They replace its tests of categories, in which it counts mice that we leave out, and add its calls by rule.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.engine import ActiveRun, Output, Step, Unit
from kompute_dask.errors import DryRun
from kompute_dask.interpret.columns import is_one_of, is_true
from kompute_dask.interpret.impc_rules import VERDICT_PARAMETERS
from kompute_dask.interpret.impc_terms import as_text, from_text
from kompute_dask.methods import IMPC_RULE, VIABILITY
from kompute_dask.stages.analyse.calls import Calling, with_impc_calls
from kompute_dask.stages.definition import SERIES_STEP
from kompute_dask.stats.outcomes import IMPC_PREFIXES
from kompute_dask.steps.release.lines import RecordedLines, results_of
from kompute_dask.storage.records import INDEX, RecordPart, folded_keys, record_parts
from kompute_dask.storage.schemas.results import KEY, RESULTS
from kompute_dask.storage.schemas.series import SERIES_KEY, SeriesCatalog, SeriesEntry, read_each_series
from kompute_dask.storage.store import Store

STEP = "apply-rules"
_ANSWERS = [
    "standard_status",
    "standard_sexes",
    "standard_p",
    "standard_female_p",
    "standard_male_p",
    "impc_terms",
]
_OF_IMPC = [name for name in RESULTS.names if name.startswith(IMPC_PREFIXES)] + ["impc_terms"]
_SECONDS_PER_ROW, _BYTES_PER_ROW = 1e-6, 500


class RuleAnswers(NamedTuple):
    """Where the step left its answers."""

    by_series: dict[int, str]  # the file for each `series_id` that has one
    of_verdicts: list[str]
    further_calls: list[str]  # results for the calls on lines of which `series/` has no mouse
    term_names: dict[str, str]
    parameters: set[str]

    def of(self, entries: Iterable[SeriesEntry]) -> list[str]:
        return sorted({self.by_series[own.series_id] for own in entries if own.series_id in self.by_series})


def apply_rules(
    run: ActiveRun, catalog: SeriesCatalog, calling: Calling, identity: dict[str, Any]
) -> RuleAnswers:
    # A dry run reads new observations into a folder of its own, and then leaves this short step out.
    parts = record_parts(run.stored()) if run.out.exists(INDEX) else []
    answers = RuleAnswers({}, [], [], {}, set())
    entries = dict(zip(folded_keys(catalog.table, SERIES_KEY).to_pylist(), catalog, strict=True))
    units, held = [], {}
    for part in parts:
        keys = folded_keys(part.series, SERIES_KEY).to_pylist()
        held[part.name] = {key: entries[key] for key in keys if key in entries}
        parameters = part.series["parameter_stable_id"].unique().to_pylist()
        answers.parameters.update(parameters)
        terms = calling.terms and calling.terms.only(parameters)
        size, args = (
            pc.sum(part.series["rows"]).as_py(),
            (part, held[part.name], calling._replace(terms=terms)),
        )
        units.append(Unit(part.name, _answer, args, size * _SECONDS_PER_ROW, size * _BYTES_PER_ROW))
    if not units:
        return answers
    try:
        record = run.execute(Step(STEP, identity, units, after=(SERIES_STEP,)))
    except DryRun:  # The plan goes on to the tests, which take far longer.
        return answers
    for part in parts:
        if (path := _path("answers", part.name)) in record.files:
            answers.by_series.update({entry.series_id: path for entry in held[part.name].values()})
            if is_one_of(part.series, "parameter_stable_id", VERDICT_PARAMETERS).any():
                answers.of_verdicts.append(path)
    answers.further_calls.extend(sorted({_path("calls", part.name) for part in parts} & record.files.keys()))
    for receipt in sorted(record.receipts, key=lambda receipt: receipt.unit):
        answers.term_names.update(receipt.data or {})
    return answers


def with_answers(store: Store, results: pa.Table, paths: Sequence[str]) -> pa.Table:
    """The results, with the rules' answer in place of the IMPC's columns wherever there is one."""
    if not paths:
        return results
    answers = pa.concat_tables(store.each(store.read_table, paths))
    keys = answers["key"].combine_chunks()
    # We take a verdict's zygosity from its words, and the IMPC from its row.
    of_colony = pc.index_in(
        folded_keys(results, KEY[:-1]), pc.replace_substring_regex(keys, "\x1f[^\x1f]*$", "")
    )
    of_colony = pc.if_else(is_one_of(results, "method", [VIABILITY.name]), of_colony, None)
    place = pc.coalesce(pc.index_in(folded_keys(results), keys), of_colony)
    for name in _OF_IMPC:
        answer = answers[name].take(place) if name in _ANSWERS else None
        column = pc.if_else(place.is_valid(), answer, results[name])
        results = results.set_column(results.column_names.index(name), name, column)
    return results


def _path(content: str, part: str) -> str:
    return f"work/impc-{content}/{part}.parquet"


def _answer(store: Store, part: RecordPart, entries: dict[str, SeriesEntry], calling: Calling) -> Output:
    recorded = RecordedLines(part.groups(store), part.rows(store, ["value", "mouse_id", "given", "visit"]))
    ruled, names = recorded.by_rule(calling.terms)
    ruled_lines = recorded.groups.take(ruled.group.to_numpy())
    keys, asserted = folded_keys(ruled_lines), defaultdict(set)
    for key, own in zip(keys.to_pylist(), ruled.asserted, strict=True):
        asserted[key].update(own)

    tested = recorded.fisher_results.filter(recorded.is_categorical | ~recorded.keeps_test)
    texts = pa.array([as_text(sorted(own)) for own in asserted.values()], pa.string())
    by_rule = results_of(ruled_lines.take(pc.index_in(list(asserted) or keys, keys)), {"impc_terms": texts})
    is_mutant = ~is_true(ruled_lines, "is_control")[pc.index_in(folded_keys(by_rule), keys).to_numpy()]
    is_ruled = pc.is_in(folded_keys(tested), keys)
    lines = pa.concat_tables([tested.filter(pc.invert(is_ruled)), by_rule.filter(is_mutant)])
    if not len(lines):
        return Output()
    files = {_path("answers", part.name): lines.select(_ANSWERS).append_column("key", folded_keys(lines))}
    further = _further_calls(store, with_impc_calls(lines, calling), entries)
    files |= {_path("calls", part.name): further} if len(further) else {}
    called = {own.term for text in (*texts, *further["impc_terms"]) for own in from_text(text.as_py())}
    named = {term: calling._replace(other_names=names).named(term) for term in called}
    return Output(files, data={term: own.name for term, own in named.items() if own and own.name})


def _further_calls(store: Store, lines: pa.Table, entries: dict[str, SeriesEntry]) -> pa.Table:
    """Results for the calls on mice that no test of ours has: unsexed, unscored or on the skip list."""
    calls = lines.filter(
        is_true(lines, "impc_call") & ~is_one_of(lines, "parameter_stable_id", VERDICT_PARAMETERS)
    )
    keys = [key for key in folded_keys(calls, SERIES_KEY).unique().to_pylist() if key in entries]
    keys.sort(key=lambda key: entries[key].series_id)
    mice = read_each_series(store, map(entries.__getitem__, keys), ["is_control", "colony_id", "zygosity"])
    known = [
        f"{key}\x1f{line}"
        for key, rows in zip(keys, mice, strict=True)
        for line in folded_keys(rows.filter(~is_true(rows, "is_control")), ["colony_id", "zygosity"])
        .unique()
        .to_pylist()
    ]
    calls = calls.filter(pc.invert(pc.is_in(folded_keys(calls), pa.array(known, pa.string()))))
    fixed = {"method": IMPC_RULE.name, "status": "too_few_mutants", "category": "abnormal", "frozen": False}
    columns = {name: calls[name] for name in calls.column_names} | {
        "significant": calls["significant"].fill_null(False)
    }
    return RESULTS.table(columns | {name: np.full(len(calls), value) for name, value in fixed.items()})
