"""Check that a matrix is a valid correlation matrix, and sort it by name."""

from dataclasses import dataclass

import numpy as np

from kompute_dask.errors import InputError
from kompute_dask.readers.matrices.matrix import Matrix
from kompute_dask.readers.phenotypes import match_names

# What rounding the entries to a few digits can do.
_ENTRY_SLACK, _EIGENVALUE_SLACK = 1e-6, 0.005
_FIX = "Give the phenotypes' correlation, as `correlate` writes it."


@dataclass(frozen=True)
class Correlation:
    """A correlation matrix, sorted by name so that nothing depends on the file's order."""

    names: list[str]
    values: np.ndarray


def as_correlation_matrix(matrix: Matrix) -> Correlation:
    """Check the matrix, after matching rows to columns by name and mirroring a single triangle."""
    matrix = matrix.without_copies()
    rows, columns = matrix.values.shape
    if rows != columns:
        raise InputError(f"{matrix.name} is not square: it has {rows} rows and {columns} columns. {_FIX}")
    names, values = matrix.columns, matrix.values
    if matrix.rows is not None:
        places = match_names([(name,) for name in names], [name or "" for name in matrix.rows])
        for column in np.flatnonzero(places < 0):
            raise InputError(f"{matrix.name}: column {names[column]!r} has no row of that name. {_FIX}")
        values = values[places]
    values = np.where(np.isnan(values), values.T, values)
    _check_entries(matrix.name, names, values)
    order = sorted(range(len(names)), key=names.__getitem__)
    values = ((values + values.T) / 2)[np.ix_(order, order)]
    smallest = np.linalg.eigvalsh(values)[0]
    if smallest < -_EIGENVALUE_SLACK:
        raise InputError(
            f"{matrix.name} is not a correlation: it is not positive semi-definite (it has an eigenvalue of "
            f"{smallest:.3g}). Repair it, or make one with `correlate`, which does."
        )
    return Correlation(sorted(names), values)


def _check_entries(place: str, names: list[str], values: np.ndarray) -> None:
    is_symmetric = np.isclose(values, values.T, 0, _ENTRY_SLACK)
    faults = {
        "is empty; write 0 if the two are taken to be unrelated": np.isnan(values),
        "is on the diagonal, which must be 1": np.diag(np.abs(np.diag(values) - 1) > _ENTRY_SLACK),
        "is not between -1 and 1": np.abs(values) > 1 + _ENTRY_SLACK,
        "differs from its mirror image, but the matrix must be symmetric": ~is_symmetric,
    }
    for fault, cells in faults.items():
        for row, column in np.argwhere(cells)[:1]:
            raise InputError(
                f"{place} is not a correlation: row {names[row]!r}, column {names[column]!r} "
                f"({values[row, column]:g}) {fault}. {_FIX}"
            )
