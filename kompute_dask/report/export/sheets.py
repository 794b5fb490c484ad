"""Choose and order the rows and columns of each exported sheet."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate
from operator import and_, or_
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.errors import InputError
from kompute_dask.interpret.answers import FINDINGS
from kompute_dask.interpret.columns import is_one_of
from kompute_dask.interpret.criteria import Criteria, has_sexes
from kompute_dask.interpret.genes import gene_table
from kompute_dask.interpret.results import SEXES, interpreted
from kompute_dask.report import effects
from kompute_dask.report.disputes import reason_column
from kompute_dask.report.effect_columns import adjustment_texts
from kompute_dask.report.gene import Gene
from kompute_dask.report.wording import ANSWERS, GENE_ANSWERS, flag_column, parameter_names, worded
from kompute_dask.storage.schemas import SCHEMAS
from kompute_dask.storage.schemas.diseases import DISEASE_MODELS
from kompute_dask.storage.schemas.imputation import IMPUTED
from kompute_dask.storage.schemas.results import (
    ASSOCIATIONS,
    COUNT,
    FALSE_POSITIVES,
    GENES,
    KEY,
    RESULTS,
    TEXT,
)
from kompute_dask.storage.schemas.schema import Column
from kompute_dask.storage.stored_run import StoredRun

MOST_SORTED_ROWS = 50_000  # a longer table is streamed in its stored order
CALLS = "calls"
_ROWS_AT_A_TIME = 4_000

ANSWERS_SHEET = "answers"
_DERIVED = (
    Column("answer", TEXT, f"One of: {'; '.join(ANSWERS.values())}."),
    Column("finding", TEXT, "For a call, or a result with q < 0.05: what was found, in words."),
    Column(
        "finding_effect",
        TEXT,
        "The finding's size, mutants less controls, with its 95% interval: of one sex where it lies in one, "
        "and of each where they are opposite. For categories it is the share of mice outside "
        "`usual_category`, in percentage points.",
    ),
    Column(
        "adjustment",
        TEXT,
        "Both figures, where adjusting for body weight or age changes the call or the sign.",
    ),
    Column("doubts", TEXT, "The `flag_` columns in words: what to look at before believing a finding."),
    Column("why_only_impc", TEXT, "For a call that only the IMPC's analyses make: why it is none here."),
)
_TERMS = ("mp_term_id", "mp_term_name")
_WHO = ("gene_symbol", "colony_id", "zygosity", "parameter_name")
_FIGURES = (
    *("p_value", "q_value", "estimate", "lower", "upper", "standardised_effect", "call_sex", "doubts"),
    *("fold_change", "fold_lower", "fold_upper", "n_mutants", "n_controls", "mutant_mean", "control_mean"),
    *(f"{sex}_{name}" for sex in SEXES for name in ("estimate", "lower", "upper", "p")),
    *("interaction_p", "direction", "category", "usual_category"),
    *("homozygote_viability", "procedure_name", "method"),
)
_BY_SEX = re.compile("male|sexes|interaction|^impc_terms$")
_CALL_KEY = (*KEY, "method")


class SheetSpec(NamedTuple):
    first: tuple[str, ...]  # the columns that matter most; the table's others follow
    order: tuple[tuple[str, str], ...]


_STRONGEST = (("significant", "descending"), ("p_value", "ascending"))
_SPECS = {
    RESULTS.name: SheetSpec(
        (
            *_WHO,
            "status",
            "significant",
            "answer",
            "finding",
            "finding_effect",
            "adjustment",
            *_FIGURES,
            "why_only_impc",
        ),
        _STRONGEST,
    ),
    CALLS: SheetSpec(
        (*_WHO, "finding", "finding_effect", "adjustment", *_TERMS, *_FIGURES), (("p_value", "ascending"),)
    ),
    GENES.name: SheetSpec(
        (
            "gene_symbol",
            "zygosity",
            "parameter_name",
            "significant",
            "p_value",
            "q_value",
            "standardised_effect",
            "lower",
            "upper",
        ),
        _STRONGEST,
    ),
    DISEASE_MODELS.name: SheetSpec(
        (
            "gene_symbol",
            "zygosity",
            "disease_name",
            "disease_id",
            "score",
            "known",
            "analysis",
            "matched_mp_names",
            "matched_hp_names",
        ),
        (("known", "descending"), ("score", "descending")),
    ),
    IMPUTED.name: SheetSpec(
        ("gene_symbol", "parameter_name", "status", "z", "lower", "upper", "hit_probability", "info"),
        (("gene_symbol", "ascending"),),
    ),
    FALSE_POSITIVES.name: SheetSpec(
        (
            "level",
            "analysis",
            "rule",
            "threshold",
            "measure",
            "tests",
            "calls",
            "rate",
            "lower",
            "upper",
            "rate_over_nominal",
        ),
        (),
    ),
}
SHEET_NAMES = (*_SPECS, ANSWERS_SHEET)


class Choice(NamedTuple):
    genes: Sequence[Gene]  # empty for all
    calls_only: bool


@dataclass(frozen=True)
class Sheet:
    name: str
    meaning: str
    columns: Sequence[Column]
    parts: Callable[[], Iterator[pa.Table]]  # each has at least `columns`
    sizes: Callable[[], Iterator[int]]  # the rows in each part, found without reading it whole

    def has_more_rows_than(self, most: int) -> bool:
        return any(total > most for total in accumulate(self.sizes()))

    def batches(self) -> Iterator[pa.Table]:
        """Its rows, a few at a time, with just its columns."""
        for part in self.parts():
            chosen = part.select([column.name for column in self.columns])
            yield from (
                chosen.slice(start, _ROWS_AT_A_TIME) for start in range(0, len(chosen), _ROWS_AT_A_TIME)
            )


def data_sheets(run: StoredRun, choice: Choice) -> list[Sheet]:
    left_out = {RESULTS.name, IMPUTED.name} if choice.calls_only else set()
    names = [name for name in _SPECS if name not in left_out and run.has(_source(name))]
    if not names:
        what = "calls" if choice.calls_only else "results, imputed scores, disease models or resamples"
        raise InputError(f"{run.store.url} has no {what} to export. Run `analyse` first.")
    sheets = [_sheet(run, name, _filter(name, choice)) for name in names]
    return sheets + ([_answers_sheet(run, choice)] if RESULTS.name in names else [])


def _answers_sheet(run: StoredRun, choice: Choice) -> Sheet:
    genes = gene_table(run, _filter(RESULTS.name, choice))
    genes = genes.drop_columns("answer").append_column("answer", worded(genes["answer"], GENE_ANSWERS))
    columns = [
        Column("gene_symbol", TEXT, "The gene, or the colony of a line without one."),
        Column("answer", TEXT, f"One of: {'; '.join(GENE_ANSWERS.values())}."),
        Column("call", COUNT, "Its calls."),
        Column("tested", COUNT, "Its results that were tested."),
    ]
    return Sheet(
        ANSWERS_SHEET, "One row per gene.", columns, lambda: iter([genes]), lambda: iter([len(genes)])
    )


def _source(name: str) -> str:
    """Calls come from `results`, since `associations` lacks each sex's effect."""
    return RESULTS.name if name == CALLS else name


