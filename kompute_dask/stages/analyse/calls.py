"""List the significant results with their MP terms, and the calls on which the analyses disagree."""

import numpy as np
import pyarrow as pa

from kompute_dask.analyses import IMPC_ANALYSES, STANDARD, WINDOWED
from kompute_dask.interpret.impc import IMPC_P_COLUMNS, impc_p
from kompute_dask.readers.mp_terms import MpTerms
from kompute_dask.stages.analyse.breeding import verdict_term
from kompute_dask.storage.schemas.results import ASSOCIATIONS, CALL_CHANGES, RESULTS
from kompute_dask.storage.schemas.schema import TableSchema

_USED = {"significant", "call_sex", "p_value", *ASSOCIATIONS.names, *CALL_CHANGES.names, *IMPC_P_COLUMNS}
NEEDED_COLUMNS = [name for name in RESULTS.names if name in _USED]


def associations(results: pa.Table, terms: MpTerms | None, alpha: float) -> pa.Table:
    calls = results.filter(results["significant"])
    values = _shared_columns(calls, ASSOCIATIONS)
    values["sex"] = calls["call_sex"]
    for analysis in IMPC_ANALYSES:
        p = impc_p(calls, analysis)
        values[f"{analysis}_call"] = pa.array(p < alpha, mask=np.isnan(p))
    situation = ("method", "pipeline_stable_id", "parameter_stable_id", "direction", "sex", "category")
    chosen = [
        verdict_term(method, *known[-2:]) or (terms and terms.choose(*known))
        for method, *known in zip(*(values[name].to_pylist() for name in situation), strict=True)
    ]
    values["mp_term_id"] = [term.id if term else None for term in chosen]
    values["mp_term_name"] = [term.name if term else None for term in chosen]
    return ASSOCIATIONS.table(values)


def call_changes(results: pa.Table, alpha: float, *, is_calibrated: bool) -> pa.Table:
    standard, windowed = impc_p(results, STANDARD), impc_p(results, WINDOWED)
    steps = {"windowing": (standard, windowed)}
    if is_calibrated:
        steps["calibration"] = (
            np.where(np.isnan(windowed), standard, windowed),
            results["p_value"].to_numpy(),
        )
    tables = []
    for step, (before, after) in steps.items():
        changed = ~np.isnan(before + after) & ((before < alpha) != (after < alpha))
        values = _shared_columns(results.take(np.flatnonzero(changed)), CALL_CHANGES)
        values |= {
            "step": np.full(changed.sum(), step),
            "p_before": before[changed],
            "p_after": after[changed],
        }
        values["change"] = np.where(after[changed] < alpha, "gained", "lost")
        tables.append(CALL_CHANGES.table(values))
    return pa.concat_tables(tables)


def _shared_columns(results: pa.Table, schema: TableSchema) -> dict[str, pa.ChunkedArray]:
    return {name: results[name] for name in schema.names if name in results.column_names}
