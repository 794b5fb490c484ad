"""Turn a line's effects in each sex and in both into its p-value, direction and other columns."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtr

from kompute_dask.stats.comparisons import FEMALE, MALE, Columns, Floats
from kompute_dask.stats.outcomes import CallDirection, EffectSex

BOTH = 2  # after FEMALE and MALE
SMALLEST_P = 1e-300
# Of the threshold, for the tests of the females, the males and both.
SHARES = (0.05, 0.05, 0.9)
# An effect lies in both sexes if it is this clear in each, however unequal they are.
CLEAR_IN_ONE_SEX = 0.01
# A shift has a direction if, by the mutants' own spread, it passes so many times --alpha, within limits.
DIRECTION_FACTOR, DIRECTION_LIMITS = 8.0, (0.0008, 0.05)
ONE_SEX_FACTOR = 0.25  # of that threshold, for a shift in one sex of two
NOTABLE_P = 0.05


class Effects(NamedTuple):
    """Arrays by comparison and by FEMALE, MALE or BOTH. A line of one sex has only the last."""

    estimate: Floats
    lower: Floats
    upper: Floats
    se: Floats
    p: Floats  # that the mutants are like the controls
    shift_p: Floats  # that they have the same centre, whatever their spread


def two_sided_p(t: Floats, df: Floats) -> Floats:
    return np.maximum(2 * stdtr(df, -np.abs(t)), SMALLEST_P)


def combined_p(p: Floats) -> Floats:
    """Weighted Bonferroni over each sex and both."""
    least = np.minimum((p[:, : BOTH + 1] / SHARES).min(axis=1), 1.0)
    return np.where(np.isnan(least), p[:, BOTH], least)


def effect_columns(effects: Effects, sexes: NDArray[np.bool_], alpha: float) -> Columns:
    stratum = best_stratum(effects.p)
    codes = np.array([EffectSex.FEMALE, EffectSex.MALE, EffectSex.BOTH], float)
    columns = {
        "p_value": combined_p(effects.p),
        "z": -np.sign(effects.estimate[:, BOTH]) * ndtri(effects.p[:, BOTH] / 2),
        "average_p": effects.p[:, BOTH],
        "effect_sex": codes[stratum if sexes.all() else np.full(len(stratum), sexes.argmax())],
        "direction": _direction(effects, stratum, alpha),
    }
    for name in ("estimate", "lower", "upper", "se"):
        columns[name] = getattr(effects, name)[:, BOTH]
    for sex, prefix in ((FEMALE, "female_"), (MALE, "male_")):
        for name in ("estimate", "lower", "upper", "se", "p") if sexes[sex] else ():
            columns[prefix + name] = getattr(effects, name)[:, sex if sexes.all() else BOTH]
    return columns


def best_stratum(p: Floats) -> NDArray[np.intp]:
    """The best supported of an effect in females, in males and in both."""
    is_clear_in_both = (p[:, :BOTH] < CLEAR_IN_ONE_SEX).all(axis=1)
    return np.where(is_clear_in_both, BOTH, np.nan_to_num(p, nan=2.0).argmin(axis=1))


def _direction(effects: Effects, stratum: NDArray[np.intp], alpha: float) -> Floats:
    rows = np.arange(len(stratum))
    threshold = np.clip(DIRECTION_FACTOR * alpha, *DIRECTION_LIMITS) * np.where(
        stratum == BOTH, 1, ONE_SEX_FACTOR
    )
    is_clear = effects.shift_p[rows, stratum] < threshold
    are_opposite = (stratum == BOTH) & (effects.estimate[:, :BOTH].prod(axis=1) < 0)
    is_clear &= ~(are_opposite & (effects.p[:, :BOTH] < NOTABLE_P).all(axis=1))
    rises, falls = effects.lower[rows, stratum] > 0, effects.upper[rows, stratum] < 0
    directions = [CallDirection.INCREASED, CallDirection.DECREASED]
    return np.select([is_clear & rises, is_clear & falls], directions, CallDirection.ABNORMAL).astype(float)


def depends_on_adjusting(columns: Columns, alpha: float) -> Floats:
    """1 where adjusting for weight or age changes the call or a notable effect's sign; NaN if unadjusted."""
    if "unadjusted_p" not in columns:
        return np.full(len(columns["status"]), np.nan)
    p, plain_p = columns["p_value"], columns["unadjusted_p"]
    is_turned = (columns["estimate"] * columns["unadjusted_estimate"] < 0) & (
        np.minimum(p, plain_p) < NOTABLE_P
    )
    return np.where(np.isnan(plain_p), np.nan, is_turned | ((p < alpha) != (plain_p < alpha)))


def pay_for_points(columns: Columns, points: int) -> None:
    """Bonferroni's correction for testing each point of a time course. Such a p-value has no normal score."""
    for name in (
        "p_value",
        "least_possible_p",
        "average_p",
        "female_p",
        "male_p",
        "interaction_p",
        "unadjusted_p",
    ):
        if name in columns:
            columns[name] = np.minimum(points * columns[name], 1.0)
    columns["z"] = np.full(len(columns["status"]), np.nan)
