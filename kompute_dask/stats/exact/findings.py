"""What a test finds for each comparison, before the sexes are weighed against each other."""

from typing import NamedTuple

import numpy as np

from kompute_dask.stats.comparisons import Floats
from kompute_dask.stats.compiled import kernel
from kompute_dask.stats.exact.sample import Pool, Sample, count_below

NEAR_DAYS = 30


class Findings(NamedTuple):
    """Comparison x (FEMALE, MALE, BOTH); NaN for an untested sex."""

    standard_p: Floats  # the IMPC's
    p: Floats  # calibrated; allows for every tail or category looked at, not yet for the sexes
    direction: Floats  # 1 or −1
    events: Floats  # mutants behind `p`
    estimate: Floats
    se: Floats
    # By comparison:
    category: Floats
    lacks_near_controls: Floats


def no_findings(comparisons: int) -> Findings:
    return Findings(*np.full((6, comparisons, 3), np.nan), *np.full((2, comparisons), np.nan))


@kernel
def lacks_near_controls(pool: Pool, sample: Sample) -> bool:
    """Whether most mutants have no control within NEAR_DAYS."""
    alone = 0
    for day in sample.day:
        first, end = count_below(pool.days, day - NEAR_DAYS), count_below(pool.days, day + NEAR_DAYS + 1)
        alone += sample.per_day[first:end].sum() == 0
    return 2 * alone > len(sample.day)
