"""Join what the reading tasks saved into the gene matrix, and store it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from kompute_dask.engine import Output, RowCounts
from kompute_dask.errors import InputError, NothingToDo
from kompute_dask.readers.matrices.matrix import stacked
from kompute_dask.steps.packing import read_packed
from kompute_dask.steps.scores.from_lines import pool_lines
from kompute_dask.steps.scores.from_matrices import genes_in_rows, join_matrices
from kompute_dask.steps.scores.matrix import ZScores
from kompute_dask.steps.scores.read_tasks import Reading
from kompute_dask.steps.scores.stored import ACCESSIONS, GENES, PHENOTYPES, partitioned
from kompute_dask.storage.store import Store

_LARGEST_Z = 1e6


def from_lines(store: Store, reading: Reading, paths: Sequence[str], rows: RowCounts) -> Output:
    if not rows.used:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in rows.set_aside.items())
        raise NothingToDo(
            f"{reading.place} has no Z-score of a named gene ({reasons or 'no rows'}). "
            "Imputation needs numeric results with gene symbols."
        )
    lines = pa.concat_tables(store.read_tables(paths)).unify_dictionaries()
    return _stored(reading.place, pool_lines(reading.place, lines, rows, reading.settings.by_zygosity))


def from_matrices(store: Store, reading: Reading, paths: Sequence[str], known: Sequence[str]) -> Output:
    """Join gene matrices. `known` names of phenotypes help to tell which way round each is."""
    if reading.settings.by_zygosity:
        raise InputError(
            f"{reading.place} is a gene matrix, which has no zygosities. Leave out --by-zygosity."
        )
    by_input = defaultdict(list)
    for held in store.each(lambda path: read_packed(store, path), paths):
        for number, part in held:
            by_input[number].append(part)
    matrices = [
        genes_in_rows(stacked(parts), reading.settings.genes_in, known) for parts in by_input.values()
    ]
    return _stored(reading.place, join_matrices(matrices, reading.selection))


def _stored(place: str, scores: ZScores) -> Output:
    if np.isnan(scores.z).all():
        raise NothingToDo(f"{place} holds no Z-score. Export it again.")
    for row, column in np.argwhere(np.abs(scores.z) > _LARGEST_Z)[:1]:
        raise InputError(
            f"{place}, gene {scores.genes[row].symbol!r}, {scores.phenotypes[column].name!r}: "
            f"{scores.z[row, column]:g} is too large for a Z-score. "
            "Correct it, or list it in --missing-values."
        )
    symbols, zygosities = zip(*scores.genes, strict=True)
    genes = {"gene_symbol": symbols, "zygosity": pa.array([name or None for name in zygosities], pa.string())}
    partitions = partitioned(pa.table(genes), scores.z)
    accessions = {"accession": list(scores.symbols), "gene_symbol": list(scores.symbols.values())}
    files = {
        GENES: partitions,
        PHENOTYPES: pa.Table.from_pylist([phenotype._asdict() for phenotype in scores.phenotypes]),
        ACCESSIONS: pa.table(accessions, pa.schema(dict.fromkeys(accessions, pa.string()))),
    }
    counts = {"genes": len(scores.genes), "phenotypes": len(scores.phenotypes)}
    data = {"partition_genes": len(partitions[0]), "warnings": scores.warnings}
    return Output(files, counts, scores.rows, data=data)
