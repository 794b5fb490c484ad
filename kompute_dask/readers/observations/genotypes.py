"""Who is a control, and to which line each mutant belongs."""

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kompute_dask.readers.observations.schema import CONTROL, MUTANT, UNKNOWN
from kompute_dask.readers.observations.words import WILDTYPE, read_genotype, read_zygosity
from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.groups import combine, group_rows

_UNNAMED_LINE, _UNKNOWN_ZYGOSITY = "mutant", "unknown"


def genotype_groups(genotypes: pa.DictionaryArray, stated_controls: Collection[str]) -> NDArray[np.int32]:
    """Controls have one of the stated genotypes or, if none is stated, a plain one such as WT."""
    stated = {cells.fold(cells.tidy(genotype)) for genotype in stated_controls}

    def group(label: str) -> int:
        is_control = cells.fold(label) in stated if stated else read_genotype(label).zygosity == WILDTYPE
        return CONTROL if is_control else MUTANT

    return cells.look_up(genotypes, group, UNKNOWN)


def describe_lines(
    labels: Mapping[str, pa.DictionaryArray], is_mutant: NDArray[np.bool_], has_colonies: bool
) -> dict[str, pa.DictionaryArray]:
    """Colony, zygosity and gene, taken from the genotype where they have no column of their own."""
    genotype = cells.only(labels["genotype"], is_mutant)
    altered = cells.relabel(genotype, lambda label: read_genotype(label).allele)
    zygosity = cells.first_present(
        cells.relabel(labels["zygosity"], read_zygosity),
        cells.relabel(genotype, lambda label: read_genotype(label).zygosity),
    )
    zygosity = cells.first_present(zygosity, cells.repeated(_UNKNOWN_ZYGOSITY, len(genotype)))
    gene = labels["gene_symbol"]
    if has_colonies:
        colony = labels["colony_id"]
        _refuse_pooling(colony, zygosity, altered)
    else:
        colony = cells.only(combine(_line_name, labels["allele_symbol"], gene, altered), is_mutant)
    gene = cells.first_present(gene, cells.relabel(altered, lambda allele: allele.partition("<")[0]))
    return {"colony_id": colony, "zygosity": zygosity, "gene_symbol": gene}


def _line_name(allele: str | None, gene: str | None, altered: str | None) -> str:
    if gene and altered and cells.fold(gene) not in cells.fold(altered):
        altered = f"{gene} {altered}"
    return allele or altered or gene or _UNNAMED_LINE


def _refuse_pooling(
    colony: pa.DictionaryArray, zygosity: pa.DictionaryArray, altered: pa.DictionaryArray
) -> None:
    """A line is a colony and a zygosity, so two genotypes that share both would be tested as one."""
    rows = np.flatnonzero(cells.present(altered) & cells.present(colony))
    _, first = group_rows(cells.codes(column)[rows] for column in (colony, zygosity, altered))
    seen: dict[tuple[str, str], str] = {}
    for row in rows[first].tolist():
        line, allele = (colony[row].as_py(), zygosity[row].as_py()), altered[row].as_py()
        if cells.fold(seen.setdefault(line, allele)) != cells.fold(allele):
            raise cells.BadCell(
                row,
                f"is in colony {line[0]!r}, which also holds the genotype {seen[line]!r}. Correct it, "
                "or give --column colony_id= to make each genotype a line of its own.",
            )
