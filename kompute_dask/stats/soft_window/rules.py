"""Score a sequence of ever larger windows. Each rule gives a table; the lowest eligible score wins."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtr, fdtrc, stdtr

from kompute_dask.stats.comparisons import Floats
from kompute_dask.stats.soft_window.fit import LinearFit

Rule = Literal["stable", "paper"]

# Two windows agree when each coefficient's intervals of so many standard errors overlap.
AGREEMENT_ERRORS = 2.0
_MOMENTS = ["residual_mean", "residual_variance", "fitted_mean", "fitted_variance"]


class Candidate(NamedTuple):
    width: float
    sharpness: float
    fit: LinearFit
    response: Floats  # of the rows in the window
    drift_variance: Floats | float  # what drift adds to the square of each standard error


def _stable(fits: Iterable[Candidate], min_obs: int) -> pd.DataFrame:
    """Score by the standard errors' geometric mean; eligible until a window disagrees with a smaller one."""
    rows = []
    lower, upper = np.array(-np.inf), np.array(np.inf)
    for width, sharpness, fit, response, drift_variance in fits:
        if is_large := len(response) >= min_obs:
            # The second term keeps rounding from parting the intervals of an exact fit.
            margin = AGREEMENT_ERRORS * fit.se + 1e-9 * np.abs(fit.estimate).max()
            lower, upper = np.maximum(lower, fit.estimate - margin), np.minimum(upper, fit.estimate + margin)
        score = np.prod((fit.se**2 + drift_variance) ** (0.5 / len(fit.se)))
        rows.append((width, sharpness, len(response), score, is_large and (lower <= upper).all()))
    types = {"l": float, "k": float, "n": int, "score": float, "eligible": bool}
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def _paper(fits: Iterable[Candidate], min_obs: int) -> pd.DataFrame:
    """Score by Π(1 + p) − 1 over four tests against the next window."""
    rows = []
    for width, sharpness, fit, response, _ in fits:
        moments = [(part.mean(), part.var(ddof=1)) for part in (response - fit.fitted, fit.fitted)]
        rows.append((width, sharpness, len(response), *np.ravel(moments)))
    table = pd.DataFrame(rows, columns=["l", "k", "n", *_MOMENTS], dtype=float)
    product = np.ones(len(table))
    product[-1:] = np.nan
    for part in ("residual", "fitted"):
        for p in _two_sample_p(*table[["n", f"{part}_mean", f"{part}_variance"]].to_numpy().T):
            product[:-1] *= 1 + p
    table = table.drop(columns=_MOMENTS).astype({"n": int})
    return table.assign(score=product - 1, eligible=table["n"] >= min_obs)


def _two_sample_p(n: Floats, mean: Floats, variance: Floats) -> Floats:
    """The F test and Welch's t test of each sample against the next. Constant samples give p = 1."""
    df, error = n - 1, variance / n
    both = error[:-1] + error[1:]
    # What spread is left in equal numbers is rounding, which must not pass for a difference.
    varies = variance > (1e-12 * mean) ** 2
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = (df[:-1], df[1:], variance[:-1] / variance[1:])
        welch_df = both**2 / (error[:-1] ** 2 / df[:-1] + error[1:] ** 2 / df[1:])
        tails = [
            np.minimum(fdtr(*ratio), fdtrc(*ratio)),
            stdtr(welch_df, -np.abs(np.diff(mean)) / np.sqrt(both)),
        ]
    return np.where(varies[:-1] & varies[1:], 2 * np.array(tails), 1.0)


RULES: dict[Rule, Callable[[Iterable[Candidate], int], pd.DataFrame]] = {"stable": _stable, "paper": _paper}
