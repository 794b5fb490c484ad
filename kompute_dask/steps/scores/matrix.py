"""Define the gene × phenotype matrix of Z-scores, and its limits of size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kompute_dask.errors import InputError
from kompute_dask.readers.matrices.matrix import MOST_CELLS
from kompute_dask.readers.phenotypes import MOST_PHENOTYPES, Phenotype
from kompute_dask.storage.stored_run import RowCounts


class GeneRow(NamedTuple):
    symbol: str
    zygosity: str = ""  # empty when pooled


@dataclass(frozen=True)
class ZScores:
    """The matrix, with genes and phenotypes sorted by name so that the input's order does not matter."""

    genes: list[GeneRow]
    phenotypes: list[Phenotype]
    z: np.ndarray
    rows: RowCounts
    symbols: dict[str, str]  # by accession id
    warnings: Sequence[str] = ()


def refuse_oversize(place: str, genes: int, phenotypes: int) -> None:
    if phenotypes > MOST_PHENOTYPES or genes * phenotypes > MOST_CELLS:
        raise InputError(
            f"{place} has {genes:,} genes and {phenotypes:,} phenotypes; the limits are {MOST_PHENOTYPES:,} "
            f"phenotypes and {MOST_CELLS:,} cells. Choose fewer with --procedure or --parameter, or, if a "
            "matrix was read the wrong way round, give --genes-in."
        )
