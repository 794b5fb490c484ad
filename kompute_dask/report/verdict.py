"""Word the verdict on whether a run's p-values can be trusted, with its evidence."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from kompute_dask.analyses import IMPC_ANALYSES, WINDOWED
from kompute_dask.interpret.trust import Trust, holds, judged_threshold, own_rates, too_high, trust_in
from kompute_dask.report.wording import METHOD_TITLES, joined, p_text, readable_names, times_text
from kompute_dask.stats.rates import PERIOD_DAYS, TAIL
from kompute_dask.storage.schemas.results import FALSE_POSITIVES
from kompute_dask.storage.stored_run import StoredRun

# With this many expected, p-values that are exactly right are seen to hold about nine times in ten.
TELLING_EXPECTED_CALLS = 15
# Where this many resamples count as one, the controls limit the interval more than the repeats do.
HEAVY_SHARING = 5
# Sharing that is too slight to see now can dominate after more repeats than this many times as many.
SAFE_FACTOR = 10
MOST_USEFUL_REPEATS = 1_000_000
MOST_NAMED_PLACES = 5

NO_WINDOW = (
    "The windowed analysis needs dates, and the mice have none. Give --analyses standard or calibrated."
)
_NULL_CAVEATS = {
    "structured": "Resamples do not keep litters together, and nearly always have controls on their days. "
    "`--null colonies` and `--null days` are the harder tests.",
    "days": "Resamples do not keep litters together; `--null colonies` tests that.",
    "colonies": "The lines tested were real wild-type colonies, litters included.",
}

# For each judgement its level and headline and, where no rate speaks, the reason.
WORDS: dict[Trust, tuple[Any, ...]] = {
    Trust.HOLDS: ("yes", "Yes. False positives are about as rare as claimed, or rarer, at p < {p}."),
    Trust.HOLDS_AS_FAR_AS_CHECKED: (
        "partly",
        "They hold down to p < {p}; too few resamples to check further.",
    ),
    Trust.SUSPECT: (
        "partly",
        "With caution. False positives seem too frequent at p < {p}, but the count is uncertain.",
    ),
    Trust.FAILS_IN_PLACES: ("partly", "Not everywhere. Some places have too many false positives."),
    Trust.FAILS: ("no", "No. They give far more false positives than they claim, at p < {p}."),
    Trust.TOO_FEW_RESAMPLES: ("unknown", "Too few resamples to tell."),
    Trust.NOT_RESAMPLED: (
        "unknown",
        "Not checked: this run has no false-positive study.",
        "Run `kompute-dask resample` on the same observations and `--out`, then `kompute-dask report`.",
    ),
    Trust.NONE_ANALYSED: (
        "unknown",
        "Not checked: no resample could be analysed.",
        "A resample turns controls into mutants, so it needs more controls than a line has mice.",
    ),
    Trust.POWER_STUDY: (
        "unknown",
        "Not checked: this run's resamples measure power.",
        "The stored resamples have a planted effect of {effect:g} SD. "
        "Resample without `--effect` for a verdict on the p-values, and to look at false calls.",
    ),
    Trust.OTHER_SETTINGS: (
        "unknown",
        "Not checked: the resamples were analysed in another way than the results.",
        "Resample with the `--analyses` and `--min-mice` of the results.",
    ),
    Trust.NO_WINDOW: ("unknown", "Not checked: there is no window.", NO_WINDOW),
}


class Verdict(NamedTuple):
    level: Literal["yes", "partly", "no", "unknown"]
    headline: str
    reasons: list[str]  # what to do about it comes first


def lacks_windows(run: StoredRun) -> bool:
    """Whether the last analysis asked for is the windowed one, and no series has dates."""
    return list(run.study.get("analyses", ()))[-1:] == [WINDOWED] and not any(
        entry.is_dated for entry in run.catalog()
    )


def verdict_on(run: StoredRun) -> Verdict:
    rates = None
    if run.has(FALSE_POSITIVES.name) and lacks_windows(run):
        return _unchecked(Trust.NO_WINDOW, run.study)
    if run.has(FALSE_POSITIVES.name):
        rates = run.read(FALSE_POSITIVES.name, filters=[("level", "!=", "parameter")]).to_pandas()
    return judge(rates, dict(run.testing), run.study, readable_names(run.catalog(), "procedure"))


def judge(
    rates: pd.DataFrame | None, testing: Mapping[str, Any], study: Mapping[str, Any], names: Mapping[str, str]
) -> Verdict:
    """`testing` and `study` are the settings of the results and resamples; `names` name the procedures."""
    trust, telling = trust_in(rates, testing, study)
    if rates is None or telling is None:
        return _unchecked(trust, study)
    own = own_rates(rates, testing)
    strictest, reasons = own[own["level"] == "overall"].iloc[0], [_evidence(telling)]
    if trust != Trust.FAILS and not holds(strictest):
        reasons.insert(0, _more_needed(strictest, study))
    if trust == Trust.FAILS_IN_PLACES:
        reasons.insert(0, _failing_places(own, names))
    if trust != Trust.TOO_FEW_RESAMPLES:
        others = _others(rates, testing["analyses"][-1], testing["alpha"])
        reasons += [*others, _NULL_CAVEATS[study["null"]]]
    level, headline = WORDS[trust]
    return Verdict(level, headline.format(p=p_text(telling["threshold"])), reasons)


def _unchecked(trust: Trust, study: Mapping[str, Any]) -> Verdict:
    level, headline, reason = WORDS[trust]
    return Verdict(level, headline, [reason.format(**study)])


def _more_needed(row: pd.Series, study: Mapping[str, Any]) -> str:
    """What it would take to check the threshold of this row."""
    threshold = f"p < {p_text(row['threshold'])}"
    if row["upper"] == 1 and row["calls"] < row["tests"]:
        return (
            f"The controls span one period of {PERIOD_DAYS} days or have no dates, so all resamples share "
            f"the same mice and no `--repeats` would check {threshold}."
        )
    reach = f"At {threshold}, where calls are made, the rate could be up to "
    reach += f"{times_text(row['upper'] / row['threshold'])} nominal."
    if study["null"] == "colonies":
        return f"{reach} Each colony counts once; `--null structured` can be repeated."
    independent = _independent_tests(row)
    if (
        row["tests"] > HEAVY_SHARING * independent
        and row["tests"] * row["threshold"] >= TELLING_EXPECTED_CALLS
    ):
        return (
            f"{reach} More `--repeats` are unlikely to tell: these resamples share so many mice that they "
            f"count as about {independent:,.0f}. More controls would."
        )
    factor = max(TELLING_EXPECTED_CALLS / row["threshold"] / independent, 2)
    step = 10 ** math.floor(math.log10(study["repeats"] * factor))
    repeats = math.ceil(study["repeats"] * factor / step) * step
    if repeats > MOST_USEFUL_REPEATS:
        return f"{reach} These controls are too few for any `--repeats` to tell."
    if _will_hold(row, row["tests"] / independent, repeats / study["repeats"]):
        return f"{reach} About `--repeats {repeats}` should tell."
    return f"{reach} Try `--repeats {repeats}`, though resamples share mice and may never tell."


def _will_hold(row: pd.Series, sharing: float, factor: float) -> bool:
    """Whether `factor` times the repeats would show that the rate holds.

    More repeats reuse the same mice, so the part of the variance that is owed to sharing does not shrink.
    """
    independent = factor * row["tests"] / (1 + (sharing - 1) * factor)
    rate = max(row["calls"] / row["tests"], row["threshold"])
    projected = {"upper": _upper_limit(independent, rate), "threshold": row["threshold"]}
    return factor <= SAFE_FACTOR and bool(holds(projected))


def _upper_limit(tests: Any, rate: float) -> Any:
    return betaincinv(tests * rate + 1, np.maximum(tests * (1 - rate), 1e-9), 1 - TAIL)


def _independent_tests(row: pd.Series) -> float:
    """How many independent tests would give an interval this wide. Resamples share mice, and count less."""
    counts = row["tests"] * np.geomspace(1e-6, 1, 600)
    uppers = _upper_limit(counts, row["calls"] / row["tests"])
    return float(counts[np.argmin(np.abs(uppers - row["upper"]))])


def _evidence(row: pd.Series) -> str:
    lower, upper = (times_text(row[end] / row["threshold"]) for end in ("lower", "upper"))
    return (
        f"Of {row['tests']:,} control groups posing as mutant lines, the {row['analysis']} analysis "
        f"called {row['calls']:,} at p < {p_text(row['threshold'])}, "
        f"where {row['tests'] * row['threshold']:,.1f} were expected by chance: "
        f"{times_text(row['rate_over_nominal'])} the nominal rate (95% interval {lower} to {upper})."
    )


def _others(rates: pd.DataFrame, analysis: str, alpha: float) -> list[str]:
    """The IMPC's analyses on the same resamples, by its own rule, at the strictest threshold that tells."""
    rows = rates[(rates["level"] == "overall") & (rates["rule"] == "impc") & (rates["threshold"] >= alpha)]
    rows = rows[rows["analysis"].isin(set(IMPC_ANALYSES) - {analysis})]
    # Many calls fix a rate well, however few were expected.
    telling = rows.groupby("threshold")["calls"].min() >= TELLING_EXPECTED_CALLS
    thresholds = [*telling.index[telling], *filter(None, [judged_threshold(rows)])]
    if not thresholds:
        return []
    rows = rows[rows["threshold"] == min(thresholds)]
    ratios = [f"{times_text(row.rate_over_nominal)} ({row.analysis})" for row in rows.itertuples()]
    return [
        f"The IMPC's analyses, by its own rule for a call, give {' and '.join(ratios)} the nominal rate "
        f"at p < {p_text(min(thresholds))} on the same resamples."
    ]


def _failing_places(rates: pd.DataFrame, names: Mapping[str, str]) -> str:
    failing = rates[too_high(rates)].sort_values("rate_over_nominal", ascending=False, kind="stable")
    failing = failing[failing["level"].isin(["method", "pooled_procedure", "centre", "procedure"])].fillna(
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
