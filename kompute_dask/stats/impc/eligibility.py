"""Apply the IMPC's rules for which mice enter a mixed model, and say why a comparison gets none."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kompute_dask.jit.compiled import inner_kernel, kernel
from kompute_dask.stats.comparisons import Comparisons, Integers, Mice, count_by_sex
from kompute_dask.stats.outcomes import Status

LEAST_DISTINCT_SHARE = 0.005
MOST_MISSING_WEIGHTS = 0.2
LEAST_WEIGHTS_PER_CELL = 4

# Sets of mice whose distinct values are counted: a sex's controls, its mutants, both of those, and everyone.
_CONTROLS, _MUTANTS, _BOTH, _EVERYONE = 0, 2, 4, 6


class Eligibility(NamedTuple):
    """Arrays with a row per comparison, and for some a column per sex."""

    status: Integers
    sexes: NDArray[np.bool_]
    use_weight: NDArray[np.bool_]
    mutants: Integers
    controls: Integers


def eligibility(
    controls: Mice, comparisons: Comparisons, min_mice: int, adjust_for_weight: bool
) -> Eligibility:
    """Apply the IMPC's rules. Where no analysis can be made, the counts are of all mice."""
    mice = np.stack(count_by_sex(controls, comparisons), axis=1)
    distinct = _count_distinct(controls, comparisons)
    enough = mice >= min_mice
    varied = distinct[:, :_BOTH].reshape(mice.shape) > 1
    sexes = np.logical_and.reduce(enough & varied, axis=1)
    kept = (mice * sexes[:, None]).sum(axis=(1, 2))
    kept_distinct = np.where(
        sexes.all(axis=1), distinct[:, _EVERYONE], (distinct[:, _BOTH:_EVERYONE] * sexes).sum(axis=1)
    )
    reasons = {
        Status.NO_CONTROLS: mice[:, 0].sum(axis=1) == 0,
        Status.TOO_FEW_MUTANTS: ~enough[:, 1].any(axis=1),
        Status.TOO_FEW_CONTROLS: ~(enough[:, 0] & enough[:, 1]).any(axis=1),
        Status.NO_VARIATION: ~sexes.any(axis=1),
        Status.TOO_FEW_DISTINCT_VALUES: kept_distinct <= LEAST_DISTINCT_SHARE * kept,
    }
    status = np.select(list(reasons.values()), list(reasons), Status.OK)

    use_weight = np.zeros(len(status), bool)
    if adjust_for_weight:
        weighed = np.stack(count_by_sex(controls, comparisons, lambda mice: ~np.isnan(mice.weight)), axis=1)
        use_weight = (
            (kept - (weighed * sexes[:, None]).sum(axis=(1, 2)) <= MOST_MISSING_WEIGHTS * kept)
            & ((weighed >= min(LEAST_WEIGHTS_PER_CELL, min_mice)) | ~sexes[:, None]).all(axis=(1, 2))
            & (status == Status.OK)
        )
        mice = np.where(use_weight[:, None, None], weighed, mice)
    mice = mice * (sexes | (status != Status.OK)[:, None])[:, None]
    return Eligibility(status, sexes, use_weight, mice[:, 1], mice[:, 0])


def _count_distinct(controls: Mice, comparisons: Comparisons) -> Integers:
    values, codes = np.unique(
        np.concatenate([controls.value, comparisons.mutants.value]), return_inverse=True
    )
    counts = np.zeros((len(comparisons.start) - 1, _EVERYONE + 1), np.int64)
    tallies = np.zeros((len(values), _EVERYONE + 1), np.int64)
    _tally_each(controls.sex, comparisons, codes, tallies, np.zeros(_EVERYONE + 1, np.int64), counts)
    return counts


@inner_kernel
def _tally(tallies: Integers, distinct: Integers, code: int, genotype: int, sex: int, change: int) -> None:
    for group in (genotype + sex, _BOTH + sex, _EVERYONE):
        distinct[group] += (tallies[code, group] + change > 0) - (tallies[code, group] > 0)
        tallies[code, group] += change


@kernel
def _tally_each(
    control_sex: Integers,
    comparisons: Comparisons,
    codes: Integers,
    tallies: Integers,
    distinct: Integers,
    counts: Integers,
) -> None:
    """Tally the controls once; apply each comparison's changes, read the counts, and undo them."""
    for mouse in range(len(control_sex)):
        _tally(tallies, distinct, codes[mouse], _CONTROLS, control_sex[mouse], 1)
    left_out, left_out_start = comparisons.left_out, comparisons.left_out_start
    for index in range(len(counts)):
        for change in (1, -1):
            for mouse in left_out[left_out_start[index] : left_out_start[index + 1]]:
                _tally(tallies, distinct, codes[mouse], _CONTROLS, control_sex[mouse], -change)
            for mouse in range(comparisons.start[index], comparisons.start[index + 1]):
                code = codes[len(control_sex) + mouse]
                _tally(tallies, distinct, code, _MUTANTS, comparisons.mutants.sex[mouse], change)
            if change == 1:
                for group in range(len(distinct)):
                    counts[index, group] = distinct[group]
