import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kompute_dask.stats.soft_window.drift import estimate_drift, exposure
from kompute_dask.stats.soft_window.fit import fit_weighted
from kompute_dask.stats.soft_window.search import soft_window
from kompute_dask.stats.soft_window.weights import window_weights
from tests.report.releases import EFFECT, drifting_series


def test_weights_are_those_the_impc_published(shared_data):
    expected = pd.read_parquet(shared_data / "expected/portal_window_weights.parquet")
    mice = expected.merge(pd.read_parquet(shared_data / "observations/portal.parquet"))
    published = pd.read_csv(shared_data / "expected/portal_published.csv").dropna(subset="window_l")
    checked = 0
    for result in published.itertuples():
        rows = mice[mice.parameter_stable_id == result.parameter_stable_id]
        is_mutant = rows.biological_sample_group == "experimental"
        weights = window_weights(rows.date_of_experiment, is_mutant, result.window_l, result.window_k)
        np.testing.assert_allclose(weights, rows.window_weight, rtol=0, atol=1e-8)
        checked += len(rows)
    assert checked == len(expected)


@pytest.mark.parametrize(
    ("edges", "distribution"),
    [
        ("logistic", stats.logistic),
        ("gaussian", stats.norm),
        ("cauchy", stats.cauchy),
        ("laplace", stats.laplace),
    ],
)
def test_weights_are_the_papers_inclusion_exclusion_sum(edges, distribution):
    times = np.random.default_rng(0).uniform(-30, 60, 200)
    bumps = [
        distribution.cdf(times, peak - 4, 1 / 0.5) * distribution.sf(times, peak + 9, 1 / 2)
        for peak in (0, 15)
    ]
    first, second = (bump / bump.max() for bump in bumps)
    union = first + second - first * second
    weights = window_weights(times, [15, 0, 15], (4, 9), (0.5, 2), edges=edges)
    np.testing.assert_allclose(weights, (union - union.min()) / np.ptp(union), atol=1e-12)


def test_dates_count_in_days_however_they_are_given():
    dates = pd.date_range("2020-02-20", periods=30)
    expected = window_weights(np.arange(30), 9, 5, 1)
    for times in (dates, dates.to_numpy(), dates.date, dates.strftime("%Y-%m-%d"), dates.tz_localize("UTC")):
        np.testing.assert_allclose(window_weights(times, "2020-02-29", pd.Timedelta(days=5), 1), expected)


