"""Which controls a result was made with, in a chain of releases linked by `--previous`.

Each result records the release in which it was fitted, and each control the release in which it arrived.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kompute_dask.io.manifest import Manifest
from kompute_dask.io.results import LATE_CONTROLS
from kompute_dask.io.series import SeriesEntry
from kompute_dask.stats.comparisons import Integers

FIRST_RELEASE = 1


def arrivals(entry: SeriesEntry, late_controls: pa.Table) -> Integers:
    """The release in which each row of a series arrived, given its rows of `late_controls`."""
    release = np.full(entry.n_rows, FIRST_RELEASE)
    release[late_controls["row"].to_numpy()] = late_controls["arrived_in_release"].to_numpy()
    return release


def rows_used(run: Manifest, entry: SeriesEntry, fitted_in_release: int) -> NDArray[np.bool_]:
    """For each row of `read_series`: False if it is a control that arrived after the result was fitted."""
    if not run.has(LATE_CONTROLS.name):
        return np.ones(entry.n_rows, bool)
    late = run.read(LATE_CONTROLS.name, filters=[("series_id", "=", entry.series_id)])
    return arrivals(entry, late) <= fitted_in_release
