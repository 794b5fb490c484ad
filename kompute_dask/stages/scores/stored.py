"""The checked inputs of `impute` or `evaluate` under `work/`, from where each task reads its share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from kompute_dask.readers.matrices.correlation import Correlation
from kompute_dask.stages.scores.matrix import ZScores
from kompute_dask.storage.store import Store

PARTITION_CELLS, PARTITION_GENES = 200_000, 2_000


@dataclass(frozen=True)
class StoredScores:
    folder: str
    genes: int
    phenotypes: int
    partitions: int
    has_correlation: bool
    digest: str = ""
    step: str = ""

    def read_genes(self, store: Store, partition: int | None = None) -> pa.Table:
        """`gene_symbol`, `zygosity`, `chosen` (by --gene), and the rows of `z` and of the mask `hidden`."""
        groups = None if partition is None else [partition]
        return store.read_table(f"{self.folder}/genes.parquet", row_groups=groups)

    def read_phenotypes(self, store: Store) -> pa.Table:
        """The fields of `Phenotype`, and each one's `place` in the correlation, or −1."""
        return store.read_table(f"{self.folder}/phenotypes.parquet")

    def read_correlation(self, store: Store) -> np.ndarray:
        return as_matrix(store.read_table(f"{self.folder}/correlation.parquet")["values"])

    def read_controls(self, store: Store) -> np.ndarray | None:
        """The correlation in the order of the scores' phenotypes, with NaN for those that it lacks."""
        if not self.has_correlation:
            return None
        places = self.read_phenotypes(store)["place"].to_numpy()
        padded = np.pad(self.read_correlation(store), (0, 1), constant_values=np.nan)
        return padded[np.ix_(places, places)]


def as_matrix(column: pa.ChunkedArray) -> np.ndarray:
    return column.combine_chunks().flatten().to_numpy(zero_copy_only=False).reshape(len(column), -1)


def _as_column(matrix: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])


def score_files(
    folder: str, scores: ZScores, chosen: np.ndarray, hidden: np.ndarray, places: np.ndarray
) -> dict[str, Any]:
    genes = pa.table(
        {
            "gene_symbol": [gene.symbol for gene in scores.genes],
            "zygosity": pa.array([gene.zygosity or None for gene in scores.genes], pa.string()),
            "chosen": chosen,
            "z": _as_column(scores.z),
            "hidden": _as_column(hidden),
        }
    )
    size = max(1, min(PARTITION_GENES, PARTITION_CELLS // len(scores.phenotypes)))
    phenotypes = pa.Table.from_pylist([phenotype._asdict() for phenotype in scores.phenotypes])
    return {
        f"{folder}/genes.parquet": [genes.slice(start, size) for start in range(0, len(genes), size)],
        f"{folder}/phenotypes.parquet": phenotypes.append_column("place", pa.array(places)),
    }


def correlation_files(folder: str, correlation: Correlation) -> dict[str, Any]:
    table = pa.table({"name": correlation.names, "values": _as_column(correlation.values)})
    return {f"{folder}/correlation.parquet": table}
