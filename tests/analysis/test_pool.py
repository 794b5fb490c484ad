import numpy as np
import pandas as pd
import pytest

import kompute_dask as kd
from kompute_dask.stages.pool import stage
from kompute_dask.stats.pooling import Lines, pooled
from tests.analysis.releases import small_release
from tests.analysis.test_studies import study


def lines_of(z, centres, shared):
    count, size = z.shape
    by_look = np.column_stack([np.nan * z.ravel(), np.nan * z.ravel(), z.ravel()])
    pool, ones = np.arange(count).repeat(size), np.ones(z.size)
    return Lines(
        pool,
        pool * (max(centres) + 1) + np.tile(centres, count),
        by_look,
        np.full(by_look.shape, 9.0),
        shared * ones,
        z.ravel(),
        ones,
    )


def test_lines_that_share_controls_are_not_independent():
    rng = np.random.default_rng(0)
    z = (rng.normal(size=(40_000, 3)) + rng.normal(size=(40_000, 1))) / np.sqrt(2)
    together, apart = (pooled(lines_of(z, centres, 0.5)) for centres in ([0, 0, 0], [0, 1, 2]))
    assert np.mean(together["p_value"] < 0.01) == pytest.approx(0.01, rel=0.15)
    assert np.mean((together["lower"] < 0) & (together["upper"] > 0)) == pytest.approx(0.95, abs=0.005)
    assert np.mean(together["heterogeneity_p"] < 0.05) < 0.05
    np.testing.assert_allclose(apart["upper"] - apart["lower"], 2 * 1.959964 / np.sqrt(3), rtol=1e-6)


def test_three_centres_call_what_none_does_alone(tmp_path):
    centres = [
        study(seed, mice=12, Same=1.7, Differs=by).assign(Centre=f"C{seed}")
        for seed, by in enumerate([4, 0, -4])
    ]
    results = kd.analyse(pd.concat(centres), out=tmp_path).query("parameter_name == 'Same'")
    genes = kd.pool(tmp_path, out=tmp_path).set_index("parameter_name")
    same = genes.loc["Same"]
    assert (same.gene_symbol, same.n_lines, same.n_centres, same.significant) == ("Abc1", 3, 3, True)
    assert same.p_value < results.p_value.min() / 100
    assert same.lower < 1.7 < same.upper
    assert genes.heterogeneity_p.Differs < 1e-6 < 0.01 < same.heterogeneity_p


def test_a_single_line_keeps_its_result_and_buckets_change_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("kompute_dask.steps.comparisons.slices.SHORTEST_UNIT_SECONDS", 0.01)
    results = kd.analyse(small_release()[0], out=tmp_path).query("method == 'mixed_model'")
    genes = kd.pool(tmp_path)
    both = results.merge(genes, on=["gene_symbol", "parameter_stable_id", "zygosity"], validate="1:1")
    assert len(both) == len(results)
    np.testing.assert_allclose(both.p_value_y, both.p_value_x, rtol=1e-9)
    np.testing.assert_allclose(both.standardised_effect_y, both.standardised_effect_x)
    monkeypatch.setattr(stage, "RESULTS_PER_UNIT", 20)
    key = list(genes)[:3]
    pd.testing.assert_frame_equal(
        kd.pool(tmp_path).sort_values(key, ignore_index=True), genes, check_exact=True
    )
