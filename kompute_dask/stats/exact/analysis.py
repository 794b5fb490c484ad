"""Test lines on a categorical or reference-range parameter, and name the results."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from kompute_dask.stats.comparisons import FEMALE, MALE, Comparisons, Floats, Mice
from kompute_dask.stats.exact.categories import find_in_categories
from kompute_dask.stats.exact.eligibility import BOTH, Eligible, eligible_mice
from kompute_dask.stats.exact.events import Findings
from kompute_dask.stats.exact.ranges import find_in_ranges
from kompute_dask.stats.outcomes import EffectSex, Status
from kompute_dask.stats.result_columns import CLEAR_IN_ONE_SEX, SHARES, SMALLEST_P

Columns = dict[str, NDArray[Any]]


def analyse_categories(
    controls: Mice, comparisons: Comparisons, *, min_mice: int, analyses: Collection[str], **_: Any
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
    controls: Mice, comparisons: Comparisons, *, min_mice: int, analyses: Collection[str], **_: Any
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
    """Count every comparison's mice, and test those that can be made."""
    census, mice = eligible_mice(controls, comparisons, min_mice)
    counts = {
        "status": census.status,
        "n_mutants": census.n_mutants[:, BOTH],
        "n_controls": census.n_controls[:, BOTH],
        "n_female_mutants": census.n_mutants[:, FEMALE],
        "n_male_mutants": census.n_mutants[:, MALE],
        "n_mutant_days": census.n_mutant_days,
    }
    columns = {name: values.astype(float) for name, values in counts.items()}
    if test is None or mice.size == 0:
        return columns
    is_ok = census.status == Status.OK
    with np.errstate(divide="ignore", invalid="ignore"):  # an untested sex has no mice
        results = test(mice) | {"flag_one_day": columns["n_mutant_days"][is_ok] == 1}
    for name, values in results.items():
        columns[name] = np.full(len(is_ok), np.nan)
        columns[name][is_ok] = values
    return columns


def _results(mice: Eligible, found: Findings, analyses: Collection[str]) -> Columns:
    rows, is_tested = np.arange(mice.size), mice.n_mutants > 0
    p, standard_p = (
        np.where(is_tested, np.clip(x, SMALLEST_P, 1), np.nan) for x in (found.p, found.standard_p)
    )
    weighted = p / np.where(is_tested.all(axis=1, keepdims=True), SHARES, (1, 1, np.nan))
    best = np.nanargmin(weighted, axis=1)
    results = {
        "p_value": np.minimum(weighted[rows, best], 1),
        "z": found.direction[:, BOTH] * -ndtri(p[:, BOTH] / 2) + 0.0,  # adding 0 turns −0 into 0
        "estimate": found.estimate[:, BOTH],
        "se": found.se[:, BOTH],
        "average_p": p[:, BOTH],
        "effect_sex": _effect_sex(p),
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


def _effect_sex(p: Floats) -> NDArray[Any]:
    """One sex, if the other is untested, or shows nothing clear and only weakens the evidence."""
    alone = [
        np.isnan(p[:, other])
        | ((p[:, sex] < np.minimum(p[:, other], p[:, BOTH])) & (p[:, other] >= CLEAR_IN_ONE_SEX))
        for sex, other in ((FEMALE, MALE), (MALE, FEMALE))
    ]
    return np.select(alone, [EffectSex.FEMALE, EffectSex.MALE], EffectSex.BOTH)
