"""Treat days or litters as fixed effects (blocks) in a small study where they differ widely.

As random effects they would stay in the residuals, where they use up the range of the scores.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kompute_dask.stats.comparisons import NO_LITTER, Comparisons, Floats, Integers, Mice, owners

MOST_BLOCKS, LEAST_DF_WITHIN = 32, 4
# A mutant whose block has no control counts for nothing, so only few may be such.
LEAST_MATCHED_SHARE = 0.75
UNBLOCKED = -1


class Blocking(NamedTuple):
    label: Callable[[Mice], Integers]
    known: Integers  # the labels of the controls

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
        return np.where(matched >= LEAST_MATCHED_SHARE * size, others, UNBLOCKED)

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


def find_blockings(controls: Mice, least_variance: float) -> list[Blocking]:
    """Litters, days, both or neither. `least_variance` is in units of a single mouse's."""
    labels = [lambda mice: mice.litter] if (controls.litter != NO_LITTER).all() else []
    found: list[Blocking] = []
    explained = np.eye(2)[controls.sex]
    for label in [*labels, lambda mice: mice.day]:
        known, block = np.unique(label(controls), return_inverse=True)
        if 1 < len(known) <= MOST_BLOCKS:
            wider = np.column_stack([explained, np.eye(len(known))[block]])
            if _block_variance(controls.value, explained, wider, len(known)) > least_variance:
                found, explained = [*found, Blocking(label, known)], wider
    return found


def _block_variance(values: Floats, narrower: Floats, wider: Floats, blocks: int) -> float:
    """By analysis of variance: (F − 1) / the mice in a block."""
    (before, df_before), (within, df) = (_residual_squares(values, x) for x in (narrower, wider))
    if df < LEAST_DF_WITHIN or df == df_before or within <= 1e-12 * before:
        return 0.0
    return ((before - within) / (df_before - df) / (within / df) - 1) * blocks / len(values)


def _residual_squares(values: Floats, design: Floats) -> tuple[float, int]:
    coefficients, _, rank, _ = np.linalg.lstsq(design, values)
    return float(np.sum((values - design @ coefficients) ** 2)), len(values) - int(rank)
