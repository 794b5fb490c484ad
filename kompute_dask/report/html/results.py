"""The page's table of results, in the words and figures that `show` also uses."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.methods import METHODS
from kompute_dask.report import effects
from kompute_dask.report.effects import EFFECT_COLUMNS, IMPC_ANALYSES, IMPC_COLUMNS, Effect
from kompute_dask.report.html import census
from kompute_dask.report.html.packing import Column, figures, numerals, padded, texts
from kompute_dask.report.html.selection import in_order, rows_at
from kompute_dask.report.wording import DOUBTS, Row, amount, p_text, sd_text
from kompute_dask.storage.schemas.results import ASSOCIATIONS, KEY, RESULTS
from kompute_dask.storage.stored_run import StoredRun

MOST_ROWS, MOST_DETAILED = 200_000, 40_000
_FIRST_NAMES = ("gene_symbol", "zygosity", "phenotyping_center", "procedure_name", "parameter_name")
_LAST_NAMES = ("colony_id", "allele_symbol", "parameter_stable_id", "life_stage_name", "metadata_group")
_PROFILE_ORDER = (
    *("gene_symbol", "procedure_name", "parameter_name", "parameter_stable_id", "life_stage_name"),
    *("zygosity", "phenotyping_center", "colony_id"),
)
_BRIEF = list(
    dict.fromkeys(
        [*KEY, *_FIRST_NAMES, *_LAST_NAMES, *IMPC_COLUMNS, *DOUBTS, "q_value", "n_mutants", "n_controls"]
    )
)
_FIGURES = ("estimate", "lower", "upper", "se")
_WITHOUT_MICE = pa.array([name for name, method in METHODS.items() if not method.has_mice])


class Chosen(NamedTuple):
    brief: pa.Table  # the most wanted first
    detailed: pa.Table  # the first of them, with every column


def choose(run: StoredRun, counts: census.Census) -> Chosen:
    brief, detailed = [], []
    for rows, ranks in rows_at(run.scan(RESULTS.name), counts.ranking.best(MOST_ROWS)):
        is_detailed = ranks < MOST_DETAILED
        brief.append((rows.select(_BRIEF), ranks))
        detailed.append((rows.filter(is_detailed), ranks[is_detailed]))
    return Chosen(census.named(in_order(brief)), in_order(detailed))


def profile_order(rows: pa.Table) -> np.ndarray:
    return pc.sort_indices(rows, [(name, "ascending") for name in _PROFILE_ORDER]).to_numpy().astype(int)


def result_columns(run: StoredRun, chosen: Chosen) -> dict[str, Column]:
    rows, alpha = chosen.brief, run.testing.alpha
    is_call, is_tested = census.are_calls(rows), pc.equal(rows["status"], "ok").to_numpy()
    least_possible = rows["least_possible_p"].to_numpy()
    is_verdict = pc.is_in(rows["method"], _WITHOUT_MICE)
    return {
        **{name: texts(rows[name]) for name in _FIRST_NAMES},
        "answer": texts(np.select([is_call, is_tested], ["call", "no call"], "not tested")),
        **_findings(rows),
        **{name: figures(rows[name], p_text) for name in ("p_value", "q_value")},
        **{name: figures(rows[name]) for name in ("n_mutants", "n_controls")},
        "doubts": _named_flags(
            {text: pc.fill_null(rows[flag], False).to_numpy() for flag, text in DOUBTS.items()}
        ),
        "not_tested_because": _reasons(rows["status"]),
        "least_possible_p": figures(np.where(least_possible >= alpha, least_possible, np.nan), p_text),
        "direction": texts(rows["direction"]),
        "verdict": texts(pc.if_else(is_verdict, rows["category"], None)),
        "mp_term": texts(_terms(run, rows)),
        **{name: padded(column, len(rows)) for name, column in _details(chosen.detailed).items()},
        **_impc(rows, alpha, is_calibrated="calibrated" in run.testing.analyses),
        **{name: texts(rows[name]) for name in _LAST_NAMES},
    }


def _each(table: pa.Table, columns: Sequence[str]) -> Iterator[Row]:
    """Several times as fast as `to_pylist`. A missing number is NaN."""
    for batch in table.select(list(dict.fromkeys(columns))).to_batches(10_000):
        cells = [column.to_numpy(zero_copy_only=False).tolist() for column in batch.columns]
        names = batch.column_names
        yield from (dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True))


def _findings(rows: pa.Table) -> dict[str, Column]:
    findings, sexes, shown = [], [], []
    for row in _each(rows, [*EFFECT_COLUMNS, "q_value"]):
        found = effects.shown_effects(row)
        is_verdict = row["category"] and not METHODS[row["method"]].has_mice
        is_told = row["significant"] or is_verdict or row["q_value"] < census.DISCOVERY_Q
        findings.append(effects.finding(row) if is_told else "")
        sexes.append("female, male" if len(found) > 1 else effects.shown_sex(row) or "both" * bool(found))
        shown.append([*found, None, None][:2])
    columns = {"finding": texts(findings), "effect_sex": texts(sexes)}
    is_scaled = rows["shared_variance"].is_valid().to_numpy()
    for place, name in enumerate(("effect", "second_effect")):
        own = [pair[place] for pair in shown]
        columns |= _estimates(own, name, f"{name}_") | _in_sd(own, is_scaled, f"{name}_sd")
    is_share = pc.is_in(
        rows["method"], pa.array([name for name in METHODS if METHODS[name].holds_categories])
    )
    return columns | {"effect_unit": texts(pc.if_else(is_share, "points", None))}


def _estimates(found: Sequence[Effect | None], name: str, prefix: str) -> dict[str, Column]:
    def cells(effect: Effect) -> tuple[str, str, str, str]:
        estimate, spread = effect.figures()
        lower, is_interval, upper = spread.partition(" to ")
        se = "" if is_interval else spread.removeprefix("se ")
        return estimate.removesuffix(" points"), lower if is_interval else "", upper, se

    table = [cells(effect) if effect else ("", "", "", "") for effect in found]
    names = (name, *(prefix + figure for figure in _FIGURES[1:]))
    return {name: numerals([row[place] for row in table]) for place, name in enumerate(names)}


@np.errstate(invalid="ignore", divide="ignore")
def _in_sd(found: Sequence[Effect | None], is_scaled: np.ndarray, name: str) -> dict[str, Column]:
    """Only where the effect in SD is the estimate over a scale does that scale also give an interval."""
    table = [(e.in_sd, e.estimate, e.lower, e.upper) if e else (None,) * 4 for e in found]
    in_sd, estimate, lower, upper = np.array(table, float).reshape(-1, 4).T
    scale = np.where(is_scaled, in_sd / estimate, np.nan)
    values = {name: in_sd, f"{name}_lower": lower * scale, f"{name}_upper": upper * scale}
    return {name: figures(column, sd_text) for name, column in values.items()}


def _details(rows: pa.Table) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for prefix in ("", "female_", "male_"):
        own = [prefix + name for name in _FIGURES]
        found = [_stored_effect(row, own) for row in _each(rows, ["method", *own])]
        columns |= _estimates(found, own[0], prefix)
    incomplete = rows["n_incomplete_mutants"].to_numpy() + rows["n_incomplete_controls"].to_numpy()
    weight = pc.if_else(rows["weight_adjusted"], "body weight", None)
    adjusted = pc.binary_join_element_wise(weight, rows["covariates"], "; ", null_handling="replace")
    p_values = ("female_p", "male_p", "interaction_p", "unadjusted_p")
    return columns | {
        **{name: figures(rows[name], p_text) for name in p_values},
        "unadjusted_estimate": figures(rows["unadjusted_estimate"], partial(amount, digits=3, sign="+")),
        **{name: figures(rows[name], partial(amount, digits=4)) for name in ("mutant_mean", "control_mean")},
        "adjusted_for": texts(pc.utf8_trim(adjusted, "; ")),
        "n_incomplete": figures(np.where(incomplete > 0, incomplete, np.nan)),
        "impc_not_made_because": _reasons(rows["standard_status"]),
    }


def _stored_effect(row: Row, columns: Sequence[str]) -> Effect | None:
    estimate, lower, upper, se = (None if math.isnan(row[name]) else row[name] for name in columns)
    is_share = METHODS[row["method"]].holds_categories
    return None if estimate is None else Effect("", estimate, lower, upper, se, is_share)


def _impc(rows: pa.Table, alpha: float, *, is_calibrated: bool) -> dict[str, Column]:
    is_call, is_disputed = census.are_calls(rows), census.are_disputed(rows, alpha)
    least = {analysis: census.least_p(rows, analysis) for analysis in IMPC_ANALYSES}
    has_mice = ~pc.is_in(rows["method"], _WITHOUT_MICE).to_numpy()
    callers = {analysis: p < alpha for analysis, p in least.items()}
    effect, reason = np.full((2, len(rows)), "", object)
    only = np.flatnonzero(is_disputed & ~is_call)
    for place, row in zip(
        only, _each(rows.select(list(dict.fromkeys(IMPC_COLUMNS))).take(only), IMPC_COLUMNS), strict=True
    ):
        if call := effects.impc_call(row, alpha, is_calibrated):
            effect[place], reason[place] = "; ".join(map(str, call.effects)), call.reason
    strongest = np.fmin.reduce([*least.values(), rows["p_value"].to_numpy()])
    return {
        "called_by": _named_flags(callers | {"calibrated": is_call & has_mice & is_calibrated}),
        **{f"{name}_least_p": figures(np.where(is_disputed, p, np.nan), p_text) for name, p in least.items()},
        "least_disputed_p": figures(np.where(is_disputed, strongest, np.nan), p_text),
        "impc_effect": texts(effect),
        "why_only_impc": texts(reason),
    }


def _named_flags(flags: dict[str, np.ndarray]) -> Column:
    """The names of the flags that each row has."""
    names = [
        ", ".join(name for place, name in enumerate(flags) if code >> place & 1)
        for code in range(2 ** len(flags))
    ]
    codes = np.sum([flag.astype(int) << place for place, flag in enumerate(flags.values())], axis=0)
    return Column(np.array(names, object), codes, False)


def _reasons(statuses: pa.ChunkedArray) -> Column:
    column = texts(pc.if_else(pc.equal(statuses, "ok"), None, statuses))
    return column._replace(levels=np.array(list(map(effects.why_not_tested, column.levels)), object))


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
