import numpy as np
import pandas as pd
import pytest
from scipy import special
from scipy.linalg import block_diag

from kompute_dask.stats.imputation.cells import LOW_INFO
from kompute_dask.stats.imputation.imputer import fit_imputer
from kompute_dask.stats.imputation.masks import hide_at_random, hide_procedures
from kompute_dask.stats.imputation.training_set import hit_threshold
from tests.imputation.matrices import DOMAINS, paper_domain, random_correlation, simulated


def hidden_cells(z, hidden, method, controls=None):
    shown = np.where(hidden, np.nan, z)
    imputed = fit_imputer(shown, method, controls).impute(shown, hidden)
    cells = pd.DataFrame({name: matrix[hidden] for name, matrix in imputed.items()}).assign(truth=z[hidden])
    cells["gene"] = np.nonzero(hidden)[0]
    return cells.dropna().assign(
        covered=lambda cells: cells.truth.between(cells.lower, cells.upper),
        hit=lambda cells: cells.truth.abs() > hit_threshold(1e-4),
    )


@pytest.fixture(scope="module")
def joined(shared_data):
    domains = [paper_domain(shared_data, domain) for domain in DOMAINS]
    z = pd.concat([domain[0] for domain in domains], axis=1)
    return z.to_numpy(), block_diag(*(domain[1] for domain in domains)), pd.factorize(z.columns.str[:2])[0]


@pytest.mark.parametrize(("domain", "least_r"), [("BC", 0.86), ("CC", 0.555), ("OF", 0.93)])
def test_accuracy_and_coverage_on_the_papers_masks(shared_data, domain, least_r):
    z, controls, hidden = paper_domain(shared_data, domain)
    cells = hidden_cells(z.to_numpy(), hidden, "learned", controls)
    assert len(cells) == 1000
    assert cells.z.corr(cells.truth) >= least_r
    assert 0.93 <= cells.covered.mean() <= 0.97


def test_hit_probability_info_and_se_mean_what_they_say(joined):
    z = joined[0]
    cells = hidden_cells(z, hide_at_random(~np.isnan(z), 0.15, np.random.default_rng(0)), "learned")
    assert cells.hit[cells.hit_probability > 0.8].mean() >= 0.8
    for _, band in cells.groupby(pd.cut(cells.hit_probability, [0, 0.01, 0.05, 0.2, 0.5, 0.8, 1])):
        # A gene's cells err together, and the calibration has a sampling error of its own.
        surplus = (band.hit - band.hit_probability).groupby(band.gene).sum()
        assert abs(surplus.sum()) < 3.5 * np.sqrt(2 * (surplus**2).sum())
    for _, band in cells.groupby(pd.cut(cells["info"], [0, 0.2, 0.5, 0.8, 1])):
        assert band.z.corr(band.truth) ** 2 == pytest.approx(band["info"].mean(), abs=0.1)
    assert ((cells.z - cells.truth) ** 2).mean() == pytest.approx((cells.se**2).mean(), rel=0.2)


@pytest.mark.parametrize("method", ["learned", "kompute"])
def test_intervals_cover_a_domain_that_is_wholly_hidden(joined, method):
    z, controls, domains = joined
    hidden = hide_procedures(~np.isnan(z), domains, 0.05, np.random.default_rng(1))
    cells = hidden_cells(z, hidden, method, 0.98 * controls + 0.02)
    assert len(cells) == hidden.sum()
    assert 0.93 <= cells.covered.mean() <= 0.97
    assert (cells["info"] < LOW_INFO).mean() > 0.95


@pytest.mark.parametrize("domain", DOMAINS)
def test_with_50_genes_it_is_no_worse_than_kompute_and_both_cover(shared_data, domain):
    z, controls, _ = paper_domain(shared_data, domain)
    rng = np.random.default_rng(2)
    found = {"learned": [], "kompute": []}
    for _ in range(12):
        few = z.to_numpy()[rng.choice(len(z), 50, replace=False)]
        hidden = hide_at_random(~np.isnan(few), 0.15, rng)
        for method, draws in found.items():
            draws.append(hidden_cells(few, hidden, method, controls))
    r = {method: np.mean([cells.z.corr(cells.truth) for cells in draws]) for method, draws in found.items()}
    assert r["learned"] >= r["kompute"]
    assert all(pd.concat(draws).covered.mean() >= 0.93 for draws in found.values())


