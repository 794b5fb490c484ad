"""Decide what each result says (a call, nothing found, ...), and what a gene's results say together."""

from collections.abc import Sequence
from enum import StrEnum, auto

import numpy as np
import pyarrow as pa

from kompute_dask.interpret.columns import Mask, first_that_holds, is_one_of, is_true, numbers
from kompute_dask.interpret.criteria import FDR, Criteria
from kompute_dask.interpret.impc import IMPC_P_COLUMNS, fitted
from kompute_dask.methods import METHODS_WITH_MICE
from kompute_dask.stats.comparisons import Floats

# A p-value within this factor of the least possible is about as strong as its design allows.
NEAR_LIMIT = 3
ANSWER_COLUMNS = (
    *("method", "status", "significant", "p_value", "q_value", "least_possible_p", "impc_call"),
    *IMPC_P_COLUMNS,
)


class Answer(StrEnum):
    CALL = auto()
    DISCOVERY = auto()  # no call, but its q-value is below FDR
    ONE_SEX = auto()  # no call, but an uncalibrated run has one sex's p-value below alpha
    CANNOT_TELL = auto()  # the design is too small for the lack of a finding to mean anything
    NOTHING_FOUND = auto()
    NOT_TESTED = auto()


class GeneAnswer(StrEnum):
    CALL = auto()
    POOLED_CALL = auto()  # only when its lines are pooled
    DISCOVERY = auto()
    ONE_SEX = auto()
    CANNOT_TELL = auto()
    NOTHING_FOUND = auto()
    NOT_TESTED = auto()
    NO_RESULTS = auto()  # the run knows it only by its Z-scores or disease models


FINDINGS = (Answer.CALL, Answer.DISCOVERY)
# What a tally holds for some results. Tallies of parts of a table can be merged.
SUMS = (*Answer, "tested", "of_mice", "discoveries", "underpowered", "hopeless")
_MINIMA = ("least_p", "least_p_at_limit")


def answers(results: pa.Table, criteria: Criteria) -> pa.Array:
    rules = {
        Answer.CALL: is_true(results, "significant"),
        Answer.NOT_TESTED: ~is_one_of(results, "status", ["ok"]),
        Answer.DISCOVERY: _is_discovery(results),
        Answer.ONE_SEX: np.fmin(*sex_p_values(results, criteria)) < criteria.alpha,
        Answer.CANNOT_TELL: _is_at_limit(results) | _is_hopeless(results, criteria),
    }
    return first_that_holds(rules, Answer.NOTHING_FOUND)


def sex_p_values(results: pa.Table, criteria: Criteria) -> list[Floats]:
    """The females' and the males' by the IMPC's test. NaN if calibrated, as `p_value` then covers each."""
    return [
        np.nan * numbers(results, "p_value")
        if criteria.is_calibrated
        else fitted(results, f"{sex}_p").to_numpy()
        for sex in ("female", "male")
    ]


def is_underpowered(results: pa.Table, alpha: float) -> Mask:
    """Whether no effect, however large, could be a call."""
    return numbers(results, "least_possible_p") >= alpha


def _is_hopeless(results: pa.Table, criteria: Criteria) -> Mask:
    """Whether no effect could be a call or, if it were the only one in the run, a discovery."""
    least = numbers(results, "least_possible_p")
    return is_underpowered(results, criteria.alpha) & (least * criteria.tests >= FDR)


def _is_at_limit(results: pa.Table) -> Mask:
    """Whether even an enormous effect would have looked little stronger."""
    return numbers(results, "p_value") < NEAR_LIMIT * numbers(results, "least_possible_p")


def _is_discovery(results: pa.Table) -> Mask:
    """Viability and fertility go by their verdict alone."""
    return (numbers(results, "q_value") < FDR) & is_one_of(results, "method", METHODS_WITH_MICE)


def tally(results: pa.Table, by: Sequence[str], criteria: Criteria) -> pa.Table:
    """Count the answers in each group of results, with all else that `gene_answers` needs."""
    answer = pa.table({"answer": answers(results, criteria)})
    is_tested = ~is_one_of(answer, "answer", [Answer.NOT_TESTED])
    of_mice = is_tested & is_one_of(results, "method", METHODS_WITH_MICE)
    p = np.where(of_mice, numbers(results, "p_value"), np.inf)
    marks = {str(code): is_one_of(answer, "answer", [code]) for code in Answer} | {
        "tested": is_tested,
        "of_mice": of_mice,
        "discoveries": _is_discovery(results),
        "underpowered": is_underpowered(results, criteria.alpha),
        "hopeless": _is_hopeless(results, criteria),
    }
    columns = {name: results[name] for name in by} | {name: 1 * mark for name, mark in marks.items()}
    least = {"least_p": p, "least_p_at_limit": np.where(_is_at_limit(results), p, np.inf)}
    return merged([pa.table(columns | least)], by)


def merged(tallies: Sequence[pa.Table], by: Sequence[str]) -> pa.Table:
    """One tally from several, by some or all of their keys."""
    wanted = [*((str(name), "sum") for name in SUMS), *((name, "min") for name in _MINIMA)]
    totals = pa.concat_tables(tallies).group_by(list(by), use_threads=False).aggregate(wanted)
    return totals.rename_columns({f"{name}_{how}": name for name, how in wanted})


def gene_answers(tallies: pa.Table, has_pooled_call: Mask | bool = False) -> pa.Array:
    """The design cannot tell if the strongest result is at its limit, or no test could find anything."""
    count = {name: np.nan_to_num(numbers(tallies, name)) for name in SUMS}
    is_at_limit = numbers(tallies, "least_p_at_limit") == numbers(tallies, "least_p")
    rules = {
        GeneAnswer.NO_RESULTS: count["tested"] + count[Answer.NOT_TESTED] == 0,
        GeneAnswer.NOT_TESTED: count["tested"] == 0,
        GeneAnswer.CALL: count[Answer.CALL] > 0,
        GeneAnswer.POOLED_CALL: np.broadcast_to(has_pooled_call, len(tallies)),
        GeneAnswer.DISCOVERY: count[Answer.DISCOVERY] > 0,
        GeneAnswer.ONE_SEX: count[Answer.ONE_SEX] > 0,
        GeneAnswer.CANNOT_TELL: (count["of_mice"] > 0)
        & (is_at_limit | (count["hopeless"] == count["of_mice"])),
    }
    return first_that_holds(rules, GeneAnswer.NOTHING_FOUND)


def is_pooled_call(genes: pa.Table) -> Mask:
    """Of rows of `genes`. A pool of one line only repeats that line's result."""
    return is_true(genes, "significant") & (numbers(genes, "n_lines") > 1)
