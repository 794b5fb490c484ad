"""Make the IMPC's calls, list the significant results with their MP terms, and list the disagreements."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.analyses import CALIBRATED, IMPC_ANALYSES, PUBLISHED, STANDARD, WINDOWED
from kompute_dask.interpret import impc
from kompute_dask.interpret.columns import Mask, is_known, is_one_of, is_true, numbers
from kompute_dask.interpret.impc_rules import VERDICT_TERMS
from kompute_dask.interpret.impc_terms import ABNORMAL, BOTH, FEMALE, MALE, Assertion, from_text, overall_sex
from kompute_dask.methods import METHODS_WITH_MICE
from kompute_dask.readers.mp_terms import MpTerms, Term, course_of
from kompute_dask.stages.analyse.breeding import CALLED_VERDICTS, verdict_term
from kompute_dask.steps.comparisons.slices import SeriesSlice
from kompute_dask.storage.schemas.results import ASSOCIATIONS, CALL_CHANGES, RESULTS
from kompute_dask.storage.schemas.schema import TableSchema

_USED = {"significant", "call_sex", "summary", *ASSOCIATIONS.names, *CALL_CHANGES.names, *impc.RULE_COLUMNS}
NEEDED_COLUMNS = [name for name in RESULTS.names if name in _USED]
_SITUATION = (
    *("sex", "method", "summary", "pipeline_stable_id", "parameter_stable_id"),
    *("direction", "category", "impc_terms"),
)


class Calling(NamedTuple):
    """How calls are made."""

    terms: MpTerms | None
    alpha: float
    are_impcs: bool
    other_names: Mapping[str, str] = VERDICT_TERMS  # of terms that the map may lack

    @property
    def name(self) -> str:
        return "impc" if self.are_impcs else CALIBRATED

    def only(self, slices: Iterable[SeriesSlice]) -> "Calling":
        """With just the terms that a unit needs."""
        entries = [series_slice.entry for series_slice in slices]
        parameters = {course_of(entry.parameter_stable_id, entry.summary) for entry in entries}
        parameters |= {entry.parameter_stable_id for entry in entries}
        return self._replace(terms=self.terms and self.terms.only(parameters))

    def named(self, term: str | None) -> Term | None:
        """None for a term that is not of the Mammalian Phenotype ontology."""
        if not term or not term.startswith("MP:"):
            return None
        return Term(term, (self.terms.names.get(term) if self.terms else None) or self.other_names.get(term))

    def asserted(self, results: pa.Table, analysis: str = PUBLISHED) -> pa.Array:
        return impc.asserted(results, self.alpha, self.terms.listed if self.terms else None, analysis)

    def is_called(self, results: pa.Table, analysis: str) -> Mask:
        return impc.makes_call(results, self.asserted(results, analysis))


def with_impc_calls(results: pa.Table, calling: Calling) -> pa.Table:
    """Fill `impc_terms` and `impc_call` and, under `--calls impc`, the columns that go with a call."""
    asserted = calling.asserted(results)
    is_call = impc.makes_call(results, asserted)
    columns: dict[str, Any] = {"impc_terms": asserted, "impc_call": is_call}
    if calling.are_impcs:
        texts = pc.if_else(is_call, asserted, None).dictionary_encode()
        lists = list(map(from_text, texts.dictionary.to_pylist()))
        sex = pa.array(map(_sex, lists), pa.string()).take(texts.indices)
        columns |= {
            "significant": is_call,
            "call_sex": sex,
            "effect_sex": pc.coalesce(sex, results["effect_sex"]),
            "direction": pa.array(map(_direction, lists), pa.string()).take(texts.indices),
        }
    return RESULTS.table(_shared_columns(results, RESULTS) | columns)


def _sex(asserted: list[Assertion]) -> str:
    return sex if (sex := overall_sex(asserted)) in (FEMALE, MALE) else BOTH


def _direction(asserted: list[Assertion]) -> str:
    outcomes = {own.outcome for own in asserted}
    return outcomes.pop() if outcomes in ({"increased"}, {"decreased"}) else ABNORMAL


def associations(results: pa.Table, calling: Calling) -> pa.Table:
    calls = results.filter(results["significant"])
    calls = calls.append_column("sex", calls["call_sex"])
    calls = _by_assertion(calls, calling) if calling.are_impcs else _by_own_term(calls, calling)
    by_analysis = {
        f"{name}_call": pa.array(
            calling.is_called(calls, impc.FIT_OF[name]), mask=~is_known(calls, f"{name}_p")
        )
        for name in IMPC_ANALYSES
    }
    return ASSOCIATIONS.table(_shared_columns(calls, ASSOCIATIONS) | by_analysis)


def _by_own_term(calls: pa.Table, calling: Calling) -> pa.Table:
    """A row for each call. One in both sexes has a row for each, if only they have terms."""
    term_of = functools.cache(functools.partial(_own_term, calling))
    rows: list[int] = []
    sexes: list[str | None] = []
    chosen: list[Term | None] = []
    for row, (sex, *known) in enumerate(zip(*calls.select(_SITUATION).to_pydict().values(), strict=True)):
        terms = {sex: term_of(sex, *known)}
        if sex == BOTH and not terms[sex]:
            terms = {own: term for own in (FEMALE, MALE) if (term := term_of(own, *known))} or terms
        rows += [row] * len(terms)
        sexes += terms.keys()
        chosen += terms.values()
    calls = calls.drop_columns("sex").take(np.array(rows, int))
    return _with_terms(calls.append_column("sex", pa.array(sexes, pa.string())), chosen)


def _own_term(
    calling: Calling, sex: str | None, method: str, summary: str | None, *known: Any
) -> Term | None:
    """The term of a calibrated call. A finding that the map does not know takes the pathologist's."""
    pipeline, parameter, direction, category, asserted = known
    if method not in METHODS_WITH_MICE:
        return calling.named(verdict_term(parameter, sex, category))
    chosen = (
        calling.terms.choose(pipeline, parameter, direction, sex, category, summary)
        if calling.terms
        else None
    )
    given = [own.term for own in from_text(asserted) if "_PAT_" in parameter]
    return chosen or calling.named(min(given, default=None))


