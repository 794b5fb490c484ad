"""Fit a mixture of t to standardised, incomplete rows by penalised EM."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from kompute_dask.stats.imputation.mixture.gaps import GappedScores
from kompute_dask.stats.imputation.mixture.model import Mixture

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
    gaps = GappedScores(z)
    for _ in range(steps):
        mixture = _step(mixture, gaps, prior)
    return mixture


def _split(single: Mixture, z: np.ndarray, components: int, rng: np.random.Generator) -> Mixture:
    """Stretch each component along one gene, since a real effect moves several phenotypes at once."""
    gaps = GappedScores(z)
    given = gaps.condition(single.means, single.scatters)
    filled, distance = given.filled[0].T[gaps.place], given.distance[0, gaps.place]
    appeal = np.minimum(distance, np.quantile(distance, 0.99)) + _JITTER
    chosen = rng.choice(len(z), components, replace=False, p=appeal / appeal.sum())
    directions = filled[chosen] * np.sqrt(z.shape[1] / (distance[chosen, None] + 1))
    scatters = single.scatters + directions[:, :, None] * directions[:, None, :] / 2
    scatters *= np.geomspace(0.5, 2, components)[:, None, None]
    means = np.repeat(single.means, components, axis=0)
    return Mixture(np.full(components, 1 / components), means, scatters, single.df)


def _step(mixture: Mixture, gaps: GappedScores, prior: Prior) -> Mixture:
    """One step of EM."""
    given, membership = mixture.condition(gaps)
    members = membership.sum(axis=1)
    # An outlying gene counts for less: its expected precision is (ν + o) / (ν + distance).
    weights = membership * (mixture.df + gaps.counts) / (mixture.df + given.distance)
    totals, sums = weights.sum(axis=1)[:, None], (given.filled @ weights[:, :, None])[..., 0]
    weighted = np.multiply(given.filled, np.sqrt(weights)[:, None], out=given.filled)
    means = (sums + totals * mixture.means) / (totals + _MEAN_GENES)
    step = means - mixture.means
    cross = step[:, :, None] * (sums - totals * step / 2)[:, None, :]
    squares = weighted @ weighted.transpose(0, 2, 1) + gaps.summed_scatter(given, membership) - 2 * cross
    squares = (squares + squares.transpose(0, 2, 1)) / 2
    shares = (members + 1) / (members + 1).sum()
    likeliest = given.distance[membership.argmax(axis=0), np.arange(len(gaps.counts))]
    return Mixture(shares, means, _shrink(squares, members, prior), _best_df(likeliest, gaps.counts))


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


def _best_df(distance: np.ndarray, counts: np.ndarray) -> float:
    """The ν under which the genes' distances, each to its likeliest component, are likeliest."""
    sizes = np.arange(counts.max() + 1)[:, None]
    constants = gammaln((_DF_GRID + sizes) / 2) - gammaln(_DF_GRID / 2) - sizes / 2 * np.log(_DF_GRID)
    logs = np.log(1 + distance / _DF_GRID[:, None])
    tails = (_DF_GRID * logs.sum(axis=1) + logs @ counts.astype(float)) / 2
    return float(_DF_GRID[np.argmax(np.bincount(counts) @ constants - tails)])
