"""Count how often each analysis's findings recur, in a line's other half or at its gene's other centres."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kompute_dask.analyses import ANALYSES
from kompute_dask.stats.rates import rate_intervals
from kompute_dask.stats.replication import recurs
from kompute_dask.storage.schemas.studies import REPLICATION

WHOLE = 2  # after the halves 0 and 1
STRONGEST_SHARE, FEWEST_STRONGEST = 0.01, 20


def p_column(analysis: str, rule: str) -> str:
    return f"p {rule} {analysis}"


def replication(scores: pd.DataFrame, alpha: float, strongest: int | None) -> pa.Table:
    is_whole = scores["part"] == WHOLE
    designs = {"halves": scores[~is_whole], "centres": _against_other_centres(scores[is_whole])}
    rows = [
        {"between": between, "method": method, **row}
        for between, results in designs.items()
        for method, own in results.dropna(subset=["z", "other_z"]).groupby("method")
        for row in _rows(own, alpha, strongest)
    ]
    return pa.Table.from_pylist(rows, REPLICATION.arrow)


def _against_other_centres(lines: pd.DataFrame) -> pd.DataFrame:
    """With Stouffer's sum of the gene's lines at all other centres as `other_z`."""
    lines = lines[lines["has_gene"] & lines["z"].notna()]
    everywhere, here = (lines.groupby(key)["z"] for key in (["question"], ["question", "centre"]))
    total, count = (everywhere.transform(how) - here.transform(how) for how in ("sum", "count"))
    return lines.assign(other_z=total / np.sqrt(count.where(count > 0)))


def _rows(results: pd.DataFrame, alpha: float, strongest: int | None) -> Iterator[dict[str, Any]]:
    """Every analysis chooses among the same results. Where a rival gave no p-value, it finds nothing."""
    made = {
        name: name.split(" ", 2)[1:]
        for name in results
        if name.startswith("p ") and results[name].notna().any()
    }
    results = results.dropna(subset=[name for name, (_, analysis) in made.items() if analysis in ANALYSES])
    recurred = recurs(results["z"].to_numpy(), results["other_z"].to_numpy())
    for name, (rule, analysis) in made.items() if len(results) else ():
        p = results[name].to_numpy()
        top = np.argsort(p, stable=True)[
            : strongest or max(math.ceil(STRONGEST_SHARE * len(p)), FEWEST_STRONGEST)
        ]
        top = top[~np.isnan(p[top])]
        choices = {"calls": (np.flatnonzero(p < alpha), alpha), "strongest": (top, p[top].max(initial=0))}
        for selection, (chosen, threshold) in choices.items():
            yield {
                **{"analysis": analysis, "rule": rule, "selection": selection, "threshold": threshold},
                **{"tests": len(p), "base_rate": recurred.mean()},
                **_rate(recurred[chosen], results["gene"].to_numpy()[chosen]),
            }


def _rate(recurred: np.ndarray, gene: np.ndarray) -> dict[str, Any]:
    """A gene's findings share its mice, so each gene counts as one cluster."""
    counts = {"findings": len(recurred), "recurred": int(recurred.sum())}
    if not len(recurred):
        return counts
    _, cluster = np.unique(gene, return_inverse=True)
    again = np.bincount(cluster, recurred).astype(np.int64)
    lower, upper = rate_intervals(np.bincount(cluster), again[:, None], np.array([0]))
    return counts | {"rate": recurred.mean(), "lower": lower.item(), "upper": upper.item()}
