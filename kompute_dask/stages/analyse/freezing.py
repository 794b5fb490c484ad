"""Find the lines that keep their results from an earlier release, for `analyse --previous`."""

import functools
import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kompute_dask.config.analysis import AnalyseSettings
from kompute_dask.stages.registry import STAGES
from kompute_dask.stats.comparisons import Integers
from kompute_dask.steps.comparisons.slices import SeriesSlice
from kompute_dask.storage.lines import FIRST_RELEASE, SeriesMice, arrivals, line_keys, series_mice
from kompute_dask.storage.pinned import pinned
from kompute_dask.storage.schemas.results import LATE_CONTROLS, RESULTS
from kompute_dask.storage.schemas.series import MOUSE_COLUMNS, SERIES, SERIES_KEY, SeriesEntry, read_series
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun, read_part

Digests = NDArray[np.uint64]
logger = logging.getLogger(__name__)


class EarlierSeries(NamedTuple):
    """Where a series is in the previous run."""

    entry: SeriesEntry
    results: list[tuple[str, int, int]]  # path, first row and number of rows
    late_controls: str | None  # the path of those that came after the first release


@dataclass(frozen=True)
class Previous:
    """What a unit needs to know of the previous run."""

    store: Store
    release: int
    series: dict[tuple[str, ...], EarlierSeries]

    def only(self, slices: Sequence[SeriesSlice]) -> "Previous":
        keys = (series_slice.entry.key for series_slice in slices)
        return Previous(
            self.store, self.release, {key: self.series[key] for key in keys if key in self.series}
        )


class Freeze(NamedTuple):
    is_frozen: NDArray[np.bool_]  # by line
    results: pa.Table  # the previous run's rows for the frozen lines
    late_controls: pa.Table


def fingerprint(previous: StoredRun) -> str:
    tables = (RESULTS.name, SERIES.name, LATE_CONTROLS.name)
    checksums = sorted(checksum.md5 for table in tables for checksum in previous.files(table).values())
    return hashlib.sha256("".join(checksums).encode()).hexdigest()


def survey(previous: StoredRun, settings: AnalyseSettings) -> Previous:
    """Find each series' results, reading the keys of one part at a time."""
    release = previous.recorded("analyse", "notes")["release"]
    revision = STAGES["analyse"].revision
    if outdated := [step for step in previous.steps_of("analyse") if step["revision"] != revision]:
        message = "The method has changed since kompute-dask %s, so every line is fitted again."
        logger.warning(message, outdated[0]["version"])
        return Previous(previous.store, release, {})
    earlier = dict(previous.settings_of(AnalyseSettings, "analyse"))
    if changed := [name for name, value in settings if earlier[name] != value]:
        logger.warning(
            "The previous run had another %s, so every line is fitted again.", " and ".join(changed)
        )
        return Previous(previous.store, release, {})
    slices = defaultdict(list)
    for path, keys in zip(previous.parts(RESULTS.name), previous.scan(RESULTS.name, SERIES_KEY), strict=True):
        keys = keys.append_column("row", pa.array(np.arange(len(keys))))
        spans = keys.group_by(list(SERIES_KEY)).aggregate([("row", "min"), ("row", "count")])
        for span in spans.to_pylist():
            slices[tuple(span[name] for name in SERIES_KEY)].append(
                (path, span["row_min"], span["row_count"])
            )
    catalog = previous.catalog()
    paths = list(previous.files(LATE_CONTROLS.name))
    late = {
        series_id: path
        for path, rows in zip(paths, previous.store.read_tables(paths, columns=["series_id"]), strict=True)
        for series_id in rows["series_id"].unique().to_pylist()
    }
    series = {
        entry.key: EarlierSeries(entry, slices[entry.key], late.get(entry.series_id))
        for entry in catalog
        if entry.key in slices
    }
    return Previous(pinned(previous).store, release, series)


