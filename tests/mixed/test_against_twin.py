"""The calibrated kernels against their plain NumPy twin, from the mice to p-values and intervals."""

import numpy as np
import pytest
from scipy import stats

from kompute_dask.stats.calibrated.algebra import quantile
from kompute_dask.stats.comparisons import NO_COLONY
from tests.mixed import twin
from tests.mixed.series import analyse, make_series, with_mutants


def plain(controls, line, rng):
    return controls, line


def wide_and_shifted(controls, line, rng):
    return controls, with_mutants(line, value=line.mutants.value + rng.normal(3, 3, 12))


def one_sex_without_colonies(controls, line, rng):
    return controls._replace(colony=np.full(len(controls.day), NO_COLONY)), with_mutants(
        line, sex=np.ones(12, int)
    )


def skewed_and_tied(controls, line, rng):
    def reshaped(mice):
        return np.round(np.exp(0.5 * (mice.value - controls.value.mean())))

    return controls._replace(value=reshaped(controls)), with_mutants(line, value=reshaped(line.mutants) + 1)


def mostly_zeros(controls, line, rng):
    def counted(mice, share):
        return (rng.random(len(mice.day)) < share) * rng.integers(1, 4, len(mice.day)).astype(float)

    return controls._replace(value=counted(controls, 0.3)), with_mutants(
        line, value=counted(line.mutants, 0.8)
    )


def covariates_with_gaps(controls, line, rng):
    def with_diet(mice, share):
        diet, is_lost = rng.random(len(mice.day)) < share, np.arange(len(mice.day)) % 4 == 0
        weight = np.where(is_lost, np.nan, mice.weight)
        return mice._replace(value=mice.value + 2 * diet, covariates=1.0 * diet[:, None], weight=weight)

    return with_diet(controls, 0.3), line._replace(mutants=with_diet(line.mutants, 0.7))


def litters_across_days(controls, line, rng):
    return controls._replace(litter=rng.integers(9, size=len(controls.day))), with_mutants(
        line, litter=rng.integers(5, 12, 12)
    )


def many_litters(controls, line, rng):
    return controls._replace(litter=np.arange(len(controls.day)) // 2), with_mutants(
        line, litter=np.arange(12) // 3 + 43
    )


def litters_and_cages(controls, line, rng):
    controls, line = litters_across_days(controls, line, rng)
    return controls._replace(cage=rng.integers(20, size=len(controls.day))), with_mutants(
        line, cage=np.arange(12) // 4 + 20
    )


def log_normal(controls, line, rng):
    return controls._replace(value=np.exp(controls.value / 2)), with_mutants(
        line, value=2 * np.exp(line.mutants.value / 2)
    )


def mildly_skewed(controls, line, rng):
    mutants = with_mutants(line, value=1.3 * np.exp(line.mutants.value / 6))
    return controls._replace(value=np.exp(controls.value / 6)), mutants


def heavy(controls, line, rng):
    return controls, with_mutants(line, weight=line.mutants.weight + 5, value=line.mutants.value + 5)


def of_many_mice(controls, line, rng):
    return make_series(0, control_days=16, span=120, mutants=60, mutant_days=[15])


CASES = [
    plain,
    wide_and_shifted,
    one_sex_without_colonies,
    skewed_and_tied,
    covariates_with_gaps,
    litters_across_days,
    many_litters,
    mostly_zeros,
    litters_and_cages,
    log_normal,
    heavy,
    of_many_mice,
    mildly_skewed,
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
@pytest.mark.parametrize("is_dated", [True, False], ids=["dated", "batches"])
def test_the_kernels_compute_what_the_manual_says(case, is_dated, monkeypatch):
    seed = CASES.index(case)
    few = twin.K._replace(nearest_controls=36.0, block_variance=np.inf, edge_share=2.0)
    monkeypatch.setattr(twin, "K", few)
    series = make_series(
        seed, control_days=16, span=120, mutant_days=[4], weighed=case in (covariates_with_gaps, heavy)
    )
    controls, line = case(*series, np.random.default_rng(seed))
    ours = analyse(controls, line, ["calibrated"], is_dated=is_dated, constants=few)
    sex_strata = twin.analyse(controls, line.mutants, is_dated)

    expected = {"average_p": sex_strata["both"].p, "p_value": sex_strata["both"].p}
    if "interaction" in sex_strata:
        interaction = sex_strata.pop("interaction")
        expected["interaction_p"] = 2 * stats.t.sf(abs(interaction.own_t), interaction.own_df)
        expected |= {f"{sex}_p": sex_strata[sex].p for sex in ("female", "male")}
        expected["p_value"] = min(
            sex_strata["both"].p / 0.9, sex_strata["female"].p / 0.05, sex_strata["male"].p / 0.05, 1
        )
    for name, p in expected.items():
        assert ours[name] == pytest.approx(p, rel=2e-3), name
    folds = sex_strata["both"].folds
    if len(folds) and np.log(controls.value).std() > 0.4:
        logs = (mice._replace(value=np.log(mice.value)) for mice in (controls, line.mutants))
        shift = twin.analyse(*logs, is_dated)["both"]
        folds = np.exp([shift.estimate, shift.lower, shift.upper])
    if len(folds):
        assert [ours[f"fold_{name}"][0] for name in ("change", "lower", "upper")] == pytest.approx(
            folds, rel=2e-3
        )
    assert len(folds) or case not in (log_normal, mildly_skewed)
    for name, stratum in sex_strata.items():
        if case is mostly_zeros:  # no interval goes below a value of nothing
            sexes = {"female": [0], "male": [1], "both": [0, 1]}[name]
            stratum.lower = max(stratum.lower, -controls.value[np.isin(controls.sex, sexes)].mean())
        found = [ours[f"{name}_{field}".removeprefix("both_")][0] for field in ("estimate", "lower", "upper")]
        assert found == pytest.approx(
            [stratum.estimate, stratum.lower, stratum.upper], abs=1e-3 * (stratum.upper - stratum.lower)
        ), name


def test_quantiles_are_numpys_whatever_the_ties():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        values = np.round(rng.normal(size=rng.integers(1, 40)) * rng.choice([0.3, 2, 1000]))
        share = rng.choice([0, 0.5, 0.8, 1, rng.random()])
        assert quantile(values.copy(), share) == pytest.approx(np.quantile(values, share))
