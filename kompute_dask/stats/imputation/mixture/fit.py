"""Fit a mixture of t to standardised, incomplete rows by penalised EM."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from kompute_dask.stats.imputation.mixture.model import Conditional, Mixture
from kompute_dask.stats.imputation.patterns import Patterns

_DF_GRID = np.array([3.0, 4.0, 5.0, 6.5, 8.5, 12.0, 18.0, 30.0, 60.0])
_SINGLE_STEPS, _MIXTURE_STEPS, _REFINING_STEPS = 8, 20, 5
# Pseudo-genes that hold a component to the shape of the whole, and its mean to zero.
_SHAPE_GENES, _MEAN_GENES = 30.0, 60.0
# Keeps the scatter invertible when two phenotypes are the same measurement.
_JITTER = 1e-4


@dataclass(frozen=True)
class Prior:
    """The correlation toward which the scatter is shrunk, and how many genes it is worth."""

    correlation: np.ndarray
    genes: float


def fit_mixture(
    z: np.ndarray, start: np.ndarray, prior: Prior, components: int, rng: np.random.Generator
) -> Mixture:
    """Fit one t from the correlation `start`, then split it into `components` and fit those."""
    single = Mixture(np.ones(1), np.zeros((1, z.shape[1])), start[None], 6.5)
    single = _iterate(single, z, prior, _SINGLE_STEPS)
    if components == 1:
        return single
    return _iterate(_split(single, z, components, rng), z, prior, _MIXTURE_STEPS)


def refine_mixture(mixture: Mixture, z: np.ndarray, prior: Prior) -> Mixture:
    """Carry on from a fit to some of the genes."""
    return _iterate(mixture, z, prior, _REFINING_STEPS)


def _iterate(mixture: Mixture, z: np.ndarray, prior: Prior, steps: int) -> Mixture:
    z = z[~np.isnan(z).all(axis=1)]
    if not len(z):
        return mixture
    patterns, counts = Patterns.of(z), (~np.isnan(z)).sum(axis=1)
    for _ in range(steps):
        mixture = _maximise(mixture, mixture.condition(z, patterns), counts, prior)
    return mixture


def _split(single: Mixture, z: np.ndarray, components: int, rng: np.random.Generator) -> Mixture:
    """Stretch each component along one gene, since a real effect moves several phenotypes at once."""
    given = single.condition(z, Patterns.of(z))
    appeal = np.minimum(given.distance[:, 0], np.quantile(given.distance, 0.99)) + _JITTER
    chosen = rng.choice(len(z), components, replace=False, p=appeal / appeal.sum())
    directions = given.filled[0, chosen] * np.sqrt(z.shape[1] / (given.distance[chosen] + 1))
    scatters = single.scatters + directions[:, :, None] * directions[:, None, :] / 2
    scatters *= np.geomspace(0.5, 2, components)[:, None, None]
    means = np.repeat(single.means, components, axis=0)
    return Mixture(np.full(components, 1 / components), means, scatters, single.df)


def _maximise(mixture: Mixture, given: Conditional, counts: np.ndarray, prior: Prior) -> Mixture:
    members = given.membership.sum(axis=0)
    # An outlying gene counts for less: its expected precision is (ν + o) / (ν + distance).
    weights = (given.membership * (mixture.df + counts[:, None]) / (mixture.df + given.distance)).T
    weighted = given.filled * weights[..., None]
    totals, sums = weights.sum(axis=1)[:, None], weighted.sum(axis=1)
    means = (sums + totals * mixture.means) / (totals + _MEAN_GENES)
    step = means - mixture.means
    cross = step[:, :, None] * (sums - totals * step / 2)[:, None, :]
    squares = weighted.transpose(0, 2, 1) @ given.filled + given.gap_scatter - 2 * cross
    squares = (squares + squares.transpose(0, 2, 1)) / 2
    shares = (members + 1) / (members + 1).sum()
    return Mixture(shares, means, _shrink(squares, members, prior), _best_df(given, counts))


def _shrink(squares: np.ndarray, members: np.ndarray, prior: Prior) -> np.ndarray:
    """Shrink the pooled scatter toward the prior, and each component's toward a multiple of that."""
    size, genes = squares.shape[1], members.sum()
    pooled = squares.sum(axis=0)
    scale = np.sqrt((np.diag(pooled) + 1) / (genes + 1))
    pooled = (pooled + prior.genes * prior.correlation * np.outer(scale, scale)) / (genes + prior.genes)
    jitter = _JITTER * np.eye(size)
    if len(members) == 1:
        return (pooled + jitter)[None]
    multiples = (np.tensordot(squares, np.linalg.inv(pooled + jitter), 2) / size + 1) / (members + 1)
    targets = _SHAPE_GENES * multiples[:, None, None] * pooled
    return (squares + targets) / (members + _SHAPE_GENES)[:, None, None] + jitter


def _best_df(given: Conditional, counts: np.ndarray) -> float:
    """The ν under which the genes' distances, each to its likeliest component, are likeliest."""
    distance = np.take_along_axis(given.distance, given.membership.argmax(axis=1)[:, None], axis=1)
    sizes = np.arange(counts.max() + 1)[:, None]
    constants = gammaln((_DF_GRID + sizes) / 2) - gammaln(_DF_GRID / 2) - sizes / 2 * np.log(_DF_GRID)
    tails = (_DF_GRID + counts[:, None]) / 2 * np.log1p(distance / _DF_GRID)
    return float(_DF_GRID[np.argmax(np.bincount(counts) @ constants - tails.sum(axis=0))])
