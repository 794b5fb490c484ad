"""Plan and run the steps of `pool`: shuffle the results by gene, pool them, and add q-values."""

import math
import os

import pyarrow as pa

from kompute_dask.config.job import Job
from kompute_dask.engine import ActiveRun, Output, Step, Unit, part_name
from kompute_dask.engine.shuffle import Bucket, bucket_of, buckets_of, split
from kompute_dask.errors import InputError, NothingToDo
from kompute_dask.interpret.criteria import FDR
from kompute_dask.stages.definition import Detail
from kompute_dask.stages.pool.rows import READ, poolable, pooled_genes
from kompute_dask.steps.q_values import add_q_values, awaiting_q_values
from kompute_dask.steps.source_runs import source_run
from kompute_dask.storage.schemas.results import GENES, RESULTS
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun, open_stored_run, read_part

RESULTS_PER_UNIT = 100_000
_SECONDS_PER_RESULT, _BYTES_PER_RESULT = 3e-6, 1000


def perform(run: ActiveRun, job: Job) -> list[str]:
    source, after, _ = source_run(run, _given(run, job), RESULTS.name)
    parts, alpha = source.parts(RESULTS.name), source.testing.alpha
    count = source.recorded("analyse", "counts")["analyses"]
    buckets = min(math.ceil(count / RESULTS_PER_UNIT), len(parts))
    names = [part_name(index) for index in range(buckets)]
    cost = count / buckets * _SECONDS_PER_RESULT, count / buckets * _BYTES_PER_RESULT
    units = [
        Unit(name, _deal, (source.store, parts[index::buckets], buckets), *cost)
        for index, name in enumerate(names)
    ]
    identity = {"inputs": sorted(checksum.md5 for checksum in source.files(RESULTS.name).values())}
    with run.transaction():
        dealt = run.execute(
            Step("deal-results", identity, units, after, reads=[source.store.locate(parts[0])])
        )
        if not (dealt.rows and dealt.rows.used):
            raise NothingToDo("No result has both a gene symbol and a p-value from mice.")
    units = [
        Unit(name, _pool, (name, at, alpha), *cost) for name, at in zip(names, buckets_of(dealt), strict=True)
    ]
    pooled = run.execute(Step("pool-lines", {}, units, consumes="deal-results"))
    counts = (
        pooled.counts + add_q_values(run, GENES.name, pooled, dict.fromkeys(names, count // buckets)).counts
    )
    left_out = ", ".join(
        f"{rows:,} with {reason.replace('_', ' ')}" for reason, rows in dealt.rows.set_aside.items()
    )
    return [
        f"Pooled by gene: {counts['rows']:,} results, "
        f"{counts['of_several_lines']:,} of them from several lines; "
        f"{counts['calls']:,} at p < {alpha:g}, {counts['discoveries']:,} at q < {FDR}.",
        *([Detail(f"Not pooled: {left_out}.")] if left_out else []),
    ]


def _given(run: ActiveRun, job: Job) -> StoredRun:
    if len(job.inputs) != 1 or not isinstance(job.inputs[0], str | os.PathLike):
        raise InputError(
            "`pool` takes one run: the --out of `analyse` or `run`. Analyse all the lines together."
        )
    return run.stored() if Store.at(job.inputs[0]) == run.out else open_stored_run(job.inputs[0])


def _deal(_: Store, source: Store, parts: list[str], buckets: int) -> Output:
    rows, counts = poolable(pa.concat_tables(source.each(lambda part: read_part(source, part, READ), parts)))
    return Output(rows=counts, buckets=split(rows, bucket_of(rows["gene_symbol"], buckets), buckets))


def _pool(store: Store, part: str, bucket: Bucket, alpha: float) -> Output:
    genes = pooled_genes(bucket.read(store), alpha)
    files, temporary = awaiting_q_values(GENES.name, part, genes)
    several, calls = (genes["n_lines"].to_numpy() > 1).sum(), genes["significant"].to_numpy().sum()
    return Output(
        files, {"rows": len(genes), "of_several_lines": several, "calls": calls}, temporary=temporary
    )
