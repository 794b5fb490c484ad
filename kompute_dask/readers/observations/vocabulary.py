"""Load `vocabulary.toml`, and test headers against its patterns."""

import re
import tomllib
from functools import cache, lru_cache
from importlib.resources import files

_WORDS = tomllib.loads((files("kompute_dask.readers") / "vocabulary.toml").read_text(encoding="utf-8"))

ROLE_NAMES: dict[str, dict[str, list[str]]] = _WORDS["roles"]
LABELS: dict[str, list[str]] = _WORDS["labels"]
EXPECTED_NAMES = frozenset(
    {"group", "id"}
    | {name for roles in ROLE_NAMES.values() for role, names in roles.items() for name in (role, *names)}
)


def header_is(header: str, *kinds: str) -> bool:
    """Whether the header matches any of these patterns of the vocabulary."""
    return any(_pattern(kind).fullmatch(_words(header)) for kind in kinds)


def is_body_weight(header: str) -> bool:
    """True for `Weight Value`, `BW (g)` or `Wt at cull`; not for `Soleus weight` or `Weight (%)`."""
    return header_is(header, "body_weight") and not re.search("[%/]", header)


@lru_cache(maxsize=1 << 14)
def _words(header: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))).casefold()


@cache
def _pattern(kind: str) -> re.Pattern[str]:
    text = _WORDS["headers"][kind]
    while "<" in text:
        text = re.sub(r"<(\w+)>", lambda part: _WORDS["parts"][part[1]], text)
    return re.compile(text.replace("\n", ""))
