"""Find the lines whose ages differ from their controls', and so need age as a covariate."""

import numpy as np
from numpy.typing import NDArray

from kompute_dask.stats.comparisons import Comparisons, Mice, owners

# As shares of the controls' mean age: a gap that always counts, and the spread that can show a slope.
LARGE_GAP, TELLING_SPREAD = 0.05, 0.02


def differs_in_age(controls: Mice, lines: Comparisons) -> NDArray[np.bool_]:
    """By line. Where the controls' ages vary enough to learn from, a gap of half their SD counts too."""
    ages, count = controls.age[~np.isnan(controls.age)], len(lines.start) - 1
    if 2 * len(ages) <= len(controls.age):
        return np.zeros(count, bool)
    is_known = ~np.isnan(lines.mutants.age)
    line, excess = owners(lines.start)[is_known], lines.mutants.age[is_known] - ages.mean()
    gap = np.abs(np.bincount(line, excess, count)) / np.maximum(np.bincount(line, minlength=count), 1)
    is_telling = ages.std() > TELLING_SPREAD * ages.mean()
    return (gap > LARGE_GAP * ages.mean()) | (is_telling & (gap > ages.std() / 2))


def age_as_covariate(mice: Mice) -> Mice:
    return mice._replace(covariates=np.column_stack([mice.age, mice.covariates]))
