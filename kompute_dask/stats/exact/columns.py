"""Combine a line's subtests and sex strata into one p-value, and build its result columns."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from kompute_dask.stats.comparisons import FEMALE, MALE, Floats
from kompute_dask.stats.exact.eligibility import BOTH, Booleans, Eligible
from kompute_dask.stats.outcomes import CallDirection, EffectSex
from kompute_dask.stats.result_columns import CLEAR_IN_ONE_SEX, SMALLEST_P

Columns = dict[str, NDArray[Any]]

Z_95 = float(ndtri(0.975))
SHARES = (0.1, 0.1, 0.8)  # of the error rate, for the females, the males and both
NOTABLE_P = 0.05  # above which there is no result for one mouse to drive


class Subtest(NamedTuple):
    """One of the tests behind `p_value`, such as a shift or one tail. Comparison x (FEMALE, MALE, BOTH)."""

    p: Floats  # divided by its share of the error rate; NaN where it was not worth testing
    rests_on_one_mouse: Booleans


class Shift(NamedTuple):
    """The effect that is estimated. Comparison x (FEMALE, MALE, BOTH)."""

    p: Floats
    sign: Floats
    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats
    standardised: Floats
    mutant_mean: Floats
    control_mean: Floats
    interaction_p: Floats  # by comparison


def normal_score(p: Floats) -> Floats:
    return -ndtri(np.clip(p, SMALLEST_P, 1) / 2)


def finding_columns(mice: Eligible, shift: Shift, subtests: list[Subtest], has_direction: bool) -> Columns:
    rows, is_tested = np.arange(mice.size), mice.n_mutants > 0
    has_both_sexes = is_tested[:, FEMALE] & is_tested[:, MALE]
    each_p = np.nan_to_num([subtest.p for subtest in subtests], nan=np.inf)
    p = np.where(is_tested, np.clip(each_p.min(axis=0), SMALLEST_P, 1), np.nan)
    weighted = p / np.where(has_both_sexes[:, None], SHARES, (1, 1, np.nan))
    best, effect_sex = np.nanargmin(weighted, axis=1), _effect_sex(p)
    p_value = np.minimum(weighted[rows, best], 1)
    is_one_mouse = np.array([subtest.rests_on_one_mouse for subtest in subtests])
    abnormal = np.full(mice.size, CallDirection.ABNORMAL)
    columns = {
        "p_value": p_value,
        "z": shift.sign[:, BOTH] * normal_score(shift.p[:, BOTH]) + 0.0,  # adding 0 turns −0 into 0
        "standardised_effect": shift.standardised[:, BOTH],
        "mutant_mean": shift.mutant_mean[:, BOTH],
        "control_mean": shift.control_mean[:, BOTH],
        "interaction_p": np.where(has_both_sexes, np.clip(shift.interaction_p, SMALLEST_P, 1), np.nan),
        "effect_sex": effect_sex,
        "direction": _direction(shift, effect_sex) if has_direction else abnormal,
        "flag_one_mouse": is_one_mouse[each_p[:, rows, best].argmin(axis=0), rows, best]
        & (p_value < NOTABLE_P),
    }
    shift = shift._replace(p=np.clip(shift.p, SMALLEST_P, 1))
    for prefix, sex in (("", BOTH), ("female_", FEMALE), ("male_", MALE)):
        for name in ("estimate", "se", "lower", "upper", "p"):
            columns[prefix + name] = np.where(is_tested, getattr(shift, name), np.nan)[:, sex]
    columns["average_p"] = columns.pop("p")
    return columns


def _effect_sex(p: Floats) -> NDArray[Any]:
    """Where the effect lies: in one sex if the other is untested, or is unclear and weakens the evidence."""
    alone = [
        np.isnan(p[:, other])
        | ((p[:, sex] < np.minimum(p[:, other], p[:, BOTH])) & (p[:, other] >= CLEAR_IN_ONE_SEX))
        for sex, other in ((FEMALE, MALE), (MALE, FEMALE))
    ]
    return np.select(alone, [EffectSex.FEMALE, EffectSex.MALE], EffectSex.BOTH)


def _direction(shift: Shift, effect_sex: NDArray[Any]) -> NDArray[Any]:
    """Up or down if `z` and the interval of `effect_sex` agree and neither sex opposes; else abnormal."""
    sex = np.select([effect_sex == EffectSex.FEMALE, effect_sex == EffectSex.MALE], [FEMALE, MALE], BOTH)
    rows, is_up, is_down = np.arange(len(sex)), shift.lower > 0, shift.upper < 0
    sign = shift.sign[:, BOTH] * (shift.p[:, BOTH] < 1)
    increased = is_up[rows, sex] & (sign > 0) & ~is_down.any(axis=1)
    decreased = is_down[rows, sex] & (sign < 0) & ~is_up.any(axis=1)
    return np.select(
        [increased, decreased], [CallDirection.INCREASED, CallDirection.DECREASED], CallDirection.ABNORMAL
    )
