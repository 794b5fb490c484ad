"""Estimate each factor's share of the controls' variance, by principal variance component analysis."""

import numpy as np
from scipy import linalg, optimize, sparse

EXPLAINED = 0.6


def pvca(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """The share of each factor, then of the residual; NaN where the mice's profiles do not vary.

    Parameters
    ----------
    values : mice × phenotypes. A missing value is taken to be its phenotype's mean.
    factors : mice × factors, as level numbers.
    """
    vectors, eigenvalues, varying = _leading_components(values)
    if not len(eigenvalues):
        return np.full(factors.shape[1] + 1, np.nan)
    model = _CrossedEffects(factors[varying])
    shares = np.array([model.variance_shares(vector) for vector in vectors.T])
    return eigenvalues @ shares / eigenvalues.sum()


def _leading_components(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Eigenvectors of the mouse × mouse correlation, through the smaller phenotype × phenotype matrix."""
    means = np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
    profiles = np.nan_to_num(values - means, copy=False)
    profiles -= profiles.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(profiles, axis=1)
    varying = lengths > 1e-10
    if varying.sum() < 3:
        return np.empty((0, 0)), np.empty(0), varying
    profiles = profiles[varying] / lengths[varying, None]
    eigenvalues, axes = np.linalg.eigh(profiles.T @ profiles)
    eigenvalues, axes = eigenvalues[::-1], axes[:, ::-1]
    kept = int(np.argmax(np.cumsum(eigenvalues) > EXPLAINED * eigenvalues.sum())) + 1
    return profiles @ axes[:, :kept], eigenvalues[:kept], varying


class _CrossedEffects:
    """REML for y = μ + one random effect per factor + error, on the cross-products of the indicators."""

    def __init__(self, factors: np.ndarray) -> None:
        self.mice, self.factors = factors.shape
        levels = [np.unique(column, return_inverse=True)[1] for column in factors.T]
        sizes = [column.max() + 1 for column in levels]
        self.factor_of_level = np.repeat(np.arange(self.factors), sizes)
        self.has_levels = np.array(sizes) > 1
        self.indicators = sparse.hstack(
            [sparse.eye_array(s, format="csr")[c] for s, c in zip(sizes, levels, strict=True)]
        )
        counts = self.indicators.sum(axis=0)
        # REML is the likelihood of what is left once the mean is projected out.
        self.gram = (self.indicators.T @ self.indicators).toarray() - np.outer(counts, counts) / self.mice

    def variance_shares(self, y: np.ndarray) -> np.ndarray:
        y = y - y.mean()
        bounds = [(0, 1e6 if has_levels else 0) for has_levels in self.has_levels]
        start = np.where(self.has_levels, 0.1, 0)
        fit = optimize.minimize(
            self._deviance, start, (self.indicators.T @ y, y @ y), "L-BFGS-B", jac=True, bounds=bounds
        )
        ratios = np.append(fit.x, 1)
        return ratios / ratios.sum()

    def _deviance(self, ratios: np.ndarray, sums: np.ndarray, squares: float) -> tuple[float, np.ndarray]:
        """−2 log likelihood and its gradient in the ratios of each factor's variance to the error's."""
        sds = np.sqrt(ratios)[self.factor_of_level]
        scaled = sds[:, None] * self.gram
        factor = linalg.cholesky(scaled * sds + np.eye(len(sds)), lower=True)
        solved = linalg.solve_triangular(factor, np.column_stack([scaled, sds * sums]), lower=True)
        design, response = solved[:, :-1], solved[:, -1]
        residual = max(squares - response @ response, 1e-12 * squares)
        deviance = 2 * np.log(np.diag(factor)).sum() + (self.mice - 1) * np.log(residual)
        traces = np.diag(self.gram) - (design**2).sum(axis=0)
        slopes = traces - (self.mice - 1) * (sums - design.T @ response) ** 2 / residual
        return deviance, np.bincount(self.factor_of_level, slopes)
