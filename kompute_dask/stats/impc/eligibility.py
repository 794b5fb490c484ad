"""Which mice of a comparison enter its mixed model, and why some comparisons have none."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kompute_dask.stats.comparisons import Comparisons, Integers, Mice
from kompute_dask.stats.compiled import kernel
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
    mice = _cell_sums(
        controls, comparisons, np.isfinite(controls.value), np.isfinite(comparisons.mutants.value)
    )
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
    if adjust_for_weight and _weight_is_a_covariate(controls):
        weighed = _cell_sums(
            controls, comparisons, ~np.isnan(controls.weight), ~np.isnan(comparisons.mutants.weight)
        )
        use_weight = (
            (kept - (weighed * sexes[:, None]).sum(axis=(1, 2)) <= MOST_MISSING_WEIGHTS * kept)
            & ((weighed >= min(LEAST_WEIGHTS_PER_CELL, min_mice)) | ~sexes[:, None]).all(axis=(1, 2))
            & (status == Status.OK)
        )
        mice = np.where(use_weight[:, None, None], weighed, mice)
    mice = mice * (sexes | (status != Status.OK)[:, None])[:, None]
    return Eligibility(status, sexes, use_weight, mice[:, 1], mice[:, 0])


def restrict(
    controls: Mice,
    comparisons: Comparisons,
    chosen: NDArray[np.bool_],
    sexes: NDArray[np.bool_],
    use_weight: bool,
) -> tuple[Mice, Comparisons]:
    """The chosen comparisons, with only the mice that enter their models."""

    def enters(mice: Mice) -> NDArray[np.bool_]:
        return sexes[mice.sex] & ~(use_weight & np.isnan(mice.weight))

    def starts(kept: NDArray[np.bool_], start: Integers) -> Integers:
        before = np.concatenate([[0], np.cumsum(kept)])
        return np.append(before[start[:-1][chosen]], before[-1])

    control_kept = enters(controls)
    mutant_kept = enters(comparisons.mutants) & chosen[owners(comparisons.start)]
    left_out_kept = control_kept[comparisons.left_out] & chosen[owners(comparisons.left_out_start)]
    return controls.take(control_kept), Comparisons(
        comparisons.mutants.take(mutant_kept),
        starts(mutant_kept, comparisons.start),
        (np.cumsum(control_kept) - 1)[comparisons.left_out[left_out_kept]],
        starts(left_out_kept, comparisons.left_out_start),
    )


def owners(start: Integers) -> Integers:
    """The comparison to which each entry belongs."""
    return np.repeat(np.arange(len(start) - 1), np.diff(start))


def _weight_is_a_covariate(controls: Mice) -> bool:
    """False where the parameter is body weight under another name, or all weights are alike."""
    known = ~np.isnan(controls.weight)
    weight, value = controls.weight[known], controls.value[known]
    # Solr stores both as 32-bit floats, so their last digits can differ.
    return bool(known.any() and np.ptp(weight) > 0) and not np.allclose(weight, value, rtol=1e-5, atol=0)


def _cell_sums(
    controls: Mice,
    comparisons: Comparisons,
    of_controls: NDArray[np.bool_],
    of_mutants: NDArray[np.bool_],
) -> Integers:
    """Counts by comparison, genotype and sex."""

    def by_sex(start: Integers, sex: Integers, counted: NDArray[np.bool_]) -> Integers:
        return np.bincount(2 * owners(start) + sex, counted, 2 * (len(start) - 1)).reshape(-1, 2)

    left_out = comparisons.left_out
    remaining = np.bincount(controls.sex, of_controls, 2) - by_sex(
        comparisons.left_out_start, controls.sex[left_out], of_controls[left_out]
    )
    mutants = by_sex(comparisons.start, comparisons.mutants.sex, of_mutants)
    return np.stack([remaining, mutants], axis=1).astype(np.int64)


def _count_distinct(controls: Mice, comparisons: Comparisons) -> Integers:
    values, codes = np.unique(
        np.concatenate([controls.value, comparisons.mutants.value]), return_inverse=True
    )
    counts = np.zeros((len(comparisons.start) - 1, _EVERYONE + 1), np.int64)
    tallies = np.zeros((len(values), _EVERYONE + 1), np.int64)
    _tally_each(controls.sex, comparisons, codes, tallies, np.zeros(_EVERYONE + 1, np.int64), counts)
    return counts


@kernel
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
