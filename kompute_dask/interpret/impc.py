"""The IMPC's rule for a call: the least of a fit's genotype, female and male p-values is below alpha."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from kompute_dask.analyses import IMPC_ANALYSES, STANDARD
from kompute_dask.interpret.columns import Mask, is_one_of, is_true, numbers
from kompute_dask.methods import CATEGORICAL_METHODS
from kompute_dask.stats.comparisons import Floats

IMPC_ALPHA = 1e-4
# By the sex that it speaks of, each test's prefix. On a tie, the test of one sex says more.
TESTS = {"female": "female_", "male": "male_", "both": ""}
IMPC_P_COLUMNS = [f"{analysis}_{test}p" for analysis in IMPC_ANALYSES for test in TESTS.values()]


def least_p(p_values: Sequence[Floats] | Floats) -> Floats:
    return np.fmin.reduce(p_values)


def impc_p(results: pa.Table, analysis: str) -> Floats:
    """The p-value on which this analysis makes its call."""
    return least_p(_figures(results, f"{analysis}_{{}}p"))


def is_disputed(results: pa.Table, alpha: float) -> Mask:
    """Whether one of the IMPC's analyses was made, and disagrees with `significant`."""
    is_call, theirs = is_true(results, "significant"), (impc_p(results, name) for name in IMPC_ANALYSES)
    return np.logical_or.reduce([np.where(is_call, p >= alpha, p < alpha) for p in theirs])


def impc_calls(results: pa.Table, analysis: str, alpha: float) -> pa.Table:
    """The rows that this analysis calls, with the `sex` and `direction` of their strongest test.

    A result without a windowed fit, such as any categorical one, keeps its standard figures.
    """
    is_unfitted = np.isnan(impc_p(results, analysis))
    p, estimate = (
        np.where(is_unfitted, *(_figures(results, f"{own}_{{}}{name}") for own in (STANDARD, analysis)))
        for name in ("p", "estimate")
    )
    # A reference range has no coefficient; its side is that of the result.
    sides = [numbers(results, name) for name in ("female_estimate", "male_estimate", "z")]
    estimate = np.where(np.isnan(estimate), sides, estimate)
    test, is_call = np.nan_to_num(p, nan=1).argmin(axis=0), least_p(p) < alpha
    effect = estimate[test, np.arange(len(results))] * ~is_one_of(results, "method", CATEGORICAL_METHODS)
    direction = np.select([effect > 0, effect < 0], ["increased", "decreased"], "abnormal")
    calls = results.filter(is_call).append_column("direction", pa.array(direction[is_call], pa.string()))
    return calls.append_column("sex", pa.array(list(TESTS)).take(test[is_call]))


def _figures(results: pa.Table, pattern: str) -> Floats:
    return np.array([numbers(results, pattern.format(test)) for test in TESTS.values()])
