"""Find the calls that only the IMPC makes, and the reason why we make none."""

from enum import StrEnum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.analyses import STANDARD, WINDOWED
from kompute_dask.interpret.answers import Answer
from kompute_dask.interpret.columns import Mask, first_that_holds, is_known, is_one_of, is_true, numbers
from kompute_dask.interpret.criteria import Criteria
from kompute_dask.interpret.impc import TESTS, fitted, impc_p, is_impc_call, least_p


class WhyNoCall(StrEnum):
    NOT_TESTED = auto()
    BY_RULE = auto()
    P_IS_OF_FEMALES = auto()
    UNCALIBRATED = auto()
    UNDERPOWERED = auto()
    ONE_MOUSE = auto()
    ODD_DAY = auto()
    NO_NEAR_CONTROLS = auto()
    ONE_DAY = auto()
    WEIGHT_DEPENDENT = auto()
    FAULTY_DAY = auto()
    NEAR_MISS = auto()  # it is a discovery
    SMALLER_EFFECT = auto()  # under half of the IMPC's
    ONE_SEX_PASSES = auto()  # and the IMPC's test of both does not
    WITHIN_DAYS_AND_LITTERS = auto()
    WITHIN_OUTLIERS = auto()


_FLAGGED = list(WhyNoCall)[5:10]


def impc_only_calls(results: pa.Table, criteria: Criteria) -> pa.Table:
    """Of `interpreted` rows, those that only the IMPC calls, with these further columns.

    standard_call, windowed_call
        Whether a test of each analysis passes.
    impc_analysis, impc_p, impc_sexes
        The analysis that the IMPC publishes, its least p-value (NaN for a call by rule), and whose effects
        to show: `both`, `female`, `male` or `female male`.
    why_no_call
        A `WhyNoCall`.
    """
    results = results.filter(is_impc_call(results, criteria.alpha) & ~is_true(results, "significant"))
    female, male, both = (fitted(results, f"{test}p").to_numpy() for test in TESTS.values())
    reasons = {
        WhyNoCall.NOT_TESTED: ~is_one_of(results, "status", ["ok"]),
        WhyNoCall.BY_RULE: np.isnan(both),
        WhyNoCall.P_IS_OF_FEMALES: is_true(results, "is_p_of_females"),
        WhyNoCall.UNCALIBRATED: np.full(len(results), not criteria.is_calibrated),
        WhyNoCall.UNDERPOWERED: is_true(results, "is_underpowered"),
        WhyNoCall.FAULTY_DAY: numbers(results, "n_mutants_on_faulty_days") > 0,
        **{reason: is_true(results, f"flag_{reason}") for reason in _FLAGGED},
        WhyNoCall.NEAR_MISS: is_one_of(results, "answer", [Answer.DISCOVERY]),
        WhyNoCall.SMALLER_EFFECT: _is_under_half(results),
        WhyNoCall.ONE_SEX_PASSES: (both >= criteria.alpha) & (np.fmin(female, male) < criteria.alpha),
        WhyNoCall.WITHIN_DAYS_AND_LITTERS: is_known(results, "flag_one_day"),
    }
    # Where the model kept `Genotype:Sex`, its genotype coefficient is only the females' effect.
    is_by_sex = pc.match_substring(fitted(results, "terms"), "Genotype:Sex").fill_null(False).to_numpy()
    sexes = {
        "female male": is_by_sex & (np.maximum(female, male) < criteria.alpha),
        "both": ~is_by_sex & ((female < criteria.alpha) == (male < criteria.alpha)),
        "male": male < criteria.alpha,
    }
    columns = {
        **{f"{name}_call": impc_p(results, name) < criteria.alpha for name in (STANDARD, WINDOWED)},
        "impc_analysis": np.where(is_known(results, f"{WINDOWED}_p"), WINDOWED, STANDARD),
        "impc_p": pa.array(least_p([female, male, both]), from_pandas=True),
        "impc_sexes": first_that_holds(sexes, "female"),
        "why_no_call": first_that_holds(reasons, WhyNoCall.WITHIN_OUTLIERS),
    }
    return pa.table([*results.columns, *columns.values()], [*results.column_names, *columns])


def _is_under_half(results: pa.Table) -> Mask:
    """Of the effect in the IMPC's strongest test, against ours in the same sex."""
    p = np.nan_to_num([fitted(results, f"{test}p").to_numpy() for test in TESTS.values()], nan=1)
    theirs = np.choose(
        p.argmin(axis=0), [fitted(results, f"{test}estimate").to_numpy() for test in TESTS.values()]
    )
    ours = np.choose(p.argmin(axis=0), [numbers(results, f"{test}estimate") for test in TESTS.values()])
    return 2 * ours * np.sign(theirs) < np.abs(theirs)
