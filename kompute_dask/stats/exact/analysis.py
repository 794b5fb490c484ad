"""Test lines on a categorical or reference-range parameter, and name the results."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from kompute_dask.stats.comparisons import FEMALE, MALE, Comparisons, Floats, Integers, Mice
from kompute_dask.stats.exact.categories import categories_of, find_in_categories
from kompute_dask.stats.exact.findings import Findings, no_findings
from kompute_dask.stats.exact.ranges import find_in_ranges, ranking_of
from kompute_dask.stats.exact.sample import BOTH, Booleans, pool_of
from kompute_dask.stats.outcomes import EffectSex, Status

SEX_SHARES = np.array([0.1, 0.1, 0.8])  # of the error rate, for FEMALE, MALE and BOTH
_NO_EVIDENCE = 0.05  # a sex whose p-value is above this does not share the other's effect
_SMALLEST_P = 1e-300


class _Eligible(NamedTuple):
    lines: Comparisons  # without the mutants of untested sexes
    tested: Booleans  # comparison x sex
    columns: dict[str, Floats]


def analyse_categories(
    controls: Mice, comparisons: Comparisons, *, min_mice: int, alpha: float, analyses: Collection[str]
) -> dict[str, Floats]:
    """Fisher's exact test, and a test that allows for drift, days and litters.

    `z` and `estimate` are positive when more mutants than expected lie outside the controls' commonest
    category. `category` is the number of the category most in excess.
    """
    lines, tested, columns = _eligible(controls, comparisons, min_mice)
    if not analyses:
        return columns
    found = no_findings(len(tested))
    if tested.any():
        categories = categories_of(controls, lines.mutants)
        find_in_categories(pool_of(controls), categories, lines, tested, "calibrated" in analyses, found)
    return columns | _results(found, columns, analyses) | {"category": found.category}


def analyse_reference_ranges(
    controls: Mice, comparisons: Comparisons, *, min_mice: int, alpha: float, analyses: Collection[str]
) -> dict[str, Floats]:
    """The IMPC's least of six Fisher tests, and a test that allows for its looks, drift, days and litters.

    `z` is positive for the high tail. `estimate` is the difference of means.
    """
    lines, tested, columns = _eligible(controls, comparisons, min_mice)
    if not analyses:
        return columns
    found = no_findings(len(tested))
    if tested.any():
        find_in_ranges(
            pool_of(controls), ranking_of(controls), lines, tested, "calibrated" in analyses, found
        )
    found.standard_p[:, BOTH] = np.fmin.reduce(found.standard_p, axis=1)
    return columns | _results(found, columns, analyses)


def _eligible(controls: Mice, comparisons: Comparisons, min_mice: int) -> _Eligible:
    """A sex is tested if it has `min_mice` mutants and as many controls."""
    line, mutants = _owners(comparisons.start), comparisons.mutants
    size = len(comparisons.start) - 1
    n_mutants = _count_by_sex(line, mutants.sex, size)
    left_out = _count_by_sex(_owners(comparisons.left_out_start), controls.sex[comparisons.left_out], size)
    n_controls = np.bincount(controls.sex, minlength=2) - left_out
    tested = (n_mutants >= min_mice) & (n_controls >= min_mice)
    is_ok = tested.any(axis=1)
    status = np.select(
        [is_ok, n_controls.sum(axis=1) == 0, (n_mutants < min_mice).all(axis=1)],
        [Status.OK, Status.NO_CONTROLS, Status.TOO_FEW_MUTANTS],
        Status.TOO_FEW_CONTROLS,
    )
    kept = tested[line, mutants.sex]
    line, mutants = line[kept], mutants.take(kept)
    n_mutants, n_controls = n_mutants * tested, n_controls * tested
    starts_day = (np.diff(line, prepend=-1) != 0) | (np.diff(mutants.day, prepend=0) != 0)
    columns = {
        "status": status,
        "n_mutants": n_mutants.sum(axis=1),
        "n_controls": n_controls.sum(axis=1),
        "n_female_mutants": n_mutants[:, FEMALE],
        "n_male_mutants": n_mutants[:, MALE],
        "n_mutant_days": np.bincount(line[starts_day], minlength=size),
    }
    lines = comparisons._replace(mutants=mutants, start=np.r_[0, columns["n_mutants"].cumsum()])
    return _Eligible(lines, tested, {name: values.astype(float) for name, values in columns.items()})


def _owners(start: Integers) -> Integers:
    return np.repeat(np.arange(len(start) - 1), np.diff(start))


def _count_by_sex(owner: Integers, sex: Integers, size: int) -> Integers:
    return np.bincount(2 * owner + sex, minlength=2 * size).reshape(size, 2)


def _results(found: Findings, counts: dict[str, Floats], analyses: Collection[str]) -> dict[str, Floats]:
    p = np.clip(found.p, _SMALLEST_P, 1)
    rows, is_ok = np.arange(len(p)), counts["status"] == Status.OK
    has_one_sex = np.isnan(p).any(axis=1)
    weighted = p / np.where(has_one_sex[:, None], [1, 1, np.nan], SEX_SHARES)
    best = np.nan_to_num(weighted, nan=np.inf).argmin(axis=1)
    other_sex_p = np.where(best == FEMALE, p[:, MALE], p[:, FEMALE])
    effect_sex = np.select(
        [(best == BOTH) | (other_sex_p <= _NO_EVIDENCE), best == FEMALE],
        [EffectSex.BOTH, EffectSex.FEMALE],
        EffectSex.MALE,
    )
    results = {
        "p_value": np.minimum(weighted[rows, best], 1),
        "z": found.direction[:, BOTH] * -ndtri(p[:, BOTH] / 2) + 0.0,
        "estimate": found.estimate[:, BOTH],
        "se": found.se[:, BOTH],
        "average_p": p[:, BOTH],
        "effect_sex": effect_sex,
        "flag_one_day": counts["n_mutant_days"] == 1,
        "flag_no_near_controls": found.lacks_near_controls,
        "flag_one_mouse": found.events[rows, best] == 1,
    }
    for name, sex in (("female", FEMALE), ("male", MALE)):
        results[f"{name}_estimate"], results[f"{name}_se"] = found.estimate[:, sex], found.se[:, sex]
        results[f"{name}_p"] = p[:, sex]
    if set(analyses) != {"calibrated"}:
        for name, sex in (("p", BOTH), ("female_p", FEMALE), ("male_p", MALE)):
            results[f"standard_{name}"] = np.maximum(found.standard_p[:, sex], _SMALLEST_P)
    return {name: np.where(is_ok, values, np.nan) for name, values in results.items()}
