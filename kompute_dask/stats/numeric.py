"""The mixed-model analyses of a series' lines."""

from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from kompute_dask.stats.calibrated.analysis import calibrated_reports
from kompute_dask.stats.comparisons import FEMALE, MALE, Comparisons, Mice
from kompute_dask.stats.impc.analysis import impc_reports
from kompute_dask.stats.impc.eligibility import Eligibility, eligibility, owners, restrict
from kompute_dask.stats.lmm.days import control_days
from kompute_dask.stats.lmm.design import full_terms
from kompute_dask.stats.outcomes import Status
from kompute_dask.stats.result_columns import Columns, Sexes, calibrated_answer, impc_answer, impc_columns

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
) -> Columns:
    """Result columns by name, with an entry per comparison and NaN for what is missing.

    With no `analyses`, only the status and the counts are given.
    """
    eligible = eligibility(controls, comparisons, min_mice, adjust_for_weight)
    count = len(eligible.status)
    columns: Columns = {
        "status": eligible.status.astype(float),
        "n_mutants": eligible.mutants.sum(axis=1, dtype=float),
        "n_controls": eligible.controls.sum(axis=1, dtype=float),
        "n_female_mutants": eligible.mutants[:, FEMALE].astype(float),
        "n_male_mutants": eligible.mutants[:, MALE].astype(float),
        "n_mutant_days": _count_days(comparisons),
    }
    if not analyses:
        return columns

    columns |= {name: np.full(count, np.nan) for name in _ANSWER}
    for chosen, sexes, use_weight in _kinds_of_model(eligible):
        found = _analyse_kind(
            *restrict(controls, comparisons, chosen, sexes, use_weight), sexes, use_weight, alpha, analyses
        )
        for name, values in found.items():
            columns.setdefault(name, np.full(count, np.nan))[chosen] = values

    failed = (eligible.status == Status.OK) & ~np.isfinite([columns[name] for name in _ANSWER]).all(axis=0)
    columns["status"][failed] = Status.FIT_FAILED
    for name in columns:
        if not name.startswith(("status", "n_", "standard_", "window")):
            columns[name][failed] = np.nan
    return columns


def _kinds_of_model(eligible: Eligibility) -> Iterator[tuple[NDArray[np.bool_], Sexes, bool]]:
    """Comparisons that keep the same sexes and treat body weight alike share their controls' sums."""
    kind = np.where(eligible.status == Status.OK, eligible.sexes @ [1, 2] + 4 * eligible.use_weight, 0)
    for code, first in zip(*np.unique(kind, return_index=True), strict=True):
        if code:
            yield kind == code, eligible.sexes[first], bool(eligible.use_weight[first])


def _analyse_kind(
    controls: Mice,
    comparisons: Comparisons,
    sexes: Sexes,
    use_weight: bool,
    alpha: float,
    analyses: Collection[str],
) -> Columns:
    controls, comparisons, scale = _on_unit_scale(controls, comparisons, use_weight)
    shared, terms = control_days(controls), full_terms(bool(sexes.all()), use_weight)
    days = _count_days(comparisons)
    columns: Columns = {"n_mutant_days": days, "flag_one_day": (days == 1).astype(float)}
    for name in ("standard", "windowed"):
        if name in analyses:
            reports = impc_reports(controls, shared, comparisons, terms, windowed=name == "windowed")
            columns |= impc_columns(name, reports, scale)
    if "calibrated" in analyses:
        return columns | calibrated_answer(
            calibrated_reports(controls, shared, comparisons, terms), sexes, scale, alpha
        )
    return columns | impc_answer(reports, sexes, scale)


def _on_unit_scale(
    controls: Mice, comparisons: Comparisons, use_weight: bool
) -> tuple[Mice, Comparisons, float]:
    """Centre and scale, so that sums of squares keep their digits whatever the parameter's units."""
    centre = np.median(controls.value)
    deviations = np.abs(controls.value - centre)
    # A power of two divides exactly.
    scale = float(2 ** np.round(np.log2(np.median(deviations[deviations > 0]))))
    usual_weight = np.median(controls.weight) if use_weight else 0.0

    def rescaled(mice: Mice) -> Mice:
        weight = mice.weight - usual_weight if use_weight else np.zeros(len(mice.day))
        return mice._replace(value=(mice.value - centre) / scale, weight=weight)

    return rescaled(controls), comparisons._replace(mutants=rescaled(comparisons.mutants)), scale


def _count_days(comparisons: Comparisons) -> NDArray[np.float64]:
    owner = owners(comparisons.start)
    begins_day = np.ones(len(owner), bool)
    begins_day[1:] = (np.diff(owner) != 0) | (np.diff(comparisons.mutants.day) != 0)
    return np.bincount(owner[begins_day], minlength=len(comparisons.start) - 1).astype(float)
