"""Tell controls from mutants by their genotypes, and name each mutant's line."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kompute_dask.config.job import rejoined
from kompute_dask.readers.observations.schema import CONTROL, GENOTYPE, MUTANT, UNKNOWN
from kompute_dask.readers.observations.words import (
    UNKNOWN_ZYGOSITY,
    WILDTYPE,
    is_untyped,
    read_genotype,
    read_zygosity,
)
from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.groups import combine

_UNNAMED_LINE = "mutant"


def genotype_groups(genotypes: pa.DictionaryArray, stated_controls: Sequence[str]) -> NDArray[np.int32]:
    """Each row's group. Controls have a stated genotype or, if none is stated, a plain one such as WT."""
    known = genotypes.dictionary.to_pylist()
    stated = {cells.fold(cells.tidy(genotype)) for genotype in rejoined(stated_controls, known)}

    def group(label: str) -> int:
        if cells.fold(label) in stated:
            return CONTROL
        if is_untyped(label):
            return UNKNOWN
        return CONTROL if not stated and read_genotype(label).zygosity == WILDTYPE else MUTANT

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
    zygosity = cells.first_present(zygosity, cells.repeated(UNKNOWN_ZYGOSITY, len(genotype)))
    gene = labels["gene_symbol"]
    if has_colonies:
        colony = labels["colony_id"]
    else:
        colony = cells.only(combine(_line_name, labels["allele_symbol"], gene, altered), is_mutant)
    gene = cells.first_present(gene, cells.relabel(altered, lambda allele: allele.partition("<")[0]))
    return {"colony_id": colony, "zygosity": zygosity, "gene_symbol": gene, GENOTYPE: genotype}


def _line_name(allele: str | None, gene: str | None, altered: str | None) -> str:
    if gene and altered and cells.fold(gene) not in cells.fold(altered):
        altered = f"{gene} {altered}"
    return allele or altered or gene or _UNNAMED_LINE
