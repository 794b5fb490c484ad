"""Small seeded series with days, litters, drift and body weight, in which no line has an effect."""

import numpy as np

from kompute_dask.stats.comparisons import NO_COLONY, plain_mice, real_lines
from kompute_dask.stats.numeric import analyse_lines

ALL = ("standard", "windowed", "calibrated")


def make_series(
    seed,
    *,
    lines=1,
    control_days=40,
    per_day=6,
    span=300,
    mutants=12,
    mutant_days=(1, 2, 3, 5),
    day_sd=0.5,
    litter_sd=0.45,
    weighed=False,
    distort=None,
):
    """Controls and comparisons. `distort(values, days, rng)` reshapes the values of all mice alike."""
    rng = np.random.default_rng(seed)
    control_day = np.repeat(np.sort(rng.choice(span, control_days, replace=False)), per_day)
    colony = np.arange(len(control_day)) // 3
    days, litters = [control_day], [colony]
    for line in range(lines):
        own = np.sort(rng.integers(span - 60) + rng.choice(60, rng.choice(mutant_days), replace=False))
        litter = np.sort(rng.integers(len(own), size=mutants))
        days.append(own[litter])
        litters.append(len(colony) + 10 * line + litter)
    day, litter = np.concatenate(days), np.concatenate(litters)
    sex = np.concatenate([rng.permutation(len(some)) % 2 for some in days])
    weight = rng.normal(22 + 5 * sex, 2) if weighed else np.full(len(day), np.nan)
    value = rng.normal(0, day_sd, span)[day] + rng.normal(0, litter_sd, litter.max() + 1)[litter]
    value += rng.normal(size=len(day)) + 0.5 * sex + (0.3 * weight if weighed else 0)
    value = distort(value, day, rng) if distort else value + np.sin(day / span * 5)
    mice = plain_mice(day, sex, value, weight, np.append(colony, np.full(lines * mutants, NO_COLONY)))
    return mice.take(slice(len(colony))), real_lines(
        mice.take(slice(len(colony), None)), np.arange(lines + 1) * mutants
    )


def with_mutants(comparisons, **columns):
    return comparisons._replace(mutants=comparisons.mutants._replace(**columns))


def analyse(controls, comparisons, analyses=ALL, min_mice=4, adjust_for_weight=True, **options):
    return analyse_lines(
        controls,
        comparisons,
        min_mice=min_mice,
        alpha=1e-4,
        analyses=analyses,
        adjust_for_weight=adjust_for_weight,
        **options,
    )
