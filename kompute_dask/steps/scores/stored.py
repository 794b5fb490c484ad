"""Store the gene matrix and the other checked inputs under `work/`, for tasks to read their share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from kompute_dask.steps.packing import read_packed
from kompute_dask.storage.store import Store

PARTITION_CELLS, PARTITION_GENES = 200_000, 2_000
FOLDER = "work/scores"
GENES, PHENOTYPES, ACCESSIONS = (f"{FOLDER}/{name}.parquet" for name in ("genes", "phenotypes", "accessions"))


@dataclass(frozen=True)
class Companions:
    """What one stage was given besides the Z-scores, matched to their genes and phenotypes."""

    correlation: np.ndarray  # without rows if there is none
    places: np.ndarray  # each phenotype's in the correlation, or −1
    chosen: np.ndarray  # the genes of --gene
    hidden: np.ndarray  # the mask's cells, as places in the flattened matrix

    @property
    def controls(self) -> np.ndarray:
        """The correlation in the order of the scores' phenotypes, with NaN for those that it lacks."""
        padded = np.pad(self.correlation, (0, 1), constant_values=np.nan)
        return padded[np.ix_(self.places, self.places)]


@dataclass(frozen=True)
class StoredScores:
    """The size of the stored matrix, which stages share, and the `folder` of one stage's own files."""

    folder: str
    genes: int
    phenotypes: int
    partition_genes: int
    has_correlation: bool
    step: str

    @property
    def partitions(self) -> int:
        return -(-self.genes // self.partition_genes)

    @property
    def companions_file(self) -> str:
        return f"{self.folder}/companions.npz"

    def read_companions(self, store: Store) -> Companions:
        return read_packed(store, self.companions_file)


def read_genes(store: Store, partition: int) -> pa.Table:
    """Read one partition's `gene_symbol`, `zygosity` and rows of `z`."""
    return store.read_table(GENES, row_groups=[partition])


def read_z(store: Store) -> np.ndarray:
    return as_matrix(store.read_table(GENES, ["z"])["z"])


def as_matrix(column: pa.ChunkedArray) -> np.ndarray:
    return column.combine_chunks().flatten().to_numpy(zero_copy_only=False).reshape(len(column), -1)


def partitioned(genes: pa.Table, z: np.ndarray) -> list[Any]:
    """The genes with their rows of `z`, as one table for each partition."""
    table = genes.append_column("z", pa.FixedSizeListArray.from_arrays(z.ravel(), z.shape[1]))
    size = max(1, min(PARTITION_GENES, PARTITION_CELLS // z.shape[1]))
    return [table.slice(start, size) for start in range(0, len(table), size)]
