"""Fit weighted least squares, where a weight says how relevant an observation is, not how precise."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from kompute_dask.stats.comparisons import Floats


class LinearFit(NamedTuple):
    estimate: Floats
    se: Floats
    df: float | Floats
    fitted: Floats
    influence: Floats  # the estimate is this matrix times the response

    def with_variance(self, extra: Floats, df: float) -> "LinearFit":
        """Add an uncertain variance to each estimate's, with Satterthwaite's degrees of freedom."""
        if not extra.any():
            return self
        total = self.se**2 + extra
        return self._replace(se=np.sqrt(total), df=total**2 / (self.se**4 / self.df + extra**2 / df))

    @property
    def p_value(self) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * stdtr(self.df, -np.abs(self.estimate / self.se))


def fit_weighted(response: Floats, design: Floats, weights: Floats) -> LinearFit | None:
    """The fit, or None if these observations leave a coefficient or the variance undetermined.

    All errors have one variance σ², so with A = (XᵀWX)⁻¹XᵀW the estimate Ay has covariance σ²AAᵀ, and Σwr²
    has mean σ²Σw(1 − h) for leverages h. Observations of negligible weight thus add no degrees of freedom.
    """
    root = np.sqrt(weights)
    weighted = design * root[:, None]
    scale = np.linalg.norm(weighted, axis=0)
    if len(design) <= design.shape[1] or not scale.all():
        return None
    left, singular, right = np.linalg.svd(weighted / scale, full_matrices=False)
    df = float(weights @ (1 - np.sum(left**2, axis=1)))
    if singular[-1] <= singular[0] * len(design) * np.finfo(float).eps or df <= 0:
        return None
    influence = (right.T / singular / scale[:, None]) @ left.T * root
    estimate = influence @ response
    fitted = design @ estimate
    variance = weights @ (response - fitted) ** 2 / df
    return LinearFit(estimate, np.sqrt(variance * np.sum(influence**2, axis=1)), df, fitted, influence)