def _by_assertion(calls: pa.Table, calling: Calling) -> pa.Table:
    """A row for each distinct term of each call."""
    rows, sexes, directions, chosen = [], [], [], []
    for row, asserted in enumerate(map(from_text, calls["impc_terms"].to_pylist())):
        for term in dict.fromkeys(own.term for own in asserted):
            alike = [own for own in asserted if own.term == term]
            rows.append(row)
            sexes.append(_sex(alike))
            directions.append(_direction(alike))
            chosen.append(calling.named(term))
    calls = calls.drop_columns(["sex", "direction"]).take(np.array(rows, int))
    for name, values in (("sex", sexes), ("direction", directions)):
        calls = calls.append_column(name, pa.array(values, pa.string()))
    return _with_terms(calls, chosen)


def _with_terms(calls: pa.Table, chosen: list[Term | None]) -> pa.Table:
    for place, name in enumerate(("mp_term_id", "mp_term_name")):
        calls = calls.append_column(name, pa.array([term and term[place] for term in chosen], pa.string()))
    return calls


def call_changes(results: pa.Table, calling: Calling, *, is_calibrated: bool) -> pa.Table:
    standard, windowed, own = (impc.impc_p(results, name) for name in (STANDARD, WINDOWED, PUBLISHED))
    windowed = np.where(np.isnan(own), windowed, own)
    by_impc, by_standard = is_true(results, "impc_call"), calling.is_called(results, STANDARD)
    steps = {
        "windowing": (standard, windowed, by_impc, ~np.isnan(standard + windowed) & (by_standard != by_impc))
    }
    if is_calibrated:
        published, ours = np.where(np.isnan(windowed), standard, windowed), numbers(results, "p_value")
        is_verdict = ~is_one_of(results, "method", METHODS_WITH_MICE)
        is_ours = np.where(is_verdict, is_one_of(results, "category", CALLED_VERDICTS), ours < calling.alpha)
        is_judged = by_impc | ~np.isnan(published + ours)
        steps["calibration"] = (published, ours, is_ours, is_judged & (by_impc != is_ours))
    tables = []
    for step, (before, after, is_gained, changed) in steps.items():
        values = _shared_columns(results.filter(changed), CALL_CHANGES) | {
            "step": np.full(changed.sum(), step),
            "change": np.where(is_gained[changed], "gained", "lost"),
            "p_before": before[changed],
            "p_after": after[changed],
        }
        tables.append(CALL_CHANGES.table(values))
    return pa.concat_tables(tables)


def _shared_columns(results: pa.Table, schema: TableSchema) -> dict[str, Any]:
    columns = dict(zip(results.column_names, results.columns, strict=True))
    return {name: columns[name] for name in schema.names if name in columns}
