"""Draw null lines of a chosen size and number of days, to plan a study on one's own controls."""

import numpy as np

from kompute_dask.stats.comparisons import Comparisons, Mice, owners, real_lines
from kompute_dask.stats.resampling.streams import SHIFT, Streams, uniforms
from kompute_dask.stats.resampling.structured import structured_lines


def designed_lines(
    controls: Mice, mice: int, days: int, streams: Streams, *, empty_days: bool
) -> Comparisons:
    """For each stream, a line that is spread evenly over so many consecutive control days.

    Where a day has too few controls, those of the nearest days stand in, and count as tested on that day.
    """
    calendar, rank = np.unique(controls.day, return_inverse=True)
    days, sexes = min(days, len(calendar)), np.unique(controls.sex)
    # A sex keeps at least one control, so that the whole line can be drawn.
    sex = np.resize(sexes, mice)
    sex = sex[np.arange(mice) // len(sexes) < np.bincount(controls.sex)[sex] - 1]
    day = np.arange(len(sex)) * days // max(len(sex), 1)
    posing = controls.take(np.zeros(len(sex), np.int64))._replace(day=day, sex=sex)
    pattern = real_lines(posing, np.array([0, len(sex)]))
    if len(sex) == 0:
        return real_lines(pattern.mutants, np.zeros(len(streams) + 1, np.int64))
    lines = structured_lines(
        controls._replace(day=rank), pattern, np.zeros(len(streams), np.int64), streams, empty_days=empty_days
    )
    line, mutants = owners(lines.start), lines.mutants
    shift = (uniforms(streams, np.full(len(streams), SHIFT)) * (len(calendar) - day[-1])).astype(np.int64)
    planned = np.empty(len(line), np.int64)
    by_sex = np.tile(day[np.argsort(sex, kind="stable")], len(streams))
    planned[np.lexsort((mutants.sex, line))] = shift[line] + by_sex
    return lines._replace(mutants=mutants._replace(day=calendar[planned]).take(np.lexsort((planned, line))))
