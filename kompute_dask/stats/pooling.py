"""Combine the Z-scores and effects of a gene's lines. docs/genes.md has the equations.

Weights follow from a line's design alone, so that no line weighs more for what it happened to show.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.result_columns import BOTH, SMALLEST_P, best_stratum, combined_p

Z_95 = float(ndtri(0.975))


class Lines(NamedTuple):
    """Arrays by line, in order of pool and centre. Those with a second axis are by FEMALE, MALE or BOTH."""

    pool: Integers  # numbered from 0
    centre: Integers  # numbered from 0 across all pools
    z: Floats  # NaN where there are no mice
    mice: Floats
    shared: Floats  # the share of a line's variance that comes from its controls and days
    effect: Floats
    se: Floats


def _variance(lines: Lines, spread: Floats) -> Floats:
    """Of each pool's sum of terms with these standard deviations.

    Lines of one centre may have had the same controls and days, so those parts are taken to move together.
    """
    together = np.bincount(lines.centre, spread * np.sqrt(lines.shared))
    pool_of_centre = lines.pool[np.diff(lines.centre, prepend=-1) > 0]
    apart = np.bincount(lines.pool, spread**2 * (1 - lines.shared))
    return np.add(apart, np.bincount(pool_of_centre, together**2), dtype=float)


def _stouffer(lines: Lines, stratum: int) -> Floats:
    weight = np.sqrt(lines.mice[:, stratum] * (1 - lines.shared)) * ~np.isnan(lines.z[:, stratum])
    return np.bincount(lines.pool, weight * np.nan_to_num(lines.z[:, stratum])) / np.sqrt(
        _variance(lines, weight)
    )


def _heterogeneity(lines: Lines, has_effect: Floats) -> Floats:
    """Cochran's Q. Shared controls only make lines agree more, so it needs no allowance for them."""
    precision, effect = np.nan_to_num(has_effect / lines.se**2), np.nan_to_num(lines.effect)
    mean = np.bincount(lines.pool, precision * effect) / np.bincount(lines.pool, precision)
    q, df = (
        np.bincount(lines.pool, precision * (effect - mean[lines.pool]) ** 2),
        np.bincount(lines.pool, has_effect) - 1,
    )
    return np.where(df > 0, np.maximum(chdtrc(df, q), SMALLEST_P), np.nan)


@np.errstate(invalid="ignore", divide="ignore")
def pooled(lines: Lines) -> dict[str, Floats]:
    """By pool: the columns of `genes`, and the `stratum` in which the evidence lies."""
    z = np.column_stack([_stouffer(lines, stratum) for stratum in range(BOTH + 1)])
    p = np.maximum(2 * ndtr(-np.abs(z)), SMALLEST_P)
    has_effect = (np.isfinite(lines.effect) & (lines.se > 0)).astype(float)
    weight = has_effect * lines.mice[:, BOTH] * (1 - lines.shared)
    weight /= np.bincount(lines.pool, weight)[lines.pool]
    effect = np.bincount(lines.pool, weight * np.nan_to_num(lines.effect))
    reach = Z_95 * np.sqrt(_variance(lines, weight * np.nan_to_num(lines.se)))
    # One wild line can move the mean further than the ranks behind the p-value bear out.
    reach = np.where(np.abs(z[:, BOTH]) < Z_95, np.maximum(reach, np.abs(effect)), reach)
    has_one_sex = np.isnan(p[:, :BOTH]).sum(axis=1) == 1
    return {
        "standardised_effect": effect,
        "lower": effect - reach,
        "upper": effect + reach,
        "p_value": combined_p(p),
        "heterogeneity_p": _heterogeneity(lines, has_effect),
        "stratum": np.where(has_one_sex, np.isnan(p[:, 0]), best_stratum(p)),
    }
