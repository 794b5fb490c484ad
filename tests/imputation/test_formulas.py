import numpy as np
import pytest
from scipy import stats

from kompute_dask.stats.imputation.accuracy import SUBSETS, accuracy, accuracy_sums, mantel
from kompute_dask.stats.imputation.copies import find_copies
from kompute_dask.stats.imputation.factors import FactorModel
from kompute_dask.stats.imputation.imputer import fit_imputer
from kompute_dask.stats.imputation.masks import gap_blocks, hide_procedures
from kompute_dask.stats.imputation.mixture.fit import Prior, fit_mixture, refine_mixture
from kompute_dask.stats.imputation.mixture.gaps import GappedScores
from kompute_dask.stats.imputation.mixture.model import Mixture
from kompute_dask.stats.imputation.regression import regress
from kompute_dask.stats.imputation.stouffer import stouffer
from tests.imputation.matrices import random_correlation, simulated


@pytest.mark.parametrize("seed", range(3))
def test_regression_is_the_per_gene_formula(seed):
    z, correlation = (frame.to_numpy() for frame in simulated(60, 9, 0.4, seed))
    fit = regress(z, correlation, 0.01, explain=True)
    for gene, scores in enumerate(z):
        have, lack = ~np.isnan(scores), np.isnan(scores)
        cross = correlation[np.ix_(lack, have)]
        weights = cross @ np.linalg.inv(correlation[np.ix_(have, have)] + 0.01 * np.eye(have.sum()))
        np.testing.assert_allclose(fit.mean[gene, lack], weights @ scores[have], atol=1e-12)
        np.testing.assert_allclose(fit.info[gene, lack], np.diag(weights @ cross.T), atol=1e-12)
        leaders = np.flatnonzero(have)[np.argsort(-np.abs(weights * scores[have]))[:, :3]]
        np.testing.assert_array_equal(fit.contributors[gene, lack, : leaders.shape[1]], leaders)


def test_mixture_moments_are_the_textbook_conditionals():
    rng = np.random.default_rng(1)
    scatters = np.array([scale * random_correlation(7, rng) for scale in (0.5, 1, 4)])
    mixture = Mixture(np.array([0.5, 0.3, 0.2]), rng.normal(size=(3, 7)), scatters, 5.0)
    z = simulated(40, 7, 0.5)[0].to_numpy()
    mean, variance = mixture.moments(GappedScores(z))
    for gene, scores in enumerate(z):
        o, u = ~np.isnan(scores), np.isnan(scores)
        weights, firsts, seconds = [], [], []
        for weight, centre, scatter in zip(mixture.weights, mixture.means, scatters, strict=True):
            inverse, residual = np.linalg.inv(scatter[np.ix_(o, o)]), scores[o] - centre[o]
            slopes = scatter[np.ix_(u, o)] @ inverse
            left = np.diag(scatter[np.ix_(u, u)] - slopes @ scatter[np.ix_(o, u)])
            weights.append(
                weight * stats.multivariate_t(centre[o], scatter[np.ix_(o, o)], df=5).pdf(scores[o])
            )
            firsts.append(centre[u] + slopes @ residual)
            seconds.append(firsts[-1] ** 2 + left * (5 + residual @ inverse @ residual) / (3 + o.sum()))
        first, second = (np.average(moment, axis=0, weights=weights) for moment in (firsts, seconds))
        np.testing.assert_allclose(mean[gene, u], first, atol=1e-10)
        np.testing.assert_allclose(variance[gene, u], second - first**2, atol=1e-9)


def test_em_recovers_a_t_from_incomplete_rows():
    rng = np.random.default_rng(2)
    scatter, prior = random_correlation(5, rng), Prior(np.eye(5), 2)
    z = stats.multivariate_t(np.full(5, 0.3), scatter, df=5, seed=rng).rvs(8000)
    z[rng.random(z.shape) < 0.3] = np.nan
    fit = refine_mixture(fit_mixture(z, np.eye(5), prior, 1, rng), z, prior)
    assert fit.df == 5
    np.testing.assert_allclose(fit.means[0], 0.3, atol=0.04)
    np.testing.assert_allclose(fit.scatters[0], scatter, atol=0.06)


def test_svd_is_the_refilling_of_the_whole_matrix():
    z = simulated(200, 9, 0.3)[0].to_numpy()
    gaps, means = np.isnan(z), np.nanmean(z, axis=0)
    filled = np.where(gaps, (np.nanmean(z, axis=1)[:, None] + means) / 2, z)
    sds = filled.std(axis=0, ddof=1)
    filled, change = (filled - means) / sds, 1
    while change >= 1e-4:
        u, s, vt = np.linalg.svd(filled, full_matrices=False)
        previous, filled = filled, np.where(gaps, u[:, :6] * s[:6] @ vt[:6], filled)
        change = np.sum((filled - previous) ** 2) / np.sum(filled**2)
    imputed = fit_imputer(z, "svd").impute(z)["z"]
    np.testing.assert_allclose(imputed[gaps], (filled * sds + means)[gaps], atol=1e-9)


