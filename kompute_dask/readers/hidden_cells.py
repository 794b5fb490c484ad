"""Read `--mask`, the list of gene and phenotype pairs that `evaluate` is to hide."""

from collections.abc import Sequence

import numpy as np

from kompute_dask.errors import InputError
from kompute_dask.readers.matrices.matrix import GENE_HEADERS, PHENOTYPE_HEADERS
from kompute_dask.readers.phenotypes import match_names
from kompute_dask.readers.tables import Table

MASK_HEADERS = (*GENE_HEADERS, *PHENOTYPE_HEADERS)


def read_mask(table: Table, genes: Sequence[str], phenotypes: Sequence[Sequence[str]]) -> np.ndarray:
    """Genes × phenotypes, true where the table lists the cell. A gene may have several rows of the matrix."""
    gene_column, phenotype_column = table.find(*GENE_HEADERS), table.find(*PHENOTYPE_HEADERS)
    if gene_column is None or phenotype_column is None:
        raise InputError(f"{table.name} is no mask. Give it the columns gene_symbol and phenotype.")
    block = table.read([gene_column, phenotype_column])
    listed_genes, listed = (block.labels(column).to_pylist() for column in (gene_column, phenotype_column))
    columns = _columns(sorted(set(filter(None, listed))), phenotypes)
    rows: dict[str, list[int]] = {}
    for row, gene in enumerate(genes):
        rows.setdefault(gene, []).append(row)
    any_case = {gene.casefold(): gene for gene in rows}
    hidden = np.zeros((len(genes), len(phenotypes)), bool)
    for index, (gene, phenotype) in enumerate(zip(listed_genes, listed, strict=True)):
        known = gene if gene in rows else any_case.get((gene or "").casefold())
        if known is None:
            raise block.error(index, gene_column, "is not a gene of the Z-scores. Correct or remove the row.")
        if phenotype not in columns:
            raise block.error(
                index, phenotype_column, "is not a phenotype of the Z-scores. Correct or remove the row."
            )
        hidden[rows[known], columns[phenotype]] = True
    return hidden


def _columns(names: list[str], phenotypes: Sequence[Sequence[str]]) -> dict[str, int]:
    def matched(offered: list[str]) -> dict[str, int]:
        places = match_names(phenotypes, offered)
        return {offered[place]: column for column, place in enumerate(places) if place >= 0}

    columns = matched(names)
    # A list that was typed may spell one phenotype in two ways.
    for name in sorted(set(names) - set(columns))[: len(phenotypes)]:
        columns |= matched([name])
    return columns