class Freezer:
    """Compares the series of one unit with the previous run's."""

    def __init__(self, previous: Previous) -> None:
        self._previous = previous
        # Neighbouring series are in the same part.
        self._read = functools.lru_cache(2)(functools.partial(read_part, previous.store))

    def freeze(self, series_slice: SeriesSlice, rows: pa.Table, mice: SeriesMice) -> Freeze:
        """Freeze each line that was analysed, and still has the same mutants, faulty days and controls."""
        entry, lines = series_slice.entry, np.array(series_slice.analyses)
        earlier = self._previous.series.get(entry.key)
        if earlier is None or _model(earlier.entry) != _model(entry):
            return nothing_frozen(series_slice)
        old_rows = read_series(self._previous.store, earlier.entry)
        old = series_mice(old_rows, is_categorical=len(mice.categories) > 0)
        digests, old_digests = _row_digests(rows), _row_digests(old_rows)
        arrived, first_lost = self._follow_controls(
            digests[mice.control_rows],
            old_digests[old.control_rows],
            self._arrivals(earlier)[old.control_rows],
        )
        # A series' results are in the order of its lines.
        old_line = pc.index_in(line_keys(mice.line_names.take(lines)), line_keys(old.line_names))
        was_there = old_line.is_valid().to_numpy(zero_copy_only=False)
        old_line = old_line.fill_null(0).to_numpy()
        results = pa.concat_tables(self._read(path).slice(*span) for path, *span in earlier.results).take(
            old_line
        )
        changed_days = list({*entry.faulty_days} ^ {*earlier.entry.faulty_days})
        is_frozen = (
            was_there
            & ~np.logical_or.reduceat(np.isin(mice.lines.mutants.day, changed_days), mice.lines.start[:-1])[
                lines
            ]
            & (_line_digests(mice, digests)[lines] == _line_digests(old, old_digests)[old_line])
            & pc.equal(results["status"], "ok").to_numpy()
            & pc.equal(results["fitted_by_revision"], STAGES["analyse"].revision).to_numpy()
            & (results["fitted_in_release"].to_numpy() < first_lost)
        )
        late = _late_controls(entry, rows, mice.control_rows, arrived)
        return Freeze(is_frozen, results.filter(is_frozen), late if lines[0] == 0 else late.slice(0, 0))

    def _arrivals(self, earlier: EarlierSeries) -> Integers:
        late = (
            self._read(earlier.late_controls) if earlier.late_controls else LATE_CONTROLS.arrow.empty_table()
        )
        return arrivals(earlier.entry, late.filter(pc.equal(late["series_id"], earlier.entry.series_id)))

    def _follow_controls(
        self, now: Digests, before: Digests, arrived_before: Integers
    ) -> tuple[Integers, int]:
        """When each control arrived, and the earliest release that had a control now changed or gone."""
        release = self._previous.release + 1
        _, here, there = np.intersect1d(now, before, return_indices=True)
        arrived = np.full(len(now), release)
        arrived[here] = arrived_before[there]
        return arrived, int(np.delete(arrived_before, there).min(initial=release))


def nothing_frozen(series_slice: SeriesSlice) -> Freeze:
    return Freeze(np.zeros(len(series_slice.analyses), bool), _NO_RESULTS, _NO_LATE_CONTROLS)


_NO_RESULTS, _NO_LATE_CONTROLS = RESULTS.arrow.empty_table(), LATE_CONTROLS.arrow.empty_table()


def _model(entry: SeriesEntry) -> tuple[object, ...]:
    return entry.method, entry.adjusts_for_weight, entry.is_dated, entry.course_points


def _row_digests(rows: pa.Table) -> Digests:
    """A digest of each mouse's data. Mice without ids can be equal, so equal rows are numbered."""
    mice = rows.select([column.name for column in MOUSE_COLUMNS if column.name != "covariates"])
    if rows["covariates"].null_count < len(rows):
        mice = mice.append_column("covariates", pa.array(map(repr, rows["covariates"].to_pylist())))
    # Otherwise one undated control would turn the days into floats, and change every digest.
    frame = mice.drop_columns("day").append_column("day", mice["day"].cast(pa.float64())).to_pandas()
    digests = pd.util.hash_pandas_object(frame, index=False)
    return digests.to_numpy() + digests.groupby(digests).cumcount().to_numpy().astype(np.uint64)


def _line_digests(mice: SeriesMice, digests: Digests) -> Digests:
    return np.add.reduceat(digests[mice.mutant_rows], mice.lines.start[:-1])


def _late_controls(entry: SeriesEntry, rows: pa.Table, control_rows: Integers, arrived: Integers) -> pa.Table:
    late = arrived > FIRST_RELEASE
    return LATE_CONTROLS.table(
        {
            "series_id": np.full(late.sum(), entry.series_id),
            "row": control_rows[late],
            "mouse_id": rows["mouse_id"].take(control_rows[late]),
            "arrived_in_release": arrived[late],
        }
    )
