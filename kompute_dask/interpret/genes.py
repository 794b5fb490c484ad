"""Find every gene's answer, in one pass over a run's results."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.interpret.answers import ANSWER_COLUMNS, gene_answers, is_pooled_call, merged, tally
from kompute_dask.interpret.columns import is_one_of
from kompute_dask.interpret.criteria import Criteria
from kompute_dask.storage.schemas.results import GENES, RESULTS
from kompute_dask.storage.stored_run import StoredRun

GENE = ["gene_symbol"]
_FALLBACKS = {
    "gene_symbol": "colony_id",
    "parameter_name": "parameter_stable_id",
    "procedure_name": "procedure_stable_id",
}


def named(results: pa.Table) -> pa.Table:
    """Give a gene, parameter or procedure without a name its colony or id in place of one."""
    for name, fallback in _FALLBACKS.items():
        if {name, fallback} <= set(results.column_names):
            place = results.column_names.index(name)
            results = results.set_column(place, name, pc.coalesce(results[name], results[fallback]))
    return results


def gene_table(run: StoredRun, wanted: Any = None) -> pa.Table:
    parts = run.scan(RESULTS.name, [*GENE, "colony_id", *ANSWER_COLUMNS], wanted)
    return answered(run, merged([tally(named(part), GENE, Criteria.of(run)) for part in parts], GENE))


def answered(run: StoredRun, genes: pa.Table) -> pa.Table:
    """A tally by gene, in order of name, with each gene's `answer`."""
    genes, pooled = genes.sort_by("gene_symbol"), GENES.arrow.empty_table()
    if run.has(GENES.name):
        pooled = run.read(GENES.name, [*GENE, "n_lines", "significant"], pc.field("significant"))
    called = pooled["gene_symbol"].filter(is_pooled_call(pooled)).to_pylist()
    return genes.append_column("answer", gene_answers(genes, is_one_of(genes, "gene_symbol", called)))
