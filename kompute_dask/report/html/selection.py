"""Choose which rows of a large table fit in one page, so that every gene gets its strongest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kompute_dask.report.html.page_tables import PAGE_TABLES, WEAKNESS
from kompute_dask.report.html.source import ReportSource, turns
from kompute_dask.report.html.survey import ShareSummary, merged_tallies, read_share
from kompute_dask.stats.comparisons import Integers

# Every gene gets so many rows before any class of rows is favoured.
ASSURED_ROWS = 5


class RowChoice(NamedTuple):
    """The share, and the place in it, of each chosen row; the most wanted first."""

    share: Integers
    row: Integers
    totals: pa.Table  # each `gene` with its wanted `rows`, whether they fit or not
    tallies: dict[str, pa.Table]


def choose(summaries: Sequence[ShareSummary], most: int) -> RowChoice:
    """Class by class, every gene's strongest row comes before any gene's second."""
    rankings = [summary.ranking for summary in summaries]
    ranking = pa.concat_tables(rankings)
    genes, weakness = ranking["gene"].combine_chunks(), ranking[WEAKNESS].to_numpy()
    order, gene = np.argsort(weakness, stable=True), genes.indices.to_numpy()
    turn = turns(gene[order])
    claim = (1 + weakness[order].astype(np.int8)) * (turn >= ASSURED_ROWS)
    best = order[np.lexsort([turn, claim])[:most]]
    share = np.searchsorted(np.cumsum(list(map(len, rankings))), best, side="right")
    totals = pa.table({"gene": genes.dictionary, "rows": np.bincount(gene, minlength=len(genes.dictionary))})
    return RowChoice(share, ranking["row"].to_numpy()[best], totals, merged_tallies(summaries))


def pick(source: ReportSource, name: str, paths: Sequence[str], choice: RowChoice, share: int) -> pa.Table:
    """The page's rows for those that were chosen from one share, in their stored order."""
    stored, rows = read_share(source, paths), np.sort(choice.row[choice.share == share])
    return PAGE_TABLES[name].rows(source, stored if len(rows) == len(stored) else stored.take(rows))


def in_order(picked: Sequence[pa.Table], choice: RowChoice) -> pa.Table:
    """What `pick` gave for each share, the most wanted first."""
    return pa.concat_tables(picked).take(np.argsort(np.lexsort([choice.row, choice.share])))
