import numpy as np
import pytest
from scipy import stats

from kompute_dask.stats.comparisons import NO_COLONY, plain_mice, real_lines
from kompute_dask.stats.fdr import q_value_steps
from kompute_dask.stats.rates import periods_of, rate_intervals
from kompute_dask.stats.resampling.streams import line_streams, repeat_streams
from kompute_dask.stats.resampling.structured import structured_lines

THRESHOLDS = np.array([0.05, 1e-2, 1e-3, 1e-4])
ONE_GROUP = np.array([0])


@pytest.mark.parametrize("seed", range(5))
def test_q_values_are_benjamini_and_hochbergs(seed):
    random = np.random.default_rng(seed)
    p = np.round(random.random(500) ** 3, 3)
    p[random.random(500) < 0.1] = np.nan
    q = q_value_steps(p).q_values(p)
    assert np.array_equal(np.isnan(q), np.isnan(p))
    np.testing.assert_allclose(q[~np.isnan(p)], stats.false_discovery_control(p[~np.isnan(p)]), rtol=1e-12)


def test_without_tests_there_are_no_q_values():
    p = np.array([np.nan])
    assert np.isnan(q_value_steps(p).q_values(p)).all()


def simulated_study(seed, parameters, repeats, days=1100, pattern=(0, 0, 0, 14, 14, 35, 35, 35)):
    """Tests and calls by period of a naive z test, on heavy-tailed mice shared by correlated parameters."""
    random = np.random.default_rng(seed)
    day = np.repeat(np.arange(0, days, 7), 6)
    n, m = len(day), len(pattern)
    shared = random.standard_t(5, n) + 0.4 * random.normal(size=days)[day]
    controls = plain_mice(day, np.zeros(n, np.int64), shared, np.full(n, np.nan), np.full(n, NO_COLONY))
    real = real_lines(controls.take(slice(m))._replace(day=np.array(pattern)), np.array([0, m]))
    tests, calls = np.zeros(100, np.int64), np.zeros((100, 4), np.int64)
    for parameter in range(parameters):
        streams = line_streams(seed, [str(parameter)], ["line"]).repeat(repeats)
        first_line = np.zeros(repeats, np.int64)
        lines = structured_lines(controls, real, first_line, repeat_streams(streams, np.arange(repeats)))
        values = stats.zscore(shared + 0.5 * random.normal(size=n))
        p = 2 * stats.norm.sf(np.abs(values[lines.left_out].reshape(-1, m).mean(axis=1)) * np.sqrt(m))
        period = periods_of(lines.mutants.day, lines.start)
        np.add.at(tests, period, 1)
        np.add.at(calls, period, p[:, None] < THRESHOLDS)
    return tests[tests > 0], calls[tests > 0]


def coverage(studies):
    truth = sum(calls.sum(axis=0) for _, calls in studies) / sum(tests.sum() for tests, _ in studies)
    limits = np.array([rate_intervals(tests, calls, ONE_GROUP) for tests, calls in studies])[:, :, 0]
    return np.mean((limits[:, 0] <= truth) & (truth <= limits[:, 1]), axis=0)


@pytest.mark.parametrize(("parameters", "repeats"), [(1, 2000), (3, 700)])
def test_the_interval_covers_where_a_binomial_one_does_not(parameters, repeats):
    studies = [simulated_study(seed, parameters, repeats) for seed in range(200)]
    assert (coverage(studies) >= 0.9).all()
    tests = parameters * repeats
    calls = np.array([calls[:, 0].sum() for _, calls in studies])
    rate = calls.mean() / tests
    assert np.mean(np.abs(calls - calls.mean()) < 1.96 * np.sqrt(tests * rate * (1 - rate))) < 0.85


def test_independent_tests_get_nearly_the_binomial_interval():
    tests = np.full(400, 100)
    calls = np.random.default_rng(0).binomial(100, 0.05, (400, 1))
    exact = stats.binomtest(int(calls.sum()), 40_000).proportion_ci()
    np.testing.assert_allclose(np.ravel(rate_intervals(tests, calls, ONE_GROUP)), exact, rtol=0.01)


def test_no_calls_leave_an_upper_limit_and_one_period_leaves_none():
    tests, calls = np.full(21, 1000), np.zeros((21, 1), np.int64)
    lower, upper = rate_intervals(tests, calls, np.array([0, 20]))
    assert list(lower[:, 0]) == [0, 0]
    assert 3.6 / 20_000 < upper[0, 0] < 5 / 20_000
    assert upper[1, 0] == 1
