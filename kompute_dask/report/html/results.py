"""Build the columns of the page's table of results."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.analyses import CALIBRATED, IMPC_ANALYSES
from kompute_dask.interpret.answers import FINDINGS
from kompute_dask.interpret.columns import is_one_of, is_true
from kompute_dask.interpret.criteria import Criteria
from kompute_dask.interpret.genes import named
from kompute_dask.interpret.impc import impc_p, is_disputed
from kompute_dask.interpret.results import FIGURES, READ, SEXES, Direction, interpreted
from kompute_dask.methods import CATEGORICAL_METHODS, METHODS_WITH_MICE
from kompute_dask.report import effects
from kompute_dask.report.disputes import dispute_columns
from kompute_dask.report.effects import Effect
from kompute_dask.report.html import result_counts
from kompute_dask.report.html.packing import PackedColumn, figures, numerals, padded, texts
from kompute_dask.report.html.selection import in_order, rows_at
from kompute_dask.report.wording import (
    ANSWERS,
    FLAG_WORDS,
    WHY_NOT_TESTED,
    Row,
    amount,
    flag_column,
    p_text,
    sd_text,
    worded,
)
from kompute_dask.storage.schemas.results import ASSOCIATIONS, KEY, RESULTS
from kompute_dask.storage.stored_run import StoredRun

MOST_ROWS, MOST_DETAILED = 200_000, 40_000
_FIRST_NAMES = ("gene_symbol", "zygosity", "phenotyping_center", "procedure_name", "parameter_name")
_LAST_NAMES = ("colony_id", "allele_symbol", "parameter_stable_id", "life_stage_name", "metadata_group")
_PROFILE_ORDER = (
    *("gene_symbol", "procedure_name", "parameter_name", "parameter_stable_id", "life_stage_name"),
    *("zygosity", "phenotyping_center", "colony_id"),
)
_EFFECT = (
    *("method", "status", "category", "usual_category", "other_category"),
    *(
        "standardised_effect",
        "shared_variance",
        *FIGURES,
        *(f"{sex}_{name}" for sex in SEXES for name in FIGURES),
    ),
)
_BRIEF = [
    name
    for name in RESULTS.names
    if name
    in {
        *KEY,
        *_FIRST_NAMES,
        *_LAST_NAMES,
        *READ,
        *FLAG_WORDS,
        *_EFFECT,
        "n_mutants",
        "n_controls",
        "covariates",
    }
    or name.endswith(("_estimate", "_se"))
]


class Chosen(NamedTuple):
    brief: pa.Table  # the most wanted first
    detailed: pa.Table  # the first of them, with every column


def choose(run: StoredRun, counts: result_counts.ResultCounts) -> Chosen:
    brief, detailed = [], []
    for rows, ranks in rows_at(run.scan(RESULTS.name), counts.ranking.best(MOST_ROWS)):
        is_detailed = ranks < MOST_DETAILED
        brief.append((rows.select(_BRIEF), ranks))
        detailed.append((rows.filter(is_detailed), ranks[is_detailed]))
    return Chosen(
        *(interpreted(rows, Criteria.of(run)) for rows in (named(in_order(brief)), in_order(detailed)))
    )


def profile_order(rows: pa.Table) -> np.ndarray:
    return pc.sort_indices(rows, [(name, "ascending") for name in _PROFILE_ORDER]).to_numpy().astype(int)


def answer_columns(codes: pa.Array, words: Mapping[Any, str] = ANSWERS) -> dict[str, PackedColumn]:
    return {"answer_code": texts(codes), "answer": texts(worded(codes, words))}


def result_columns(run: StoredRun, chosen: Chosen) -> dict[str, PackedColumn]:
    rows = chosen.brief
    least_possible = pc.if_else(rows["is_underpowered"], rows["least_possible_p"], None)
    return {
        **{name: texts(rows[name]) for name in _FIRST_NAMES},
        **answer_columns(rows["answer"]),
        **_findings(rows),
        **{name: figures(rows[name], p_text) for name in ("p_value", "q_value")},
        **{name: figures(rows[name]) for name in ("n_mutants", "n_controls")},
        "doubts": texts(flag_column(rows)),
        "not_tested_because": texts(worded(rows["status"], WHY_NOT_TESTED)),
        "least_possible_p": figures(least_possible, p_text),
        "direction": texts(rows["direction"]),
        "direction_code": texts(rows["shown_direction"]),
        "adjustment": texts(effects.adjustment_column(rows)),
        "verdict": texts(pc.if_else(is_one_of(rows, "method", METHODS_WITH_MICE), None, rows["category"])),
        "mp_term": texts(_terms(run, rows)),
        **{name: padded(column, len(rows)) for name, column in _details(chosen.detailed).items()},
        **_impc(rows, Criteria.of(run)),
        **{name: texts(rows[name]) for name in _LAST_NAMES},
    }


def _each(table: pa.Table, columns: Sequence[str]) -> Iterator[Row]:
    for batch in table.select(list(columns)).to_batches(10_000):
        yield from batch.to_pylist()


def _findings(rows: pa.Table) -> dict[str, PackedColumn]:
    findings, sexes, shown = [], [], []
    for row in _each(
        rows, [*_EFFECT, "answer", "shown_direction", "shown_sex", "sole_sex", "decisive_adjustment"]
    ):
        found = effects.shown_effects(row)
        is_told = row["answer"] in FINDINGS or (
            row["category"] and row["shown_direction"] == Direction.VERDICT
        )
        findings.append(effects.finding(row) if is_told else "")
        sexes.append("female, male" if len(found) > 1 else row["shown_sex"] or "both" * bool(found))
        shown.append([*found, None, None][:2])
    columns = {"finding": texts(findings), "effect_sex": texts(sexes)}
    is_scaled = rows["shared_variance"].is_valid().to_numpy()
    for place, name in enumerate(("effect", "second_effect")):
        own = [pair[place] for pair in shown]
        columns |= _estimates(own, name, f"{name}_") | _in_sd(own, is_scaled, f"{name}_sd")
    return columns | {
        "effect_unit": texts(np.where(is_one_of(rows, "method", CATEGORICAL_METHODS), "points", ""))
    }


def _estimates(found: Sequence[Effect | None], name: str, prefix: str) -> dict[str, PackedColumn]:
    table = [effect.numerals() if effect else ("", "", "", "") for effect in found]
    names = (name, *(prefix + figure for figure in FIGURES[1:]))
    return {name: numerals([row[place] for row in table]) for place, name in enumerate(names)}


@np.errstate(invalid="ignore", divide="ignore")
def _in_sd(found: Sequence[Effect | None], is_scaled: np.ndarray, name: str) -> dict[str, PackedColumn]:
    """Only where the effect in SD is the estimate over a scale does that scale also give an interval."""
    table = [(e.in_sd, e.estimate, e.lower, e.upper) if e else (None,) * 4 for e in found]
    in_sd, estimate, lower, upper = np.array(table, float).reshape(-1, 4).T
    scale = np.where(is_scaled, in_sd / estimate, np.nan)
    values = {name: in_sd, f"{name}_lower": lower * scale, f"{name}_upper": upper * scale}
    return {name: figures(column, sd_text) for name, column in values.items()}


def _details(rows: pa.Table) -> dict[str, PackedColumn]:
    columns: dict[str, PackedColumn] = {}
    results = list(_each(rows, _EFFECT))
    for sex, prefix in (("", ""), ("female", "female_"), ("male", "male_")):
        columns |= _estimates([effects.sex_effect(row, sex) for row in results], f"{prefix}estimate", prefix)
    incomplete = rows["n_incomplete_mutants"].to_numpy() + rows["n_incomplete_controls"].to_numpy()
    adjusted = map(effects.adjustments, _each(rows, ["weight_adjusted", "age_adjusted", "covariates"]))
    on_faulty_days = rows["n_mutants_on_faulty_days"].to_numpy()
    p_values = ("female_p", "male_p", "interaction_p", "unadjusted_p")
    return columns | {
        **{name: figures(rows[name], p_text) for name in p_values},
        "unadjusted_estimate": figures(rows["unadjusted_estimate"], partial(amount, digits=3, sign="+")),
        **{name: figures(rows[name], partial(amount, digits=4)) for name in ("mutant_mean", "control_mean")},
        "adjusted_for": texts(list(map("; ".join, adjusted))),
        "fold": texts(list(map(effects.fold_text, _each(rows, ["fold_change", "fold_lower", "fold_upper"])))),
        "n_mutants_on_faulty_days": figures(np.where(on_faulty_days > 0, on_faulty_days, np.nan)),
        "n_incomplete": figures(np.where(incomplete > 0, incomplete, np.nan)),
        "impc_not_made_because": texts(worded(rows["standard_status"], WHY_NOT_TESTED)),
    }


def _impc(rows: pa.Table, criteria: Criteria) -> dict[str, PackedColumn]:
    disputes, least = is_disputed(rows, criteria.alpha), {name: impc_p(rows, name) for name in IMPC_ANALYSES}
    is_ours = (
        is_true(rows, "significant") & is_one_of(rows, "method", METHODS_WITH_MICE) & criteria.is_calibrated
    )
    effect, reason = dispute_columns(rows, criteria)
    strongest = np.fmin.reduce([*least.values(), rows["p_value"].to_numpy()])
    return {
        "called_by": _named_flags(
            {name: p < criteria.alpha for name, p in least.items()} | {CALIBRATED: is_ours}
        ),
        **{f"{name}_least_p": figures(np.where(disputes, p, np.nan), p_text) for name, p in least.items()},
        "least_disputed_p": figures(np.where(disputes, strongest, np.nan), p_text),
        "impc_effect": texts(effect),
        "why_only_impc": texts(reason),
    }


def _named_flags(flags: Mapping[Any, np.ndarray]) -> PackedColumn:
    """The names of the flags that each row has."""
    names = [
        ", ".join(name for place, name in enumerate(flags) if code >> place & 1)
        for code in range(2 ** len(flags))
    ]
    codes = np.sum([flag.astype(int) << place for place, flag in enumerate(flags.values())], axis=0)
    return PackedColumn(np.array(names, object), codes, False)


def _terms(run: StoredRun, rows: pa.Table) -> np.ndarray:
    chosen = rows.select(KEY).append_column("row", pa.array(np.arange(len(rows)))).filter(rows["significant"])
    terms = np.full(len(rows), "", object)
    wanted = [*KEY, "mp_term_id", "mp_term_name"]
    for calls in run.scan(ASSOCIATIONS.name, wanted) if run.has(ASSOCIATIONS.name) else ():
        calls = calls.filter(calls["mp_term_id"].is_valid())
        near = chosen.filter(pc.is_in(chosen["parameter_stable_id"], pc.unique(calls["parameter_stable_id"])))
        for call in near.join(calls, KEY, join_type="inner", use_threads=False).drop_columns(KEY).to_pylist():
            terms[call["row"]] = f"{call['mp_term_id']} {call['mp_term_name'] or ''}".strip()
    return terms
