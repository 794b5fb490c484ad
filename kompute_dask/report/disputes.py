"""Explain in words a call that only the IMPC's analyses make."""

import numpy as np
import pyarrow as pa

from kompute_dask.interpret.criteria import Criteria
from kompute_dask.interpret.disputes import WhyNoCall, impc_only_calls
from kompute_dask.report.effects import Effect, shown_effects
from kompute_dask.report.wording import WHY_NOT_TESTED, Row, p_text, printable

_REASONS = {
    WhyNoCall.NOT_TESTED: "not tested here: {status}",
    WhyNoCall.BY_RULE: "{here}; the IMPC's rule ignores the controls{shares}",
    WhyNoCall.P_IS_OF_FEMALES: "without the calibrated analysis, calls go by p_value ({p}), "
    "which is the females'",
    WhyNoCall.UNCALIBRATED: "{here}, and calls go by that alone",
    WhyNoCall.UNDERPOWERED: "{here}; with these mice and days no effect could reach p < {alpha}",
    WhyNoCall.ONE_MOUSE: "{here}; it rests on one mouse",
    WhyNoCall.ODD_DAY: "{here}; it rests on one odd day",
    WhyNoCall.NO_NEAR_CONTROLS: "{here}; no controls were tested near the mutants' days, so it may be drift",
    WhyNoCall.ONE_DAY: "{here}; all mutants were tested on one day, so it may be the day or the litter",
    WhyNoCall.WEIGHT_DEPENDENT: "{here}; it depends on whether body weight or age is allowed for",
    WhyNoCall.WITHIN_DAYS_AND_LITTERS: "{here}, which allows for {covariates}days, litters and outliers",
    WhyNoCall.WITHIN_OUTLIERS: "{here}, which allows for {covariates}outliers",
}


def why_no_call(result: Row, alpha: float) -> str:
    p = p_text(result["p_value"])
    return _REASONS[result["why_no_call"]].format(
        status=WHY_NOT_TESTED.get(result["status"]),
        p=p,
        here=f"p is just above {p} here" if p == p_text(alpha) else f"p = {p} here",
        alpha=p_text(alpha),
        shares=_shares(result),
        covariates=f"{printable(result['covariates'], 60)}, " if result["covariates"] else "",
    )


def _shares(result: Row) -> str:
    mutants, controls = result["mutant_mean"], result["control_mean"]
    return (
        "" if controls is None else f": {mutants:.0%} of mutants and {controls:.0%} of controls are unusual"
    )


def impc_effect(result: Row) -> str:
    """By the IMPC's model or, for a test without coefficients, by ours."""
    found = []
    for sex in result["impc_sexes"].replace("both", "").split(" "):
        prefix = "_".join(filter(None, [result["impc_analysis"], sex]))
        if (estimate := result[f"{prefix}_estimate"]) is not None:
            found.append(Effect(sex or result["sole_sex"], estimate, se=result[f"{prefix}_se"]))
    return "; ".join(map(str, found or shown_effects(result)))


def dispute_columns(results: pa.Table, criteria: Criteria) -> tuple[pa.Array, pa.Array]:
    """For each of some `interpreted` rows, the IMPC's effect and why it is no call; null for the others."""
    effect, reason = np.full((2, len(results)), None, object)
    numbered = results.append_column("row", pa.array(np.arange(len(results))))
    for row in impc_only_calls(numbered, criteria).to_pylist():
        effect[row["row"]], reason[row["row"]] = impc_effect(row), why_no_call(row, criteria.alpha)
    return pa.array(effect, pa.string()), pa.array(reason, pa.string())
