"""Build the page's indexes, which are never cut short: of genes, lines, parameters, MP terms and diseases."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.interpret.answers import Answer, GeneAnswer, merged
from kompute_dask.interpret.columns import only
from kompute_dask.interpret.genes import GENE, answered
from kompute_dask.report.figures import fixed
from kompute_dask.report.html.results import answer_columns
from kompute_dask.report.html.source import TERM, ReportSource, places_in
from kompute_dask.report.html.survey import KEYS
from kompute_dask.report.wording import GENE_ANSWERS
from kompute_dask.storage.schemas.diseases import KNOWN_DISEASES, KNOWN_GENES, LIST_SEPARATOR, MP_TERMS

_SHOWN_COUNTS = {"calls": Answer.CALL, "tested": "tested", "not_tested": Answer.NOT_TESTED}
_GENE_NAMES = ("gene_accession_id", "homozygote_viability")


def indexes(
    source: ReportSource, tallies: Mapping[str, pa.Table], totals: Mapping[str, pa.Table]
) -> dict[str, pa.Table]:
    """`totals` has each gene's rows in each of the page's large tables."""
    tables = {
        name: pa.table({column: tallies[name][column] for column in key} | _counts(tallies[name]))
        for name, key in KEYS.items()
        if name in tallies
    }
    genes = _tested_genes(source, tallies["lines"]) if "lines" in tallies else _other_genes(totals)
    for name, own in totals.items():
        genes[f"n_{name}"] = own["rows"].take(pc.index_in(genes["gene_symbol"], own["gene"])).fill_null(0)
    tables |= {"genes": pa.table(genes), "terms": _terms(source)}
    if "diseases" in tallies:
        tables["diseases"] = _diseases(source, tallies["diseases"])
    return {name: table for name, table in tables.items() if len(table)}


def _counts(tally: pa.Table) -> dict[str, Any]:
    return {name: tally[source] for name, source in _SHOWN_COUNTS.items()}


def _tested_genes(source: ReportSource, lines: pa.Table) -> dict[str, Any]:
    genes = answered(source.run, merged([lines], GENE))
    # In alphabetical order, `lethal`, `subviable` and `viable` run from the worst to the mildest.
    least = lines.group_by(GENE, use_threads=False).aggregate([(name, "min") for name in _GENE_NAMES])
    return {
        "gene_symbol": genes["gene_symbol"],
        **{name: least.sort_by(GENE[0])[f"{name}_min"] for name in _GENE_NAMES},
        **answer_columns(genes["answer"], GENE_ANSWERS),
        **_counts(genes),
        "uncalled_at_q_05": genes[Answer.DISCOVERY],
        "underpowered": genes["underpowered"],
    }


def _other_genes(totals: Mapping[str, pa.Table]) -> dict[str, Any]:
    chunks = [chunk for own in totals.values() for chunk in own["gene"].chunks]
    names = pc.unique(pa.chunked_array(chunks, pa.string())).sort()
    answers = answer_columns(pa.repeat(GeneAnswer.NO_RESULTS.value, len(names)), GENE_ANSWERS)
    blanks = dict.fromkeys((*_GENE_NAMES, *_SHOWN_COUNTS), pa.nulls(len(names), pa.string()))
    return {"gene_symbol": names, **answers, **blanks}


def _terms(source: ReportSource) -> pa.Table:
    """The terms that were called, and those that a call could have had."""
    calls, run = source.terms, source.run
    rows = calls.select(TERM).append_column("gene", pc.coalesce(calls["gene_symbol"], calls["colony_id"]))
    if run.has(MP_TERMS.name):
        rows = pa.concat_tables([rows, run.read(MP_TERMS.name, TERM)], promote_options="default")
    wanted = [("mp_term_name", "min"), ("gene", "count_distinct"), ("gene", "count")]
    terms = rows.group_by("mp_term_id", use_threads=False).aggregate(wanted).sort_by("mp_term_id")
    return pa.table(
        {
            "mp_term_id": terms["mp_term_id"],
            "mp_term_name": pc.coalesce(terms["mp_term_name_min"], terms["mp_term_id"]),
            "genes": terms["gene_count_distinct"],
            "calls": terms["gene_count"],
        }
    )


def _diseases(source: ReportSource, best: pa.Table) -> pa.Table:
    """Every disease that lines were scored against, with its best model and all its known genes."""
    run, key = source.run, ["disease_id"]
    names = best.select(["disease_id", "disease_name"])
    links = pa.table({"disease_id": pa.array([], pa.string()), "gene": pa.array([], pa.string())})
    if run.has(KNOWN_DISEASES) and run.has(KNOWN_GENES):
        annotated = run.store.read_table(KNOWN_DISEASES, ["id", "name"]).rename_columns(names.column_names)
        names = pa.concat_tables([names, annotated.filter(places_in(annotated, names, key).is_null())])
        genes = run.store.read_table(KNOWN_GENES, ["symbol", "diseases"]).sort_by("symbol")
        own = genes["diseases"].combine_chunks()
        links = pa.table(
            {"disease_id": own.flatten(), "gene": genes["symbol"].take(own.value_parent_indices())}
        )
    known = links.group_by(key, use_threads=False).aggregate([("gene", "list")])
    names = names.sort_by("disease_id")
    best, known = (table.take(places_in(names, table, key)) for table in (best, known))
    return pa.table(
        {
            "disease_id": names["disease_id"],
            "disease_name": pc.coalesce(names["disease_name"], names["disease_id"]),
            "gene_symbol": only(best["gene_symbol"], pc.greater(best["score"], 0)),
            "score": fixed(best["score"], 1),
            "link": pc.if_else(best["known"], "known", "resemblance only"),
            "models": best["models"].fill_null(0),
            "known_genes": pc.binary_join(known["gene_list"], LIST_SEPARATOR),
        }
    )
