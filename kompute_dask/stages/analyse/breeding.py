"""Turn pup counts and fertility records into results, and look up each line's viability."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import betaincinv

from kompute_dask.interpret.impc_rules import EMBRYO_LETHALITY, LETHAL, SUBVIABLE
from kompute_dask.interpret.impc_terms import ABNORMAL, Assertion, as_text
from kompute_dask.methods import VIABILITY
from kompute_dask.stats import viability
from kompute_dask.stats.outcomes import CallDirection, Status
from kompute_dask.storage.schemas.results import RESULTS

# From the mildest to the worst.
_VERDICTS = pa.array([verdict.name.lower() for verdict in viability.Viability if verdict >= 0])
_TERMS = {
    ("lethal", None): LETHAL,
    ("subviable", None): SUBVIABLE,
    ("infertile", "male"): "MP:0001925",
    ("infertile", "female"): "MP:0001926",
    ("infertile", None): "MP:0001924",
}
CALLED_VERDICTS = sorted({verdict for verdict, _ in _TERMS})


def verdict_term(parameter: str, sex: str | None, verdict: str | None) -> str | None:
    """The id of a verdict's term. There is none for embryos that are subviable."""
    if parameter in EMBRYO_LETHALITY:
        return EMBRYO_LETHALITY[parameter] if verdict == "lethal" else None
    return _TERMS.get((verdict or "", sex)) or _TERMS.get((verdict or "", None))


def _asserted(parameter: str, sex: str, supplied: str | None) -> str | None:
    """The IMPC goes by the verdict that the centre supplied, and never by the counts."""
    term = verdict_term(parameter, sex, supplied)
    return term and as_text([Assertion(sex, ABNORMAL, term)])


def breeding_results(breeding: pa.Table) -> dict[str, pa.Array | np.ndarray]:
    """The columns of `results` for the rows of `breeding`. The counts decide where they can."""
    found, pups, expected = (
        breeding[name].to_numpy().astype(float) for name in ("n_homozygotes", "n_pups", "expected_share")
    )
    is_computed = pc.fill_null(pc.equal(breeding["call_method"], "computed"), False).to_numpy()
    codes = viability.verdicts(found, pups, is_computed, expected)
    verdict = pc.coalesce(_VERDICTS.take(pa.array(codes, mask=codes < 0)), breeding["supplied_verdict"])
    is_call = pc.is_in(verdict, pa.array(CALLED_VERDICTS))
    has_verdict = verdict.is_valid().to_numpy(zero_copy_only=False)
    sex = pc.fill_null(pa.array(["female", "male"]).take(breeding["sex"]), "both")
    # Clopper and Pearson's interval for the share of homozygotes.
    pups = np.where((pups > 0) & (found <= pups), pups, np.nan)
    lower = np.where(found == 0, 0 * pups, betaincinv(found, pups - found + 1, 0.025))
    upper = np.where(found == pups, 1.0, betaincinv(found + 1, pups - found, 0.975))
    return {name: breeding[name] for name in RESULTS.names if name in breeding.column_names} | {
        "method": breeding["assay"],
        "status": np.where(has_verdict, Status.OK.name.lower(), Status.NO_VERDICT.name.lower()),
        "category": verdict,
        "n_mutants": breeding["n_homozygotes"],
        "n_controls": pups - found,
        "p_value": np.where(has_verdict, viability.p_values(found, pups, expected), np.nan),
        "mutant_mean": found / pups,
        "control_mean": expected,
        "estimate": found / pups - expected,
        "lower": lower - expected,
        "upper": upper - expected,
        "significant": is_call,
        "effect_sex": sex,
        "impc_terms": pa.array(
            map(
                _asserted,
                breeding["parameter_stable_id"].to_pylist(),
                sex.to_pylist(),
                breeding["supplied_verdict"].to_pylist(),
            ),
            pa.string(),
        ),
        "call_sex": pc.if_else(is_call, sex, None),
        "direction": pc.if_else(is_call, CallDirection.ABNORMAL.name.lower(), None),
    }


def homozygote_viability(results: pa.Table, judged: pa.Table) -> pa.Array:
    """For each result, the verdict on its colony's homozygotes, else the worst on its gene's."""
    is_overall = (pc.field("method") == VIABILITY.name) & (pc.field("effect_sex") == "both")
    is_overall &= ~pc.field("parameter_stable_id").isin(list(EMBRYO_LETHALITY))
    judged = judged.filter(is_overall & (pc.field("zygosity") == "homozygote"))
    severity = pc.index_in(judged["category"], _VERDICTS)
    worst_first = judged.take(pc.array_sort_indices(severity, order="descending"))

    def looked_up(*columns: str) -> pa.ChunkedArray:
        here, there = (
            pc.utf8_lower(pc.binary_join_element_wise(*table.select(columns).columns, "\x1f"))
            for table in (results, worst_first)
        )
        return worst_first["category"].take(pc.index_in(here, there.combine_chunks(), skip_nulls=True))

    return pc.coalesce(looked_up("gene_symbol", "colony_id"), looked_up("gene_symbol"))
