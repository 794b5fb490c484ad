"""Find the line-level scores that are copies of another, so that pooling counts them once."""

from collections.abc import Sequence

import numpy as np

_SINGLE_PRECISION = 2e-7
_DECIMALS, _UNROUNDED = range(2, 9), 16


def find_copies(cells: np.ndarray, z: np.ndarray, marks: Sequence[np.ndarray]) -> np.ndarray:
    """Mark the rows that repeat another's cell and score, and name no different line.

    Each of the `marks`, such as the colony, numbers the rows' values from 1 and has 0 where there is none.
    Of a row and its copies, the one that says most stays, and of those the one with the most digits.
    """
    copies = np.zeros(len(z), bool)
    rows = np.flatnonzero(np.bincount(cells)[cells] > 1)
    rows = rows[np.lexsort((z[rows], cells[rows]))]
    follows = np.zeros(len(rows), bool)
    follows[1:] = (np.diff(cells[rows]) == 0) & _same_score(z[rows[:-1]], z[rows[1:]])
    in_company = follows | np.roll(follows, -1)
    rows, score = rows[in_company], np.cumsum(~follows)[in_company]
    stated = np.zeros(len(rows), int)
    for bit, mark in enumerate(marks):
        stated |= (mark[rows] > 0) << bit
    # A set of marks is a greater number than any part of it, so the rows that say more come first.
    order = np.lexsort((-_decimals(z[rows]), -stated))
    rows, score, stated = rows[order], score[order], stated[order]
    for known in np.unique(stated):
        rivals = np.flatnonzero(stated & known == known)
        given = (mark[rows[rivals]] for bit, mark in enumerate(marks) if known >> bit & 1)
        keys = _joint_keys([score[rivals], *given])
        later = np.delete(rivals, np.unique(keys, return_index=True)[1])
        copies[rows[later[stated[later] == known]]] = True
    return copies


def _joint_keys(codes: Sequence[np.ndarray]) -> np.ndarray:
    """One number for each row, the same where all its codes are."""
    keys = np.zeros(len(codes[0]), np.int64)
    for column in codes:
        if keys.max(initial=0) >> 31:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * (int(column.max(initial=0)) + 1) + column
    return keys


def _same_score(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether two scores are equal, or one is the other rounded to clearly fewer digits."""
    gap = np.abs(first - second)
    same = gap <= _SINGLE_PRECISION * np.abs(first)
    near = np.flatnonzero(~same & (gap < 10.0 ** -_DECIMALS[0]))
    fewer, more = np.sort([_decimals(first[near]), _decimals(second[near])], axis=0)
    same[near] = (more >= fewer + 2) & (gap[near] <= 0.500001 * 10.0**-fewer)
    return same


def _decimals(z: np.ndarray) -> np.ndarray:
    decimals = np.where(z.astype(np.float32) == z, _DECIMALS.stop, _UNROUNDED)
    for digits in reversed(_DECIMALS):
        decimals[z.round(digits) == z] = digits
    return decimals
