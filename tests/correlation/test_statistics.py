import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kompute_dask.stats.correlation.combat import batch_moments, fit_combat
from kompute_dask.stats.correlation.normal_scores import normal_scores
from kompute_dask.stats.correlation.pairwise import PairSums, positive_definite
from kompute_dask.stats.correlation.pvca import pvca


def combat(values, batches):
    present = ~np.isnan(values)
    moments = [
        batch_moments(column[rows], batches[rows], batches.max() + 1)
        for column, rows in zip(values.T, present.T, strict=True)
    ]
    return fit_combat(*np.stack(moments, axis=2)).apply(values, batches[:, None], np.arange(values.shape[1]))


def test_normal_scores_average_ties():
    values = np.random.default_rng(0).integers(0, 20, 100)
    np.testing.assert_allclose(
        normal_scores(values), stats.norm.ppf((stats.rankdata(values) - 0.375) / 100.25)
    )


def test_combat_equals_sva(shared_data):
    given, expected = (
        pd.read_parquet(shared_data / f"imputation/combat_{n}.parquet") for n in ("input", "expected")
    )
    adjusted = combat(given.filter(like="BC_").to_numpy(), pd.factorize(given.phenotyping_center)[0])
    np.testing.assert_allclose(adjusted, expected.filter(like="BC_"), rtol=0, atol=1e-5)


def test_combat_with_gaps_a_lone_mouse_and_a_constant_phenotype():
    rng = np.random.default_rng(1)
    batches = np.repeat([0, 1, 2], [400, 400, 1])
    values = rng.normal(size=(801, 5)) * (1 + batches[:, None]) + 3 * batches[:, None]
    values[:800, :3][rng.random((800, 3)) < 0.3] = np.nan
    values[batches == 0, 4] = 7
    adjusted = pd.DataFrame(combat(values, batches))
    np.testing.assert_array_equal(adjusted.isna(), np.isnan(values))
    np.testing.assert_array_equal(adjusted[4], values[:, 4])
    for moment in (adjusted.groupby(batches).mean(), adjusted.groupby(batches).std()):
        np.testing.assert_allclose(moment.loc[0, :3], moment.loc[1, :3], atol=0.2)
    np.testing.assert_array_equal(combat(values, 0 * batches), values)


@pytest.mark.parametrize(
    ("name", "column"), [("pvca_input", "proportion"), ("pvca_input_after_combat", "proportion_after_combat")]
)
def test_pvca_equals_lme4(shared_data, name, column):
    mice = pd.read_parquet(shared_data / f"imputation/{name}.parquet")
    factors = np.column_stack([pd.factorize(mice[factor])[0] for factor in ("sex", "phenotyping_center")])
    expected = pd.read_csv(shared_data / "imputation/pvca_expected.csv")[column]
    np.testing.assert_allclose(pvca(mice.filter(like="BC_").to_numpy(), factors), expected, rtol=0, atol=1e-4)


def test_sums_over_blocks_give_the_pairwise_correlation():
    rng = np.random.default_rng(2)
    values = rng.normal(size=(90, 6)) + rng.normal(size=(90, 1))
    values[rng.random(values.shape) < 0.5] = np.nan
    expected = pd.DataFrame(values).corr(min_periods=22)
    assert expected.isna().any(axis=None)
    found = (PairSums.of(values[:40]) + PairSums.of(values[40:])).correlation(22)
    np.testing.assert_allclose(found, expected.fillna(0), atol=1e-12)


def test_repair_touches_only_what_is_broken():
    broken = np.eye(5)
    broken[:3, :3] = [[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]]
    broken[3, 4] = broken[4, 3] = 0.5
    repaired = positive_definite(broken, 0.01)
    assert np.linalg.eigvalsh(repaired)[0] > 0
    np.testing.assert_array_equal(np.diag(repaired), 1)
    np.testing.assert_array_equal(repaired[3:], broken[3:])
