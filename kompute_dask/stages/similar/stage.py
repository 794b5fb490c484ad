"""Run `similar`: read the gene matrix, and compare each block of its genes with all the others."""

from typing import Any

import pyarrow.compute as pc

from kompute_dask.config.imputation import PoolSettings
from kompute_dask.config.job import Job
from kompute_dask.config.reading import Selection, TableFormat
from kompute_dask.config.similarity import SimilarSettings
from kompute_dask.engine import ActiveRun, Output, Step, Unit, part_name
from kompute_dask.errors import NothingToDo
from kompute_dask.steps.scores.prepare import READING_REVISION, READING_STAGE
from kompute_dask.steps.scores.read_tasks import Reading
from kompute_dask.steps.scores.reading import POOL, read_scores
from kompute_dask.steps.scores.sources import Found
from kompute_dask.storage.schemas.imputation import SIMILAR_GENES
from kompute_dask.storage.schemas.results import RESULTS
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun

PAIRS_PER_UNIT = 8_000_000
_SECONDS_PER_PAIR_AND_PARAMETER, _BYTES_PER_PAIR = 3e-10, 50


def perform(run: ActiveRun, job: Job) -> list[str]:
    settings, scores = job.settings(SimilarSettings), Found.of(run, job.inputs, RESULTS.name)
    reading = Reading(scores.name, job.settings(PoolSettings), TableFormat(), Selection())
    with run.stage(READING_STAGE, READING_REVISION), run.transaction():
        sizes = read_scores(run, scores, reading, []).counts
    if (genes := sizes["genes"]) < 2:
        raise NothingToDo("there is only one gene.")
    block, source = max(PAIRS_PER_UNIT // genes, 1), scores.run
    shared: Any = source
    if block < genes:
        from dask.delayed import delayed

        from kompute_dask.stages.similar.pairs import load_candidates

        shared = delayed(load_candidates)(run.store, delayed(source, traverse=False) if source else None)
    pairs = min(block, genes) * genes
    cost = 0.1 + pairs * sizes["phenotypes"] * _SECONDS_PER_PAIR_AND_PARAMETER, pairs * _BYTES_PER_PAIR
    units = [
        Unit(part_name(index), _compare, (index, block, settings, shared), *cost)
        for index in range(-(-genes // block))
    ]
    counts = run.execute(Step("compare-genes", {"settings": [settings]}, units, [POOL])).counts
    return [
        f"Similar genes: {counts['genes']:,} of the {genes:,} look like another, in {counts['pairs']:,} rows."
    ]


def _compare(store: Store, index: int, block: int, settings: SimilarSettings, shared: Any) -> Output:
    """`shared` is the candidates or, for a matrix of one block, the run that it came from."""
    from kompute_dask.stages.similar.pairs import load_candidates, similar_genes

    candidates = load_candidates(store, shared) if isinstance(shared, StoredRun | None) else shared
    table = similar_genes(candidates, index * block, (index + 1) * block, settings)
    counts = {"pairs": len(table), "genes": len(pc.unique(table["gene_symbol"]))}
    return Output({f"{SIMILAR_GENES.name}/{part_name(index)}.parquet": table}, counts)
