"""Treat days or litters as fixed effects (blocks) in a small study where they differ widely.

As random effects they would stay in the residuals, where they use up the range of the scores.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kompute_dask.stats.comparisons import NO_LITTER, Comparisons, Floats, Integers, Mice, owners

MOST_BLOCKS, LEAST_DF_WITHIN = 32, 4
ENOUGH_DF = 16  # within the controls' blocks; with fewer, each line's mutants help to judge
# A mutant whose block has no control counts for nothing, so only few may be such.
LEAST_MATCHED_SHARE = 0.75
UNBLOCKED = -1


class Blocking(NamedTuple):
    label: Callable[[Mice], Integers]
    known: Integers  # the labels of the controls
    is_needed: NDArray[np.bool_]  # by line

    def unmatched(self, controls: Mice, lines: Comparisons) -> Integers:
        """By line, its blocks that are not the controls'; `UNBLOCKED` if too many mutants lack a control."""
        size, line, label = np.diff(lines.start), owners(lines.start), self.label(lines.mutants)
        is_known, block = np.isin(label, self.known), np.searchsorted(self.known, label)
        of_controls = np.searchsorted(self.known, self.label(controls))
        left = np.tile(np.bincount(of_controls, minlength=len(self.known) + 1), (len(size), 1))
        np.subtract.at(left, (owners(lines.left_out_start), of_controls[lines.left_out]), 1)
        matched = np.bincount(line, is_known & (left[line, block] > 0), len(size))
        others = np.zeros(len(size), int)
        np.maximum.at(others, line, self._blocks(lines) - len(self.known) + 1)
        return np.where(self.is_needed & (matched >= LEAST_MATCHED_SHARE * size), others, UNBLOCKED)

    def as_covariates(self, controls: Mice, lines: Comparisons) -> tuple[Mice, Comparisons]:
        blocks = np.searchsorted(self.known, self.label(controls)), self._blocks(lines)
        columns = np.arange(1, max(blocks[1].max() + 1, len(self.known)))
        controls, mutants = (
            mice._replace(covariates=np.column_stack([mice.covariates, block[:, None] == columns]))
            for mice, block in zip((controls, lines.mutants), blocks, strict=True)
        )
        return controls, lines._replace(mutants=mutants)

    def _blocks(self, lines: Comparisons) -> Integers:
        """Each mutant's: those of the controls come first, then its line's own."""
        label, line = self.label(lines.mutants), owners(lines.start)
        block, is_own = np.searchsorted(self.known, label), ~np.isin(label, self.known)
        own, place = np.unique(np.column_stack([line, label])[is_own], axis=0, return_inverse=True)
        block[is_own] = len(self.known) + place.ravel() - np.searchsorted(own[:, 0], line[is_own])
        return block


def find_blockings(controls: Mice, lines: Comparisons, least_variance: float) -> list[Blocking]:
    """Litters, days, both or neither. `least_variance` is in units of a single mouse's."""
    labels = [lambda mice: mice.litter] if (controls.litter != NO_LITTER).all() else []
    labels = [
        label
        for label in [*labels, lambda mice: mice.day]
        if 1 < len(np.unique(label(controls))) <= MOST_BLOCKS
    ]
    known, count = [np.unique(label(controls)) for label in labels], len(lines.start) - 1
    if not labels or len(controls.day) - sum(map(len, known)) >= ENOUGH_DF:
        needed = np.tile(_needed(controls, 0, labels, least_variance), (count, 1))
    else:
        studies = (_all_mice(controls, lines, line) for line in range(count))
        needed = np.array([_needed(*study, labels, least_variance) for study in studies], bool).reshape(
            count, len(labels)
        )
    return [Blocking(*parts) for parts in zip(labels, known, needed.T, strict=True) if parts[2].any()]


def _all_mice(controls: Mice, lines: Comparisons, line: int) -> tuple[Mice, int]:
    """A line's controls, then its mutants; and how many those are."""
    left_out = lines.left_out[slice(*lines.left_out_start[line : line + 2])]
    mutants = lines.mutants.take(slice(*lines.start[line : line + 2]))
    kept = controls.take(np.delete(np.arange(len(controls.day)), left_out))
    return Mice._make(map(np.concatenate, zip(kept, mutants, strict=True))), len(mutants.day)


def _needed(
    mice: Mice, mutants: int, labels: list[Callable[[Mice], Integers]], least_variance: float
) -> list[bool]:
    """Whether each kind of block varies that much, beside sex, genotype and the blocks before it."""
    needed, is_mutant = [], np.arange(len(mice.day)) >= len(mice.day) - mutants
    explained = np.column_stack([np.eye(2)[mice.sex], is_mutant])
    for label in labels:
        known, block = np.unique(label(mice), return_inverse=True)
        wider = np.column_stack([explained, np.eye(len(known))[block]])
        needed.append(_block_variance(mice.value, explained, wider, len(known)) > least_variance)
        explained = wider if needed[-1] else explained
    return needed


def _block_variance(values: Floats, narrower: Floats, wider: Floats, blocks: int) -> float:
    """By analysis of variance: (F − 1) / the mice in a block."""
    (before, df_before), (within, df) = (_residual_squares(values, x) for x in (narrower, wider))
    if df < LEAST_DF_WITHIN or df == df_before or within <= 1e-12 * before:
        return 0.0
    return ((before - within) / (df_before - df) / (within / df) - 1) * blocks / len(values)


def _residual_squares(values: Floats, design: Floats) -> tuple[float, int]:
    coefficients, _, rank, _ = np.linalg.lstsq(design, values)
    return float(np.sum((values - design @ coefficients) ** 2)), len(values) - int(rank)
