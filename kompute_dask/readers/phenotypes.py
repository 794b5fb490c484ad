"""Name phenotypes, and match their names between two files."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from kompute_dask.readers.tables import name_key

MOST_PHENOTYPES = 3000
_USUAL_STAGES = ("", "earlyadult")
_IMPC_ID = re.compile(r"([A-Za-z0-9-]+_[A-Za-z0-9]+)(_\d+)+")


class Phenotype(NamedTuple):
    name: str
    parameter_name: str
    procedure: str  # empty if unknown


def phenotype_names(parameters: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """Name each (parameter, life stage). The stage is added only where a parameter has several."""
    pairs = set(parameters)
    stages = Counter(parameter for parameter, _ in pairs)
    return {
        (parameter, stage): f"{parameter} ({stage})"
        if stages[parameter] > 1 and name_key(stage) not in _USUAL_STAGES
        else parameter
        for parameter, stage in pairs
    }


def procedure_group(identifier: str) -> str:
    """IMPC_DXA from a procedure's or a parameter's id; any other text stays as it is."""
    found = _IMPC_ID.match(identifier)
    return found[1] if found else identifier


def procedure_in_name(name: str) -> str:
    """The procedure that a matrix's heading shows: IMPC_DXA_004_001 or BC_Lean mass."""
    if _IMPC_ID.match(name):
        return procedure_group(name)
    return name.partition("_")[0] if "_" in name else ""


def match_names(wanted: Sequence[Sequence[str]], offered: Sequence[str]) -> np.ndarray:
    """For each phenotype, given by its names with the best first, its place in `offered`, or −1.

    Names match as they are, else apart from case and punctuation, else apart from a domain before one of
    them (`BC_Lean mass` and `Lean mass`). A match counts only if neither side has a second candidate.
    """
    places = np.full(len(wanted), -1)
    rules: list[tuple[Callable[[str], str], Callable[[str], str]]] = [
        (str, str),
        (_loose, _loose),
        (_loose, _without_domain),
        (_without_domain, _loose),
    ]
    for rank in range(max(map(len, wanted), default=0)):
        for ours, theirs in rules:
            taken = set(places.tolist())
            free = _unique((theirs(name), place) for place, name in enumerate(offered) if place not in taken)
            open_names = ((ours(names[rank]), i) for i, names in enumerate(wanted) if places[i] < 0)
            for key, index in _unique(open_names).items():
                places[index] = free.get(key, -1)
    return places


def _unique(pairs: Iterable[tuple[str, int]]) -> dict[str, int]:
    found = defaultdict(list)
    for key, place in pairs:
        found[key].append(place)
    return {key: places[0] for key, places in found.items() if key and len(places) == 1}


def _loose(name: str) -> str:
    """A key like `name_key`, except that CD4+ differs from CD4-, and a percentage from a count."""
    return name_key(re.sub(r"[+%]|(?<=\w)-(?!\w)", lambda sign: f"sign{ord(sign[0])}", name))


def _without_domain(name: str) -> str:
    return _loose(name.partition("_")[2])
