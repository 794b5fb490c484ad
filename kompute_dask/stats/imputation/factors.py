"""Regress across groups of phenotypes through a few factors, at a cost that is linear in the phenotypes.

The covariance is D + W Wᵀ, where D has a block for each group. Given the factors, the groups are independent.
So each group is conditioned alone, and a gene inverts only the k × k precision of its factors.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kompute_dask.stats.imputation.mixture.gaps import GappedScores
from kompute_dask.stats.imputation.regression import CONTRIBUTORS, Regression, largest_columns

MOST_FACTORS = 24
_STEPS = 30
_CELLS_AT_A_TIME = 200_000
_DISTANT_CONTRIBUTORS = 8  # the scores that move a gene's factors most; no other outside a group is named
_NO_INFO = 1e-9


class _GivenFactors(NamedTuple):
    """A group's n genes if the factors were 0. o and u are a gene's measured phenotypes and its gaps."""

    filled: np.ndarray  # n × d
    variance: np.ndarray  # n × d
    loadings: np.ndarray  # n × d × k: D_oo⁻¹ W_o in the rows o, and W_u − D_uo D_oo⁻¹ W_o in the rows u
    precision: np.ndarray  # n × k × k: W_oᵀ D_oo⁻¹ W_o
    slopes: np.ndarray  # by pattern, d × d: D_uo D_oo⁻¹ in the rows u and columns o
    pattern: np.ndarray


@dataclass(frozen=True)
class FactorModel:
    groups: list[np.ndarray]
    blocks: list[np.ndarray]  # of D
    loadings: np.ndarray  # W

    @classmethod
    def of(cls, covariance: np.ndarray, groups: list[np.ndarray]) -> "FactorModel":
        """Fit by EM (Rubin and Thayer 1982), from the directions in which the groups agree most."""
        own = [covariance[np.ix_(group, group)] for group in groups]
        roots = [np.linalg.cholesky(block) for block in own]
        whiteners = list(map(np.linalg.inv, roots))
        values, vectors = np.linalg.eigh(
            _by_group(groups, whiteners, _by_group(groups, whiteners, covariance).T)
        )
        shared = np.flatnonzero(values > 1 + 1e-6)[-MOST_FACTORS:]
        loadings = _by_group(groups, roots, vectors[:, shared] * np.sqrt(values[shared] - 1))
        blocks, identity = [block / 2 for block in own], np.eye(len(shared))
        for _ in range(_STEPS):
            weighted = _by_group(groups, list(map(np.linalg.inv, blocks)), loadings)
            posterior = np.linalg.inv(identity + loadings.T @ weighted)
            products = covariance @ (slopes := weighted @ posterior)
            loadings = products @ np.linalg.inv(np.linalg.cholesky(posterior + slopes.T @ products)).T
            blocks = [
                block - loadings[group] @ loadings[group].T for group, block in zip(groups, own, strict=True)
            ]
        return cls(groups, blocks, loadings)

    def regress(self, z: np.ndarray, *, explain: bool = False) -> Regression:
        """As `regression.regress` with this covariance, for all gaps."""
        chunks = np.array_split(z, z.size // _CELLS_AT_A_TIME + 1)
        means, infos, contributors = zip(*(self._regress(genes, explain) for genes in chunks), strict=True)
        return Regression(np.vstack(means), np.vstack(infos), np.vstack(contributors) if explain else None)

    def _regress(self, z: np.ndarray, explain: bool) -> Regression:
        (n, p), k, is_gap, scores = z.shape, self.loadings.shape[1], np.isnan(z), np.nan_to_num(z)
        mean, info, loadings = np.empty((n, p)), np.empty((n, p)), np.empty((n, p, k))
        precision, within = np.tile(np.eye(k), (n, 1, 1)), []
        for group, block in zip(self.groups, self.blocks, strict=True):
            given = _given_factors(z[:, group], block, self.loadings[group])
            mean[:, group], loadings[:, group] = given.filled, given.loadings
            info[:, group] = np.diag(block) + np.square(self.loadings[group]).sum(axis=1) - given.variance
            precision += given.precision
            within.append((group, given.slopes, given.pattern))
        weights = loadings @ np.linalg.inv(precision)  # of each measured score in the factors' mean
        mean += np.einsum("npk,nk->np", loadings, np.einsum("np,npk->nk", scores, weights))
        info -= np.einsum("npk,npk->np", loadings, weights)
        is_predicted = is_gap & (info > _NO_INFO)
        leaders = _contributors(scores, is_predicted, loadings, weights, within) if explain else None
        return Regression(mean * is_predicted, info * is_predicted, leaders)


def _by_group(groups: list[np.ndarray], blocks: list[np.ndarray], matrix: np.ndarray) -> np.ndarray:
    """The product of a block-diagonal matrix and another."""
    product = np.empty(matrix.shape)
    for group, block in zip(groups, blocks, strict=True):
        product[group] = block @ matrix[group]
    return product


def _given_factors(z: np.ndarray, block: np.ndarray, loadings: np.ndarray) -> _GivenFactors:
    gaps, inverse = GappedScores(z), np.linalg.inv(block)
    given, pattern = gaps.condition(np.zeros((1, len(block))), block[None]), gaps.pattern
    scatter = np.zeros((len(gaps.sizes), *block.shape))
    scatter[gaps.pair_pattern, gaps.pair_row, gaps.pair_column] = given.scatter[0]
    slopes = -scatter @ inverse
    of_gaps = -slopes @ loadings
    of_measured = inverse @ (loadings - of_gaps)
    variance = np.einsum("udd->ud", scatter)[pattern]
    precision = (loadings.T @ of_measured)[pattern]
    return _GivenFactors(
        given.filled[0].T[gaps.place], variance, (of_gaps + of_measured)[pattern], precision, slopes, pattern
    )


def _contributors(
    scores: np.ndarray,
    is_predicted: np.ndarray,
    loadings: np.ndarray,
    weights: np.ndarray,
    within: list[tuple[np.ndarray, np.ndarray, np.ndarray]],
) -> np.ndarray:
    """For each gap, the columns whose terms in its prediction are largest."""
    moves = weights * scores[:, :, None]
    distant = np.argsort(-np.einsum("npk,npk->np", moves, moves), axis=1)[:, :_DISTANT_CONTRIBUTORS]
    distant_moves = np.take_along_axis(moves, distant[:, :, None], axis=1)
    leaders = np.full((*scores.shape, CONTRIBUTORS), -1, np.int16)
    for group, slopes, pattern in within:
        outside = distant_moves * ~np.isin(distant, group)[:, :, None]
        gene, gap = np.nonzero(is_predicted[:, group])
        terms = (loadings[:, group] @ np.hstack([moves[:, group], outside]).transpose(0, 2, 1))[gene, gap]
        terms[:, : len(group)] += slopes[pattern[gene], gap] * scores[:, group][gene]
        columns = np.hstack([np.broadcast_to(group, (len(gene), len(group))), distant[gene]])
        leaders[gene, group[gap]] = largest_columns(terms, columns)
    return leaders
