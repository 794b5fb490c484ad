"""Present real wild-type colonies as null lines, which keeps litters together."""

import numpy as np

from kompute_dask.stats.comparisons import Comparisons, Integers, Mice
from kompute_dask.stats.resampling.structured import relabelled


def colony_lines(controls: Mice, colonies: Integers) -> Comparisons:
    """Each of the ascending ``colonies`` against all other controls."""
    members = np.flatnonzero(np.isin(controls.colony, colonies))
    members = members[np.argsort(controls.colony[members], stable=True)]
    start = np.append(np.searchsorted(controls.colony[members], colonies), len(members))
    return relabelled(controls, members, start)