def with_hearing(genes, rng):
    """Nine ordinary phenotypes, then three scored by an exact test of four mice, which mostly gives 0."""
    z = rng.multivariate_normal(
        np.zeros(12), block_diag(*(random_correlation(3, rng) for _ in range(4))), genes
    )
    z += 5 * np.sign(z) * (np.abs(z) > 2)
    extreme = rng.binomial(4, special.expit(np.abs(z[:, 9:]) - 3.5))
    z[:, 9:] = np.sign(z[:, 9:]) * np.array([0, 0.9, 2.3, 3.4, 4.6])[extreme]
    return z


@pytest.mark.parametrize(("genes", "draws"), [(50, 12), (600, 2)])
def test_intervals_cover_scores_that_are_mostly_zero(genes, draws):
    rng, covered = np.random.default_rng(5), []
    for _ in range(draws):
        z = with_hearing(genes + 400, rng)
        imputer, new = fit_imputer(z[:genes], "learned"), z[genes:]
        hidden = rng.random(new.shape) < 0.3
        imputed = imputer.impute(np.where(hidden, np.nan, new))
        covered.append(np.where(hidden, (imputed["lower"] <= new) & (new <= imputed["upper"]), np.nan))
    assert (z[:, 9:] == 0).mean() > 0.6
    by_phenotype = np.nanmean(covered, axis=(0, 1))
    assert 0.93 <= by_phenotype[9:].mean() <= 0.98
    assert 0.93 <= by_phenotype[:9].mean() <= 0.98


def test_a_cell_without_information_stays_near_its_phenotypes_rate_of_hits():
    z = 1.8 * np.random.default_rng(6).standard_t(5, (50, 8))
    extremes = np.array([[40.0] * 7 + [np.nan], [0.01] * 7 + [np.nan]])
    imputed = fit_imputer(z, "learned").impute(extremes)
    assert (imputed["info"][:, 7] < LOW_INFO).all()
    assert (imputed["hit_probability"][:, 7] > 0.01).all()
    assert (imputed["hit_probability"][:, 7] < 0.35).all()


def test_many_phenotypes_of_which_some_were_never_measured_together():
    rng = np.random.default_rng(3)
    correlation = 0.8 * block_diag(*(random_correlation(10, rng) for _ in range(8))) + 0.2
    z = rng.multivariate_normal(np.zeros(80), correlation, 1000)
    hidden = rng.random(z.shape) < 0.5
    hidden[:500, :10] = hidden[500:, 10:20] = True
    learned, ideal = hidden_cells(z, hidden, "learned"), hidden_cells(z, hidden, "kompute", correlation)
    assert learned.z.corr(learned.truth) > ideal.z.corr(ideal.truth) - 0.03
    assert 0.93 <= learned.covered.mean() <= 0.97


def test_the_order_of_the_genes_changes_no_bit():
    z = simulated(400, 5)[0].to_numpy()
    order = np.random.default_rng(4).permutation(len(z))
    first, second = fit_imputer(z, "learned").impute(z), fit_imputer(z[order], "learned").impute(z)
    for name, matrix in first.items():
        np.testing.assert_array_equal(second[name], matrix)


@pytest.mark.parametrize("method", ["learned", "kompute", "svd", "mean"])
@pytest.mark.parametrize(
    "z",
    [
        [[1.0]],
        [[1.0], [np.nan], [2.0]],
        [[1.0, np.nan]],
        [[1.0, np.nan], [np.nan, 2.0]],
        [[np.nan, np.nan]],
        [[0.0, 0.0, np.nan]] * 25 + [[0.0, np.nan, 0.0]] * 25,
        [[2.0, 2.0, 2.0]] * 25 + [[2.0, np.nan, 2.0]],
        [[value, value, np.nan] for value in range(300)] + [[3.0, np.nan, np.nan], [np.nan] * 3],
    ],
)
def test_degenerate_matrices_give_null_or_finite_cells(method, z):
    z = np.array(z, float)
    controls = 0.5 + 0.5 * np.eye(z.shape[1]) if method == "kompute" else None
    with np.errstate(divide="raise", invalid="raise"):
        imputed = fit_imputer(z, method, controls).impute(z)
    given = ~np.isnan(imputed["z"])
    assert not given[np.isnan(z).all(axis=1)].any()
    claims = ("z", "info") if method == "kompute" else imputed
    assert all(np.isfinite(imputed[name][given]).all() for name in claims)
