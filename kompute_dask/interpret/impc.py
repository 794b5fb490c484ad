"""Decide which results the IMPC calls: which fit it publishes, which tests pass, and with which terms."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.analyses import IMPC_ANALYSES, PUBLISHED, STANDARD, WINDOWED
from kompute_dask.interpret import impc_terms
from kompute_dask.interpret.columns import Mask, first_that_holds, is_known, is_one_of, is_true, numbers
from kompute_dask.interpret.impc_terms import ABNORMAL, BOTH, DECREASED, FEMALE, INCREASED, MALE
from kompute_dask.stats.comparisons import Floats

IMPC_ALPHA = 1e-4
# By the sex that it speaks of, each test's prefix.
TESTS = {FEMALE: "female_", MALE: "male_", BOTH: ""}
IMPC_P_COLUMNS = [f"{analysis}_{test}p" for analysis in IMPC_ANALYSES for test in TESTS.values()]
# Each fit gives way to the next where that was made.
_FITS = (STANDARD, WINDOWED, PUBLISHED)
FIT_OF: dict[str, str] = {STANDARD: STANDARD, WINDOWED: PUBLISHED}  # on which an analysis's calls are made
# What `asserted` reads.
RULE_COLUMNS = [
    *("method", "pipeline_stable_id", "procedure_stable_id", "parameter_stable_id", "impc_terms"),
    *("summary", "standard_sexes", "n_female_mutants", "n_male_mutants"),
    *(f"{fit}_{test}{name}" for fit in _FITS for test in TESTS.values() for name in ("p", "estimate")),
    *(f"{STANDARD}_{test}{tail}_p" for test in TESTS.values() for tail in ("low", "high")),
]
UNCALLED_PROCEDURES = "ALT"  # their ids start with this
# Terms of anatomy are attached to a result, but make no call.
_CALLING = r"(^|; )\w+ \w+( MP(ATH)?:|;|$)"
_PASSING = ((), (DECREASED,), (INCREASED,), (DECREASED, INCREASED), (ABNORMAL,))

# The term of a pipeline, parameter, outcome and sex, or None.
Chooser = Callable[[str, str, str, str], str | None]


def least_p(p_values: Sequence[Floats] | Floats) -> Floats:
    return np.fmin.reduce(p_values)


def impc_p(results: pa.Table, analysis: str) -> Floats:
    """The p-value on which this analysis makes its call; NaN for a line that the IMPC does not analyse."""
    return least_p([numbers(results, f"{analysis}_{test}p") for test in TESTS.values()])


def fitted(results: pa.Table, name: str, analysis: str = WINDOWED) -> pa.ChunkedArray:
    """A figure, such as `male_p`, of this fit where it was made, and otherwise of the one before it."""
    figure = results[f"{STANDARD}_{name}"]
    for fit in _FITS[1 : _FITS.index(analysis) + 1]:
        figure = pc.if_else(is_known(results, f"{fit}_p"), results[f"{fit}_{name}"], figure)
    return figure


def published(results: pa.Table, name: str) -> pa.ChunkedArray:
    """A figure of the fit that the IMPC publishes."""
    return fitted(results, name, PUBLISHED)


def asserted(results: pa.Table, alpha: float, choose: Chooser | None, analysis: str = PUBLISHED) -> pa.Array:
    """Each row's assertions as `impc_terms` holds them. Without a map, every outcome has an unnamed term.

    A row without the IMPC's p-value keeps its `impc_terms`, which then come from a rule and not a test.
    """

    @functools.cache
    def text(method: str, pipeline: str, parameter: str, sexes: str, *codes: int) -> str | None:
        passing = {test: _PASSING[code] for test, code in zip(TESTS, codes, strict=True)}
        find = functools.partial(choose, pipeline, parameter) if choose else _unnamed
        return impc_terms.as_text(impc_terms.assertions(method, sexes, passing, find))

    codes = np.array([_passing(results, test, analysis, alpha) for test in TESTS.values()])
    passes = codes.any(axis=0) & ~is_known(results, "summary")  # The IMPC tests no time course.
    names = results.select(["method", "pipeline_stable_id", "parameter_stable_id"])
    names = names.append_column("sexes", analysed_sexes(results)).filter(passes)
    texts = pa.array(map(text, *names.to_pydict().values(), *codes[:, passes].tolist()), pa.string())
    is_tested = ~np.isnan(least_p([impc_p(results, name) for name in IMPC_ANALYSES]))
    by_test = texts.take(pa.array(np.cumsum(passes) - 1, mask=~passes))
    return pc.if_else(is_tested, by_test, results["impc_terms"]).combine_chunks()


def makes_call(results: pa.Table, terms: pa.Array | pa.ChunkedArray) -> Mask:
    """Whether these assertions, one text for each row, amount to a call."""
    is_uncalled = pc.starts_with(results["procedure_stable_id"].fill_null(""), UNCALLED_PROCEDURES)
    is_by_rule = pc.and_(results[f"{STANDARD}_p"].is_null(), results[f"{WINDOWED}_p"].is_null())
    counts = pc.or_(pc.invert(is_uncalled), is_by_rule)
    return np.asarray(pc.and_(counts, pc.match_substring_regex(terms, _CALLING)).fill_null(False))


def is_impc_call(results: pa.Table, alpha: float) -> Mask:
    """`impc_call`. Runs in formats 1 and 2 lack it, and there any passing test counts."""
    standard, windowed = (impc_p(results, analysis) for analysis in IMPC_ANALYSES)
    passes = np.where(np.isnan(windowed), standard, windowed) < alpha
    return np.where(is_known(results, "impc_call"), is_true(results, "impc_call"), passes)


def is_disputed(results: pa.Table, alpha: float) -> Mask:
    """Whether the IMPC tests or calls the line, and disagrees with `significant`."""
    theirs = is_impc_call(results, alpha)
    is_tested = is_known(results, f"{STANDARD}_p") | is_known(results, f"{WINDOWED}_p")
    return (is_tested | theirs) & (theirs != is_true(results, "significant"))


def analysed_sexes(results: pa.Table) -> pa.ChunkedArray:
    """`standard_sexes`. Runs in formats 1 and 2 lack it, and there the mutants' sexes stand in."""
    lacks = {FEMALE: numbers(results, "n_male_mutants") == 0, MALE: numbers(results, "n_female_mutants") == 0}
    return pc.coalesce(results["standard_sexes"], first_that_holds(lacks, BOTH))


def _unnamed(*_: str) -> str:
    return ""


def _passing(results: pa.Table, test: str, analysis: str, alpha: float) -> np.ndarray:
    """For each row, the place in `_PASSING` of the directions in which this test passes."""
    p, estimate = (fitted(results, f"{test}{name}", analysis).to_numpy() for name in ("p", "estimate"))
    low, high = (numbers(results, f"{STANDARD}_{test}{tail}_p") for tail in ("low", "high"))
    is_fisher = is_one_of(results, "method", ["fisher"])
    direction = np.select([is_fisher, estimate < 0, estimate > 0], [4, 1, 2], 4)
    return np.where(np.isnan(low), direction * (p < alpha), (low < alpha) + 2 * (high < alpha))
