"""Test lines on a categorical or reference-range parameter, and name the results."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from kompute_dask.stats.comparisons import FEMALE, MALE, Comparisons, Floats, Mice
from kompute_dask.stats.exact.categories import find_in_categories
from kompute_dask.stats.exact.eligibility import BOTH, Eligible, eligible_mice
from kompute_dask.stats.exact.findings import Findings
from kompute_dask.stats.exact.ranges import find_in_ranges
from kompute_dask.stats.outcomes import EffectSex, Status

Columns = dict[str, Floats]

SEX_SHARES = (0.1, 0.1, 0.8)  # of the error rate, for FEMALE, MALE and BOTH
_NO_EVIDENCE = 0.05  # a sex whose p-value is above this does not share the other's effect
_SMALLEST_P = 1e-300
_ANSWER = ("p_value", "z", "estimate", "se", "average_p", "effect_sex")


def analyse_categories(
    controls: Mice, comparisons: Comparisons, *, min_mice: int, alpha: float, analyses: Collection[str]
) -> Columns:
    """Fisher's exact test, and a test that allows for drift, days and litters.

    `z` and `estimate` are positive when more mutants than expected lie outside the controls' commonest
    category. `category` is the number of the category most in excess.
    """

    def test(mice: Eligible) -> Columns:
        found, category = find_in_categories(mice, "calibrated" in analyses)
        return _results(mice, found, analyses) | {"category": category}

    return _for_all(controls, comparisons, min_mice, test if analyses else None)


def analyse_reference_ranges(
    controls: Mice, comparisons: Comparisons, *, min_mice: int, alpha: float, analyses: Collection[str]
) -> Columns:
    """The IMPC's least of six Fisher tests, and a test that allows for its looks, drift, days and litters.

    `z` is positive for the high tail. `estimate` is the difference of means.
    """

    def test(mice: Eligible) -> Columns:
        found = find_in_ranges(mice, "calibrated" in analyses)
        found.standard_p[:, BOTH] = found.standard_p.min(axis=1)
        return _results(mice, found, analyses)

    return _for_all(controls, comparisons, min_mice, test if analyses else None)


def _for_all(
    controls: Mice, comparisons: Comparisons, min_mice: int, test: Callable[[Eligible], Columns] | None
) -> Columns:
    """Test the comparisons that can be made. The others get their status, and no eligible mice."""
    status, mice = eligible_mice(controls, comparisons, min_mice)
    made: dict[str, NDArray[Any]] = {
        "n_mutants": mice.n_mutants[:, BOTH],
        "n_controls": mice.n_controls[:, BOTH],
        "n_female_mutants": mice.n_mutants[:, FEMALE],
        "n_male_mutants": mice.n_mutants[:, MALE],
        "n_mutant_days": mice.mutant_days(),
    }
    if test and mice.size:
        with np.errstate(divide="ignore", invalid="ignore"):  # an untested sex has no mice
            made |= test(mice)
    elif test:
        made |= dict.fromkeys(_ANSWER, np.empty(0))
    columns = {"status": status.astype(float)}
    for name, values in made.items():
        columns[name] = np.full(len(status), 0.0 if name.startswith("n_") else np.nan)
        columns[name][status == Status.OK] = values
    return columns


def _results(mice: Eligible, found: Findings, analyses: Collection[str]) -> dict[str, NDArray[Any]]:
    rows, is_tested = np.arange(mice.size), mice.n_mutants > 0
    p, standard_p = (
        np.where(is_tested, np.clip(x, _SMALLEST_P, 1), np.nan) for x in (found.p, found.standard_p)
    )
    weighted = p / np.where(is_tested.all(axis=1, keepdims=True), SEX_SHARES, (1, 1, np.nan))
    best = np.nanargmin(weighted, axis=1)
    is_shared = (best == BOTH) | (np.where(best == FEMALE, p[:, MALE], p[:, FEMALE]) <= _NO_EVIDENCE)
    results = {
        "p_value": np.minimum(weighted[rows, best], 1),
        "z": found.direction[:, BOTH] * -ndtri(p[:, BOTH] / 2) + 0.0,  # adding 0 turns −0 into 0
        "estimate": found.estimate[:, BOTH],
        "se": found.se[:, BOTH],
        "average_p": p[:, BOTH],
        "effect_sex": np.select(
            [is_shared, best == FEMALE], [EffectSex.BOTH, EffectSex.FEMALE], EffectSex.MALE
        ),
        "flag_one_day": mice.mutant_days() == 1,
        "flag_no_near_controls": mice.lacks_near_controls(),
        "flag_one_mouse": found.events[rows, best] == 1,
    }
    for name, sex in (("female", FEMALE), ("male", MALE)):
        results[f"{name}_estimate"], results[f"{name}_se"] = found.estimate[:, sex], found.se[:, sex]
        results[f"{name}_p"] = p[:, sex]
    if set(analyses) != {"calibrated"}:
        for name, sex in (("p", BOTH), ("female_p", FEMALE), ("male_p", MALE)):
            results[f"standard_{name}"] = standard_p[:, sex]
    return results
