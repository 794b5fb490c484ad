"""Judge whether a run's p-values can be trusted, by the false-positive rates of its resamples."""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import Any

import pandas as pd

# A rate is too high when its whole 95% interval is above this multiple of the nominal rate, and holds when
# it is wholly below.
TOLERATED_RATIO = 2.0
# A threshold can be judged when the resamples should give this many calls at it.
LEAST_EXPECTED_CALLS = 5


class Trust(StrEnum):
    HOLDS = auto()
    HOLDS_AS_FAR_AS_CHECKED = auto()
    SUSPECT = auto()  # too many false positives, but the count is uncertain
    FAILS_IN_PLACES = auto()
    FAILS = auto()
    TOO_FEW_RESAMPLES = auto()
    NOT_RESAMPLED = auto()
    NONE_ANALYSED = auto()
    POWER_STUDY = auto()
    OTHER_SETTINGS = auto()
    NO_WINDOW = auto()


def too_high(rates: pd.DataFrame) -> pd.Series:
    return (rates["measure"] != "power") & (rates["lower"] > TOLERATED_RATIO * rates["threshold"])


def holds(rates: Any) -> Any:
    return rates["upper"] <= TOLERATED_RATIO * rates["threshold"]


def judged_threshold(rates: pd.DataFrame) -> float | None:
    """The strictest threshold at which these rows have enough resamples."""
    enough = rates["tests"] * rates["threshold"] >= LEAST_EXPECTED_CALLS
    return float(rates["threshold"][enough].min()) if enough.any() else None


def own_rates(rates: pd.DataFrame, testing: Mapping[str, Any]) -> pd.DataFrame:
    """The rows about the analysis that makes the run's calls, down to its threshold."""
    is_own = (rates["analysis"] == testing["analyses"][-1]) & (rates["rule"] == "genotype")
    return rates[is_own & (rates["threshold"] >= testing["alpha"])].sort_values("threshold", kind="stable")


def trust_in(
    rates: pd.DataFrame | None, testing: Mapping[str, Any], study: Mapping[str, Any]
) -> tuple[Trust, pd.Series | None]:
    """The judgement, and the row that tells most. The settings are those of the results and resamples."""
    if rates is None:
        return Trust.NOT_RESAMPLED, None
    if study["effect"]:
        return Trust.POWER_STUDY, None
    if testing["analyses"][-1] not in study["analyses"] or study["min_mice"] != testing["min_mice"]:
        return Trust.OTHER_SETTINGS, None
    rates = own_rates(rates, testing)
    overall = rates[rates["level"] == "overall"]
    if overall.empty:
        return Trust.NONE_ANALYSED, None
    if len(failed := overall[too_high(overall)]):
        return Trust.FAILS, failed.iloc[0]
    holding, judged = overall[holds(overall)], overall[overall["threshold"] == judged_threshold(overall)]
    suspect = judged[judged["rate_over_nominal"] > TOLERATED_RATIO]
    rules = {
        Trust.FAILS_IN_PLACES: too_high(rates).any(),
        Trust.SUSPECT: len(suspect),
        Trust.HOLDS: holds(overall.iloc[0]),
        Trust.HOLDS_AS_FAR_AS_CHECKED: len(holding),
    }
    telling = next(rows for rows in (suspect, holding, judged, overall[-1:]) if len(rows)).iloc[0]
    return next(filter(rules.get, rules), Trust.TOO_FEW_RESAMPLES), telling
