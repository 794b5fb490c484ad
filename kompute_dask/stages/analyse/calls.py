"""The calls among some results, with their MP terms, and the calls that each analysis gained or lost."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kompute_dask.methods import CATEGORICAL_METHODS
from kompute_dask.readers.mp_terms import MpTerms
from kompute_dask.stats.comparisons import Floats
from kompute_dask.storage.schemas.results import ASSOCIATIONS, CALL_CHANGES
from kompute_dask.storage.schemas.schema import TableSchema

# Where each sex passes this on its own and their signs differ, a call has no one direction.
OPPOSITE_SEXES_P = 0.05


def impc_p(results: pa.Table, analysis: str) -> Floats:
    """The IMPC calls a line when its genotype, female or male p-value is below the threshold."""
    return np.fmin.reduce([results[f"{analysis}_{test}"].to_numpy() for test in ("p", "female_p", "male_p")])


def associations(results: pa.Table, terms: MpTerms | None, alpha: float) -> pa.Table:
    calls = results.filter(results["significant"])
    values = _shared_columns(calls, ASSOCIATIONS)
    values |= {"direction": pa.array(_directions(calls), pa.string()), "sex": calls["call_sex"]}
    for analysis in ("standard", "windowed"):
        p = impc_p(calls, analysis)
        values[f"{analysis}_call"] = pa.array(p < alpha, mask=np.isnan(p))
    if terms:
        situation = ("pipeline_stable_id", "parameter_stable_id", "direction", "sex", "category")
        chosen = list(map(terms.choose, *(values[name].to_pylist() for name in situation)))
        values["mp_term_id"] = [term and term.id for term in chosen]
        values["mp_term_name"] = [term and term.name for term in chosen]
    return ASSOCIATIONS.table(values)


def call_changes(results: pa.Table, alpha: float, *, is_calibrated: bool) -> pa.Table:
    standard, windowed = impc_p(results, "standard"), impc_p(results, "windowed")
    steps = {"windowing": (standard, windowed)}
    if is_calibrated:
        steps["calibration"] = (
            np.where(np.isnan(windowed), standard, windowed),
            results["p_value"].to_numpy(),
        )
    tables = []
    for step, (before, after) in steps.items():
        changed = ~np.isnan(before + after) & ((before < alpha) != (after < alpha))
        values = _shared_columns(results.filter(changed), CALL_CHANGES)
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


def _directions(calls: pa.Table) -> NDArray[np.str_]:
    z, female, male, female_p, male_p, sex, method = (
        calls[name].to_numpy()
        for name in ("z", "female_estimate", "male_estimate", "female_p", "male_p", "call_sex", "method")
    )
    effect = np.select([sex == "female", sex == "male"], [female, male], z)
    effect = np.where(np.isnan(effect), z, effect)
    opposite = (sex == "both") & (female * male < 0) & (np.maximum(female_p, male_p) < OPPOSITE_SEXES_P)
    is_undirected = opposite | np.isin(method, CATEGORICAL_METHODS)
    return np.select(
        [is_undirected, effect > 0, effect < 0], ["abnormal", "increased", "decreased"], "abnormal"
    )
