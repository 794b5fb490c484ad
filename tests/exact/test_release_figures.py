import numpy as np
import pytest
from scipy import stats
from scipy.stats.contingency import odds_ratio

from kompute_dask.stats.exact.odds_ratios import odds_ratios
from kompute_dask.stats.normality import shapiro_p


def test_odds_ratios_are_the_conditional_estimates():
    tables = np.random.default_rng(0).integers(0, [[900, 40], [9, 9]], (25, 2, 2))
    tables = np.concatenate([tables, [[[5, 0], [1, 3]], [[0, 5], [3, 1]], [[5, 0], [3, 0]]]])
    expected = [odds_ratio(table).statistic for table in tables]
    assert odds_ratios(tables) == pytest.approx(expected, rel=1e-6, nan_ok=True)


def test_shapiro_wilk_is_scipys():
    random = np.random.default_rng(0)
    samples = [random.gamma(20, size=size) for size in (4, 5, 6, 11, 12, 60, 3000)]
    start = np.cumsum([0, *map(len, samples)])
    expected = [stats.shapiro(sample).pvalue for sample in samples]
    assert shapiro_p(np.concatenate(samples), start) == pytest.approx(expected, rel=1e-4)
