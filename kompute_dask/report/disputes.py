"""Explain in words a call that only the IMPC's analyses make."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.interpret.columns import only
from kompute_dask.interpret.criteria import FDR, Criteria
from kompute_dask.interpret.disputes import WhyNoCall, impc_only_calls
from kompute_dask.report.effects import Effect, shown_effects
from kompute_dask.report.figures import by_distinct, fixed, p_figures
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
    WhyNoCall.FAULTY_DAY: "{here}; the IMPC keeps the mice of a day on which the assay failed",
    WhyNoCall.NEAR_MISS: f"{{here}}; a near miss, with q < {FDR}, so it may well be real",
    WhyNoCall.SMALLER_EFFECT: "{here}; once {covariates}drift and outliers are allowed for, "
    "the effect is under half of the IMPC's",
    WhyNoCall.ONE_SEX_PASSES: "{here}; the IMPC tries three tests, and only that of one sex passes",
    WhyNoCall.WITHIN_DAYS_AND_LITTERS: "{here}; the effect is less certain than the IMPC says "
    "when one allows for {covariates}days, litters and outliers",
    WhyNoCall.WITHIN_OUTLIERS: "{here}, which allows for {covariates}outliers",
}
SHORT_REASONS = {
    WhyNoCall.NOT_TESTED: "not tested here",
    WhyNoCall.BY_RULE: "called by a rule, without controls",
    WhyNoCall.P_IS_OF_FEMALES: "only in males",
    WhyNoCall.UNCALIBRATED: "not by the overall p-value",
    WhyNoCall.UNDERPOWERED: "too few mice or days",
    WhyNoCall.ONE_MOUSE: "one mouse",
    WhyNoCall.ODD_DAY: "one odd day",
    WhyNoCall.NO_NEAR_CONTROLS: "no controls near its days",
    WhyNoCall.ONE_DAY: "one test day",
    WhyNoCall.WEIGHT_DEPENDENT: "body weight or age",
    WhyNoCall.FAULTY_DAY: "a day on which the assay failed",
    WhyNoCall.NEAR_MISS: f"a near miss, with q < {FDR}",
    WhyNoCall.SMALLER_EFFECT: "mostly drift or outliers",
    WhyNoCall.ONE_SEX_PASSES: "the test of one sex alone",
    WhyNoCall.WITHIN_DAYS_AND_LITTERS: "within what days and litters explain",
    WhyNoCall.WITHIN_OUTLIERS: "within what outliers explain",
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


def placed_disputes(results: pa.Table, criteria: Criteria) -> tuple[pa.Table, pa.Array]:
    """`impc_only_calls` of some `interpreted` rows, and each row's place among them or null."""
    rows = pa.array(np.arange(len(results)))
    theirs = impc_only_calls(results.append_column("row", rows), criteria).combine_chunks()
    return theirs, pc.index_in(rows, theirs["row"].combine_chunks())


def reasons(theirs: pa.Table, alpha: float) -> pa.Array:
    """`why_no_call` of each row."""
    keys, means = ["why_no_call", "status", "covariates"], ["mutant_mean", "control_mean"]
    rows = theirs.select([*keys, *means, "p_value"]).append_column("p", p_figures(theirs["p_value"]))
    for name in means:
        share = only(rows[name], pc.equal(rows["why_no_call"], WhyNoCall.BY_RULE.value))
        rows = rows.append_column(f"{name}_percent", fixed(100 * share.to_numpy()))
    return by_distinct(rows, [*keys, *rows.column_names[-3:]], lambda row: why_no_call(row, alpha))


def reason_column(results: pa.Table, criteria: Criteria) -> pa.Array:
    """For each of some `interpreted` rows, why only the IMPC calls it; null for the others."""
    theirs, place = placed_disputes(results, criteria)
    return reasons(theirs, criteria.alpha).take(place)