def test_stouffer_is_exact_in_any_order():
    rng = np.random.default_rng(3)
    cells, z = rng.integers(0, 15, 200), rng.normal(size=200)
    pooled = stouffer(cells, z, (6, 3))
    assert pooled[2, 1] == pytest.approx(z[cells == 7].sum() / np.sqrt((cells == 7).sum()))
    assert np.isnan(pooled[5]).all()
    order = rng.permutation(200)
    np.testing.assert_array_equal(stouffer(cells[order], z[order], (6, 3)), pooled)


@pytest.mark.parametrize("seed", range(3))
def test_copies_are_those_of_a_search_through_all_pairs(seed):
    rng = np.random.default_rng(seed)
    cells, z, marks = rng.integers(0, 20, 150), rng.integers(-1, 2, 150) / 3, rng.integers(0, 3, (3, 150))
    distinct = set(zip(cells, z, *marks, strict=True))

    def says_less(row, other):
        pairs = zip(row[2:], other[2:], strict=True)
        return row != other and row[:2] == other[:2] and all(own in (0, theirs) for own, theirs in pairs)

    kept = ~find_copies(cells, z, list(marks))
    assert sorted(zip(cells[kept], z[kept], *marks[:, kept], strict=True)) == sorted(
        row for row in distinct if not any(says_less(row, other) for other in distinct)
    )


def dense(factors):
    covariance = factors.loadings @ factors.loadings.T
    for group, block in zip(factors.groups, factors.blocks, strict=True):
        covariance[np.ix_(group, group)] += block
    return covariance


def test_factors_recover_their_covariance_and_regress_as_it_does():
    rng = np.random.default_rng(5)
    groups = np.split(rng.permutation(15), [4, 5, 10])
    truth = FactorModel(
        groups, [random_correlation(len(group), rng) for group in groups], rng.normal(size=(15, 2))
    )
    np.testing.assert_allclose(dense(FactorModel.of(dense(truth), groups)), dense(truth), atol=0.05)
    z = np.where(rng.random((60, 15)) < 0.6, np.nan, rng.normal(size=(60, 15)))
    ours, theirs = truth.regress(z, explain=True), regress(z, dense(truth), 0, explain=True)
    np.testing.assert_allclose(ours[:2], theirs[:2], atol=1e-9)
    few = (~np.isnan(z)).sum(axis=1) <= 8
    np.testing.assert_array_equal(ours.contributors[few], theirs.contributors[few])


def test_the_learned_shift_between_groups_is_the_difference_of_two_regressions():
    z = simulated(150, 40, 0.3)[0].to_numpy()
    model = fit_imputer(z, "learned").model
    assert len(model.groups) > 1
    covariance = dense(model.factors)
    within = np.zeros(covariance.shape)
    for group in model.groups:
        within[np.ix_(group, group)] = covariance[np.ix_(group, group)]
    overall, own = (regress(model.scaling.standardise(z), r, 0) for r in (covariance, within))
    gaps = np.isnan(z)
    expected = model.scaling.scale * (overall.mean - own.mean)
    np.testing.assert_allclose(model.guess(z, gaps).borrowed[gaps], expected[gaps], atol=1e-10)


def test_procedures_are_found_from_the_gaps_and_hidden_whole():
    rng = np.random.default_rng(4)
    procedures = np.repeat([0, 1, 2], 4)
    measured = (rng.random((500, 3)) < 0.7)[:, procedures]
    blocks = gap_blocks(measured)
    np.testing.assert_array_equal(blocks[:, None] == blocks, procedures[:, None] == procedures)
    hidden = hide_procedures(measured, procedures, 0.1, rng)
    assert set(hidden.reshape(500, 3, 4).sum(axis=2).ravel()) == {0, 4}
    assert hidden.sum() == pytest.approx(0.1 * measured.sum(), abs=4)
    assert (measured & ~hidden)[hidden.any(axis=1)].any(axis=1).all()


def test_accuracy_figures():
    rng = np.random.default_rng(5)
    truth, z, info = rng.normal(size=300), rng.normal(size=300), rng.random(300)
    imputed = {"z": z, "lower": z - 1, "upper": z + 1, "info": info, "hit_probability": info}
    figures = accuracy(accuracy_sums(imputed, truth, 1.5))
    row, best = SUBSETS.index(("info", 0.8, 1.0)), info > 0.8
    assert figures["r"][row] == pytest.approx(np.corrcoef(z[best], truth[best])[0, 1])
    assert figures["rmse"][0] == pytest.approx(np.sqrt(np.mean((z - truth) ** 2)))
    assert figures["coverage"][0] == pytest.approx(np.mean(np.abs(z - truth) <= 1))
    assert figures["hit_share"][0] == pytest.approx(np.mean(np.abs(truth) > 1.5))


def test_mantel_tells_related_from_unrelated_matrices():
    rng = np.random.default_rng(6)
    first, other = random_correlation(12, rng), random_correlation(12, rng)
    upper = np.triu_indices(12, 1)
    r, p_value, pairs = mantel(first, (3 * first + other) / 4, rng)
    assert r == pytest.approx(np.corrcoef(first[upper], (3 * first + other)[upper])[0, 1])
    assert (p_value, pairs) == (0.001, 66)
    assert mantel(first, other, rng)[1] > 0.01
