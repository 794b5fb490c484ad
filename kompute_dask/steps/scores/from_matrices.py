"""Turn matrices with genes in rows or in columns into the gene matrix, joining several by gene."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kompute_dask.config.job import rejoined
from kompute_dask.config.reading import Selection
from kompute_dask.errors import InputError
from kompute_dask.readers.matrices.matrix import GENE_HEADERS, PHENOTYPE_HEADERS, Matrix
from kompute_dask.readers.phenotypes import Phenotype, match_names, procedure_in_name
from kompute_dask.readers.tables import name_key
from kompute_dask.steps.scores.matrix import GeneRow, ZScores, refuse_oversize
from kompute_dask.storage.stored_run import RowCounts

# With no other sign, an axis is taken for the genes only if it is this many times as long as the other.
_CLEARLY_LONGER = 10


def genes_in_rows(matrix: Matrix, stated: str | None, known_phenotypes: Sequence[str]) -> Matrix:
    matrix = matrix.without_copies()
    if set(matrix.rows or ()) == set(matrix.columns):
        raise InputError(
            f"{matrix.name} has the same names in its rows and columns, as a correlation does. "
            "Give it as --correlation, and the Z-scores as the input."
        )
    if (stated or _gene_axis(matrix, known_phenotypes)) == "rows":
        return matrix
    if matrix.rows is None or None in matrix.rows:
        raise InputError(f"{matrix.name} has genes in its columns, so each row needs a phenotype's name.")
    genes: list[str | None] | None = None if _numbered(matrix.columns) else list(matrix.columns)
    return replace(matrix, rows=genes, columns=list(filter(None, matrix.rows)), values=matrix.values.T)


def _gene_axis(matrix: Matrix, known_phenotypes: Sequence[str]) -> str:
    """Tell whether the genes are the rows or the columns, by the first of five signs that decides."""
    if matrix.rows is None:
        return "rows"
    rows, corner = [name or "" for name in matrix.rows], name_key(matrix.corner)

    def matched(names: list[str]) -> int:
        return int((match_names([(name,) for name in names], known_phenotypes) >= 0).sum())

    def look_like_phenotypes(names: list[str]) -> bool:
        return 2 * sum("_" in name or " " in name for name in names) > len(names)

    n_rows, n_columns = len(rows), len(matrix.columns)
    signs = (
        (matched(matrix.columns), matched(rows)),
        (False, _numbered(matrix.columns)),
        (corner in map(name_key, GENE_HEADERS), corner in map(name_key, PHENOTYPE_HEADERS)),
        (n_rows >= _CLEARLY_LONGER * n_columns, n_columns >= _CLEARLY_LONGER * n_rows),
        (look_like_phenotypes(matrix.columns), look_like_phenotypes(rows)),
    )
    for across, down in signs:
        if across != down:
            return "rows" if across > down else "columns"
    raise InputError(
        f"{matrix.name}: its names do not show whether the genes are the {n_rows} rows or the "
        f"{n_columns} columns. Give --genes-in rows or --genes-in columns."
    )


def _numbered(names: list[str]) -> bool:
    """Whether the names only count, as R and pandas name columns that have none."""
    return any(
        names == [f"{v}{i + start}" for i in range(len(names))] for v, start in (("", 0), ("", 1), ("V", 1))
    )


def join_matrices(matrices: Sequence[Matrix], selection: Selection) -> ZScores:
    """Join matrices that have genes in rows. The result's row counts are of cells that hold a number."""
    place = matrices[0].name
    if selection.centre:
        raise InputError(f"{place} is a gene matrix, which has no centres. Leave out --centre.")
    labels = [_gene_labels(matrix, alone=len(matrices) == 1) for matrix in matrices]
    distinct = dict.fromkeys(gene for genes in labels for gene in genes if gene)
    genes = list(distinct) if matrices[0].rows is None else sorted(distinct)
    columns = {name for matrix in matrices for name in matrix.columns}
    parameters = rejoined(selection.parameter, [*columns, *(name.partition("_")[2] for name in columns)])
    selection = selection.model_copy(update={"parameter": tuple(parameters)})
    names = sorted(name for name in columns if _selected(name, selection))
    if not names:
        raise InputError(f"{place} has no phenotype that --procedure and --parameter select. Check them.")
    refuse_oversize(place, len(genes), len(names))
    z = np.full((len(genes), len(names)), np.nan)
    row_of, column_of = ({name: i for i, name in enumerate(axis)} for axis in (genes, names))
    counts = []
    for matrix, own_genes in zip(matrices, labels, strict=True):
        rows = np.array([row_of.get(gene or "", -1) for gene in own_genes])
        counts.append(_fill(z, matrix, rows, np.array([column_of.get(name, -1) for name in matrix.columns])))
    phenotypes = [Phenotype(name, name, procedure_in_name(name)) for name in names]
    warnings = [
        f"{matrix.name}: the column {name!r} holds no numbers and is left out."
        for matrix in matrices
        for name in matrix.remarks
    ]
    return ZScores([GeneRow(gene) for gene in genes], phenotypes, z, RowCounts.total(counts), {}, warnings)


def _gene_labels(matrix: Matrix, *, alone: bool) -> Sequence[str | None]:
    if matrix.rows is None and not alone:
        raise InputError(f"{matrix.name} names no genes, so it cannot be joined to others. Give it alone.")
    return matrix.rows or [str(row + 1) for row in range(len(matrix.values))]


def _selected(name: str, selection: Selection) -> bool:
    procedures = set(map(str.lower, selection.procedure))
    parameters = set(map(str.lower, selection.parameter))
    in_procedure = not procedures or procedure_in_name(name).lower() in procedures
    names = {name.lower(), name.lower().partition("_")[2]}
    return in_procedure and (not parameters or bool(names & parameters))


def _fill(z: np.ndarray, matrix: Matrix, rows: np.ndarray, columns: np.ndarray) -> RowCounts:
    """Copy the matrix to these places of `z`; −1 marks a row or column that is left out."""
    present = ~np.isnan(matrix.values)
    selected = present & (columns >= 0)
    named = selected & (rows >= 0)[:, None]
    used = named & np.isfinite(matrix.values)
    own_rows, own_columns = np.nonzero(used)
    cells = rows[own_rows], columns[own_columns]
    for clash in np.flatnonzero(~np.isnan(z[cells]) & (z[cells] != matrix.values[used]))[:1]:
        gene, phenotype = (matrix.rows or [])[own_rows[clash]], matrix.columns[own_columns[clash]]
        raise InputError(
            f"{matrix.name}, gene {gene!r}, {phenotype!r}: another input has another score. Keep one."
        )
    copies = int((~np.isnan(z[cells])).sum())
    z[cells] = matrix.values[used]
    steps = [int(cells.sum()) for cells in (present, selected, named, used)]
    lost = (-np.diff(steps)).tolist()
    reasons = dict(zip(("not_selected", "no_gene_symbol", "infinite"), lost, strict=True))
    reasons["duplicate"] = matrix.copies + copies
    return RowCounts(steps[0] + matrix.copies, steps[-1] - copies, reasons)