def _filter(name: str, choice: Choice) -> pc.Expression | None:
    if name == FALSE_POSITIVES.name:
        return pc.field("level").isin(["overall", "method"])
    conditions = [pc.field("significant")] * (name == CALLS or (choice.calls_only and name == GENES.name))
    if choice.genes:
        conditions.append(reduce(or_, (_is_of(name, gene) for gene in choice.genes)))
    return reduce(and_, conditions) if conditions else None


def _is_of(name: str, gene: Gene) -> pc.Expression:
    """The rows that `show` gives for it."""
    own = {GENES.name: gene.pooled, DISEASE_MODELS.name: gene.diseases, IMPUTED.name: gene.scores}
    rows = own.get(name, gene.results)
    is_of = pc.field("gene_symbol").isin(pc.unique(rows["gene_symbol"]))
    return is_of if name in own else is_of & pc.field("colony_id").isin(pc.unique(rows["colony_id"]))


def _sheet(run: StoredRun, name: str, wanted: pc.Expression | None) -> Sheet:
    schema, spec = SCHEMAS[_source(name)], _SPECS[name]
    known = {column.name: column for column in (*ASSOCIATIONS.columns, *_DERIVED, *schema.columns)}
    others = [
        other for other in (ASSOCIATIONS.names if name == CALLS else schema.names) if other in schema.names
    ]
    columns = [known[column] for column in dict.fromkeys([*spec.first, *others])]
    if not has_sexes(run):  # all mice are stored as females
        columns = [column for column in columns if not _BY_SEX.search(column.name)]
    meaning = "One row per call: each result that is significant." if name == CALLS else schema.meaning

    def sizes() -> Iterator[int]:
        return map(len, run.scan(schema.name, schema.names[:1], wanted))

    def parts() -> Iterator[pa.Table]:
        rows = run.scan(schema.name, filters=wanted)
        if spec.order and not sheet.has_more_rows_than(MOST_SORTED_ROWS):
            rows = iter([pa.concat_tables(rows).sort_by(list(spec.order))])
        if schema is RESULTS:
            rows = map(partial(_with_findings, Criteria.of(run)), rows)
        if name == CALLS:
            rows = map(partial(_with_terms, _terms(run)), rows)
        return map(_with_parameter_names, rows)

    sheet = Sheet(name, meaning, columns, parts, sizes)
    return sheet


