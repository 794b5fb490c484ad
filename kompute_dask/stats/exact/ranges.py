"""Test whether mutants rank high or low among the controls, or too many lie beyond their range."""

import numpy as np
from scipy.special import stdtr, stdtrit

from kompute_dask.stats.comparisons import FEMALE, MALE, Floats
from kompute_dask.stats.exact.baseline import Baseline, score_baseline
from kompute_dask.stats.exact.columns import Z_95, Columns, Shift, Subtest, finding_columns, normal_score
from kompute_dask.stats.exact.design_arrays import DesignArrays, design_arrays
from kompute_dask.stats.exact.eligibility import BOTH, Booleans, Eligible
from kompute_dask.stats.exact.events import count_events, judge_events
from kompute_dask.stats.exact.shares import NOTHING_SHARED, USUAL_IN_NUMBERS
from kompute_dask.stats.exact.tails import HIGH, IMPC_LIMIT, LOW, Tail, tail_test

# Shares of the error rate, by tail and by the number of controls of whom one reaches the limit. The far limit
# lets a few mutants well outside the range count for much, most of all where deafness puts them.
LIMIT_SHARES = {(LOW, IMPC_LIMIT): 0.05, (HIGH, IMPC_LIMIT): 0.05, (LOW, 400): 0.2, (HIGH, 400): 0.45}
SHIFT_SHARE = 1 - sum(LIMIT_SHARES.values())
SHIFT_DF = 40  # allows for error in the shares of drift, day and litter
_INVERSE_DF = np.linspace(1e-9, 1, 201)
_T_95 = stdtrit(1 / _INVERSE_DF, 0.975)


def range_columns(mice: Eligible, calibrate: bool) -> Columns:
    tails = {side: [Tail(mice, side, sex) for sex in (FEMALE, MALE, BOTH)] for side in (LOW, HIGH)}
    mice, shares = (mice, USUAL_IN_NUMBERS) if calibrate else (mice.as_one_batch(), NOTHING_SHARED)
    arrays = design_arrays(mice)
    ranks, scores = score_baseline(mice, arrays, shares)
    moved = mice.mutant_means(scores) - ranks.response
    if calibrate:
        p, sign = _two_sided(moved, ranks.variance), np.sign(moved.round(9))
        subtests = [Subtest(p / SHIFT_SHARE, _rests_on_one_mouse(mice, scores, ranks, moved))]
        subtests += [_beyond_limit(mice, arrays, ranks, side, tails[side], n) for side, n in LIMIT_SHARES]
    else:
        tests = np.array([tail_test(mice, side, tails[side]) for side in tails])
        least, sign, beyond = np.take_along_axis(tests, tests[:, :1].argmin(axis=0)[None], axis=0)[0]
        p = np.minimum(2 * least, 1)
        subtests = [Subtest(p, beyond == 1)]
    shift = _shift(mice, ranks, scores, tails, p, sign)
    return finding_columns(mice, shift, subtests, has_direction=True)


def _two_sided(difference: Floats, variance: Floats) -> Floats:
    return 2 * stdtr(SHIFT_DF, -np.abs(difference) / np.sqrt(variance))


def _shift(
    mice: Eligible, ranks: Baseline, scores: Floats, tails: dict[int, list[Tail]], p: Floats, sign: Floats
) -> Shift:
    """The effect in the parameter's units, against the controls weighted as their ranks were."""
    # Neighbours of the other sex cannot move a baseline outside the range of the sex's own controls.
    lowest, highest = (
        np.column_stack([-side * tail.extreme() for tail in tails[side][:BOTH]]) for side in tails
    )
    means, mean_scores = mice.mutant_means(mice.lines.mutants.value), mice.mutant_means(scores)
    estimate = mice.averaged(means[:, :BOTH] - np.clip(ranks.value[:, :BOTH], lowest, highest))
    se, quantile = _errors(mice, ranks, means)
    # The interval claims no more than the ranks support, and holds 0 unless they reject it.
    z = np.maximum(normal_score(p) * sign * np.sign(estimate), 0)
    se = np.maximum(se, np.abs(estimate) * np.minimum(Z_95 / z**2, (1 + 1e-9) / Z_95))
    moved, spread = mean_scores - ranks.response, np.maximum(_own_variance(mice, scores, mean_scores), 1)
    return Shift(
        p=p,
        sign=sign,
        estimate=estimate,
        se=se,
        lower=estimate - quantile * se,
        upper=estimate + quantile * se,
        standardised=moved,
        mutant_mean=means,
        control_mean=mice.control_sums(mice.controls.value) / mice.n_controls,
        interaction_p=_two_sided(
            moved[:, FEMALE] - moved[:, MALE], spread[:, BOTH] * ranks.interaction_variance
        ),
    )


