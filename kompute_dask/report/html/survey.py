"""Summarise a share of a table's parts: its counts, and its rows' weakness. Summaries can be merged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.interpret.answers import merged, tally
from kompute_dask.interpret.genes import named
from kompute_dask.interpret.impc import is_disputed
from kompute_dask.report.html.page_tables import PAGE_TABLES, WEAKNESS
from kompute_dask.report.html.source import ReportSource
from kompute_dask.storage.stored_run import read_part

LINE = (
    *("gene_symbol", "gene_accession_id", "colony_id", "allele_symbol", "zygosity", "phenotyping_center"),
    "homozygote_viability",
)
PARAMETER = ("parameter_name", "parameter_stable_id", "procedure_name")
KEYS = {"lines": LINE, "parameters": PARAMETER, "procedures": ("gene_symbol", "procedure_name")}
_BEST_MODEL = ("disease_id", "disease_name", "gene_symbol", "score", "known")
_COUNTED = {"results": (*LINE, *PARAMETER, "procedure_stable_id"), "models": _BEST_MODEL}


class ShareSummary(NamedTuple):
    ranking: pa.Table  # the gene, weakness and place in the share of each row that is wanted
    tallies: dict[str, pa.Table]


def read_share(source: ReportSource, paths: Sequence[str], columns: Sequence[str] | None = None) -> pa.Table:
    store = source.run.store
    return pa.concat_tables(store.each(lambda path: read_part(store, path, columns), paths))


def summarise(source: ReportSource, name: str, paths: Sequence[str]) -> ShareSummary:
    table = PAGE_TABLES[name]
    stored = read_share(
        source, paths, [*dict.fromkeys(["gene_symbol", *table.judged, *_COUNTED.get(name, ())])]
    )
    rows = named(stored)
    weakness = table.weakness(source, rows)
    wanted = np.flatnonzero(~np.isnan(weakness))
    genes = rows["gene_symbol"].fill_null("").take(wanted).combine_chunks().dictionary_encode()
    ranking = pa.table(
        {"gene": genes, WEAKNESS: weakness[wanted].astype(np.float32), "row": wanted.astype(np.int32)}
    )
    tallies = {}
    if name == "results":
        tallies = {own: tally(rows, key, source.criteria) for own, key in KEYS.items()}
        tallies["unnamed"] = (
            stored.filter(stored["gene_symbol"].is_null()).group_by("colony_id").aggregate([])
        )
        tallies["disputed"] = pa.table({"rows": [is_disputed(rows, source.criteria.alpha).sum()]})
    if name == "models":
        models = rows.select(_BEST_MODEL).take(wanted)
        tallies["diseases"] = _best_models(models.append_column("models", pa.repeat(1, len(models))))
    return ShareSummary(ranking, tallies)


def merged_tallies(summaries: Sequence[ShareSummary]) -> dict[str, pa.Table]:
    tallies = {
        name: pa.concat_tables(summary.tallies[name] for summary in summaries)
        for name in summaries[0].tallies
    }
    for name in KEYS.keys() & tallies.keys():
        tallies[name] = merged([tallies[name]], KEYS[name]).sort_by(
            [(key, "ascending") for key in KEYS[name]]
        )
    if "diseases" in tallies:
        tallies["diseases"] = _best_models(tallies["diseases"])
    return tallies


def _best_models(models: pa.Table) -> pa.Table:
    """A row for each disease: its best model, and how many it has. Of equals, a known gene's is the best."""
    models = models.sort_by([("score", "descending"), ("known", "descending"), ("gene_symbol", "ascending")])
    counts = models.group_by("disease_id", use_threads=False).aggregate([("models", "sum")])
    first = pc.index_in(counts["disease_id"], models["disease_id"].combine_chunks())
    return models.select(_BEST_MODEL).take(first).append_column("models", counts["models_sum"])
