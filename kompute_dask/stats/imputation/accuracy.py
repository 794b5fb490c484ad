"""Score imputed cells against their true values, and compare two correlation matrices."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

_INFO_EDGES = (0.0, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)
_HIT_EDGES = (0.0, 0.01, 0.05, 0.2, 0.4, 0.6, 0.8, 1.0)
# The column that picks the cells, and its bounds.
SUBSETS: tuple[tuple[str, float, float], ...] = (
    ("all", np.nan, np.nan),
    *(("info", *bounds) for bounds in pairwise(_INFO_EDGES)),
    *(("hit_probability", *bounds) for bounds in pairwise(_HIT_EDGES)),
)
SUMS = ("cells", "x", "y", "xx", "yy", "xy", "covered", "info", "hit_probability", "hits")
PERMUTATIONS = 999


def accuracy_sums(imputed: Mapping[str, np.ndarray], truth: np.ndarray, threshold: float) -> np.ndarray:
    """`SUBSETS` × `SUMS` for hidden cells, which add up over repeats. Null cells are left out."""
    x = imputed["z"]
    covered = (imputed["lower"] <= truth) & (truth <= imputed["upper"])
    moments = [np.ones(len(x)), x, truth, x * x, truth * truth, x * truth]
    hits = np.abs(truth) > threshold
    terms = np.array([*moments, covered, imputed["info"], imputed["hit_probability"], hits])

    def chosen(column: str, above: float, up_to: float) -> np.ndarray:
        if column == "all":
            return ~np.isnan(x)
        return ((imputed[column] > above) | (above == 0)) & (imputed[column] <= up_to)

    return np.array([terms[:, chosen(*subset)].sum(axis=1) for subset in SUBSETS])


def accuracy(sums: np.ndarray) -> dict[str, np.ndarray]:
    """The figures of each row of `accuracy_sums`; NaN where there are too few cells."""
    cells = sums[:, 0]
    with np.errstate(all="ignore"):
        _, x, y, xx, yy, xy, covered, info, hit_probability, hits = sums.T / cells
        r = (xy - x * y) / np.sqrt((xx - x * x) * (yy - y * y))
    return {
        "cells": cells.astype(int),
        "r": np.where((cells > 2) & np.isfinite(r), r, np.nan),
        "rmse": np.sqrt(np.maximum(xx - 2 * xy + yy, 0)),
        "coverage": covered,
        "mean_info": info,
        "mean_hit_probability": hit_probability,
        "hit_share": hits,
    }


def mantel(first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> tuple[float, float, int]:
    """Pearson r between two matrices' off-diagonal entries, its one-sided p-value, and the pairs compared.

    `first` may have NaN for pairs that are unknown. The phenotypes of `second` are permuted.
    """
    rows, columns = np.nonzero(np.triu(~np.isnan(first), 1))
    known = first[rows, columns]
    if len(known) < 3 or np.ptp(known) == 0 or np.ptp(second[rows, columns]) == 0:
        return np.nan, np.nan, len(known)
    known, pairs = (known - known.mean()) / known.std(), rows * len(first) + columns

    def agreement(order: np.ndarray) -> float:
        other = second.take(order, axis=0).take(order, axis=1).take(pairs)
        return float(known @ other / len(known) / (other.std() or np.inf))

    r = agreement(np.arange(len(first)))
    as_large = sum(agreement(rng.permutation(len(first))) >= r for _ in range(PERMUTATIONS))
    return r, (as_large + 1) / (PERMUTATIONS + 1), len(known)
