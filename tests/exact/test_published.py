import pandas as pd
import pytest

from kompute_dask.stats.outcomes import CallDirection
from tests.exact.series import analyse, each_series

KEY = ["parameter_stable_id", "colony_id", "zygosity"]


def analysed(rows, is_categorical, min_mice=4):
    results = {
        (key[1], *name): result
        for key, controls, lines, names in each_series(rows)
        for name, (_, result) in zip(
            names, analyse(is_categorical, controls, lines, min_mice).iterrows(), strict=True
        )
    }
    return pd.DataFrame(results).T


@pytest.fixture(scope="module")
def portal(shared_data):
    return pd.read_parquet(shared_data / "observations/portal.parquet")


@pytest.fixture(scope="module")
def hearing(portal):
    return analysed(portal[portal.parameter_stable_id.str.contains("_ABR_")], False, min_mice=1)


def test_fisher_equals_r_and_aff3_is_called(shared_data):
    rows = pd.read_parquet(shared_data / "observations/phenstat.parquet").query(
        "observation_type == 'categorical'"
    )
    expected = pd.read_csv(shared_data / "expected/fisher.csv", index_col=KEY)
    results = analysed(rows, True).loc[expected.index]
    assert results.p_value["XRY_TRANSITIONAL_VERTEBRAE", "Aff3-line", "homozygote"] < 1e-4
    for column in expected.columns.drop("categories"):
        assert results[f"standard_{column}"].to_list() == pytest.approx(
            expected[column].to_list(), rel=1e-9, abs=0
        )


def test_hearing_equals_the_impc(shared_data, hearing):
    published = pd.read_csv(shared_data / "expected/portal_published.csv", index_col=KEY).p_value
    assert len(hearing) == 6
    assert hearing.standard_p.to_list() == pytest.approx(published[hearing.index].to_list(), rel=1e-12, abs=0)


def test_three_deaf_mice_are_called(hearing):
    assert (hearing.p_value < 1e-4).all()
    assert (hearing.z > 0).all()
    assert (hearing.estimate > 50).all()
    assert (hearing.direction == CallDirection.INCREASED).all()


def test_myo6_startle_response_is_called(portal):
    result = analysed(portal.query("observation_type == 'categorical'"), True).iloc[0]
    assert result.p_value < 1e-8
    assert result.z > 0
    assert result.category == 0  # "None" sorts before "Present"
