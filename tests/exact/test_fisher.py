import itertools
import math

import numpy as np
import pytest
from scipy import stats

from kompute_dask.stats.exact.fisher import fisher_tests


def by_enumeration(mutants, controls):
    """Every table, in whole numbers."""
    mice, size = [int(n) for n in mutants + controls], int(mutants.sum())

    def ways(table):
        return math.prod(math.comb(n, int(x)) for n, x in zip(mice, table, strict=True))

    heads = itertools.product(range(size + 1), repeat=len(mice) - 1)
    tables = (ways([*head, size - sum(head)]) for head in heads if sum(head) <= size)
    observed = ways(mutants)
    return sum(w for w in tables if w <= observed * (1 + 1e-7)) / math.comb(sum(mice), size)


@pytest.mark.parametrize("categories", [1, 2, 3, 4, 5])
def test_equals_enumeration(categories):
    random = np.random.default_rng(categories)
    for _ in range(40):
        controls = random.multinomial(random.choice([3, 20, 3000]), random.dirichlet([0.4] * categories))
        mutants = random.multinomial(random.integers(1, 10), random.dirichlet([0.7] * categories))
        assert fisher_tests(mutants, controls) == pytest.approx(by_enumeration(mutants, controls), rel=1e-10)


def test_equally_likely_tables_all_count():
    mutants, controls = np.array([3, 1, 0, 2]), np.array([2, 4, 5, 3])
    assert fisher_tests(mutants, controls) == pytest.approx(by_enumeration(mutants, controls), rel=1e-10)


@pytest.mark.parametrize(
    "table", [[[400, 600], [150_000, 350_000]], [[60, 0], [2, 4000]], [[9, 900], [3, 5]]]
)
def test_large_tables_equal_scipy(table):
    assert fisher_tests(*np.array(table)) == pytest.approx(stats.fisher_exact(table).pvalue, rel=1e-8)


def test_a_table_too_large_to_enumerate_agrees_with_sampling():
    random = np.random.default_rng(0)
    controls = random.integers(50, 400, 12)
    mutants = random.multinomial(100, np.full(12, 1 / 12) * 0.6 + 0.4 * controls / controls.sum())
    drawn = random.multivariate_hypergeometric(mutants + controls, 100, 100_000)
    drawn_p, observed_p = (
        stats.multivariate_hypergeom.logpmf(x, mutants + controls, 100) for x in (drawn, mutants)
    )
    sampled = (drawn_p <= observed_p).mean()
    assert sampled > 0.002
    assert fisher_tests(mutants, controls) == pytest.approx(sampled, abs=4 * np.sqrt(sampled / len(drawn)))


@pytest.mark.parametrize("categories", [40, 100, 300])
def test_hundreds_of_categories_agree_with_sampling(categories):
    random = np.random.default_rng(categories)
    shares = random.dirichlet([2] * categories)
    controls, mutants = (
        random.multinomial(3000, shares),
        random.multinomial(14, 0.4 * shares + 0.6 / categories),
    )
    mice = mutants + controls
    drawn = random.multivariate_hypergeometric(mice, 14, 20_000, method="count")
    factorials = np.append(0, np.cumsum(np.log(np.arange(1, mice.max() + 1))))
    drawn_p, observed_p = (-(factorials[x] + factorials[mice - x]).sum(axis=-1) for x in (drawn, mutants))
    sampled = (drawn_p <= observed_p + 1e-7).mean()
    assert fisher_tests(mutants, controls) == pytest.approx(sampled, abs=4 * np.sqrt(sampled / len(drawn)))
