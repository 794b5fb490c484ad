"""Find the days on which an assay failed, from mice of unrelated genes that moved together.

Each value becomes a normal score by its rank among the controls of its sex, and then a z against the controls
tested just before and just after its day. docs/calibration.md has the rule in words.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from kompute_dask.stats.comparisons import FEMALE, MALE, Floats, Integers

FAULTY_Z = 2.0
SUSPECT_Z = 1.25  # enough once another parameter of the procedure has failed that day
# Added for a day with controls. The model follows such a day until its scores saturate, and leaving out
# milder ones would make all days seem more alike than they are.
WITH_CONTROLS_Z = 1.0
LEAST_WITNESSES = 3  # genes
LEAST_GENES = 6  # in the series. Fewer are a lab's related lines, which may well move together.
SCREEN_GENES = 30  # so many are unrelated, even those that were tested on one day alone
NEAR_CONTROLS, LEAST_CONTROLS = 40, 20  # on each side of a day
CONTROL = -1  # in place of a gene


class MovedDays(NamedTuple):
    """Arrays by day."""

    day: Integers
    z: Floats  # the mean over the day's genes
    control_z: Floats  # the mean of the day's controls; NaN without any
    n_genes: Integers
    n_genes_moved: Integers
    is_faulty: np.ndarray  # else only suspect


def moved_days(day: Integers, sex: Integers, value: Floats, gene: Integers) -> MovedDays:
    """The faulty and suspect days of a series whose mice are sorted by day. Genes are numbered from 0."""
    is_mutant = gene != CONTROL
    genes = np.count_nonzero(np.bincount(gene[is_mutant]))
    if genes < LEAST_GENES or len(day) - is_mutant.sum() < 2 * LEAST_CONTROLS:
        return MovedDays(day[:0], value[:0], value[:0], day[:0], day[:0], is_mutant[:0])
    begins = np.diff(day, prepend=day[0] - 1) > 0
    days, place = day[begins], np.cumsum(begins) - 1
    z = _local_z(place, _normal_scores(sex, value, ~is_mutant), ~is_mutant)
    control_z = _means(place[~is_mutant], z[~is_mutant], len(days))
    place, gene, sex, z = (column[is_mutant] for column in (place, gene, sex, z))
    cells, cell = np.unique(place * (gene.max() + 1) + gene, return_inverse=True)  # a gene on a day
    cell_day, cell_z = cells // (gene.max() + 1), _means(cell, z, len(cells))
    day_z, n_genes = _means(cell_day, cell_z, len(days)), np.bincount(cell_day, minlength=len(days))
    side = np.sign(day_z)
    elsewhere = side[cell_day] * _on_other_days(cell, gene, sex, z)
    # A real effect follows a gene to its other days.
    is_day_alone = np.where(np.isnan(elsewhere), genes >= SCREEN_GENES, elsewhere < np.abs(cell_z) / 2)
    is_contradicted = side * control_z < np.abs(day_z) / 2

    def judge(threshold: float) -> tuple[Integers, np.ndarray]:
        least_z = threshold + WITH_CONTROLS_Z * ~np.isnan(control_z)
        moved = np.bincount(
            cell_day[is_day_alone & (side[cell_day] * cell_z >= least_z[cell_day])], minlength=len(days)
        )
        is_shared = moved >= np.maximum(LEAST_WITNESSES, n_genes / 2)
        return moved, is_shared & (np.abs(day_z) >= least_z) & ~is_contradicted

    (clearly_moved, is_faulty), (moved, is_suspect) = judge(FAULTY_Z), judge(SUSPECT_Z)
    found = (days, day_z, control_z, n_genes, np.where(is_faulty, clearly_moved, moved), is_faulty)
    return MovedDays._make(column[is_suspect] for column in found)


def _normal_scores(sex: Integers, value: Floats, is_control: np.ndarray) -> Floats:
    """By each mouse's mid-rank among the controls of its sex; 0 where it has none."""
    score = np.zeros(len(value))
    for is_of_sex in (sex == FEMALE, sex == MALE):
        levels, counts = np.unique(value[is_of_sex & is_control], return_counts=True)
        below = np.append(0, np.cumsum(counts))
        # Ranks of the gaps between the controls' values, and of those values, in turn.
        ranks = np.append(np.column_stack([below[:-1], below[:-1] + counts / 2]), below[-1])
        at = np.searchsorted(levels, value[is_of_sex])
        is_tied = np.append(levels, np.nan)[at] == value[is_of_sex]
        score[is_of_sex] = ndtri((ranks + 0.5) / (below[-1] + 1))[2 * at + is_tied]
    return score


@np.errstate(invalid="ignore", divide="ignore")
def _local_z(place: Integers, score: Floats, is_control: np.ndarray) -> Floats:
    """The nearer to 0 of the z against earlier and against later controls, so that a step moves no day."""
    own = score[is_control]
    sums, squares = (np.append(0, np.cumsum(terms)) for terms in (own, own**2))
    first, last = (
        np.searchsorted(place[is_control], np.arange(place[-1] + 1), side) for side in ("left", "right")
    )
    least_sd, sides = max(own.std() / 2, 0.25), []
    for start, stop in (
        (np.maximum(first - NEAR_CONTROLS, 0), first),
        (last, np.minimum(last + NEAR_CONTROLS, len(own))),
    ):
        count = np.where(stop - start >= LEAST_CONTROLS, stop - start, np.nan)
        mean = (sums[stop] - sums[start]) / count
        sd = np.sqrt(np.maximum((squares[stop] - squares[start]) / count - mean**2, least_sd**2))
        sides.append((score - mean[place]) / sd[place])
    return np.nan_to_num(np.clip(0, np.fmin(*sides), np.fmax(*sides)))


def _on_other_days(cell: Integers, gene: Integers, sex: Integers, z: Floats) -> Floats:
    """By cell: the mean z on other days of its gene's mice of the same sex; NaN if there are none."""
    in_all, today = 2 * gene + sex, 2 * cell + sex
    count = np.bincount(in_all)[in_all] - np.bincount(today)[today]
    total = np.bincount(in_all, z)[in_all] - np.bincount(today, z)[today]
    return _means(cell[count > 0], total[count > 0] / count[count > 0], cell.max() + 1)


@np.errstate(invalid="ignore")
def _means(group: Integers, values: Floats, groups: int) -> Floats:
    return np.bincount(group, values, groups) / np.bincount(group, minlength=groups)
