"""Collect all the data for the page's scripts, within the file's size limit."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kompute_dask.interpret.answers import Answer, GeneAnswer, merged
from kompute_dask.interpret.criteria import FDR
from kompute_dask.interpret.genes import GENE, answered
from kompute_dask.report.html import by_gene, result_counts, results, viewer
from kompute_dask.report.html.packing import (
    PackedColumn,
    figures,
    packed_table,
    packed_within,
    padded,
    script_json,
    texts,
)
from kompute_dask.report.wording import GENE_ANSWERS, p_text, readable_names
from kompute_dask.storage.schemas.results import RESULTS
from kompute_dask.storage.stored_run import StoredRun

# The results get what the other tables and the plots leave of this.
MOST_BYTES = 12_500_000
# A run with no more results, or no more genes, opens on its results.
SMALL_RESULTS, SMALL_GENES = 100, 3
_SHOWN_COUNTS = {"calls": Answer.CALL, "tested": "tested", "not_tested": Answer.NOT_TESTED}


class Findings(NamedTuple):
    """The counts that decide which sections the page has."""

    genes: int
    unnamed: int = 0
    results: int = 0
    tested: int = 0
    calls: int = 0
    called_genes: int = 0
    discoveries: int = 0
    underpowered: int = 0
    changes: int = 0
    has_verdicts: bool = False

    @property
    def is_small(self) -> bool:
        return self.results > 0 and (self.results <= SMALL_RESULTS or self.genes <= SMALL_GENES)


def page_data(run: StoredRun) -> tuple[dict[str, Any], Findings]:
    sides = by_gene.side_tables(run, readable_names(run.catalog(), "parameter"))
    tables = {name: side.packed for name, side in sides.items()}
    totals = {f"n_{name}": side.totals for name, side in sides.items()}
    data: dict[str, Any] = {"alpha": p_text(run.testing.alpha), "fdr": FDR, "tables": tables}
    if not run.has(RESULTS.name):
        names = sorted({gene for counts in totals.values() for gene in counts})
        if names:
            answers = results.answer_columns(pa.repeat(GeneAnswer.NO_RESULTS.value, len(names)), GENE_ANSWERS)
            unknown = padded(texts([]), len(names))
            blanks = dict.fromkeys(("gene_accession_id", "homozygote_viability", *_SHOWN_COUNTS), unknown)
            columns = {"gene_symbol": texts(names), **answers}
            tables["genes"] = packed_table(columns | blanks | _totals(names, totals))
        return data, Findings(len(names))

    counts = result_counts.count_results(run)
    for name, key in result_counts.KEYS.items():
        tally = counts.tallies[name]
        tables[name] = packed_table({column: texts(tally[column]) for column in key} | _counts(tally))
    genes, (total,) = _gene_columns(run, counts.tallies["lines"]), merged([tally], []).to_pylist()
    names = genes["gene_symbol"].levels.tolist()
    tables["genes"] = packed_table(genes | _totals(names, totals))
    chosen = results.choose(run, counts)
    found = Findings(
        genes=len(names),
        unnamed=len(counts.unnamed),
        results=total["tested"] + total[Answer.NOT_TESTED],
        calls=total[Answer.CALL],
        called_genes=int(np.count_nonzero(merged([counts.tallies["lines"]], GENE)[Answer.CALL])),
        changes=counts.disputed,
        has_verdicts=total["tested"] > total["of_mice"],
        **{name: total[name] for name in ("tested", "discoveries", "underpowered")},
    )
    mice = viewer.collect(run, chosen.detailed, every=found.is_small)
    data |= {"calls": found.calls, "changes": found.changes, "places": mice.places, "series": mice.series}
    columns = results.result_columns(run, chosen) | {"plot": padded(figures(mice.plots), len(chosen.brief))}
    table = packed_within(columns, results.profile_order(chosen.brief), MOST_BYTES - len(script_json(data)))
    tables["results"] = table | {"total": found.results, "source": RESULTS.name}
    return data, found


def _gene_columns(run: StoredRun, lines: pa.Table) -> dict[str, PackedColumn]:
    genes = answered(run, merged([lines], GENE))
    names = ("gene_accession_id", "homozygote_viability")
    # In alphabetical order, `lethal`, `subviable` and `viable` run from the worst to the mildest.
    least = (
        lines.group_by(GENE, use_threads=False).aggregate([(name, "min") for name in names]).sort_by(GENE[0])
    )
    return {
        "gene_symbol": texts(genes["gene_symbol"]),
        **{name: texts(least[f"{name}_min"]) for name in names},
        **results.answer_columns(genes["answer"], GENE_ANSWERS),
        **_counts(genes),
        "uncalled_at_q_05": figures(genes[Answer.DISCOVERY]),
        "underpowered": figures(genes["underpowered"]),
    }


def _counts(tally: pa.Table) -> dict[str, PackedColumn]:
    return {name: figures(tally[source]) for name, source in _SHOWN_COUNTS.items()}


def _totals(genes: list[str], totals: Mapping[str, Counter[str]]) -> dict[str, PackedColumn]:
    return {name: figures([counts[gene] for gene in genes]) for name, counts in totals.items()}
