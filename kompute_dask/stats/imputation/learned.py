"""The learned method: mixtures of t within groups of related phenotypes, and a regression between groups.

One mixture over hundreds of phenotypes would have more parameters than the matrix has scores, and would
assume that a gene with large effects in one procedure has them in all.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kompute_dask.stats.correlation.pairwise import as_correlation, positive_definite
from kompute_dask.stats.imputation.baselines import PUBLISHED_RIDGE, Kompute
from kompute_dask.stats.imputation.guess import Guess
from kompute_dask.stats.imputation.links import between_groups
from kompute_dask.stats.imputation.mixture.fit import Prior, fit_mixture, refine_mixture
from kompute_dask.stats.imputation.mixture.model import Mixture
from kompute_dask.stats.imputation.patterns import Patterns
from kompute_dask.stats.imputation.regression import regress
from kompute_dask.stats.imputation.structure import Scaling, score_correlation

# The controls' correlation is worth this many genes, plus this many for each phenotype of the group.
_CONTROL_GENES, _CONTROL_GENES_PER_PHENOTYPE = 30, 2
_MOST_COMPONENTS = 8
# A component needs this many genes per phenotype, counting the genes that a typical pair shares.
_GENES_PER_COMPONENT = 12
_LEAST_RIDGE = 0.005
# A phenotype measured in this many genes takes half its prediction from KOMPUTE, which cannot overfit.
_FEW_GENES = 50


@dataclass(frozen=True)
class LearnedModel:
    scaling: Scaling
    groups: list[np.ndarray]
    mixtures: list[list[Mixture]]  # per group, the fits whose predictions are averaged
    correlation: np.ndarray
    ridge: float
    kompute: Kompute
    kompute_share: np.ndarray  # by phenotype

    def guess(self, z: np.ndarray, *, explain: bool = False) -> Guess:
        scores, z = z, self.scaling.standardise(z)
        mean, variance = np.empty(z.shape), np.empty(z.shape)
        for group, mixtures in zip(self.groups, self.mixtures, strict=True):
            mean[:, group], variance[:, group] = _average_moments(mixtures, z[:, group])
        overall = within = regress(z, self.correlation, self.ridge, explain=explain)
        if len(self.groups) > 1:
            within = regress(z, self.correlation * _same_group(self.groups), self.ridge)
        variance *= (1 - overall.info) / (1 - within.info)
        scale = self.scaling.scale
        mean = np.where(overall.info > 0, self.scaling.centre + scale * mean, np.nan)
        if self.kompute_share.any():
            mean += self.kompute_share * np.nan_to_num(self.kompute.guess(scores).mean - mean)
        return Guess(
            mean=mean,
            spread=scale * np.sqrt(variance),
            info=overall.info,
            borrowed=scale * (overall.mean - within.mean),
            contributors=overall.contributors,
        )


@dataclass(frozen=True)
class LearnedFitter:
    """`controls` is the controls' correlation, with NaN for the phenotypes that it lacks."""

    scaling: Scaling
    groups: list[np.ndarray]
    controls: np.ndarray

    def fit(self, z: np.ndarray, fold: int) -> LearnedModel:
        z = self.scaling.standardise(z)
        observed, overlap = score_correlation(z)
        rng = np.random.default_rng(fold)
        mixtures = []
        for group in self.groups:
            block, prior = np.ix_(group, group), self._prior(group)
            trust = overlap[block] / (overlap[block] + prior.genes)
            start = positive_definite(trust * observed[block] + (1 - trust) * prior.correlation, 0.02)
            affordable = np.median(overlap[block]) / (_GENES_PER_COMPONENT * max(len(group), 8))
            components = int(np.clip(affordable, 1, _MOST_COMPONENTS))
            mixtures.append([fit_mixture(z[:, group], start, prior, components, rng)])
        return self._link(mixtures, observed, overlap)

    def refit(self, z: np.ndarray, fold_models: Sequence[LearnedModel]) -> LearnedModel:
        z = self.scaling.standardise(z)
        mixtures = [
            [
                refine_mixture(model.mixtures[index][0], z[:, group], self._prior(group))
                for model in fold_models
            ]
            for index, group in enumerate(self.groups)
        ]
        return self._link(mixtures, *score_correlation(z))

    def _prior(self, group: np.ndarray) -> Prior:
        controls = self.controls[np.ix_(group, group)]
        known = np.mean(~np.isnan(controls))
        informed = _CONTROL_GENES + _CONTROL_GENES_PER_PHENOTYPE * len(group)
        # Without controls the target is independence, which only has to keep a small fit stable.
        genes = known * informed + (1 - known) * len(group) / 2
        return Prior(positive_definite(np.nan_to_num(controls), 1e-3), float(genes))

    def _link(self, mixtures: list[list[Mixture]], observed: np.ndarray, overlap: np.ndarray) -> LearnedModel:
        """Join the groups' own correlations with shrunk ones between; the ridge matches their noise."""
        labels = group_labels(self.groups)
        correlation, noise = between_groups(labels, observed, overlap, np.nan_to_num(self.controls))
        for group, fits in zip(self.groups, mixtures, strict=True):
            block = np.ix_(group, group)
            correlation[block] = as_correlation(np.mean([fit.covariance() for fit in fits], axis=0))
        ridge = max(
            _LEAST_RIDGE, float(np.sqrt(noise.sum(axis=1).mean())), -float(np.linalg.eigvalsh(correlation)[0])
        )
        share = 1 / (1 + (np.diag(overlap) / _FEW_GENES) ** 2)
        share[(share < 0.01) | np.isnan(np.diag(self.controls))] = 0
        kompute = Kompute(self.controls, PUBLISHED_RIDGE, self.scaling)
        correlation = positive_definite(correlation, 1e-5)
        return LearnedModel(self.scaling, self.groups, mixtures, correlation, ridge, kompute, share)


def _average_moments(mixtures: list[Mixture], z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    patterns = Patterns.of(z)
    means, variances = np.stack([mixture.moments(z, patterns) for mixture in mixtures], axis=1)
    return means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0)


def group_labels(groups: list[np.ndarray]) -> np.ndarray:
    """Each phenotype's group number."""
    labels = np.empty(sum(map(len, groups)), int)
    for label, group in enumerate(groups):
        labels[group] = label
    return labels


def _same_group(groups: list[np.ndarray]) -> np.ndarray:
    labels = group_labels(groups)
    return labels[:, None] == labels
