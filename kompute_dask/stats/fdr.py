"""Compute Benjamini-Hochberg q-values, as a step function that each part of a table can apply."""

from typing import NamedTuple

import numpy as np

from kompute_dask.stats.comparisons import Floats


class QValueSteps(NamedTuple):
    """P-values above ``up_to[i - 1]`` and at most ``up_to[i]`` have the q-value ``q[i]``."""

    up_to: Floats
    q: Floats

    def q_values(self, p: Floats) -> Floats:
        # NaN sorts last, past every step.
        return np.append(self.q, np.nan)[np.searchsorted(self.up_to, p)]


def q_value_steps(p: Floats) -> QValueSteps:
    """q(p) is the least of m·p_j / rank_j over all p_j ≥ p. NaN is no test."""
    p = p[~np.isnan(p)]
    p.sort()
    # In place, since this is the one step that sees every p-value of a release.
    q = np.arange(1.0, len(p) + 1)
    np.divide(len(p), q, out=q)
    q *= p
    np.minimum.accumulate(q[::-1], out=q[::-1])
    ends_step = np.ones(len(q), bool)
    ends_step[:-1] = q[:-1] < q[1:]
    return QValueSteps(p[ends_step], q[ends_step])