def _beyond_limit(
    mice: Eligible, arrays: DesignArrays, ranks: Baseline, side: int, tails: list[Tail], one_in: int
) -> Subtest:
    """Test for an excess of mutants at or beyond the limit of their own sex."""
    limits = np.tile([-np.inf, np.inf], (mice.size, 2, 1))
    for sex in (FEMALE, MALE):
        limits[:, sex, int(side == HIGH)] = -side * tails[sex].limit(one_in)
    events = count_events(mice, limits)
    wanted = events[:, BOTH] > (one_in == IMPC_LIMIT)  # one mouse at the near limit is never notable
    p = judge_events(mice, arrays, limits, events, wanted, ranks.shares).excess_p
    return Subtest(p / LIMIT_SHARES[side, one_in], events == 1)


def _rests_on_one_mouse(mice: Eligible, scores: Floats, baseline: Baseline, shift: Floats) -> Booleans:
    """Whether less than half of the shift is left without the mutant that adds most to it."""
    sex = mice.lines.mutants.sex
    excess = scores - baseline.response[mice.line, sex]
    most = np.empty((mice.size, 3))
    for stratum in (FEMALE, MALE, BOTH):
        added = np.where((sex == stratum) | (stratum == BOTH), excess * np.sign(shift[mice.line, stratum]), 0)
        most[:, stratum] = np.maximum.reduceat(added, mice.lines.start[:-1])
    return (most > np.abs(shift) * (mice.n_mutants + 1) / 2) | (mice.n_mutants == 1)


def _own_variance(mice: Eligible, values: Floats, means: Floats) -> Floats:
    """The mutants' variance about the mean of their sex; 0 where there are too few."""
    df = np.maximum(mice.n_mutants - 1, 0)
    df[:, BOTH] = df[:, :BOTH].sum(axis=1)
    return mice.mutant_sums((values - means[mice.line, mice.lines.mutants.sex]) ** 2) / np.maximum(df, 1)


def _errors(mice: Eligible, baseline: Baseline, means: Floats) -> tuple[Floats, Floats]:
    """The standard error in the parameter's units, and its multiple that reaches 95% (Satterthwaite)."""
    values, size = mice.controls.value - np.median(mice.controls.value), mice.n_mutants[:, :BOTH]
    squares = (mice.control_sums(values**2) - mice.control_sums(values) ** 2 / mice.n_controls)[:, :BOTH]
    df = np.maximum(mice.n_controls - 1, 1)
    variance = mice.averaged(np.maximum(squares, 0) / df[:, :BOTH])
    usual = variance * baseline.variance
    # Mutants that vary more than controls do bring their own variance, and its few degrees of freedom.
    own = _own_variance(mice, mice.lines.mutants.value, means)[:, :BOTH] / size
    extra = np.nan_to_num(np.maximum(own - (variance * baseline.own)[:, :BOTH] / size, 0))
    term = np.where(extra > 0, own**2 / size, 0)
    share = size / mice.n_mutants[:, BOTH:]
    total = usual + np.column_stack([extra, (share**2 * extra).sum(axis=1)])
    inverse_df = (usual**2 / df + np.column_stack([term, (share**4 * term).sum(axis=1)])) / total**2
    return np.sqrt(total), np.interp(np.nan_to_num(inverse_df), _INVERSE_DF, _T_95)
