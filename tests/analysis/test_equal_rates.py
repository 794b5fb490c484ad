"""Power at an equal false-positive rate, against its value in theory."""

import numpy as np
import pytest
from scipy.special import ndtr, ndtri

from kompute_dask.stats.equal_rates import N_BINS, bins_of, power_at_equal_rates

RATES = np.array([0.05, 0.01, 0.001])


def measured(rng, periods, size, boldness=1.0, sharing=0.0):
    """One-sided tests of z and z + 3, whose p-values claim `boldness` times too much."""
    z = np.sqrt(1 - sharing) * rng.normal(size=(periods, size)) + np.sqrt(sharing) * rng.normal(
        size=(periods, 1)
    )
    null, planted = (
        np.array([np.bincount(bins_of(p), minlength=N_BINS) for p in ndtr(-boldness * (z + shift))])
        for shift in (0, 3)
    )
    return power_at_equal_rates(null, planted, RATES)


@pytest.mark.parametrize("boldness", [0.7, 1, 4])
def test_bold_p_values_gain_nothing(boldness):
    threshold, power, _, _ = measured(np.random.default_rng(0), 20, 20_000, boldness).T
    np.testing.assert_allclose(power, ndtr(3 + ndtri(RATES)), atol=0.015)
    np.testing.assert_allclose(ndtri(threshold) / boldness, ndtri(RATES), atol=0.04)


def test_the_interval_covers_the_true_power_though_resamples_share_periods():
    rng = np.random.default_rng(1)
    _, _, lower, upper = np.transpose([measured(rng, 16, 600, sharing=0.1) for _ in range(150)])
    truth = ndtr(3 + ndtri(RATES))[:, None]
    assert ((lower <= truth) & (truth <= upper)).mean(axis=1).min() >= 0.93
    assert np.median(upper - lower, axis=1).max() < 0.35


def test_a_rate_with_too_few_false_calls_gets_no_figure():
    assert np.isnan(measured(np.random.default_rng(0), 4, 500)[:, 1]).tolist() == [False, False, True]
