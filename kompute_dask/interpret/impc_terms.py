"""The IMPC's choice of term and sex for the tests that pass, as in its releases up to 23.

One thing differs: each sex gets its own direction, where the IMPC lets an increase displace a decrease.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from kompute_dask.methods import FISHER, MIXED_MODEL, REFERENCE_RANGE

BOTH, FEMALE, MALE, ANY_SEX = "both", "female", "male", "unspecified"
INCREASED, DECREASED, ABNORMAL, INFERRED = "increased", "decreased", "abnormal", "inferred"
OWN_DIRECTION = "own"

# The term that a parameter has for an outcome and a sex, or None.
TermFinder = Callable[[str, str], str | None]


class Assertion(NamedTuple):
    """A term for one sex, or for `both` together. The term is empty in a run without a map."""

    sex: str
    outcome: str
    term: str


class Lookup(NamedTuple):
    """Where a passing test seeks its term: under each outcome in turn, and within it under each sex."""

    outcomes: Sequence[str]
    sexes: Sequence[str]


# By method and test. An analysis of one sex has only the test of `both`.
LOOKUPS = {
    (MIXED_MODEL.name, BOTH): Lookup((OWN_DIRECTION, INFERRED, ABNORMAL), (ANY_SEX,)),
    (MIXED_MODEL.name, FEMALE): Lookup((OWN_DIRECTION, INFERRED, ABNORMAL), (ANY_SEX,)),
    (MIXED_MODEL.name, MALE): Lookup((OWN_DIRECTION, INFERRED), (ANY_SEX,)),
    (FISHER.name, BOTH): Lookup((ABNORMAL,), (ANY_SEX, FEMALE, MALE)),
    (FISHER.name, FEMALE): Lookup((ABNORMAL,), (ANY_SEX,)),
    (FISHER.name, MALE): Lookup((ABNORMAL,), (ANY_SEX,)),
    (REFERENCE_RANGE.name, BOTH): Lookup((ABNORMAL,), (ANY_SEX,)),
    (REFERENCE_RANGE.name, FEMALE): Lookup((ABNORMAL,), (FEMALE, ANY_SEX)),
    (REFERENCE_RANGE.name, MALE): Lookup((ABNORMAL,), (MALE, ANY_SEX)),
}
# These are called once, for all their sexes, if the parameter also has a term for a passing tail's direction.
CALLED_ONCE = {REFERENCE_RANGE.name}


def assertions(
    method: str, sexes: str, passing: Mapping[str, Sequence[str]], find: TermFinder
) -> list[Assertion]:
    """What the IMPC asserts, given the sexes analysed and the directions in which each test passes."""

    def term_of(test: str) -> list[Assertion]:
        lookup, sex = LOOKUPS[method, test], sexes if test == BOTH else test
        outcomes = [passing[test][0] if name == OWN_DIRECTION else name for name in lookup.outcomes]
        found = ((outcome, find(outcome, under)) for outcome in outcomes for under in lookup.sexes)
        return [Assertion(sex, outcome, term) for outcome, term in found if term is not None][:1]

    by_sex = [own for sex in (FEMALE, MALE) if sexes == BOTH and passing[sex] for own in term_of(sex)]
    chosen = by_sex or (term_of(BOTH) if passing[BOTH] else [])
    tails = (tail for own in by_sex for tail in passing[own.sex]) if method in CALLED_ONCE else ()
    if any(tail != ABNORMAL and find(tail, ANY_SEX) is not None for tail in tails):
        return [chosen[0]._replace(sex=sexes)]
    return chosen


def overall_sex(asserted: Sequence[Assertion]) -> str:
    sexes = {own.sex for own in asserted}
    return sexes.pop() if len(sexes) == 1 else BOTH


def as_text(asserted: Sequence[Assertion]) -> str | None:
    """The form in which `results` holds them: `female increased MP:0000218; male decreased MP:0000221`."""
    return "; ".join(" ".join(own).strip() for own in asserted) or None


def from_text(text: str | None) -> list[Assertion]:
    return [Assertion(*f"{own} ".split(" ")[:3]) for own in text.split("; ")] if text else []
