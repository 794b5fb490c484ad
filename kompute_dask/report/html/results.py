"""Turn rows of `results` into the rows that the page shows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.analyses import CALIBRATED, IMPC_ANALYSES
from kompute_dask.interpret.answers import ANSWER_COLUMNS, FINDINGS
from kompute_dask.interpret.columns import first_that_holds, is_known, is_one_of, is_true, numbers, only
from kompute_dask.interpret.criteria import Criteria
from kompute_dask.interpret.genes import named
from kompute_dask.interpret.impc import IMPC_P_COLUMNS, impc_p, is_disputed
from kompute_dask.interpret.results import SEXES, Direction, interpreted
from kompute_dask.methods import CATEGORICAL_METHODS, METHODS_WITH_MICE
from kompute_dask.report import disputes, effects
from kompute_dask.report.effect_columns import (
    EffectColumns,
    adjustment_texts,
    effect_texts,
    fold_columns,
    shown_columns,
)
from kompute_dask.report.figures import by_distinct, formatted, joined_text, p_figures, significant
from kompute_dask.report.html import viewer
from kompute_dask.report.html.source import TERM, ReportSource, places_in
from kompute_dask.report.wording import ANSWERS, WHY_NOT_TESTED, amount, flag_column, parameter_names, worded
from kompute_dask.stats.comparisons import Floats
from kompute_dask.storage.schemas.results import KEY

_FIRST_NAMES = ("gene_symbol", "zygosity", "phenotyping_center", "procedure_name")
_LAST_NAMES = ("colony_id", "allele_symbol", "parameter_stable_id", "life_stage_name", "metadata_group")
PROFILE_ORDER = (
    *("gene_symbol", "procedure_name", "parameter_name", "parameter_stable_id", "life_stage_name"),
    *("zygosity", "phenotyping_center", "colony_id", "metadata_group"),
)
JUDGED = ("colony_id", *ANSWER_COLUMNS)
_CATEGORIES = ("usual_category", "other_category")
_FINDING = (
    "method",
    "category",
    *_CATEGORIES,
    "shown_direction",
    "shown_sex",
    "sole_sex",
    "decisive_adjustment",
)
_DIRECTIONS = {
    Direction.INCREASED: "increased",
    Direction.DECREASED: "decreased",
    Direction.OPPOSITE: "opposite in the sexes",
    Direction.UNCERTAIN: "not certain",
}
# What a row shows only when it is opened, and lacks in a file that is short of room.
_ESTIMATES = [
    f"{sex}{name}" for sex in ("", "female_", "male_") for name in ("estimate", "lower", "upper", "se")
]
_P_VALUES = ["female_p", "male_p", "interaction_p", "unadjusted_p", *IMPC_P_COLUMNS]
_FOR_PLOTS = ["n_female_mutants", "n_male_mutants", "standard_n", "fitted_in_release"]
DETAILS = [
    *(*_ESTIMATES, *_P_VALUES, *_FOR_PLOTS, "window_l", "window_k", "mutant_mean", "control_mean"),
    *("unadjusted_estimate", "fold_change", "fold_lower", "fold_upper", "plot", "course"),
]


def weakness(source: ReportSource, rows: pa.Table) -> Floats:
    """Calls, then disputed results, then the rest; each by p-value. A verdict counts as a bare call."""
    is_call, alpha = is_true(rows, "significant"), source.criteria.alpha
    p = np.where(is_one_of(rows, "method", METHODS_WITH_MICE), numbers(rows, "p_value"), np.nan)
    p = np.where(np.isnan(p), np.where(is_call, alpha, 1), p)
    # This rises with p, stays below 1, and keeps tiny p-values apart when it is added to a whole number.
    fraction = 0.9 / (1 - np.log10(np.maximum(p, 1e-320)))
    return np.select([is_call, is_disputed(rows, alpha)], [0, 1], 2) + fraction


def answer_columns(codes: pa.Array, words: dict = ANSWERS) -> dict[str, pa.Array]:
    return {"answer_code": codes, "answer": worded(codes, words)}


def result_rows(source: ReportSource, stored: pa.Table) -> dict[str, pa.Array]:
    rows = interpreted(named(stored).combine_chunks(), source.criteria)
    terms = source.terms.select(TERM).take(places_in(rows, source.terms, KEY))
    is_share = is_one_of(rows, "method", CATEGORICAL_METHODS)
    return {
        **{name: rows[name] for name in _FIRST_NAMES},
        "parameter_name": parameter_names(rows),
        **answer_columns(rows["answer"]),
        "finding": _findings(rows),
        **shown_columns(rows),
        "effect_unit": first_that_holds({"points": is_share}, ""),
        "share_of": by_distinct(rows.select(_CATEGORIES), _CATEGORIES, effects.counted_categories, is_share),
        **{name: p_figures(rows[name]) for name in ("p_value", "q_value")},
        **{name: rows[name] for name in ("n_mutants", "n_controls")},
        "doubts": flag_column(rows),
        "not_tested_because": worded(rows["status"], WHY_NOT_TESTED),
        "least_possible_p": p_figures(only(rows["least_possible_p"], rows["is_underpowered"])),
        "direction": rows["direction"],
        "direction_code": rows["shown_direction"],
        "shown_direction": only(worded(rows["shown_direction"], _DIRECTIONS), is_known(rows, "estimate")),
        "adjustment": adjustment_texts(rows),
        "verdict": only(rows["category"], ~is_one_of(rows, "method", METHODS_WITH_MICE)),
        **{name: terms[name] for name in TERM},
        **_details(rows),
        **_impc(rows, source.criteria),
        **{name: rows[name] for name in _LAST_NAMES},
        **viewer.file_columns(source.catalog, rows),
    }


def _findings(rows: pa.Table) -> pa.Array:
    is_verdict = is_known(rows, "category") & is_one_of(rows, "shown_direction", [Direction.VERDICT])
    rows = rows.append_column("rises_in_females", pc.greater(rows["female_estimate"], 0))
    is_told = is_one_of(rows, "answer", FINDINGS) | is_verdict
    return by_distinct(rows, [*_FINDING, "rises_in_females"], effects.finding, is_told)


def _details(rows: pa.Table) -> dict[str, pa.Array]:
    columns: dict[str, pa.Array] = {}
    for prefix in ("", "female_", "male_"):
        columns |= EffectColumns.of(rows, {prefix: True}).named(f"{prefix}estimate", prefix)
    incomplete = pc.add(rows["n_incomplete_mutants"], rows["n_incomplete_controls"])
    counts = {"n_mutants_on_faulty_days": rows["n_mutants_on_faulty_days"], "n_incomplete": incomplete}
    adjusted = ("weight_adjusted", "age_adjusted", "covariates")
    return columns | {
        **{name: p_figures(rows[name]) for name in _P_VALUES},
        "unadjusted_estimate": formatted(rows["unadjusted_estimate"], lambda x: amount(x, 3, "+"), 3),
        **{
            name: significant(rows[name], 4)
            for name in ("mutant_mean", "control_mean", "window_l", "window_k")
        },
        "adjusted_for": by_distinct(
            rows.select(adjusted), adjusted, lambda row: "; ".join(effects.adjustments(row))
        ),
        **fold_columns(rows),
        **{name: only(count, pc.greater(count, 0)) for name, count in counts.items()},
        "impc_not_made_because": worded(rows["standard_status"], WHY_NOT_TESTED),
        **{name: rows[name] for name in _FOR_PLOTS},
        "frozen": first_that_holds({"yes": is_true(rows, "frozen")}, ""),
    }


def _impc(rows: pa.Table, criteria: Criteria) -> dict[str, pa.Array]:
    disputed, least = is_disputed(rows, criteria.alpha), {name: impc_p(rows, name) for name in IMPC_ANALYSES}
    is_below = numbers(rows, "p_value") < criteria.alpha
    callers = {name: p < criteria.alpha for name, p in least.items()}
    callers[CALIBRATED] = is_below & is_one_of(rows, "method", METHODS_WITH_MICE) & criteria.is_calibrated
    strongest = np.fmin.reduce([*least.values(), numbers(rows, "p_value")])
    theirs, place = disputes.placed_disputes(rows, criteria)
    return {
        "called_by": by_distinct(
            pa.table(callers), list(callers), lambda row: ", ".join(filter(row.get, row))
        ),
        "dispute": first_that_holds(
            {"impc_only": place.is_valid().to_numpy(False), "ours_only": disputed}, ""
        ),
        **{f"{name}_least_p": p_figures(np.where(disputed, p, np.nan)) for name, p in least.items()},
        "least_disputed_p": p_figures(np.where(disputed, strongest, np.nan)),
        "impc_effect": _impc_effects(theirs).take(place),
        "reason": worded(theirs["why_no_call"], disputes.SHORT_REASONS).take(place),
        "why_only_impc": disputes.reasons(theirs, criteria.alpha).take(place),
    }


def _impc_effects(rows: pa.Table) -> pa.Array:
    """As `disputes.impc_effect`, but null where the IMPC's test has no coefficient."""

    def text(wanted: dict[str, list[str]], sex: pa.Array) -> pa.Array:
        prefixes = {
            f"{analysis}_{prefix}": is_one_of(rows, "impc_analysis", [analysis])
            & is_one_of(rows, "impc_sexes", sexes)
            for analysis in IMPC_ANALYSES
            for prefix, sexes in wanted.items()
        }
        return effect_texts(rows, EffectColumns.of(rows, dict(prefixes)), sex)

    female, male = (text({f"{sex}_": [sex, "female male"]}, pa.repeat(sex, len(rows))) for sex in SEXES)
    return pc.coalesce(text({"": ["both"]}, rows["sole_sex"]), joined_text(female, "; ", male), female, male)
