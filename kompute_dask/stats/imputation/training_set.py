"""Choose the genes to learn from, deal them into folds, and summarise them for every method."""

import hashlib
from dataclasses import dataclass

import numpy as np
from scipy import special

from kompute_dask.stats.imputation.cells import LEAST_GENES, LEAST_GENES_PER_PHENOTYPE
from kompute_dask.stats.imputation.guess import ALL, Part
from kompute_dask.stats.imputation.structure import Scaling, related_groups, score_correlation

_FOLDS = 5
# A matrix gets as many of the folds as fit in this many cells; one fold of a large matrix is plenty.
_CELLS_FOR_FOLDS = 1_400_000
_MOST_TRAINING_GENES = 12_000
_ZERO_SHARE = 0.2
# Pseudo-genes that hold a phenotype to the usual rate of hits.
_RATE_GENES = 50


@dataclass(frozen=True)
class TrainingSet:
    genes: np.ndarray  # the rows to learn from, in the order that deals the folds
    counts: np.ndarray  # of those genes, by phenotype
    hits: np.ndarray  # how many of them have a score beyond `threshold`
    threshold: float
    often_zero: np.ndarray  # the phenotypes with many scores of exactly 0, as an exact test can give
    scaling: Scaling
    correlation: np.ndarray
    groups: list[np.ndarray]

    @classmethod
    def of(cls, z: np.ndarray, alpha: float = 1e-4) -> "TrainingSet":
        genes, threshold = _training_genes(z), hit_threshold(alpha)
        z = z[genes]
        counts, hits = (~np.isnan(z)).sum(axis=0), (np.abs(z) > threshold).sum(axis=0)
        scaling = Scaling.of(z)
        correlation, overlap = score_correlation(scaling.standardise(z))
        zero = (z == 0).sum(axis=0) > _ZERO_SHARE * counts
        groups = related_groups(correlation, overlap)
        return cls(genes, counts, hits, threshold, zero, scaling, correlation, groups)

    @property
    def learnable(self) -> np.ndarray:
        """The phenotypes with enough genes to learn from."""
        return (self.counts >= LEAST_GENES_PER_PHENOTYPE) & (len(self.genes) >= LEAST_GENES)

    @property
    def hit_rates(self) -> np.ndarray:
        """Each phenotype's share of hits, drawn toward that of the whole matrix."""
        overall = (self.hits.sum() + 0.5) / (self.counts.sum() + 1)
        return (self.hits + _RATE_GENES * overall) / (self.counts + _RATE_GENES)

    @property
    def cells(self) -> int:
        return len(self.genes) * len(self.counts)

    @property
    def folds(self) -> range:
        return range(int(np.clip(_CELLS_FOR_FOLDS // max(self.cells, 1), 1, _FOLDS)))

    @property
    def labels(self) -> np.ndarray:
        """Each phenotype's group number."""
        labels = np.empty(len(self.counts), int)
        for label, group in enumerate(self.groups):
            labels[group] = label
        return labels

    def fold_parts(self, seconds_per_cell: float) -> dict[Part, float]:
        """A part for each fold and one for all genes, each with its expected seconds."""
        return {Part(fold): self.cells * seconds_per_cell for fold in (*self.folds, ALL)}

    def held_out(self, fold: int) -> np.ndarray:
        return np.arange(fold, len(self.genes), _FOLDS)

    def outside(self, z: np.ndarray, fold: int) -> np.ndarray:
        """The rows of the training genes that are not in this fold."""
        return z if fold == ALL else np.delete(z, self.held_out(fold), axis=0)


def hit_threshold(alpha: float) -> float:
    return float(-special.ndtri(alpha / 2))


def _training_genes(z: np.ndarray) -> np.ndarray:
    """The genes with scores, in a random-looking order that follows from their scores alone."""
    gaps = np.isnan(z)

    def key(gene: int) -> tuple[bytes, bytes]:
        # Single precision, so that the last digits lost in a spreadsheet do not deal other folds.
        rounded = np.where(gaps[gene], 0, z[gene]).astype(np.float32)
        digest = hashlib.blake2b(rounded.tobytes(), digest_size=8).digest()
        return digest, np.where(gaps[gene], np.inf, z[gene]).tobytes()

    return np.array(sorted(np.flatnonzero(~gaps.all(axis=1)).tolist(), key=key)[:_MOST_TRAINING_GENES], int)
