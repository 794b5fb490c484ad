"""What a test finds for each comparison, before the sexes are weighed against each other."""

from typing import NamedTuple

from kompute_dask.stats.comparisons import Floats, Integers


class Findings(NamedTuple):
    """Comparison x (FEMALE, MALE, BOTH). Entries for an untested sex mean nothing."""

    standard_p: Floats  # the IMPC's
    p: Floats  # allows for every tail or category looked at, not yet for the sexes
    direction: Floats  # 1 or −1
    events: Floats | Integers  # mutants behind `p`
    estimate: Floats
    se: Floats
