"""Estimate each phenotype's centre and scale, and cluster the phenotypes into related groups."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from kompute_dask.stats.correlation.pairwise import PairSums

LARGEST_GROUP = 32
# A group is also cut in two if both halves have this many phenotypes and this many times more in common.
_SMALLEST_HALF, _SEPARATION = 4, 3.0
# Pseudo-genes that hold a rarely measured phenotype to a centre of 0 and the usual scale.
_SCALE_GENES = 30
# Scores are cut off at this many robust SDs where single genes must not dominate a sum.
_CLIP = 4.0


@dataclass(frozen=True)
class Scaling:
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, z: np.ndarray) -> "Scaling":
        """Each phenotype's median, and an SD from its mean absolute deviation."""
        counts = (~np.isnan(z)).sum(axis=0)
        medians = np.zeros(len(counts))
        medians[counts > 0] = np.nanmedian(z[:, counts > 0], axis=0)
        centre = medians * counts / (counts + _SCALE_GENES)
        deviations = np.nansum(np.abs(z - centre), axis=0) * np.sqrt(np.pi / 2)
        usual = (deviations.sum() + 1) / (counts.sum() + 1)
        return cls(centre, (deviations + _SCALE_GENES * usual) / (counts + _SCALE_GENES))

    def only(self, phenotypes: np.ndarray) -> "Scaling":
        return Scaling(self.centre[phenotypes], self.scale[phenotypes])

    def standardise(self, z: np.ndarray) -> np.ndarray:
        return (z - self.centre) / self.scale

    def activity(self, z: np.ndarray) -> np.ndarray:
        """Per gene, the log of its scores' typical size: a gene with effects tends to have more."""
        sizes = np.abs(self.standardise(z)) * np.sqrt(np.pi / 2)
        return np.log((np.nansum(sizes, axis=1) + 2) / ((~np.isnan(z)).sum(axis=1) + 2))


def score_correlation(standardised: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The phenotypes' correlation across the genes that have both (else 0), and the count of those."""
    sums = PairSums.of(np.clip(standardised, -_CLIP, _CLIP))
    return sums.correlation(min_overlap=3), sums.counts


def related_groups(correlation: np.ndarray, overlap: np.ndarray) -> list[np.ndarray]:
    """Cut the phenotypes into groups that are correlated and measured together, as procedures are."""
    if len(correlation) == 1:
        return [np.zeros(1, int)]
    counts = np.diag(overlap)
    together = overlap / np.maximum(counts[:, None] + counts - overlap, 1)
    strength = np.sqrt(np.maximum(correlation**2 - 1 / np.maximum(overlap, 1), 0))
    distance = np.sqrt(np.maximum(1 - (2 * strength + together) / 3, 0))
    pending = [hierarchy.to_tree(hierarchy.linkage(squareform(distance, checks=False), "ward"))]
    groups = []
    while pending:
        node = pending.pop()
        if node.count > LARGEST_GROUP or _falls_apart(node, strength):
            pending += [node.left, node.right]
        else:
            groups.append(np.sort(node.pre_order()))
    return groups


def _falls_apart(node: hierarchy.ClusterNode, strength: np.ndarray) -> bool:
    if node.is_leaf() or min(node.left.count, node.right.count) < _SMALLEST_HALF:
        return False
    left, right = node.left.pre_order(), node.right.pre_order()
    within = [squareform(strength[np.ix_(half, half)], checks=False).mean() for half in (left, right)]
    return bool(np.mean(within) > _SEPARATION * strength[np.ix_(left, right)].mean())
