"""All that the page's scripts know of a run: its tables, each within its share of the file."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.methods import METHODS
from kompute_dask.report.html import by_gene, census, results, viewer
from kompute_dask.report.html.packing import (
    Column,
    figures,
    packed_table,
    packed_within,
    padded,
    script_json,
    texts,
)
from kompute_dask.report.wording import p_text, readable_names
from kompute_dask.storage.schemas.results import RESULTS
from kompute_dask.storage.stored_run import StoredRun

# The results get what the other tables and the plots leave of this.
MOST_BYTES = 12_500_000
# A run with no more results, or no more genes, opens on its results.
SMALL_RESULTS, SMALL_GENES = 100, 3
_SHOWN_COUNTS = census.COUNTS[:3]


class Findings(NamedTuple):
    """The counts that decide which sections the page has."""

    genes: int
    unnamed: int = 0
    results: int = 0
    tested: int = 0
    calls: int = 0
    called_genes: int = 0
    discoveries: int = 0
    out_of_reach: int = 0
    changes: int = 0
    has_verdicts: bool = False

    @property
    def is_small(self) -> bool:
        return self.results > 0 and (self.results <= SMALL_RESULTS or self.genes <= SMALL_GENES)


def page_data(run: StoredRun) -> tuple[dict[str, Any], Findings]:
    sides = by_gene.side_tables(run, readable_names(run.catalog(), "parameter"))
    tables = {name: side.packed for name, side in sides.items()}
    totals = {f"n_{name}": side.totals for name, side in sides.items()}
    data: dict[str, Any] = {"alpha": p_text(run.testing.alpha), "tables": tables}
    if not run.has(RESULTS.name):
        names = sorted({gene for counts in totals.values() for gene in counts})
        if names:
            answer = "Z-scores only" if "measured" in sides else "No results of its own"
            unknown = padded(texts([]), len(names))
            blanks = dict.fromkeys(("gene_accession_id", "homozygote_viability", *_SHOWN_COUNTS), unknown)
            columns = {"gene_symbol": texts(names), "answer": texts([answer] * len(names))}
            tables["genes"] = packed_table(columns | blanks | _totals(names, totals))
        return data, Findings(len(names))

    counts = census.take_census(run)
    genes = _gene_counts(counts)
    totals["pooled_calls"] = sides["pooled"].foremost if "pooled" in sides else Counter()
    tables |= _count_tables(counts) | {"genes": packed_table(_gene_columns(genes, totals))}
    chosen = results.choose(run, counts)
    found = Findings(
        genes=len(genes),
        unnamed=len(counts.unnamed),
        results=counts.total("tested") + counts.total("not_tested"),
        called_genes=int(np.count_nonzero(genes["calls"])),
        changes=counts.total("disputed"),
        has_verdicts=not all(
            METHODS[name].has_mice for name in pc.unique(chosen.brief["method"]).to_pylist()
        ),
        **{name: counts.total(name) for name in ("tested", "calls", "discoveries", "out_of_reach")},
    )
    mice = viewer.collect(run, chosen.detailed, every=found.is_small)
    data |= {"calls": found.calls, "changes": found.changes, "places": mice.places, "series": mice.series}
    columns = results.result_columns(run, chosen) | {"plot": padded(figures(mice.plots), len(chosen.brief))}
    table = packed_within(columns, results.profile_order(chosen.brief), MOST_BYTES - len(script_json(data)))
    tables["results"] = table | {"total": found.results, "source": RESULTS.name}
    return data, found


def _gene_counts(counts: census.Census) -> pa.Table:
    names = ("gene_accession_id", "homozygote_viability")
    # In alphabetical order, `lethal`, `subviable` and `viable` run from the worst to the mildest.
    wanted = [*((name, "min") for name in names), *((name, "sum") for name in census.COUNTS)]
    genes = counts.lines.group_by("gene_symbol", use_threads=False).aggregate(wanted)
    columns = {name: genes[f"{name}_{how}"] for name, how in wanted}
    return pa.table({"gene_symbol": genes["gene_symbol"], **columns}).sort_by("gene_symbol")


def _gene_columns(genes: pa.Table, totals: Mapping[str, Counter[str]]) -> dict[str, Column]:
    names = genes["gene_symbol"].to_pylist()
    is_pooled_call = np.array([totals["pooled_calls"][name] > 0 for name in names], bool)
    tested = genes["tested"].to_numpy()
    answers = {
        "Has calls": genes["calls"].to_numpy() > 0,
        "Called only when its lines are pooled": is_pooled_call,
        "Could not be tested": tested == 0,
        "No call, but q < 0.05": genes["uncalled_at_q_05"].to_numpy() > 0,
        "The design cannot tell": genes["out_of_reach"].to_numpy() == tested,
    }
    answer = np.select(list(answers.values()), list(answers), "Tested, and nothing found")
    return {
        **{name: texts(genes[name]) for name in ("gene_symbol", "gene_accession_id")},
        "answer": texts(answer),
        **{name: figures(genes[name]) for name in (*_SHOWN_COUNTS, "uncalled_at_q_05", "out_of_reach")},
        "homozygote_viability": texts(genes["homozygote_viability"]),
        **_totals(names, totals),
    }


def _totals(genes: list[str], totals: Mapping[str, Counter[str]]) -> dict[str, Column]:
    return {name: figures([counts[gene] for gene in genes]) for name, counts in totals.items()}


def _count_tables(counts: census.Census) -> dict[str, Any]:
    def table(rows: pa.Table) -> dict[str, Any]:
        columns = {name: texts(rows[name]) for name in rows.column_names if name not in census.COUNTS}
        return packed_table(columns | {name: figures(rows[name]) for name in _SHOWN_COUNTS})

    return {name: table(getattr(counts, name)) for name in ("lines", "procedures", "parameters")}
