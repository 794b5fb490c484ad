"""Classify the labels of a categorical column: not scored, a finding, or a condition of the test."""

import re

from kompute_dask.readers.tables import name_key
from kompute_dask.readers.tables.missing import says_not_done

_ONE_EYE_SCORED = re.compile(
    r"no data (left|right) eye ?[,;] ?(.+)|(.+?) ?[,;] ?no data (left|right) eye", re.I
)
# The last two are in the IMPC's list of categories that count as missing.
_UNSCORED = frozenset({"na", "nd", "nt", "nr", "nan", "null", "absentlefteye", "absentrighteye"})
_PLACEHOLDER = re.compile(r"[?._/*]+|[-–—−]{2,}|#[A-Z/0]+[!?]")
_DASH, _PLUS = re.compile(r"[-–—−]"), re.compile(r"\++|\+/?-|±|pos(itive)?", re.IGNORECASE)

_FINDING = re.compile(r"\b(ab)?normal|as expected|\b(un)?affected|\b(mild|moderate|severe)\b")
_APPEARANCE = re.compile(
    r"\b(yes|no|y|n|true|false|none|present|absent|positive|negative|alive|dead|died|healthy|ok|grade|stage"
    r"|score|black|white|agouti|albino|brown|gr[ae]y|yellow|pale|dark|clear|opaque|cloudy|straight|kink\w*"
    r"|curl\w*|bent|fused|short|long|small|large|enlarged|reduced|increased|decreased|open|closed)\b|^[+-]+$"
)
_PERSON_OR_CLOCK = re.compile(r"(\w\. ?|dr\.? )+\w[\w'-]*\.?|\w+,? (\w\. ?)+|\d\d?:\d\d(:\d\d)?( ?[ap]m)?")
_NUMBERED = re.compile(r"(.{2,}?)[ _#-]*(\d{1,3}|(?<=[ _#-])[a-z])")


def scored_category(label: str) -> str | None:
    """The label, or None if it means 'not scored'. A label about two eyes gives the scored one."""
    if half := _ONE_EYE_SCORED.fullmatch(label):
        return scored_category(half[2] or half[3])
    is_unscored = name_key(label) in _UNSCORED or _PLACEHOLDER.fullmatch(label) or says_not_done(label)
    return None if is_unscored else label


def is_dash(label: str) -> bool:
    """Whether the label is a dash, which means 'not scored' unless other mice have a plus."""
    return bool(_DASH.fullmatch(label))


def is_plus(label: str) -> bool:
    return bool(_PLUS.fullmatch(label))


def are_findings(labels: set[str]) -> bool:
    """Whether any of these lower-case labels can only be a finding, such as `abnormal`."""
    return any(_FINDING.search(label) and not re.search("diet|chow|saline", label) for label in labels)


def may_be_findings(labels: set[str]) -> bool:
    return 2 * sum(bool(_APPEARANCE.search(label)) for label in labels) >= len(labels)


def are_conditions(labels: set[str]) -> bool:
    """Whether they are like `Mix 1` and `Mix 2`, like `J. Smith`, or like `10:30`."""
    if all(map(_PERSON_OR_CLOCK.fullmatch, labels)):
        return True
    stems = {match[1] if (match := _NUMBERED.fullmatch(label)) else "" for label in labels}
    return len(stems) == 1 and not re.search(r"^$|grade|stage|score|type|class|level|category", stems.pop())
