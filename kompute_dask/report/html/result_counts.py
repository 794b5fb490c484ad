"""Count all results, and rank them to choose which fit in the report."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.interpret.answers import ANSWER_COLUMNS, merged, tally
from kompute_dask.interpret.columns import is_true
from kompute_dask.interpret.criteria import Criteria
from kompute_dask.interpret.genes import named
from kompute_dask.interpret.impc import is_disputed
from kompute_dask.report.html.selection import Ranking
from kompute_dask.stats.comparisons import Floats
from kompute_dask.storage.schemas.results import RESULTS
from kompute_dask.storage.stored_run import StoredRun

LINE = (
    *("gene_symbol", "gene_accession_id", "colony_id", "allele_symbol", "zygosity", "phenotyping_center"),
    "homozygote_viability",
)
PARAMETER = ("parameter_name", "parameter_stable_id", "procedure_name")
KEYS = {"lines": LINE, "procedures": ("gene_symbol", "procedure_name"), "parameters": PARAMETER}
_MERGED_AT = 16  # parts, so that memory follows the keys and not the rows


class ResultCounts(NamedTuple):
    tallies: dict[str, pa.Table]  # by each of `KEYS`
    ranking: Ranking
    unnamed: set[str]  # colonies that stand in for a gene
    disputed: int


def count_results(run: StoredRun) -> ResultCounts:
    tallies: dict[str, list[pa.Table]] = {name: [] for name in KEYS}
    ranking, unnamed, criteria, disputed = Ranking(), set(), Criteria.of(run), 0
    for stored in run.scan(RESULTS.name, [*LINE, *PARAMETER, "procedure_stable_id", *ANSWER_COLUMNS]):
        unnamed.update(pc.unique(stored["colony_id"].filter(stored["gene_symbol"].is_null())).to_pylist())
        part = named(stored)
        for name, own in tallies.items():
            own.append(tally(part, KEYS[name], criteria))
            own[:] = [merged(own, KEYS[name])] if len(own) > _MERGED_AT else own
        is_call, disputes = is_true(part, "significant"), is_disputed(part, criteria.alpha)
        # A called verdict may have no p-value, and is not the weaker for that.
        p = np.where(part["p_value"].is_null(), ~is_call, part["p_value"].to_numpy())
        ranking.add(part["gene_symbol"], np.select([is_call, disputes], [0, 1], 2) + _fraction(p))
        disputed += int(disputes.sum())
    totals = {
        name: merged(tallies[name], key).sort_by([(own, "ascending") for own in key])
        for name, key in KEYS.items()
    }
    return ResultCounts(totals, ranking, unnamed, disputed)


def _fraction(p: Floats) -> Floats:
    """Rises with p and stays below 1, and keeps tiny p-values apart when it is added to a whole number."""
    return 0.9 / (1 - np.log10(np.maximum(p, 1e-320)))
