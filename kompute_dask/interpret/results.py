"""Add to rows of `results` the codes that every rendering shows: answer, direction and sex."""

from enum import StrEnum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.analyses import STANDARD, WINDOWED
from kompute_dask.interpret.answers import ANSWER_COLUMNS, answers, is_underpowered, sex_p_values
from kompute_dask.interpret.columns import Mask, first_that_holds, is_known, is_one_of, is_true, numbers
from kompute_dask.interpret.criteria import SUGGESTIVE_P, Criteria
from kompute_dask.interpret.impc import fitted
from kompute_dask.methods import CATEGORICAL_METHODS, METHODS_WITH_MICE
from kompute_dask.stats.comparisons import Floats

SEXES = ("female", "male")
FIGURES = ("estimate", "lower", "upper", "se")
# What `interpreted` reads.
READ = (
    *ANSWER_COLUMNS,
    *("flag_weight_dependent", "weight_adjusted", "age_adjusted", "unadjusted_p"),
    *(
        "direction",
        "usual_category",
        "other_category",
        "mutant_mean",
        "control_mean",
        "effect_sex",
        "average_p",
        "interaction_p",
        *FIGURES,
    ),
    *(f"{sex}_{name}" for sex in SEXES for name in (*FIGURES, "p")),
    *(*(f"n_{sex}_mutants" for sex in SEXES), f"{STANDARD}_terms", f"{WINDOWED}_terms"),
)


class Direction(StrEnum):
    """Of the effect that is shown. For categories it is that of the share outside the usual category."""

    INCREASED = auto()
    DECREASED = auto()
    OPPOSITE = auto()  # in the two sexes
    UNCERTAIN = auto()
    OTHER_CATEGORY = auto()  # one category has taken another's place
    VERDICT = auto()  # on a whole line, such as lethal


def interpreted(results: pa.Table, criteria: Criteria) -> pa.Table:
    """The rows with these further columns.

    answer, shown_direction
        An `Answer` and a `Direction`.
    shown_sex, sole_sex
        The sex that the result speaks of, and the only one that was tested; empty for both.
    is_p_of_females
        Uncalibrated, `p_value` is the IMPC's genotype p, which beside `Genotype:Sex` is about females only.
    female_test_p, male_test_p
        Each sex's p-value, where `p_value` does not cover it.
    is_underpowered
        No effect could be a call.
    decisive_adjustment, is_call_unadjusted
        `body weight`, `age` or both, where adjusting changes the call or the sign; and whether only the
        unadjusted result is a call.
    """
    females, males = ((numbers(results, f"n_{sex}_mutants") > 0) & criteria.has_sexes for sex in SEXES)
    is_dependent, by_weight, by_age = (
        is_true(results, name) for name in ("flag_weight_dependent", "weight_adjusted", "age_adjusted")
    )
    # Format 1 does not say what was adjusted for, which could only be weight.
    adjustments = {"": ~is_dependent, "body weight and age": by_weight & by_age, "age": by_age}
    codes = {
        "decisive_adjustment": first_that_holds(adjustments, "body weight"),
        "is_call_unadjusted": is_call_unadjusted(results, criteria.alpha),
        "answer": answers(results, criteria),
        "sole_sex": first_that_holds({"female": females & ~males, "male": males & ~females}, ""),
        "is_p_of_females": _is_p_of_females(results) & (not criteria.is_calibrated),
        "is_underpowered": is_underpowered(results, criteria.alpha),
    } | {f"{sex}_test_p": p for sex, p in zip(SEXES, sex_p_values(results, criteria), strict=True)}
    for name, column in codes.items():
        results = results.append_column(name, pa.array(column, from_pandas=True))
    shown_sex = _shown_sex(results) if criteria.has_sexes else pa.repeat("", len(results))
    results = results.append_column("shown_sex", shown_sex)
    return results.append_column("shown_direction", _direction(results))


def is_call_unadjusted(results: pa.Table, alpha: float) -> Mask:
    """Whether it would be a call only without the adjustment for body weight or age."""
    is_dependent = is_true(results, "flag_weight_dependent") & ~is_true(results, "significant")
    return is_dependent & ~(numbers(results, "unadjusted_p") >= alpha)


def are_opposite(results: pa.Table, prefix: str = "") -> Mask:
    """Whether each sex has an effect of its own, one up and one down."""
    female, male = (numbers(results, f"{prefix}{sex}_estimate") for sex in SEXES)
    weaker = np.maximum(*(numbers(results, f"{prefix}{sex}_p") for sex in SEXES))
    return (female * male < 0) & (weaker < SUGGESTIVE_P)


def _is_p_of_females(results: pa.Table) -> Mask:
    is_by_sex = pc.match_substring(fitted(results, "terms"), "Genotype:Sex").fill_null(False).to_numpy()
    return is_by_sex & is_known(results, "p_value")


def _shown_sex(results: pa.Table) -> pa.Array:
    """The sex of a call. Short of one, a suggestive p must be owed to that sex, or the sexes must differ."""
    p = numbers(results, "p_value")
    stands_apart = (p < numbers(results, "average_p")) | (numbers(results, "interaction_p") < SUGGESTIVE_P)
    is_pointed = is_true(results, "significant") | ~is_one_of(results, "method", METHODS_WITH_MICE)
    is_pointed |= (p < SUGGESTIVE_P) & stands_apart
    rules = {
        sex: is_one_of(results, "sole_sex", [sex]) | (is_pointed & is_one_of(results, "effect_sex", [sex]))
        for sex in SEXES
    }
    is_of_females = is_true(results, "is_p_of_females") & ~is_true(results, "impc_call")
    return first_that_holds(rules | {"female": rules["female"] | is_of_females}, "")


def _shown_figure(results: pa.Table, name: str) -> Floats:
    has_own = [is_one_of(results, "shown_sex", [sex]) & is_known(results, f"{sex}_estimate") for sex in SEXES]
    return np.select(has_own, [numbers(results, f"{sex}_{name}") for sex in SEXES], numbers(results, name))


def _direction(results: pa.Table) -> pa.Array:
    """A call's `direction` says whether its shift is certain. Otherwise the interval must exclude 0."""
    estimate, lower, upper, se = (_shown_figure(results, name) for name in FIGURES)
    # The IMPC's analyses and format 1 give no interval, and their effects are taken as they are.
    excludes_zero = np.where(np.isnan(lower + upper), ~np.isnan(se), (lower > 0) | (upper < 0))
    is_categorical = is_one_of(results, "method", CATEGORICAL_METHODS)
    is_certain = np.select(
        [is_categorical, is_known(results, "direction")],
        [
            is_known(results, "other_category") | (is_known(results, "usual_category") & excludes_zero),
            ~is_one_of(results, "direction", ["abnormal"]),
        ],
        excludes_zero,
    )
    rules = {
        Direction.VERDICT: ~is_one_of(results, "method", METHODS_WITH_MICE),
        Direction.OPPOSITE: are_opposite(results),
        Direction.INCREASED: is_certain & (estimate > 0),
        Direction.DECREASED: is_certain & (estimate <= 0),
        Direction.OTHER_CATEGORY: is_categorical,
    }
    return first_that_holds(rules, Direction.UNCERTAIN)
