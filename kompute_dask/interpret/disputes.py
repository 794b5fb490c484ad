"""Find the calls that only the IMPC's analyses make, and the reason why we make none."""

from enum import StrEnum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.analyses import IMPC_ANALYSES, STANDARD, WINDOWED
from kompute_dask.interpret.columns import first_that_holds, is_known, is_one_of, is_true, numbers
from kompute_dask.interpret.criteria import Criteria
from kompute_dask.interpret.impc import TESTS, impc_p
from kompute_dask.interpret.results import are_opposite


class WhyNoCall(StrEnum):
    NOT_TESTED = auto()
    P_IS_OF_FEMALES = auto()
    UNCALIBRATED = auto()
    UNDERPOWERED = auto()
    ONE_MOUSE = auto()
    ODD_DAY = auto()
    NO_NEAR_CONTROLS = auto()
    ONE_DAY = auto()
    WEIGHT_DEPENDENT = auto()
    WITHIN_DAYS_AND_LITTERS = auto()
    WITHIN_OUTLIERS = auto()


_FLAGGED = list(WhyNoCall)[4:9]


def impc_only_calls(results: pa.Table, criteria: Criteria) -> pa.Table:
    """Of `interpreted` rows, those that only the IMPC calls, with these further columns.

    standard_call, windowed_call
        Whether each analysis calls it.
    impc_analysis, impc_p, impc_sexes
        The last of those, its p-value, and whose effects to show: `both`, `female`, `male` or `female male`.
    why_no_call
        A `WhyNoCall`.
    """
    least = np.fmin(*(impc_p(results, analysis) for analysis in IMPC_ANALYSES))
    results = results.filter((least < criteria.alpha) & ~is_true(results, "significant"))
    standard, windowed = (impc_p(results, analysis) for analysis in IMPC_ANALYSES)
    is_windowed = windowed < criteria.alpha
    reasons = {
        WhyNoCall.NOT_TESTED: ~is_one_of(results, "status", ["ok"]),
        WhyNoCall.P_IS_OF_FEMALES: is_true(results, "is_p_of_females"),
        WhyNoCall.UNCALIBRATED: np.full(len(results), not criteria.is_calibrated),
        WhyNoCall.UNDERPOWERED: is_true(results, "is_underpowered"),
        **{reason: is_true(results, f"flag_{reason}") for reason in _FLAGGED},
        WhyNoCall.WITHIN_DAYS_AND_LITTERS: is_known(results, "flag_one_day"),
    }
    columns = {
        "standard_call": standard < criteria.alpha,
        "windowed_call": is_windowed,
        "impc_analysis": np.where(is_windowed, WINDOWED, STANDARD),
        "impc_p": np.where(is_windowed, windowed, standard),
        "impc_sexes": pc.if_else(
            is_windowed, *(_sexes(results, name, criteria) for name in (WINDOWED, STANDARD))
        ),
        "why_no_call": first_that_holds(reasons, WhyNoCall.WITHIN_OUTLIERS),
    }
    return pa.table([*results.columns, *columns.values()], [*results.column_names, *columns])


def _sexes(results: pa.Table, analysis: str, criteria: Criteria) -> pa.Array:
    """Where the model kept `Genotype:Sex`, its genotype coefficient is only the females' effect."""
    female, male, both = (numbers(results, f"{analysis}_{test}p") < criteria.alpha for test in TESTS.values())
    is_by_sex = pc.match_substring(results[f"{analysis}_terms"], "Genotype:Sex").fill_null(False).to_numpy()
    rules = {
        "female male": are_opposite(results, f"{analysis}_") | (is_by_sex & female & male),
        "both": ~is_by_sex & (both | (female & male)),
        "male": male,
    }
    return first_that_holds(rules, "female")
