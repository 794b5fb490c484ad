"""Test lines on a categorical or reference-range parameter, and return the result columns."""

from collections.abc import Collection
from typing import Any

import numpy as np

from kompute_dask.analyses import CALIBRATED
from kompute_dask.stats.comparisons import FEMALE, MALE, Comparisons, Mice
from kompute_dask.stats.exact.categories import category_columns, category_tables
from kompute_dask.stats.exact.columns import Columns
from kompute_dask.stats.exact.eligibility import BOTH, Eligible, MouseCounts, eligible_mice
from kompute_dask.stats.exact.impc_tests import category_tests, range_tests
from kompute_dask.stats.exact.ranges import range_columns
from kompute_dask.stats.outcomes import Status

# An untested sex has no mice, and its figures are NaN.
_allowing_empty_sexes = np.errstate(divide="ignore", invalid="ignore")


@_allowing_empty_sexes
def analyse_categories(
    controls: Mice,
    comparisons: Comparisons,
    *,
    min_mice: int,
    analyses: Collection[str],
    is_dated: bool = True,
    **_: Any,
) -> Columns:
    """Fisher's exact test, and a test that allows for drift, days, litters and covariates.

    `estimate` is the share of mutants outside the controls' commonest category, less the share expected.
    `category` is the number of the category most in excess.
    """
    counts, mice = eligible_mice(controls, comparisons, min_mice, is_dated)
    columns = _counts(counts)
    if analyses and mice.size:
        columns |= _for_all(counts, mice, category_columns(mice, CALIBRATED in analyses))
    if _wants_impc(analyses):
        columns |= category_tests(
            *(table[:, :BOTH] for table in category_tables(controls, comparisons))
        ).columns()
    return columns


@_allowing_empty_sexes
def analyse_reference_ranges(
    controls: Mice,
    comparisons: Comparisons,
    *,
    min_mice: int,
    analyses: Collection[str],
    is_dated: bool = True,
    **_: Any,
) -> Columns:
    """The IMPC's least of six Fisher tests, and tests of the mutants' ranks that allow for the same things.

    `estimate` is the mutants' mean less that of like controls.
    """
    counts, mice = eligible_mice(controls, comparisons, min_mice, is_dated)
    columns = _counts(counts)
    if analyses and mice.size:
        columns |= _for_all(counts, mice, range_columns(mice, CALIBRATED in analyses))
    if _wants_impc(analyses):
        columns |= range_tests(controls, comparisons, min_mice).columns()
    return columns


def _wants_impc(analyses: Collection[str]) -> bool:
    return bool(set(analyses) - {CALIBRATED})


def _counts(counts: MouseCounts) -> Columns:
    columns = {
        "status": counts.status,
        "n_mutants": counts.n_mutants[:, BOTH],
        "n_controls": counts.n_controls[:, BOTH],
        "n_female_mutants": counts.n_mutants[:, FEMALE],
        "n_male_mutants": counts.n_mutants[:, MALE],
        "n_mutant_days": counts.n_mutant_days,
    }
    return {name: values.astype(float) for name, values in columns.items()}


def _for_all(counts: MouseCounts, mice: Eligible, results: Columns) -> Columns:
    """Add the flags about days, and NaN for the comparisons that could not be made."""
    is_ok = counts.status == Status.OK
    is_one_day = counts.n_mutant_days[is_ok] == 1
    if mice.is_dated:
        results |= {"flag_one_day": is_one_day, "flag_no_near_controls": mice.lacks_near_controls()}
    elif mice.controls.day.any() or mice.lines.mutants.day.any():
        results |= {"flag_one_day": is_one_day}
    columns = {name: np.full(len(is_ok), np.nan) for name in results}
    for name, values in results.items():
        columns[name][is_ok] = values
    return columns
