"""Test whether too many mutants lie at a ceiling or floor, such as the time limit of a rotarod (step 10).

No value can pass an edge, so the normal scores of mice at it are small however abnormal the mice are.
"""

import numpy as np
from numpy.typing import NDArray

from kompute_dask.analyses import CALIBRATED
from kompute_dask.stats.comparisons import Comparisons, Floats, Mice, restrict

LEAST_CONTROLS = 4  # at an edge
ALPHA_SHARE = 0.2
# The test of the scores must lean the same way this much. That keeps its allowance for weight and age.
LEANING_P = 0.02


Edge = tuple[int, float]  # its side (1 or −1) and value


def find_edges(controls: Mice, least_share: float) -> list[Edge]:
    """The highest value and the lowest, if that many of the controls have it."""
    least = max(least_share * len(controls.value), LEAST_CONTROLS)
    ends = ((side, side * np.max(side * controls.value)) for side in (1, -1))
    return [(side, end) for side, end in ends if np.count_nonzero(controls.value == end) >= least]


def edge_p(
    controls: Mice,
    lines: Comparisons,
    edges: list[Edge],
    p: Floats,
    sign: Floats,
    has_weight: bool,
    is_dated: bool,
) -> Floats:
    """By comparison and sex stratum, the p-value of an excess at an edge, for its share of alpha; else 1."""
    from kompute_dask.stats.exact.analysis import analyse_categories

    found = np.ones(p.shape)
    for side, end in edges:
        leans: NDArray[np.bool_] = (p < LEANING_P) & (sign == side)
        chosen = np.logical_or.reduce(leans, axis=1)
        if not chosen.any():
            continue
        some, own = restrict(controls, lines, chosen, lambda mice: mice.sex >= 0)
        some, mutants = (_as_category(mice, side, end, has_weight) for mice in (some, own.mutants))
        columns = analyse_categories(
            some, own._replace(mutants=mutants), min_mice=1, analyses=[CALIBRATED], is_dated=is_dated
        )
        towards = np.where(columns["usual_category"] == 0, 1, -1)
        for stratum, prefix in enumerate(("female_", "male_", "")):
            is_excess = leans[chosen, stratum] & (towards * columns[f"{prefix}estimate"] > 0)
            tested = columns[f"{prefix or 'average_'}p"] / ALPHA_SHARE
            found[chosen, stratum] = np.fmin(found[chosen, stratum], np.where(is_excess, tested, 1))
    return found


def _as_category(mice: Mice, side: int, end: float, has_weight: bool) -> Mice:
    covariates = np.column_stack([mice.weight, mice.covariates]) if has_weight else mice.covariates
    return mice._replace(value=(side * mice.value >= side * end).astype(float), covariates=covariates)
