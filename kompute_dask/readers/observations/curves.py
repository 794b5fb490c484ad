"""Find curves that have a column for each time, such as `Glucose 0 min`, `Glucose 15 min` and so on."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

from kompute_dask.readers.observations.vocabulary import header_is

LEAST_POINTS = 3
_NUMBER = re.compile(r"(?:([^\W\d_]+)[\s_.=]*)?((?:(?<!\S)-)?\d+(?:[.,]\d+)?)(?:[\s_.]*([^\W\d_]+))?")
_LAST_WORD = re.compile(r"[A-Z][a-z]+$|(?<=[a-z])[A-Z]$")

Point = tuple[str, float]  # the name of a curve, and a time


def read_point(header: str) -> tuple[str, str, float] | None:
    """The header without its time, the time's unit (empty if there is none) and the time."""
    found = []
    for match in _NUMBER.finditer(header):
        start, end, unit = match.start(2), match.end(2), ""
        before = last[0] if (last := _LAST_WORD.search(match[1] or "")) else match[1] or ""
        if header_is(before, "time_unit", "time_letter"):
            start, unit = match.end(1) - len(before), before
        if header_is(match[3] or "", "time_unit", "time_letter"):
            end, unit = match.end(3), match[3]
        name = re.sub(r"\(\s*\)|\b(at|on)\s*$", "", re.sub(r"[\s_.-]+$", "", header[:start]) + header[end:])
        found.append(
            (name.strip(" _.-"), unit.casefold().removesuffix("s"), float(match[2].replace(",", ".")))
        )
    return max(reversed(found), key=lambda point: bool(point[1]), default=None)


def find_curves(headers: Mapping[int, str], subject: str) -> Iterator[tuple[int, Point]]:
    """The columns that are sure to be points of a curve. One without a name is named `subject`."""
    curves: dict[tuple[str, str], dict[int, float]] = {}
    for column, header in headers.items():
        if point := read_point(header):
            curves.setdefault(point[:2], {})[column] = point[2]
    for (name, unit), points in curves.items():
        times = sorted(points.values())
        steps = [later - earlier for earlier, later in pairwise(times)]
        if len(times) < LEAST_POINTS or 0 in steps:
            continue
        # D1, D2 and D3 may be digits, and Taxon0, Taxon4 and Taxon7 are no times.
        is_spaced = math.gcd(*(round(step) for step in steps)) > 1 or (bool(unit) and max(steps) > 1)
        if header_is(unit, "time_unit") or (is_spaced and (unit in ("t", "d", "w", "h") or 0 in times)):
            yield from ((column, (name or subject, time)) for column, time in points.items())
