"""Recognise the words and phrases that stand for a missing value, such as `n/a` or `not scored`."""

import re
from collections.abc import Collection
from functools import lru_cache

_NO_NUMBER = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "null", "none", "\\n", "-", "–", "—", ".", "no data", "missing"}
    | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
)
# 'Not observed' and 'not detected' are findings, so those verbs are not here.
_DONE = (
    r"(scor|assess|examin|evaluat|record|measur|test|determin|defin|check|perform|analy[sz]|collect|imag|grad"
    r"|weigh|read|specifi)(e|ed|e?able)?|observable|available|applicable|known|done|taken"
)
_NOT_DONE = re.compile(
    rf"(not ?(yet )?|un|non ?|(cannot|can t|could not|couldn t)( be)? |(unable|not able|not possible) to )"
    rf"({_DONE})( .*)?|no ?(data|results?|score|sample|image|value|record|info|information)( .*)?"
    r"|image ?only|(data )?missing( data| value)?|pending|tbd"
)


def says_not_done(text: str) -> bool:
    """Whether it is a phrase such as `not scored`, `unobservable` or `no data for both eyes`."""
    return bool(_NOT_DONE.fullmatch(" ".join(re.findall(r"[^\W_]+", text.casefold()))))


def means_missing(text: str, missing: Collection[str]) -> bool:
    """Whether a text among numbers is a missing value. `ND` is not: it may mean too low to detect."""
    return text in missing or _is_no_number(text)


@lru_cache(maxsize=1 << 12)
def _is_no_number(text: str) -> bool:
    return text.casefold() in _NO_NUMBER or (text[:1].isalpha() and says_not_done(text))
