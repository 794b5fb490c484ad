"""Test the mutants' rate of an event (an unusual category, or a value beyond a limit), calibrated."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.exact.baseline import event_baseline
from kompute_dask.stats.exact.design_arrays import DesignArrays
from kompute_dask.stats.exact.eligibility import Booleans, Eligible
from kompute_dask.stats.exact.event_counts import LOWER, UPPER, judge_counts


class Events(NamedTuple):
    """The test's results, as comparison x (FEMALE, MALE, BOTH). What was not tested has NaN for p."""

    estimate: Floats  # the share of mutants with the event, less that of like controls
    rate: Floats  # the controls' share, with one control added to each side
    rate_variance: Floats  # over rate·(1 − rate): the correlation of two mutants due to the controls' noise
    shared: Floats  # the rest of their mean correlation
    excess_p: Floats
    deficit_p: Floats
    two_sided_p: Floats
    bounds: Floats  # x (lower, upper), of the mutants' rate


def count_events(mice: Eligible, limits: Floats) -> Floats:
    """The mutants at or beyond `limits`: comparison x sex x (low, high)."""
    mutants = mice.lines.mutants
    low, high = limits[mice.line, mutants.sex].T
    return mice.mutant_sums((mutants.value <= low) | (mutants.value >= high))


def judge_events(
    mice: Eligible,
    arrays: DesignArrays,
    limits: Floats,
    events: Floats | Integers,
    wanted: Booleans,
    usual_shares: ArrayLike,
    *,
    with_bounds: bool = False,
) -> Events:
    baseline, size = event_baseline(mice, arrays, limits, wanted, usual_shares), mice.n_mutants
    rate = (baseline.response * baseline.support + 1) / (baseline.support + 2)
    # What the variance holds beyond the mutants' own and the controls' noise lies between pairs of mutants.
    between = (baseline.variance - baseline.noise - baseline.own / size) * size / np.maximum(size - 1, 1)
    rate_variance = baseline.noise / (baseline.own + 2 * baseline.noise)
    shared = np.maximum(between, 0) / (baseline.own + baseline.noise)
    within_day = 1 - baseline.residual / baseline.own
    found = np.stack([size, events, rate, rate_variance, shared, within_day], axis=2, dtype=float)
    answers = np.full((mice.size, 3, UPPER + 1 if with_bounds else LOWER), np.nan)
    lines = mice.lines
    judge_counts(np.flatnonzero(wanted), lines.start, lines.mutants.day, lines.mutants.sex, found, answers)
    # The added controls can put a count on the other side of the rate, which is no evidence.
    estimate = (events / size - baseline.response).round(9)
    excess_p, deficit_p, two_sided_p = np.moveaxis(answers[..., :LOWER], 2, 0)
    return Events(
        estimate=estimate,
        rate=rate,
        rate_variance=rate_variance,
        shared=shared,
        excess_p=np.maximum(excess_p, estimate <= 0),
        deficit_p=np.maximum(deficit_p, estimate >= 0),
        two_sided_p=np.maximum(two_sided_p, estimate * (deficit_p - excess_p) <= 0),
        bounds=answers[..., LOWER:],
    )
