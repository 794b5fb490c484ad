"""`analyse` on simulated releases, whose truth is known."""

import numpy as np
import pandas as pd
import pytest

from tests.analysis.releases import analysed
from tests.simulate.releases import simulated_release

NUMERIC = {"n_centres": 3, "n_categorical": 0, "n_hearing": 0, "n_time_series": 0, "missing_share": 0}


def beside_truth(cli, folder, **settings):
    observations, truth = simulated_release(**NUMERIC, **settings)
    results = analysed(cli, observations, folder / "run", "--analyses", "calibrated").reset_index()
    return pd.merge(results[results.status == "ok"], truth, validate="1:1")


@pytest.fixture(scope="module")
def null(cli, tmp_path_factory):
    return beside_truth(
        cli, tmp_path_factory.mktemp("null"), n_genes=1500, n_parameters=40, effect_share=0, seed=1
    )


@pytest.fixture(scope="module")
def planted(cli, tmp_path_factory):
    return beside_truth(
        cli, tmp_path_factory.mktemp("planted"), n_genes=600, n_parameters=20, effect_share=0.1, seed=2
    )


@pytest.mark.parametrize(("threshold", "most"), [(1e-3, 1.5), (1e-4, 2)])
def test_a_release_with_no_effects_has_few_calls(null, threshold, most):
    assert len(null) > 50_000
    assert (null.p_value < threshold).mean() <= most * threshold


def test_null_z_is_standard(null, planted):
    assert 0.9 <= null.z.std() <= 1.05
    assert 0.9 <= planted.z[planted.true_effect == 0].std() <= 1.05


def test_the_false_discovery_rate_holds(planted):
    discoveries = planted[planted.q_value < 0.05]
    assert len(discoveries) > 500
    assert (discoveries.true_effect == 0).mean() <= 0.07


def test_one_sex_calls_name_the_right_sex(planted):
    calls = planted[planted.significant & planted.true_sex.isin(["female", "male"])]
    assert len(calls) > 100
    assert (calls.call_sex == calls.true_sex).mean() >= 0.9


def test_no_p_value_is_zero_and_no_z_infinite(planted):
    assert (planted.p_value > 0).all()
    assert np.isfinite(planted.z).all()
