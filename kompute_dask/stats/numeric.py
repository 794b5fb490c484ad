"""Run the standard, windowed and calibrated analyses on the lines of a numeric parameter."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kompute_dask.analyses import CALIBRATED, IMPC_ANALYSES, STANDARD
from kompute_dask.stats.comparisons import (
    FEMALE,
    MALE,
    Columns,
    Comparisons,
    Integers,
    Mice,
    owners,
    real_lines,
)
from kompute_dask.stats.outcomes import Status, withhold

Mask = NDArray[np.bool_]
_ANSWER = ("p_value", "z", "estimate", "se")


def analyse_lines(
    controls: Mice,
    comparisons: Comparisons,
    *,
    min_mice: int,
    alpha: float,
    analyses: Collection[str],
    adjust_for_weight: bool,
    is_dated: bool = True,
    in_full: bool = True,
    eligible_for: Collection[str] = (CALIBRATED,),
    **options: Any,
) -> Columns:
    """Result columns by name, with an entry per comparison and NaN for what is missing.

    With no `analyses`, it gives only the status and counts that those of `eligible_for` would.
    """
    use_weight = adjust_for_weight and weight_is_a_covariate(controls)
    is_calibrated = CALIBRATED in (analyses or eligible_for)
    wanted = [name for name in IMPC_ANALYSES if name in analyses and (is_dated or name == STANDARD)]
    groups: list[tuple[Mask, Columns]] = []
    if wanted or not is_calibrated:
        # Each analysis is imported where it is wanted, so that a job loads no other's kernels.
        from kompute_dask.stats.exact.impc_tests import sex_codes
        from kompute_dask.stats.impc.eligibility import eligibility
        from kompute_dask.stats.impc.groups import impc_groups

        eligible = eligibility(controls, comparisons, min_mice, use_weight)
        status, n_mutants, n_controls = eligible.status, eligible.mutants, eligible.controls
        admitted = {
            "standard_status": status.astype(float),
            "standard_sexes": sex_codes(eligible.sexes, status),
        }
        groups.append((np.ones(len(status), bool), admitted))
        if analyses:
            groups += impc_groups(
                controls,
                comparisons,
                eligible,
                wanted or [STANDARD],
                None if is_calibrated else alpha,
                in_full,
            )
    if is_calibrated:
        from kompute_dask.stats.calibrated.analysis import calibrated_groups, participants

        status, n_mutants, n_controls = taking_part = participants(controls, comparisons, min_mice)
        if analyses:
            groups += calibrated_groups(
                controls,
                comparisons,
                taking_part,
                alpha=alpha,
                min_mice=min_mice,
                use_weight=use_weight,
                in_full=in_full,
                is_dated=is_dated,
                **options,
            )
    columns = _counts(comparisons, status, n_mutants, n_controls)
    return _answered(columns, groups) if analyses else columns


def impc_mice(mice: Mice, is_mutant: Mask, min_mice: int, adjust_for_weight: bool) -> Mask:
    """Which mice of one line and its controls enter the IMPC's analyses."""
    from kompute_dask.stats.impc.eligibility import eligibility

    controls, line = mice.take(~is_mutant), real_lines(mice.take(is_mutant), np.array([0, is_mutant.sum()]))
    eligible = eligibility(controls, line, min_mice, adjust_for_weight and weight_is_a_covariate(controls))
    return eligible.sexes[0, mice.sex] & ~(eligible.use_weight[0] & np.isnan(mice.weight))


def weight_is_a_covariate(controls: Mice) -> bool:
    """False where the parameter is body weight under another name, or all weights are alike."""
    known = ~np.isnan(controls.weight)
    weight, value = controls.weight[known], controls.value[known]
    # Solr stores both as 32-bit floats, so their last digits can differ.
    return bool(known.any() and np.ptp(weight) > 0) and not np.allclose(weight, value, rtol=1e-5, atol=0)


def _counts(comparisons: Comparisons, status: Integers, n_mutants: Integers, n_controls: Integers) -> Columns:
    line, mutants = owners(comparisons.start), comparisons.mutants
    counted = n_mutants[line, mutants.sex] > 0
    line, day = line[counted], mutants.day[counted]
    begins_day = np.diff((line << 32) + day, prepend=-1 << 40) != 0
    counts = {
        "status": status,
        "n_mutants": n_mutants.sum(axis=1),
        "n_controls": n_controls.sum(axis=1),
        "n_female_mutants": n_mutants[:, FEMALE],
        "n_male_mutants": n_mutants[:, MALE],
        "n_mutant_days": np.bincount(line[begins_day], minlength=len(status)),
    }
    return {name: values.astype(float) for name, values in counts.items()}


def _answered(columns: Columns, groups: Iterable[tuple[Mask, Columns]]) -> Columns:
    count = len(columns["status"])
    columns |= {name: np.full(count, np.nan) for name in _ANSWER}
    columns["flag_one_day"] = 1.0 * (columns["n_mutant_days"] == 1)
    for chosen, found in groups:
        for name, values in found.items():
            if name not in columns:
                columns[name] = np.full(count, np.nan)
            columns[name][chosen] = values
    status = np.where(columns["status"] == Status.OK, Status.FIT_FAILED, columns["status"])
    unanswered = ~np.isfinite(sum(columns[name] for name in _ANSWER) + status)
    withhold(columns, unanswered, status[unanswered])
    return columns
