"""Count the controls and mutants of each part, and total them for the summary."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from kompute_dask.readers.observations.schema import CONTROL
from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.groups import group_rows
from kompute_dask.stages.ingest.rows import SeriesRows

CONTROLS, MUTANTS = "controls", "mutants"
MOST_NAMED_LINES = 8


def count_groups(mice: SeriesRows, series: pa.Table) -> list[tuple[str, str, int]]:
    """Centre, group and mice: for the controls, for all mutants and, if they are few, for each line."""
    centres = cells.encode(series["phenotyping_center"])
    centre = cells.codes(centres)[mice["series"]]
    bounds = np.flatnonzero(np.diff(centre, prepend=-1, append=-1))
    counts = []
    for start, stop in pairwise(bounds):
        here = mice.take(slice(start, stop))
        is_control = here["group"] == CONTROL
        groups = {CONTROLS: is_control, MUTANTS: ~is_control}
        if np.count_nonzero(np.bincount(here["colony_id"][~is_control])) <= MOST_NAMED_LINES:
            line, first = group_rows([here["colony_id"], here["zygosity"], is_control])
            for row in first[~is_control[first]]:
                colony, zygosity = (
                    here.names[name][here[name][row]].as_py() for name in ("colony_id", "zygosity")
                )
                groups[f"{colony} ({zygosity})"] = line == line[row]
        name = centres.dictionary[centre[start]].as_py()
        counts += [(name, group, _n_mice(here, rows)) for group, rows in sorted(groups.items())]
    return counts


def _n_mice(mice: SeriesRows, rows: np.ndarray) -> int:
    """The different ids or, where there are none, the mice of the fullest series."""
    fullest = np.bincount(mice["series"][rows]).max(initial=0)
    return int(max(np.count_nonzero(np.bincount(mice["mouse_id"][rows])), fullest))


def total_groups(parts: Iterable[Iterable[Any]]) -> Counter[str]:
    """Total the parts' counts. Parts share mice, so each centre's fullest part counts: a lower bound."""
    most = Counter[tuple[str, str]]()
    for centre, group, n_mice in (count for part in parts for count in part):
        most[centre, group] = max(most[centre, group], n_mice)
    totals = Counter[str]()
    for (_, group), n_mice in most.items():
        totals[group] += n_mice
    return totals
