"""Detect lines whose genotype is confounded with their covariates."""

import numpy as np
from numpy.typing import NDArray

from kompute_dask.stats.comparisons import Comparisons, Floats, Mice

# A line is confounded if the covariates leave less than this share of the genotype's variation.
LEAST_LEFT = 1e-6


def is_confounded(controls: Mice, lines: Comparisons) -> NDArray[np.bool_]:
    """Whether the covariates tell each line's mutants from the controls, among the mice with them all."""
    known = ~np.isnan(controls.covariates).any(axis=1)
    if not known.any():
        return np.full(len(lines.start) - 1, controls.covariates.size > 0)
    centre, spread = controls.covariates[known].mean(axis=0), controls.covariates[known].std(axis=0)

    def design(mice: Mice) -> Floats:
        scaled = (mice.covariates - centre) / np.where(spread, spread, 1)
        columns = np.column_stack([np.ones(len(mice.day)), scaled])
        return np.where(np.isnan(columns).any(axis=1, keepdims=True), 0.0, columns)

    of_controls, of_mutants = design(controls), design(lines.mutants)
    products, found = of_controls.T @ of_controls, []
    for start, end in zip(lines.start, lines.start[1:], strict=False):
        own = of_mutants[start:end]
        total = own.sum(axis=0)
        left = total[0] - total @ np.linalg.lstsq(products + own.T @ own, total)[0]
        found.append(left <= LEAST_LEFT * total[0])
    return np.array(found, bool)
