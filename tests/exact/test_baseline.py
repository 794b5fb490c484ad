"""The weights and variances behind the calibrated tests, and the designs that they allow for."""

import numpy as np
import pytest
from scipy import stats

from kompute_dask.stats.exact.baseline import score_baseline
from kompute_dask.stats.exact.design_arrays import design_arrays
from kompute_dask.stats.exact.eligibility import BOTH, eligible_mice
from kompute_dask.stats.exact.shares import USUAL_IN_NUMBERS
from kompute_dask.stats.exact.weights import DRIFT_DAYS
from tests.exact.series import analyse, line, lines_of, mice, steady

both_methods = pytest.mark.parametrize("is_categorical", [True, False])


def baseline_of(controls, mutants):
    eligible = eligible_mice(controls, lines_of(mutants), 1, is_dated=True)[1]
    with np.errstate(all="ignore"):
        return score_baseline(eligible, design_arrays(eligible), USUAL_IN_NUMBERS)


def related(random, days, shares):
    """Three named litters of four on each day, with these shares of drift, day and litter."""
    drift, day_share, litter_share = shares
    level = np.zeros(len(days))
    for i, link in enumerate(np.exp(-np.diff(days, prepend=-1e9) / DRIFT_DAYS)):
        level[i] = link * level[i - 1] + np.sqrt(drift * (1 - link**2)) * random.normal()
    level += random.normal(0, day_share**0.5, len(days))
    litter = np.arange(12 * len(days)) // 4
    value = level[litter // 3] + random.normal(0, litter_share**0.5, 3 * len(days))[litter]
    value += random.normal(0, (1 - sum(shares)) ** 0.5, len(litter))
    return mice(days[litter // 3], random.integers(0, 2, len(litter)), value)._replace(litter=litter)


@pytest.mark.parametrize("seed", range(4))
def test_equals_the_dense_best_linear_prediction(seed):
    random = np.random.default_rng(seed)
    controls = related(random, np.sort(random.choice(300, 15, replace=False)), (0.3, 0.2, 0.2))
    mates = random.choice(len(controls.day), 4)
    day, litter = np.r_[controls.day[mates], 17, 17, 140, 350], np.r_[controls.litter[mates], 90, 90, 91, 92]
    mutants = mice(day, np.arange(8) % 2, random.normal(size=8))
    mutants = mutants._replace(litter=litter[np.argsort(day, stable=True)])
    found, scores = baseline_of(controls, mutants)

    day, litter, sex = (np.r_[getattr(controls, x), getattr(mutants, x)] for x in ("day", "litter", "sex"))
    gap, n = np.abs(day[:, None] - day), len(controls.day)
    parts = [np.exp(-gap / DRIFT_DAYS), gap == 0, litter[:, None] == litter, np.eye(len(day))]
    covariance = np.tensordot([*found.shares[0], 1 - found.shares.sum()], parts, axes=1)
    design = np.eye(2)[sex]
    for tested in range(3):
        is_tested = (mutants.sex == tested) | (tested == BOTH)
        mean = is_tested / is_tested.sum()
        weights = np.linalg.solve(covariance[:n, :n], covariance[:n, n:] @ mean)
        weights += np.linalg.pinv(design[:n]).T @ (mean @ design[n:] - weights @ design[:n])
        contrast = np.r_[-weights, mean]
        assert found.value[0, tested] == pytest.approx(weights @ controls.value, abs=1e-8)
        assert found.variance[0, tested] == pytest.approx(contrast @ covariance @ contrast)
    for value, own_sex, score in zip(mutants.value, mutants.sex, scores, strict=True):
        others = controls.value[controls.sex == own_sex]
        assert score == pytest.approx(
            stats.norm.ppf(((others < value).sum() + 0.5) / (len(others) + 1)), abs=0.02
        )


@pytest.mark.parametrize("shares", [(0, 0, 0), (0, 0, 0.5), (0, 0.4, 0.1), (0.4, 0.1, 0.1)])
def test_drift_days_and_litters_are_estimated(shares):
    controls = related(np.random.default_rng(0), 3 * np.arange(2000), shares)
    found = baseline_of(controls, line([0], [0]))[0].shares[0]
    # Drift within a fortnight counts as the days' own.
    assert found == pytest.approx(np.add(shares, np.multiply(shares[0], [-0.2, 0.2, 0])), abs=0.04)


@both_methods
def test_littermate_controls_cancel_the_litter_effect(is_categorical):
    """Litters differ greatly. Mutants like their littermates are not called; strangers as extreme are."""
    random, litter = np.random.default_rng(0), np.arange(240) // 4
    liability = np.where(litter < 3, 3.0, random.normal(0, 0.7, 60)[litter]) + random.normal(0, 0.4, 240)
    value = liability > 1.5 if is_categorical else liability
    everyone = mice(np.zeros(240), np.arange(240) % 2, value)._replace(litter=litter)
    is_mutant = (litter < 3) & (np.arange(240) % 4 < 2)
    controls, mutants = everyone.take(~is_mutant), everyone.take(is_mutant)
    strangers = mutants._replace(litter=100 + np.arange(6))
    result = analyse(is_categorical, controls, lines_of(mutants, strangers), is_dated=False)
    assert result.p_value[1] < 1e-3
    assert result.p_value[0] > 0.05


def test_many_mutants_of_one_day_are_not_one_litter():
    mutants = line([1] * 7, [1] * 7, day=100)
    named = [mutants._replace(litter=np.arange(14) % litters) for litters in (1, 2, 14)]
    guessed, *p = analyse(
        True, steady([0] * 4 + [1])._replace(litter=np.arange(2000) // 3 + 20), lines_of(mutants, *named)
    ).p_value
    assert p[2] < guessed < p[0]
    assert guessed == pytest.approx(p[1], rel=0.2)


@both_methods
def test_covariates_are_allowed_for(is_categorical):
    random = np.random.default_rng(0)

    def fed(diet, effect=0):
        liability = 2.5 * diet + effect + random.normal(size=len(diet))
        group = mice(
            np.arange(len(diet)), np.arange(len(diet)) % 2, liability > 2 if is_categorical else liability
        )
        return group._replace(covariates=diet[:, None] * 1.0)

    def without(group):
        return group._replace(covariates=group.covariates[:, :0])

    controls = fed(random.random(600) < 0.15)
    controls.covariates[::50] = np.nan
    lines = [fed(np.ones(14)) for _ in range(200)] + [fed(np.zeros(14), effect=3)]
    adjusted = analyse(is_categorical, controls, lines_of(*lines))
    ignored = analyse(is_categorical, without(controls), lines_of(*map(without, lines)))
    assert (ignored.p_value[:200] < 1e-3).mean() > 0.8
    assert (adjusted.average_p[:200] < 0.05).mean() < 0.08
    assert adjusted.p_value[200] < 1e-6
    # Nothing tells a diet that only mutants had from their genotype.
    unmatched = analyse(is_categorical, fed(np.zeros(600)), lines_of(lines[0])).iloc[0]
    assert unmatched.p_value > 0.05
    assert unmatched.lower < 0 < unmatched.upper


@both_methods
def test_batches_without_dates_have_no_order(is_categorical):
    random = np.random.default_rng(0)
    batch, sex = np.arange(212) % 10, random.integers(0, 2, 212)
    liability = batch / 4 + random.normal(size=212)
    value = liability > 2 if is_categorical else liability
    results = []
    for number in (batch, 100 * random.permutation(10)[batch]):
        controls, mutants = (
            mice(number[part], sex[part], value[part]) for part in (slice(200), slice(200, None))
        )
        results.append(analyse(is_categorical, controls, lines_of(mutants), is_dated=False))
    assert "flag_no_near_controls" not in results[0]
    assert results[0].se[0] == pytest.approx(results[1].se[0], rel=0.01)
    assert results[0].estimate[0] == pytest.approx(results[1].estimate[0])


@pytest.mark.parametrize(("n_mutants", "n_controls"), [(4, 4), (10, 10), (6, 30)])
def test_small_studies_hold_their_rate_exactly(n_mutants, n_controls):
    """Every table of unrelated mice on one day, weighted by its chance at each common rate."""

    def group(size, events, first):
        return mice([0] * size, [0] * size, np.arange(size) < events)._replace(litter=first + np.arange(size))

    lines = lines_of(*(group(n_mutants, x, n_controls) for x in range(n_mutants + 1)))
    p = np.array([analyse(True, group(n_controls, y, 0), lines).p_value for y in range(n_controls + 1)])
    rate = np.linspace(0.01, 0.99, 50)[:, None]
    controls, mutants = (stats.binom.pmf(np.arange(n + 1), n, rate) for n in (n_controls, n_mutants))
    for threshold in (0.05, 1e-2, 1e-3, 1e-4):
        assert (controls @ (p < threshold) * mutants).sum(axis=1).max() <= 1.3 * threshold
    assert p[0, -1] < stats.fisher_exact([[n_mutants, 0], [0, n_controls]]).pvalue


@both_methods
def test_ten_and_ten_mice_of_one_day(is_categorical):
    noise = 0 if is_categorical else np.linspace(0, 0.2, 10)
    controls, mutants = (mice([0] * 10, np.arange(10) % 2, np.full(10, level) + noise) for level in (0, 1))
    result = analyse(is_categorical, controls, lines_of(mutants, controls), is_dated=False)
    assert result.p_value[0] < (1e-4 if is_categorical else 0.005)
    assert result.lower[0] > 0
    assert result.p_value[1] == 1
    assert "flag_one_day" not in result
