"""Arrange the mice for the kernels: controls pooled into cells, and lines as indices into those."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kompute_dask.jit.compiled import INDEX
from kompute_dask.stats.comparisons import NO_COLONY, NO_LITTER, Floats, Integers, Mice
from kompute_dask.stats.exact.eligibility import BOTH, Eligible

Positions = NDArray[Any]  # of the type INDEX

# Where litters are not named, a day's mice are taken for the fewest litters of at most this size: those of
# one line or colony, and controls of unknown colony.
LARGEST_LITTER, USUAL_LITTER = 8, 4
# Added to the design's cross-products, so that no column is aliased. A covariate's slopes in the two sexes
# differ only as far as the controls show.
_RIDGE, _RIDGE_BETWEEN_SEXES = 1e-9, 1.0


class ControlStrata(NamedTuple):
    """The controls pooled into cells of one unit, sex and covariates. A unit is one family on one day.

    A family is a named litter, or the other controls of one colony and day.
    """

    size: Floats
    total: Floats  # of the measured values
    sex: Positions
    unit: Positions
    design: Floats  # cell x column
    unit_day: Positions
    unit_family: Positions
    litter_size: Floats  # the most that one litter of each family holds
    days: Integers


class Levels(NamedTuple):
    """The controls by sex and ascending value: level l has the cells `cell[start[l]:start[l + 1]]`."""

    value: Floats
    sex: Positions
    start: Positions
    cell: Positions


class MutantDesign(NamedTuple):
    day: Integers
    sex: Positions
    family: Positions  # the controls' number for it, else a higher one
    kinship: Floats  # 1 ÷ the litters in that family
    share: Floats  # 1 ÷ the line's mutants of that sex


class DesignArrays(NamedTuple):
    cells: ControlStrata
    levels: Levels
    mutants: MutantDesign
    left_out: Positions  # each control left out x (cell, level)
    inverse: Floats  # comparison x column x column: of the cross-products of its controls' design
    target: Floats  # comparison x sex x column: the mean design of its mutants


def design_arrays(mice: Eligible) -> DesignArrays:
    controls, mutants, left_out = mice.controls, mice.lines.mutants, mice.lines.left_out
    (design, mutant_design), ridge = _designs(controls, mutants)
    cells, cell, litters = _cells(controls, design)
    level, first = _groups(controls.sex, controls.value)
    start = np.append(0, np.cumsum(np.bincount(level)))
    members = cell[np.argsort(level, stable=True)]
    levels = Levels(controls.value[first], *(x.astype(INDEX) for x in (controls.sex[first], start, members)))
    target = np.stack([mice.mutant_means(column)[:, :BOTH] for column in mutant_design.T], axis=2)
    return DesignArrays(
        cells,
        levels,
        _mutants(mice, litters, len(cells.litter_size)),
        np.column_stack([cell[left_out], level[left_out]]).astype(INDEX),
        np.linalg.inv(_cross_products(mice, design) + np.diag(ridge)).astype(float),
        np.nan_to_num(target),
    )


def _groups(*keys: NDArray[Any]) -> tuple[Integers, Integers]:
    """Number the distinct rows in ascending order, and give one row of each."""
    order = np.lexsort(keys[::-1])
    is_first = np.append(True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0))
    group = np.empty_like(order)
    group[order] = np.cumsum(is_first) - 1
    return group, order[is_first]


def _designs(controls: Mice, mutants: Mice) -> tuple[list[Floats], Floats]:
    """The design matrices: sexes, covariates (the controls' mean if unknown) and products; and the ridge."""
    known = np.maximum(np.isfinite(controls.covariates).sum(axis=0), 1)
    centre = np.nansum(controls.covariates, axis=0) / known
    spread = np.sqrt(np.nansum((controls.covariates - centre) ** 2, axis=0) / known)
    designs = []
    for mice in (controls, mutants):
        sex = mice.sex[:, None]
        scaled = np.nan_to_num((mice.covariates - centre) / np.where(spread > 1e-12 * abs(centre), spread, 1))
        designs.append(np.hstack([1 - sex, sex, scaled, scaled * (sex - 0.5)]))
    return designs, np.repeat([_RIDGE, _RIDGE_BETWEEN_SEXES], [2 + len(centre), len(centre)])


def _cells(controls: Mice, design: Floats) -> tuple[ControlStrata, Integers, Integers]:
    """Pool the controls. Also gives each one's cell, and the named litters, which are the first families."""
    is_guessed = controls.litter == NO_LITTER
    family, founder = _groups(
        is_guessed, controls.litter, controls.day * is_guessed, controls.colony * is_guessed
    )
    days, day = np.unique(controls.day, return_inverse=True)
    unit, leader = _groups(day * len(founder) + family)
    cell, first = _groups(2 * unit + controls.sex, *design.T[2:])
    guessed_size = np.where(controls.colony == NO_COLONY, USUAL_LITTER, LARGEST_LITTER)
    cells = ControlStrata(
        size=np.bincount(cell).astype(float),
        total=np.bincount(cell, controls.value).astype(float),
        sex=controls.sex[first].astype(INDEX),
        unit=unit[first].astype(INDEX),
        design=design[first],
        unit_day=day[leader].astype(INDEX),
        unit_family=family[leader].astype(INDEX),
        litter_size=np.where(is_guessed, guessed_size, len(cell))[founder].astype(float),
        days=days,
    )
    return cells, cell, controls.litter[founder[~is_guessed[founder]]]


def _mutants(mice: Eligible, litters: Integers, families: int) -> MutantDesign:
    mutants = mice.lines.mutants
    is_guessed = mutants.litter == NO_LITTER
    name = np.where(is_guessed, mutants.day - mutants.day.min(), mutants.day.max() - mutants.day.min() + 1)
    name += mutants.litter * ~is_guessed
    group, first = _groups(mice.line * (name.max() + 1) + name)
    own = families + first[group] - mice.lines.start[mice.line]
    family = np.where(np.isin(mutants.litter, litters), np.searchsorted(litters, mutants.litter), own)
    kinship = np.where(is_guessed, 1 / np.ceil(np.bincount(group)[group] / LARGEST_LITTER), 1.0)
    share = 1 / mice.n_mutants[mice.line, mutants.sex]
    return MutantDesign(mutants.day, mutants.sex.astype(INDEX), family.astype(INDEX), kinship, share)


def _cross_products(mice: Eligible, design: Floats) -> Floats:
    """The design's XᵀX over the controls that each comparison keeps."""
    by_sex = [design[mice.controls.sex == sex] for sex in range(BOTH)]
    products = np.tensordot(mice.n_mutants[:, :BOTH] > 0, [rows.T @ rows for rows in by_sex], axes=1)
    left_out = design.T[:, mice.lines.left_out]
    for a, b in zip(*np.triu_indices(len(left_out)), strict=True):
        products[:, a, b] -= np.bincount(mice.left_by, left_out[a] * left_out[b], minlength=mice.size)
        products[:, b, a] = products[:, a, b]
    return products