def test_a_missing_time_has_no_weight():
    np.testing.assert_array_equal(window_weights([0, np.nan, 50], [0], 5, 1), [1, np.nan, 0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"peaks": []}, "one peak"),
        ({"peaks": ["2020-01-01"]}, "both as dates"),
        ({"peaks": [True]}, "one entry for each"),
        ({"times": ["01/02/2020"]}, "2024-03-01"),
        ({"l": -1}, "l must be positive"),
        ({"k": (1, 2, 3)}, "left, right"),
        ({"edges": "square"}, "choose one of"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        window_weights(**{"times": [1, 2, 3], "peaks": [2], "l": 1, "k": 1} | change)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rule", ["stable", "paper"])
def test_the_window_recovers_an_effect_that_drift_hides(seed, rule):
    window = soft_window(*drifting_series(seed), rule=rule)
    windowed, unwindowed = window.coefficients.loc["treated"], window.unwindowed.loc["treated"]
    assert abs(windowed.estimate - EFFECT) < 0.5
    assert windowed.p_value < 1e-6
    assert unwindowed.estimate < 0


@pytest.mark.parametrize("seed", range(3))
def test_the_window_stops_short_of_a_step_and_takes_most_of_a_flat_series(seed):
    day = np.repeat(np.arange(600), 2)
    treated = np.isin(day, [300, 305, 310])
    design = np.column_stack([np.ones(len(day)), treated])
    flat = EFFECT * treated + np.random.default_rng(seed).normal(0, 0.5, len(day))
    window = soft_window(flat + 4 * (abs(day - 305) > 80), design, day, treated)
    assert window.weights[abs(day - 305) > 80].max() < 0.1
    assert window.coefficients.estimate[1] == pytest.approx(EFFECT, abs=0.6)
    assert soft_window(flat, design, day, treated).weights.mean() > 0.8


def test_choosing_the_window_does_not_make_false_positives():
    rng, day = np.random.default_rng(0), np.arange(300)
    treated = np.isin(day, [140, 145, 150])
    design = np.column_stack([np.ones(len(day)), treated])
    windows = (
        soft_window(rng.normal(size=300), design, day, treated, l=[10, 20, 40, 80, 160], k=2, min_obs=20)
        for _ in range(200)
    )
    assert stats.kstest([window.coefficients.p_value[1] for window in windows], "uniform").pvalue > 0.01


@pytest.mark.parametrize("kind", ["seasons", "walk"])
def test_intervals_allow_for_drift_inside_the_window(kind):
    rng, day = np.random.default_rng(0), np.r_[np.arange(0, 300), np.repeat([145, 150, 158], 10)]
    treated = np.arange(len(day)) >= 300
    design, scores = np.column_stack([np.ones(len(day)), treated]), []
    for _ in range(100):
        seasons, walk = 2 * np.sin(day / 35 + rng.uniform(0, 7)), rng.normal(0, 0.2, 300).cumsum()[day]
        response = (seasons if kind == "seasons" else walk) + rng.normal(size=len(day))
        fit = soft_window(response, design, day, treated, l=[25, 50, 100], k=1, min_obs=50).coefficients
        scores.append(fit.estimate[1] / fit.se[1])
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.15


def test_drift_and_exposure_equal_the_dense_formulas():
    rng = np.random.default_rng(0)
    times, peaks = np.sort(rng.integers(0, 2000, 3000)).astype(float), np.array([700.0, 900.0])
    response = rng.normal(0, 0.1, 2000).cumsum()[times.astype(int)] + rng.normal(size=3000)
    drift = estimate_drift(response, np.ones((3000, 1)), times)
    assert drift.is_evident
    assert drift.rate == pytest.approx(0.01, rel=0.25)
    assert not estimate_drift(rng.normal(size=3000), np.ones((3000, 1)), times).is_evident

    times, influence = np.sort(np.r_[times[::60], peaks]), rng.normal(size=(2, 52))
    errors = influence - influence.sum(axis=1, keepdims=True) * np.isin(times, peaks) / 2
    dense = np.diag(errors @ np.minimum.outer(times, times) @ errors.T)
    np.testing.assert_allclose(exposure(influence, times, peaks), dense)


def test_units_and_order_do_not_matter():
    response, design, day, treated = drifting_series(1)
    window = soft_window(response, design, day, treated)
    order = np.random.default_rng(0).permutation(len(day))
    in_years = soft_window(response[order], design.iloc[order], 2000 + day[order] / 365, treated[order])
    as_dates = soft_window(response, design, pd.to_datetime(day, unit="D"), treated)
    assert in_years.l * 365 == pytest.approx(window.l)
    np.testing.assert_allclose(in_years.weights, window.weights[order], atol=1e-6)
    pd.testing.assert_frame_equal(as_dates.coefficients, window.coefficients)


def test_scores_are_those_of_scipys_tests():
    response, design, day, treated = drifting_series(2)
    x, samples = design.to_numpy(float), []
    for width in (44, 47):
        weights = window_weights(day, treated, width, 10)
        kept, root = weights >= 1.49e-7, np.sqrt(weights)
        fitted = x[kept] @ np.linalg.lstsq((x * root[:, None])[kept], (response * root)[kept])[0]
        samples.append((response[kept] - fitted, fitted))
    product = 1
    for one, other in zip(*samples, strict=True):
        lower = stats.f.cdf(one.var(ddof=1) / other.var(ddof=1), len(one) - 1, len(other) - 1)
        product *= (1 + 2 * min(lower, 1 - lower)) * (1 + stats.ttest_ind(one, other, equal_var=False).pvalue)
    window = soft_window(response, design, day, treated, l=[44, 47], k=10, rule="paper")
    assert window.candidates.score[0] == pytest.approx(product - 1)


def test_standard_errors_match_the_spread_of_estimates():
    rng = np.random.default_rng(3)
    times = np.arange(200.0)
    design, weights = np.column_stack([np.ones(200), times]), window_weights(times, [60], 15, 0.2)
    fits = [fit_weighted(rng.normal(size=200), design, weights) for _ in range(2000)]
    spread = np.std([fit.estimate for fit in fits], axis=0)
    np.testing.assert_allclose(np.sqrt(np.mean([fit.se**2 for fit in fits], axis=0)), spread, rtol=0.05)


def test_incomplete_rows_are_counted_and_bad_designs_refused():
    response, design, day, treated = drifting_series(0, per_day=1)
    response[:3] = np.nan
    window = soft_window(response, design, day, treated)
    assert window.n_incomplete == np.isnan(window.weights).sum() == 3
    with pytest.raises(ValueError, match="add up to"):
        soft_window(response, design.assign(copy=2.0), day, treated)
    with pytest.raises(ValueError, match="rows, but there are"):
        soft_window(response[1:], design, day, treated)
    with pytest.raises(ValueError, match="one of stable, paper"):
        soft_window(response, design, day, treated, rule="best")
    with pytest.raises(ValueError, match="not row numbers"):
        soft_window(response, design, day + 20_000, [200])
