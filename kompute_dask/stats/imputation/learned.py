"""Impute by the learned method: t mixtures within groups of phenotypes, and a regression between.

One mixture over hundreds of phenotypes would have more parameters than the matrix has scores, and would
assume that a gene with large effects in one procedure has them in all.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kompute_dask.stats.correlation.pairwise import as_correlation, positive_definite
from kompute_dask.stats.imputation.baselines import PUBLISHED_RIDGE, Kompute
from kompute_dask.stats.imputation.between_groups import between_groups
from kompute_dask.stats.imputation.factors import FactorModel
from kompute_dask.stats.imputation.guess import ALL, Guess, Part
from kompute_dask.stats.imputation.mixture.fit import Prior, fit_mixture, refine_mixture
from kompute_dask.stats.imputation.mixture.gaps import GappedScores
from kompute_dask.stats.imputation.mixture.model import Mixture
from kompute_dask.stats.imputation.structure import Scaling, score_correlation
from kompute_dask.stats.imputation.training_set import TrainingSet

# The controls' correlation is worth this many genes, plus this many for each phenotype of the group.
_CONTROL_GENES, _CONTROL_GENES_PER_PHENOTYPE = 30, 2
_MOST_COMPONENTS = 8
# A component needs this many genes per phenotype, counting the genes that a typical pair shares.
_GENES_PER_COMPONENT = 12
_LEAST_RIDGE = 0.005
# A phenotype measured in this many genes takes half its prediction from KOMPUTE, which cannot overfit.
_FEW_GENES = 50
_MIXTURE_SECONDS_PER_SCORE, _LINK_SECONDS_PER_CELL = 6e-6, 1e-7


@dataclass(frozen=True)
class LearnedModel:
    scaling: Scaling
    groups: list[np.ndarray]
    mixtures: list[list[Mixture]]  # per group, the fits whose predictions are averaged
    factors: FactorModel  # of the correlation plus a ridge
    kompute: Kompute
    kompute_share: np.ndarray  # by phenotype

    def guess(self, z: np.ndarray, wanted: np.ndarray, *, explain: bool = False) -> Guess:
        scores, z = z, self.scaling.standardise(z)
        overall = self.factors.regress(z, explain=explain)
        mean, variance, borrowed = np.empty(z.shape), np.empty(z.shape), np.zeros(z.shape)
        for group, mixtures, block in zip(self.groups, self.mixtures, self.factors.blocks, strict=True):
            gaps = GappedScores(z[:, group])
            mean[:, group], variance[:, group] = _average_moments(mixtures, gaps)
            if len(self.groups) > 1:
                loadings = self.factors.loadings[group]
                within, info = _regress_within(gaps, block + loadings @ loadings.T)
                borrowed[:, group] = overall.mean[:, group] - within
                variance[:, group] *= (1 - overall.info[:, group]) / (1 - info)
        scale = self.scaling.scale
        mean = np.where(overall.info > 0, self.scaling.centre + scale * mean, np.nan)
        if self.kompute_share.any():
            published = self.kompute.guess(scores, wanted & (self.kompute_share > 0))
            mean += self.kompute_share * np.nan_to_num(published.mean - mean)
        return Guess(mean, scale * np.sqrt(variance), overall.info, scale * borrowed, overall.contributors)


@dataclass(frozen=True)
class LearnedFitter:
    """Fits the learned method. `controls` is their correlation, with NaN for the phenotypes it lacks."""

    training: TrainingSet
    controls: np.ndarray

    def parts(self) -> Mapping[Part, float]:
        training = self.training
        return training.fold_parts(_LINK_SECONDS_PER_CELL) | {
            Part(fold, index): 0.005 + training.counts[group].sum() * _MIXTURE_SECONDS_PER_SCORE
            for fold in training.folds
            for index, group in enumerate(training.groups)
        }

    def fit(self, z: np.ndarray, part: Part) -> Any:
        return self._fit_links(z, part.fold) if part.group == ALL else self._fit_group(z, part)

    def model(self, fitted: Mapping[Part, Any], fold: int) -> LearnedModel:
        """Join the groups' own correlations with shrunk ones between; the ridge matches their noise."""
        training = self.training
        folds, stage = (training.folds, 1) if fold == ALL else ([fold], 0)
        mixtures = [[fitted[Part(own, at)][stage] for own in folds] for at in range(len(training.groups))]
        between, noise, counts = fitted[Part(fold)]
        correlation = between.copy()
        for group, fits in zip(training.groups, mixtures, strict=True):
            block = np.ix_(group, group)
            correlation[block] = as_correlation(np.mean([fit.covariance() for fit in fits], axis=0))
        ridge = max(_LEAST_RIDGE, noise, -float(np.linalg.eigvalsh(correlation)[0]))
        share = 1 / (1 + (counts / _FEW_GENES) ** 2)
        share[(share < 0.01) | np.isnan(np.diag(self.controls))] = 0
        kompute = Kompute(self.controls, PUBLISHED_RIDGE, training.scaling)
        covariance = positive_definite(correlation, 1e-5) + ridge * np.eye(len(correlation))
        factors = FactorModel.of(covariance, training.groups)
        return LearnedModel(training.scaling, training.groups, mixtures, factors, kompute, share)

    def _fit_links(self, z: np.ndarray, fold: int) -> tuple[np.ndarray, float, np.ndarray]:
        """The correlations between groups, the size of their noise, and each phenotype's count of genes."""
        training = self.training
        observed, overlap = score_correlation(training.scaling.standardise(training.outside(z, fold)))
        correlation, noise = between_groups(training.labels, observed, overlap, np.nan_to_num(self.controls))
        return correlation, float(np.sqrt(noise.sum(axis=1).mean())), np.diag(overlap).copy()

    def _fit_group(self, z: np.ndarray, part: Part) -> tuple[Mixture, Mixture]:
        """The mixture of the genes outside the fold, and the same carried on to all genes."""
        group = self.training.groups[part.group]
        z, prior = self.training.scaling.only(group).standardise(z[:, group]), self._prior(group)
        seen = self.training.outside(z, part.fold)
        observed, overlap = score_correlation(seen)
        trust = overlap / (overlap + prior.genes)
        start = positive_definite(trust * observed + (1 - trust) * prior.correlation, 0.02)
        affordable = np.median(overlap) / (_GENES_PER_COMPONENT * max(len(group), 8))
        components = int(np.clip(affordable, 1, _MOST_COMPONENTS))
        mixture = fit_mixture(seen, start, prior, components, np.random.default_rng(part))
        return mixture, refine_mixture(mixture, z, prior)

    def _prior(self, group: np.ndarray) -> Prior:
        controls = self.controls[np.ix_(group, group)]
        known = np.mean(~np.isnan(controls))
        informed = _CONTROL_GENES + _CONTROL_GENES_PER_PHENOTYPE * len(group)
        # Without controls the target is independence, which only has to keep a small fit stable.
        genes = known * informed + (1 - known) * len(group) / 2
        return Prior(positive_definite(np.nan_to_num(controls), 1e-3), float(genes))


def _average_moments(mixtures: list[Mixture], gaps: GappedScores) -> tuple[np.ndarray, np.ndarray]:
    means, variances = np.stack([mixture.moments(gaps) for mixture in mixtures], axis=1)
    return means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0)


def _regress_within(gaps: GappedScores, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and `info` of each gap, from its own group alone."""
    given = gaps.condition(np.zeros((1, len(covariance))), covariance[None])
    info = (np.diag(covariance)[:, None] - gaps.variances(given)[0]) * (1 - gaps.measured)
    return given.filled[0].T[gaps.place], info.T[gaps.place]
