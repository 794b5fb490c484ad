"""Whether a run's p-values can be trusted, judged by its resamples and put in plain words."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import pandas as pd

from kompute_dask.report.wording import METHOD_TITLES, joined, p_text, times_text

# A rate is too high when its whole 95% interval is above this multiple of the nominal rate.
TOLERATED_RATIO = 2.0
# A threshold can be judged when the resamples should give this many calls at it.
LEAST_EXPECTED_CALLS = 5
MOST_NAMED_PLACES = 5

_MEASURE = "Run `kompute-dask resample` on the same observations and `--out`, then `kompute-dask report`."
_NULL_CAVEATS = {
    "structured": "Resamples do not keep litters together, and nearly always have controls on their days. "
    "`--null colonies` and `--null days` are the harder tests.",
    "days": "Resamples do not keep litters together; `--null colonies` tests that.",
    "colonies": "The lines tested were real wild-type colonies, litters included.",
}


class Verdict(NamedTuple):
    level: Literal["yes", "partly", "no", "unknown"]
    headline: str
    reasons: list[str]


def too_high(rates: pd.DataFrame) -> pd.Series:
    return (rates["measure"] != "power") & (rates["lower"] > TOLERATED_RATIO * rates["threshold"])


def judged_threshold(rates: pd.DataFrame, alpha: float) -> float | None:
    """The strictest threshold, no stricter than alpha, at which these rows have enough resamples."""
    enough = (rates["tests"] * rates["threshold"] >= LEAST_EXPECTED_CALLS) & (rates["threshold"] >= alpha)
    return float(rates["threshold"][enough].min()) if enough.any() else None


def judge(
    rates: pd.DataFrame | None, testing: Mapping[str, Any], study: Mapping[str, Any], names: Mapping[str, str]
) -> Verdict:
    """`testing` and `study` are the settings of the results and resamples; `names` name the procedures."""
    if not testing:
        return Verdict("unknown", "This run has no p-values of its own to check.", [])
    if rates is None:
        return Verdict("unknown", "Not checked: this run has no false-positive study.", [_MEASURE])
    if study["effect"]:
        reason = (
            f"Each resample has a planted effect of {study['effect']:g} SD, so no call among them is false. "
            "Resample without `--effect` to check the p-values."
        )
        return Verdict("unknown", "Not checked: this run's resamples measure power.", [reason])
    analysis, alpha = testing["analyses"][-1], testing["alpha"]
    if analysis not in study["analyses"] or study["min_mice"] != testing["min_mice"]:
        reason = "Resample with the `--analyses` and `--min-mice` of the results."
        return Verdict(
            "unknown", "Not checked: the resamples were analysed in another way than the results.", [reason]
        )
    rates = rates[rates["threshold"] >= alpha]
    ours = rates[(rates["analysis"] == analysis) & (rates["rule"] == "genotype")]
    return _weigh(ours, alpha, [*_others(rates, analysis), _NULL_CAVEATS[study["null"]]], names)


def _weigh(rates: pd.DataFrame, alpha: float, context: list[str], names: Mapping[str, str]) -> Verdict:
    overall = rates[rates["level"] == "overall"].sort_values("threshold")
    if len(failed := overall[too_high(overall)]):
        return Verdict(
            "no",
            "No. They give far more false positives than they claim.",
            [_evidence(failed.iloc[0]), *context],
        )
    threshold = judged_threshold(overall, alpha)
    if threshold is None:
        return Verdict("unknown", "Too few resamples to tell.", [_more_needed(alpha)])
    judged = overall[overall["threshold"] == threshold].iloc[0]
    reasons = [_evidence(judged)]
    if threshold > alpha:
        reasons.append(_more_needed(alpha))
    if places := _failing_places(rates, names):
        return Verdict(
            "partly",
            "Not everywhere. Some places have too many false positives.",
            [*reasons, places, *context],
        )
    if judged["rate_over_nominal"] > TOLERATED_RATIO:
        return Verdict(
            "partly",
            "With caution. False positives seem too frequent, but the count is uncertain.",
            [*reasons, *context],
        )
    if threshold > alpha:
        return Verdict(
            "partly",
            f"Yes down to p < {p_text(threshold)}; too few resamples to check further.",
            [*reasons, *context],
        )
    return Verdict(
        "yes", "Yes. False positives are about as rare as claimed, or rarer.", [*reasons, *context]
    )


def _more_needed(alpha: float) -> str:
    needed = f"{LEAST_EXPECTED_CALLS / alpha:,.0f} resamples"
    return f"Calls are made at p < {p_text(alpha)}. Checking that takes {needed}: raise `--repeats`."


def _evidence(row: pd.Series) -> str:
    lower, upper = (times_text(row[end] / row["threshold"]) for end in ("lower", "upper"))
    return (
        f"Of {row['tests']:,} control groups posing as mutant lines, the {row['analysis']} analysis "
        f"called {row['calls']:,} at p < {p_text(row['threshold'])}, "
        f"where {row['tests'] * row['threshold']:,.1f} were expected by chance: "
        f"{times_text(row['rate_over_nominal'])} the nominal rate (95% interval {lower} to {upper})."
    )


def _others(rates: pd.DataFrame, analysis: str) -> list[str]:
    """The IMPC's analyses on the same resamples."""
    rows = rates[
        (rates["level"] == "overall") & (rates["rule"] == "genotype") & (rates["analysis"] != analysis)
    ]
    threshold = judged_threshold(rows, 0)
    rows = rows[(rows["threshold"] == threshold) & (rows["analysis"] != "calibrated")]
    ratios = [f"{times_text(row.rate_over_nominal)} ({row.analysis})" for row in rows.itertuples()]
    said = f"The IMPC's analyses, on the same resamples: {' and '.join(ratios)} the nominal rate."
    return [said] if ratios else []


def _failing_places(rates: pd.DataFrame, names: Mapping[str, str]) -> str:
    failing = rates[too_high(rates)].sort_values("rate_over_nominal", ascending=False, kind="stable")
    failing = failing[failing["level"].isin(["method", "centre", "procedure"])].fillna(
        {"phenotyping_center": "", "procedure_stable_id": "", "method": ""}
    )
    labels = (
        joined(
            METHOD_TITLES.get(row.method),
            row.phenotyping_center,
            names.get(row.procedure_stable_id, row.procedure_stable_id),
        )
        for row in failing.itertuples()
    )
    places = [label for label in dict.fromkeys(labels) if label]
    more = f" and {len(places) - MOST_NAMED_PLACES} more" if len(places) > MOST_NAMED_PLACES else ""
    return f"Doubt the calls of: {'; '.join(places[:MOST_NAMED_PLACES])}{more}." if places else ""
