"""Measure how alike genes are in their Z-scores: a weighted cosine of their clear effects.

Z-scores of genes without effects are correlated too, through the controls and days that they share. So only
what lies beyond noise counts, and only in genes that show some effect.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from kompute_dask.stats.comparisons import Floats, Integers

NOISE_LEFT = 1.5  # enough is taken off each score that chance leaves a gene this sum of squares
LEAST_NOISE = 1.0  # and never less than this
CEILING = 4.0  # which the rest approaches, so that one vast score cannot decide
DAMPING = 0.5  # added to each gene's sum of squares, so that little evidence gives little similarity
EFFECT_P = 0.01  # a gene shows an effect if Simes's test of all its scores is below this
CLEAR_Z = 3.0  # two genes must both pass this in some parameter, and in one direction
_TYPICAL_Z = 2.5  # scores are clipped to this, so that real effects hardly enter the correlation


class Profiles(NamedTuple):
    """The genes that show an effect, with a row each."""

    genes: Integers  # their rows in the gene matrix
    effects: Floats  # 0 where not measured; scaled so that a plain product is the weighted one
    is_measured: NDArray[np.bool_]
    is_clear: NDArray[np.bool_]  # a column for each parameter's rise, then one for its fall

    @classmethod
    def of(cls, z: Floats) -> "Profiles":
        genes = np.flatnonzero(simes_p(z) < EFFECT_P)
        scores, is_measured, weights = np.nan_to_num(z[genes]), ~np.isnan(z[genes]), parameter_weights(z)
        beyond = (np.abs(scores) - _noise(is_measured @ weights)[:, None]).clip(0)
        effects = np.sign(scores) * CEILING * np.tanh(beyond / CEILING) * np.sqrt(weights)
        return cls(genes, effects, is_measured, np.hstack([scores, -scores]) > CLEAR_Z)

    def similarity(self, rows: slice) -> Floats:
        """Of these genes with all, from −1 to 1, over the parameters that both of a pair have."""
        squares, measured = self.effects**2, self.is_measured.astype(float)
        own, others = squares[rows] @ measured.T, measured[rows] @ squares.T
        cosine = self.effects[rows] @ self.effects.T / np.sqrt((own + DAMPING) * (others + DAMPING))
        # A gene's effect may lie where the other was not measured, which leaves only its noise to compare.
        clear = self.is_clear.astype(np.float32)
        return cosine * (clear[rows] @ clear.T > 0)


def _noise(parameters: Floats) -> Floats:
    """What to take off the scores of genes with so many independent parameters."""
    cut = np.linspace(5, LEAST_NOISE, 401)
    # The mean of (|Z| − cut)², where that is positive, for a standard normal Z.
    left = 2 * ((1 + cut**2) * ndtr(-cut) - cut * np.exp(-(cut**2) / 2) / np.sqrt(2 * np.pi))
    return np.interp(NOISE_LEFT / parameters, left, cut)


def simes_p(z: Floats) -> Floats:
    """For each row, a p-value for any effect, which holds for positively dependent scores. NaN is skipped."""
    p = np.sort(2 * ndtr(-np.abs(z)), axis=1)
    scaled = p * np.sum(~np.isnan(z), axis=1, keepdims=True) / np.arange(1, z.shape[1] + 1)
    return np.fmin.reduce(scaled, axis=1, initial=1)


def parameter_weights(z: Floats) -> Floats:
    """1 / Σ r² over all parameters, so that five which say the same count as one."""
    scores, measured = np.nan_to_num(z).clip(-_TYPICAL_Z, _TYPICAL_Z), (~np.isnan(z)).astype(float)
    squares, genes = (scores**2).T @ measured, measured.T @ measured
    r_squared = (scores.T @ scores) ** 2 / np.maximum(squares * squares.T, 1e-300)
    # Among n genes, unrelated parameters have an r² of 1 / n.
    unbiased = (genes * r_squared - 1) / np.maximum(genes - 1, 1) * (genes > 1)
    return 1 / np.maximum(unbiased.sum(axis=1), 1)
