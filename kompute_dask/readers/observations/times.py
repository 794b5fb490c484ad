"""Parse the times of a time course: numbers, with at most one unit, as in `15 min` or `Week 4`."""

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.missing import means_missing

_TIME = re.compile(r"([^\W\d]*)[ .=]*(-?\d+(?:[.,]\d+)?) ?([^\W\d]*|')\.?")


def has_units(labels: pa.DictionaryArray) -> bool:
    matches = filter(None, map(_TIME.fullmatch, labels.dictionary.to_pylist()))
    return any(match[1] or match[3] for match in matches)


def parse_times(labels: pa.DictionaryArray) -> NDArray[np.float64]:
    codes = cells.codes(labels)
    times = np.full(len(labels.dictionary) + 1, np.nan)
    in_use = np.bincount(codes, minlength=len(times))
    usual, problems = "", {}
    for code, text in enumerate(labels.dictionary.to_pylist()):
        if not in_use[code] or means_missing(text, ()):
            continue
        if match := _TIME.fullmatch(text):
            times[code] = float(match[2].replace(",", "."))
            unit = (match[1] + match[3]).casefold()
            unit = unit.removesuffix("s") or unit
            usual = usual or unit
        if not match or unit not in ("", usual):
            problems[code] = "is not a time like the others. Write every time as a number, in one unit."
    if problems:
        raise cells.BadCell(codes, problems)
    return times[codes]
