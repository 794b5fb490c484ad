"""One pass over all results: the counts that are never cut short, and each result's claim to a place."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kompute_dask.methods import METHODS
from kompute_dask.report.effects import IMPC_ANALYSES
from kompute_dask.report.html.selection import Ranking
from kompute_dask.stats.comparisons import Floats
from kompute_dask.storage.schemas.results import RESULTS
from kompute_dask.storage.stored_run import StoredRun

DISCOVERY_Q = 0.05
LINE = (
    *("gene_symbol", "gene_accession_id", "colony_id", "allele_symbol", "zygosity", "phenotyping_center"),
    "homozygote_viability",
)
PARAMETER = ("parameter_name", "parameter_stable_id", "procedure_name")
COUNTS = ("calls", "tested", "not_tested", "uncalled_at_q_05", "out_of_reach", "discoveries", "disputed")
_VERDICTS = pa.array([name for name, method in METHODS.items() if not method.has_mice])
_MERGED_AT = 100_000
_LOOKS = ("p", "female_p", "male_p")
_READ = (
    *(*LINE, *PARAMETER, "procedure_stable_id", "method", "status", "significant"),
    *("p_value", "q_value", "least_possible_p"),
    *(f"{analysis}_{look}" for analysis in IMPC_ANALYSES for look in _LOOKS),
)
_FALLBACKS = {
    "gene_symbol": "colony_id",
    "parameter_name": "parameter_stable_id",
    "procedure_name": "procedure_stable_id",
}


class Census(NamedTuple):
    lines: pa.Table  # `COUNTS` by `LINE`
    procedures: pa.Table  # by gene and procedure
    parameters: pa.Table
    ranking: Ranking
    unnamed: set[str]  # colonies that stand in for a gene

    def total(self, count: str) -> int:
        return pc.sum(self.parameters[count], min_count=0).as_py()


class _Tally:
    """Sums by some keys. Parts are merged as they come, so that memory follows the keys and not the rows."""

    def __init__(self, keys: Sequence[str], counts: Sequence[str] = COUNTS) -> None:
        self._keys, self._counts = keys, counts
        self._parts: list[pa.Table] = []

    def add(self, rows: pa.Table) -> None:
        self._parts.append(self._summed(rows))
        if sum(map(len, self._parts[1:])) > max(len(self._parts[0]), _MERGED_AT):
            self._parts = [self._summed(pa.concat_tables(self._parts))]

    def table(self) -> pa.Table:
        return self._summed(pa.concat_tables(self._parts)).sort_by([(key, "ascending") for key in self._keys])

    def _summed(self, rows: pa.Table) -> pa.Table:
        sums = rows.group_by(self._keys, use_threads=False).aggregate(
            [(name, "sum") for name in self._counts]
        )
        return sums.rename_columns([name.removesuffix("_sum") for name in sums.column_names])


def take_census(run: StoredRun) -> Census:
    tallies = _Tally(LINE), _Tally(("gene_symbol", "procedure_name"), COUNTS[:3]), _Tally(PARAMETER)
    ranking, unnamed, alpha = Ranking(), set(), run.testing.alpha
    for stored in run.scan(RESULTS.name, _READ):
        unnamed.update(pc.unique(stored["colony_id"].filter(stored["gene_symbol"].is_null())).to_pylist())
        part = named(stored)
        is_tested, is_call = pc.equal(part["status"], "ok").to_numpy(), are_calls(part)
        is_verdict = pc.is_in(part["method"], _VERDICTS).to_numpy()
        is_discovery = (part["q_value"].to_numpy() < DISCOVERY_Q) & ~is_verdict
        is_disputed = are_disputed(part, alpha)
        flags = {
            "calls": is_call,
            "tested": is_tested,
            "not_tested": ~is_tested,
            "uncalled_at_q_05": is_discovery & ~is_call,
            "out_of_reach": part["least_possible_p"].to_numpy() >= alpha,
            "discoveries": is_discovery,
            "disputed": is_disputed,
        }
        flagged = pa.table([*part.columns, *flags.values()], [*part.column_names, *flags])
        for tally in tallies:
            tally.add(flagged)
        # A called verdict may have no p-value, and is not the weaker for that.
        p = np.where(part["p_value"].is_null(), ~is_call, part["p_value"].to_numpy())
        ranking.add(part["gene_symbol"], np.select([is_call, is_disputed], [0, 1], 2) + _fraction(p))
    lines, procedures, parameters = (tally.table() for tally in tallies)
    return Census(lines, procedures, parameters, ranking, unnamed)


def _fraction(p: Floats) -> Floats:
    """Rises with p and stays below 1, and keeps tiny p-values apart when it is added to a whole number."""
    return 0.9 / (1 - np.log10(np.maximum(p, 1e-320)))


def named(results: pa.Table) -> pa.Table:
    """What has no name goes by its id."""
    for name, fallback in _FALLBACKS.items():
        if {name, fallback} <= set(results.column_names):
            place = results.column_names.index(name)
            results = results.set_column(place, name, pc.coalesce(results[name], results[fallback]))
    return results


def are_calls(results: pa.Table) -> NDArray[np.bool_]:
    return pc.fill_null(results["significant"], False).to_numpy()


def least_p(results: pa.Table, analysis: str) -> Floats:
    """The p-value on which one of the IMPC's analyses makes its call."""
    return np.fmin.reduce([results[f"{analysis}_{look}"].to_numpy() for look in _LOOKS])


def are_disputed(results: pa.Table, alpha: float) -> NDArray[np.bool_]:
    """Whether one of the IMPC's analyses was made, and disagrees about the call."""
    is_call, theirs = are_calls(results), (least_p(results, analysis) for analysis in IMPC_ANALYSES)
    return np.logical_or.reduce([np.where(is_call, p >= alpha, p < alpha) for p in theirs])
