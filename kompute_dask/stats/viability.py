"""Judge a line viable, subviable or lethal from its counts of pups, by the IMPC's rule."""

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import bdtr

LEAST_PUPS = 28
HETEROZYGOTE_CROSS = 0.25  # the expected share of homozygotes


class Viability(IntEnum):
    NONE = -1
    VIABLE = 0
    SUBVIABLE = 1
    LETHAL = 2


def verdicts(
    homozygotes: ArrayLike,
    pups: ArrayLike,
    is_computed: ArrayLike,
    expected_share: ArrayLike = HETEROZYGOTE_CROSS,
) -> NDArray[np.int8]:
    """Lethal without homozygotes, and subviable with under half of those expected. No test decides.

    Exactly half is subviable in the computed procedure (IMPC_VIA_002), and viable in the curated one. Under
    `LEAST_PUPS` there is no verdict, but that curators call a line viable. NaN in any number gives none.
    """
    found, total = np.asarray(homozygotes, float), np.asarray(pups, float)
    half, is_computed = total * np.asarray(expected_share, float) / 2, np.asarray(is_computed, bool)
    is_scarce = (found < half) | (is_computed & (found == half))
    is_known = (found >= 0) & (found <= total) & (half > 0)
    is_enough = (total >= LEAST_PUPS) | ~(is_computed | is_scarce)
    choices = [Viability.NONE, Viability.LETHAL, Viability.SUBVIABLE]
    conditions = [~(is_known & is_enough), found == 0, is_scarce]
    return np.select(conditions, choices, Viability.VIABLE).astype(np.int8)


def p_values(
    homozygotes: ArrayLike, pups: ArrayLike, expected_share: ArrayLike = HETEROZYGOTE_CROSS
) -> NDArray[np.float64]:
    """P(X ≤ homozygotes) for X ~ Binomial(pups, expected share); NaN where a number is, or without pups."""
    found, total = np.asarray(homozygotes, float), np.asarray(pups, float)
    is_known = (found >= 0) & (total > 0)
    chances = bdtr(np.where(is_known, found, 0), np.where(is_known, total, 0).astype(int), expected_share)
    return np.where(is_known, chances, np.nan)