def _with_parameter_names(rows: pa.Table) -> pa.Table:
    """A parameter without a name goes by its id, and one in a named metadata group says so."""
    for identifier in {"parameter_stable_id", "phenotype"}.intersection(rows.column_names):
        if "parameter_name" in rows.column_names:
            has_groups = identifier == "parameter_stable_id" and "metadata_group" in rows.column_names
            names = (
                parameter_names(rows) if has_groups else pc.coalesce(rows["parameter_name"], rows[identifier])
            )
            rows = rows.drop_columns("parameter_name").append_column("parameter_name", names)
    return rows


def _with_findings(criteria: Criteria, results: pa.Table) -> pa.Table:
    results = interpreted(results, criteria)
    is_found = is_one_of(results, "answer", FINDINGS)
    found, sizes = (np.full(len(results), None, object) for _ in range(2))
    for at, result in zip(np.flatnonzero(is_found), results.filter(is_found).to_pylist(), strict=True):
        found[at] = effects.finding(result)
        # It starts with a word, lest a spreadsheet take its sign for a formula.
        shown = effects.shown_effects(result)
        sizes[at] = "; ".join(f"{effect}" if effect.sex else f"difference {effect}" for effect in shown)
    derived = (
        worded(results["answer"], ANSWERS),
        pa.array(found, TEXT),
        pa.array(sizes, TEXT),
        adjustment_texts(results),
        flag_column(results),
        reason_column(results, criteria),
    )
    results = results.drop_columns("answer")
    return pa.table([*results.columns, *derived], [*results.column_names, *(own.name for own in _DERIVED)])


def _call_keys(calls: pa.Table) -> pa.Array:
    columns = calls.select(_CALL_KEY).columns
    return pc.binary_join_element_wise(*columns, "\x1f", null_handling="replace").combine_chunks()


def _terms(run: StoredRun) -> pa.Table:
    """The terms of each call, joined where it has several."""
    calls = ASSOCIATIONS.arrow.empty_table()
    if run.has(ASSOCIATIONS.name):
        calls = run.read(ASSOCIATIONS.name, [*_CALL_KEY, *_TERMS], pc.field("mp_term_id").is_valid())
    terms = calls.select(_TERMS).append_column("key", _call_keys(calls)).sort_by("mp_term_id")
    lists = terms.group_by("key", use_threads=False).aggregate([(name, "list") for name in _TERMS])
    return pa.table(
        {"key": lists["key"]} | {name: pc.binary_join(lists[f"{name}_list"], "; ") for name in _TERMS}
    )


def _with_terms(terms: pa.Table, calls: pa.Table) -> pa.Table:
    own = terms.take(pc.index_in(_call_keys(calls), terms["key"].combine_chunks()))
    for name in _TERMS:
        calls = calls.append_column(name, own[name])
    return calls
