import numba
import numpy as np
import pytest

from kompute_dask.stats.impc import window_score
from kompute_dask.stats.outcomes import TERM_NAMES
from tests.mixed import dense
from tests.mixed.series import analyse, make_series, with_mutants


def small_line(seed, **options):
    """Mutants with an effect, and a variance, of their own."""
    settings = {"control_days": 22, "per_day": 4, "span": 110, "weighed": seed % 2 == 0} | options
    controls, line = make_series(seed, **settings)
    rng = np.random.default_rng(seed)
    change = rng.normal(0, 2, 2)[line.mutants.sex] + rng.normal(0, seed % 3, len(line.mutants.sex))
    line = with_mutants(line, value=line.mutants.value + change)
    terms = [term for term in TERM_NAMES if term != "Weight" or settings["weighed"]]
    return controls, line, dense.as_frame(controls, line.mutants), terms


def check_against_dense(result, prefix, mice, all_terms, own_variance):
    terms, day_effect, own_variance = dense.select(mice, all_terms, own_variance)
    assert result[f"{prefix}_terms"] == sum(1 << TERM_NAMES.index(term) for term in terms)
    assert (result[f"{prefix}_batch"], result[f"{prefix}_unequal_variance"]) == (day_effect, own_variance)
    fit = dense.dense_fit(mice, terms, day_effect, own_variance, True)
    assert result[f"{prefix}_n"] == len(mice)
    assert result[f"{prefix}_estimate"] == pytest.approx(fit.beta.Genotype, abs=1e-5)
    assert result[f"{prefix}_se"] == pytest.approx(fit.se.Genotype, rel=1e-5)

    by_sex = mice.assign(female=mice.Genotype - mice["Genotype:Sex"], male=mice["Genotype:Sex"])
    columns = ["female", "male", *(term for term in all_terms if "Genotype" not in term)]
    fit = dense.dense_fit(by_sex, columns, day_effect, own_variance, True)
    for sex in ("female", "male"):
        assert result[f"{prefix}_{sex}_estimate"] == pytest.approx(fit.beta[sex], abs=1e-5)
        assert result[f"{prefix}_{sex}_se"] == pytest.approx(fit.se[sex], rel=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_standard_analysis(seed):
    flat = {"day_sd": 0, "litter_sd": 0, "distort": lambda value, day, rng: value}
    controls, line, mice, terms = small_line(seed, **(flat if seed > 3 else {}))
    check_against_dense(analyse(controls, line), "standard", mice, terms, True)


@pytest.mark.parametrize(("seed", "peaks"), [(0, 1), (1, 1), (2, 2), (3, 2)])
def test_windowed_analysis(seed, peaks):
    controls, line, mice, terms = small_line(seed, mutant_days=[peaks], control_days=30 + 14 * (peaks - 1))
    result = analyse(controls, line)
    width, k = dense.search(mice, terms)
    assert (result["window_l"], result["window_k"]) == (width, pytest.approx(k))
    mice["w"] = dense.weights(mice, width, k)
    check_against_dense(result, "windowed", mice[mice.w > dense.FLOOR], terms, False)


@numba.njit
def score_and_bound(one, other):
    return window_score.score(one, other, False), window_score.score_bound(one, other, False)


def test_window_score_and_its_bound():
    rng = np.random.default_rng(0)
    for _ in range(200):
        size, added = rng.choice([3, 12, 200, 20_000]), rng.choice([1, 3, 40])
        other = rng.standard_t(3, (2, size + added))
        one = other[:, :size]
        rows = [
            np.array([x.shape[1], x[0].mean(), x[0].var(ddof=1), x[1].mean(), x[1].var(ddof=1)])
            for x in (one, other)
        ]
        score, bound = score_and_bound(*rows)
        assert score - 1 == pytest.approx(dense.score(one, other), abs=1e-7)
        assert bound <= score
