"""Write `imputed_z.csv`, the measured and imputed scores with one row per gene."""

from collections.abc import Iterator

import numpy as np

from kompute_dask.engine import Output
from kompute_dask.readers.matrices.writing import matrix_csv
from kompute_dask.steps.scores.stored import PHENOTYPES, StoredScores
from kompute_dask.storage.schemas.imputation import WIDE_FILE
from kompute_dask.storage.store import Store


def write_wide(store: Store, scores: StoredScores, parts: list[str]) -> Output:
    def rows() -> Iterator[tuple[str, np.ndarray]]:
        for part in store.read_tables(parts, columns=["gene_symbol", "zygosity", "z"]):
            z = part["z"].to_numpy().reshape(-1, scores.phenotypes)
            genes = part.take(np.arange(len(z)) * scores.phenotypes).to_pylist()
            for gene, values in zip(genes, z, strict=True):
                yield gene["gene_symbol"] + (f" ({gene['zygosity']})" if gene["zygosity"] else ""), values

    header = ["gene_symbol", *store.read_table(PHENOTYPES)["name"].to_pylist()]
    return Output({WIDE_FILE: matrix_csv(header, rows())})
