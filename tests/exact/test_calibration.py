"""P-values hold on mice without effects, and real effects are still found."""

import numpy as np
import pandas as pd
import pytest

from tests.exact.series import analyse, each_series, lines_of, mice, power_ratio, resampled
from tests.simulate.releases import simulated_release

THRESHOLD = 1e-3


@pytest.fixture(scope="module")
def simulated():
    rows, _ = simulated_release(
        n_centres=1,
        n_genes=130,
        n_controls=1500,
        n_parameters=0,
        n_categorical=12,
        n_hearing=6,
        n_time_series=0,
        effect_share=0,
    )
    return {kind: list(each_series(part)) for kind, part in rows.groupby("observation_type")}


def check(series, is_categorical, repeats, empty_days):
    settings = {"empty_days": empty_days, "min_mice": 4 if is_categorical else 1}
    null = resampled(series, is_categorical, repeats, **settings)
    planted = resampled(
        series, is_categorical, repeats // 5, effect=1.25 if is_categorical else 3, **settings
    )
    assert len(null) > 10_000
    assert (null.p_value < THRESHOLD).mean() <= 1.5 * THRESHOLD
    assert power_ratio(null, planted, THRESHOLD) >= 0.8
    assert (planted.p_value < THRESHOLD).mean() > 0.1
    return null, planted


@pytest.mark.parametrize(("kind", "repeats"), [("categorical", 8), ("unidimensional", 15)])
def test_simulated_resamples(simulated, kind, repeats):
    null, _ = check(simulated[kind], kind == "categorical", repeats, empty_days=True)
    assert (null.standard_p < THRESHOLD).mean() > 2 * THRESHOLD
    assert ((null.lower <= 0) & (null.upper >= 0)).mean() >= 0.95
    assert (null.interaction_p < 0.01).mean() <= 0.02


def test_real_resamples(shared_data):
    studies, portal = (
        pd.read_parquet(shared_data / f"observations/{name}.parquet") for name in ("phenstat", "portal")
    )
    x_rays = list(each_series(studies.query("observation_type == 'categorical'")))
    assert (check(x_rays, True, 800, empty_days=False)[1].p_value < 1e-4).mean() >= 0.14
    hearing = list(each_series(portal[portal.parameter_stable_id.str.contains("_ABR_")]))
    check(hearing, False, 2500, empty_days=True)


@pytest.mark.parametrize("is_categorical", [True, False])
@pytest.mark.parametrize(
    ("drift", "day_sd", "mutant_days"), [(1.0, 0.3, 4), (0.0, 0.7, 2), (0.6, 0.6, 1), (0.0, 0.0, 2)]
)
def test_harsh_drift_days_and_litters(is_categorical, drift, day_sd, mutant_days):
    """Normal liabilities, whose extremes cluster most, and lines whose day-mates are all littermates."""
    random, results = np.random.default_rng(0), []
    for _ in range(30):
        steps = np.repeat(random.normal(size=7), 100) + np.sin(np.arange(700) / 30 + random.uniform(0, 7))
        level, threshold = drift * steps + random.normal(0, day_sd, 700), random.uniform(0.5, 3)

        def litters(days, size, level=level, threshold=threshold):
            shared = np.repeat(level[days] + random.normal(0, 0.2**0.5, len(days)), size)
            value = shared + random.normal(0, 0.8**0.5, len(shared))
            return mice(
                np.repeat(days, size),
                np.arange(len(value)) % 2,
                value > threshold if is_categorical else value,
            )

        controls = litters(np.repeat(np.arange(0, 700, 7), 3), 3)
        starts = random.integers(0, 640, 200)
        size = min(12 // mutant_days, 8)  # more than eight mice of a day are not one litter
        lines = [litters(start + random.choice(60, mutant_days, replace=False), size) for start in starts]
        results.append(analyse(is_categorical, controls, lines_of(*lines)))
    null = pd.concat(results)
    assert (null.p_value < THRESHOLD).mean() <= 2 * THRESHOLD
    assert (null.standard_p < THRESHOLD).mean() > 2 * THRESHOLD
