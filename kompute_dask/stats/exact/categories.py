"""Test whether too many or too few mutants lie outside the controls' commonest category."""

import numpy as np
from scipy.special import ndtr, ndtri

from kompute_dask.stats.comparisons import Comparisons, Floats, Integers, Mice, owners
from kompute_dask.stats.exact.columns import Z_95, Columns, Shift, Subtest, finding_columns
from kompute_dask.stats.exact.design_arrays import design_arrays
from kompute_dask.stats.exact.eligibility import BOTH, Eligible, with_both
from kompute_dask.stats.exact.events import Events, judge_events
from kompute_dask.stats.exact.fisher import fisher_tests
from kompute_dask.stats.exact.shares import NOTHING_SHARED, USUAL_IN_CATEGORIES


def category_columns(mice: Eligible, calibrate: bool) -> Columns:
    mutants, controls = category_tables(mice.controls, mice.lines)
    controls = with_both(controls[:, :BOTH] * (mice.n_controls[:, :BOTH, None] > 0))
    rows, size, usual = np.arange(mice.size), mice.n_mutants, controls[:, BOTH].argmax(axis=1)
    mice, shares = (mice, USUAL_IN_CATEGORIES) if calibrate else (mice.as_one_batch(), NOTHING_SHARED)
    arrays, unusual = design_arrays(mice), size - mutants[rows, :, usual]
    events = judge_events(
        mice, arrays, _outside(usual), unusual, np.full(mice.size, True), shares, with_bounds=True
    )
    shift = _shift(events, unusual / size, size, 1 - controls[rows, :, usual] / mice.n_controls)
    rests_on_one = np.where(shift.sign > 0, unusual, size - unusual) == 1
    category = _most_in_excess(mutants[:, BOTH], controls[:, BOTH])
    is_other = (mutants[:, BOTH] + controls[:, BOTH] > 0) & (np.arange(mutants.shape[2]) != usual[:, None])
    others = is_other.sum(axis=1, keepdims=True)
    if not calibrate:
        shift = shift._replace(p=fisher_tests(mutants, controls))
        subtests = [Subtest(shift.p, rests_on_one)]
    else:
        # With several unusual categories, half of the error rate goes to an excess of each by itself.
        subtests = [Subtest(shift.p * np.where(others > 1, 2, 1), rests_on_one)]
        least = np.minimum(np.nanmin(subtests[0].p, axis=1), 1)
        for c in range(mutants.shape[2]):
            wanted = (others[:, 0] > 1) & (usual != c) & (mutants[:, BOTH, c] > 0)
            if wanted.any():
                alone = judge_events(
                    mice, arrays, _outside(0 * usual + c), size - mutants[:, :, c], wanted, shares
                )
                subtests.append(Subtest(2 * others * alone.deficit_p, mutants[:, :, c] == 1))
                p = np.fmin.reduce(subtests[-1].p, axis=1)
                category[p < least], least = c, np.fmin(least, p)
    return finding_columns(mice, shift, subtests, has_direction=False) | {
        "category": category,
        "usual_category": usual,
        "other_category": np.where(others[:, 0] == 1, is_other.argmax(axis=1), np.nan),
    }


def _outside(category: Integers) -> Floats:
    """The limits beyond which all other categories lie."""
    return category[:, None, None] + np.tile([-1.0, 1.0], (2, 1))


def _shift(events: Events, share: Floats, size: Integers, control_share: Floats) -> Shift:
    estimate, rate = events.estimate, events.rate
    sign = np.sign(estimate)
    lower, upper = np.moveaxis(events.bounds, 2, 0) - rate
    # A share of 0 or 1 can go no further, but the baseline still can.
    margin = Z_95 * np.sqrt(rate * (1 - rate) * events.rate_variance)
    lower = np.maximum(np.minimum(lower, estimate - margin * (sign <= 0)), -1)
    upper = np.minimum(np.maximum(upper, estimate + margin * (sign >= 0)), 1)
    towards_zero = np.select(
        [sign > 0, sign < 0], [estimate - lower, upper - estimate], np.maximum(upper, -lower)
    )
    # One more mutant, at the baseline rate, keeps the liability of a share of 0 or 1 finite.
    shrunk = rate + (np.clip(rate + estimate, 0, 1) - rate) * size / (size + 1)
    return Shift(
        p=events.two_sided_p,
        sign=sign,
        estimate=estimate,
        se=towards_zero / Z_95,
        lower=lower,
        upper=upper,
        standardised=ndtri(shrunk) - ndtri(rate),
        mutant_mean=share,
        control_mean=control_share,
        interaction_p=_interaction_p(events, estimate, size),
    )


def _interaction_p(events: Events, estimate: Floats, size: Integers) -> Floats:
    """The score test, corrected for continuity, of one `estimate` for both sexes."""
    common = np.clip(events.rate + estimate[:, BOTH:], 0, 1)
    usual = events.rate * (1 - events.rate)
    spread = np.maximum(common * (1 - common), usual)
    shared = np.minimum(events.shared * np.sqrt(spread / usual), 1)
    variance = spread * (1 + (size - 1) * shared) / size + usual * events.rate_variance
    gap = np.abs(estimate[:, :BOTH] @ [1, -1]) - (0.5 / size[:, :BOTH]).sum(axis=1)
    return 2 * ndtr(-np.maximum(gap, 0) / np.sqrt(variance[:, :BOTH].sum(axis=1)))


def category_tables(controls: Mice, lines: Comparisons) -> tuple[Integers, Integers]:
    """The mutants' and the controls' counts: comparison x (FEMALE, MALE, BOTH) x category."""
    categories = int(max(controls.value.max(initial=0), lines.mutants.value.max(initial=0))) + 1

    def count(sex: Integers, value: Floats, start: Integers) -> Integers:
        cell = (2 * owners(start) + sex) * categories + value.astype(np.int64)
        return np.bincount(cell, minlength=2 * (len(start) - 1) * categories).reshape(-1, 2, categories)

    everyone = count(controls.sex, controls.value, np.array([0, len(controls.sex)]))
    left_out = count(controls.sex[lines.left_out], controls.value[lines.left_out], lines.left_out_start)
    mutants = count(lines.mutants.sex, lines.mutants.value, lines.start)
    return with_both(mutants), with_both(everyone - left_out)


def _most_in_excess(mutants: Integers, controls: Integers) -> Floats:
    """The category with the largest positive Pearson residual, else NaN."""
    excess = mutants * controls.sum(axis=1, keepdims=True) - controls * mutants.sum(axis=1, keepdims=True)
    residual = excess / np.sqrt(np.maximum(mutants + controls, 1))
    return np.where(residual.max(axis=1) > 0, residual.argmax(axis=1), np.nan)
