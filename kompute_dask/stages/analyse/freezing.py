"""Find the lines that keep their results from an earlier release, for `analyse --previous`."""

import functools
import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kompute_dask.analyses import STANDARD
from kompute_dask.config.analysis import AnalyseSettings
from kompute_dask.interpret.columns import Mask, first_that_holds, is_known, is_one_of
from kompute_dask.methods import METHODS, MIXED_MODEL
from kompute_dask.stages.analyse.reach import distances, reach_in_days
from kompute_dask.stages.registry import STAGES
from kompute_dask.stats.comparisons import Integers
from kompute_dask.steps.comparisons.outcomes import Tested, outcome_table, run_tests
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
    has_same_method: bool = True

    def only(self, slices: Sequence[SeriesSlice]) -> "Previous":
        keys = (series_slice.entry.key for series_slice in slices)
        return replace(self, series={key: self.series[key] for key in keys if key in self.series})


class Freeze(NamedTuple):
    refit_reason: pa.Array  # by line; null for one that is frozen
    is_frozen: NDArray[np.bool_]
    results: pa.Table  # the previous run's rows for the frozen lines
    late_controls: pa.Table


def fingerprint(previous: StoredRun) -> str:
    tables = (RESULTS.name, SERIES.name, LATE_CONTROLS.name)
    checksums = sorted(checksum.md5 for table in tables for checksum in previous.files(table).values())
    return hashlib.sha256("".join(checksums).encode()).hexdigest()


def survey(previous: StoredRun, settings: AnalyseSettings, calls: str) -> Previous:
    """Find each series' results, reading the keys of one part at a time."""
    release = previous.recorded("analyse", "notes")["release"]
    revision = STAGES["analyse"].revision
    if outdated := [step for step in previous.steps_of("analyse") if step["revision"] != revision]:
        message = "The method has changed since kompute-dask %s, so every line is fitted again."
        logger.warning(message, outdated[0]["version"])
        return Previous(previous.store, release, {}, has_same_method=False)
    earlier = dict(previous.settings_of(AnalyseSettings, "analyse"))
    earlier["calls"] = previous.recorded("analyse", "notes").get("calls")
    if changed := [name for name, value in [*settings, ("calls", calls)] if earlier[name] != value]:
        logger.warning(
            "The previous run had another %s, so every line is fitted again.", " and ".join(changed)
        )
        return Previous(previous.store, release, {}, has_same_method=False)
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

    def __init__(self, previous: Previous, settings: AnalyseSettings) -> None:
        self._previous, self._settings = previous, settings
        # Neighbouring series are in the same part.
        self._read = functools.lru_cache(2)(functools.partial(read_part, previous.store))

    def freeze(self, series_slice: SeriesSlice, rows: pa.Table, mice: SeriesMice) -> Freeze:
        """Freeze each tested line that still has the same mutants, faulty days and weighted controls."""
        entry, lines = series_slice.entry, np.array(series_slice.analyses)
        earlier = self._previous.series.get(entry.key)
        if earlier is None or _model(earlier.entry) != _model(entry):
            is_new = earlier is None and self._previous.has_same_method
            return nothing_frozen(series_slice, "new" if is_new else "method")
        old_rows = read_series(self._previous.store, earlier.entry)
        old = series_mice(old_rows, is_categorical=len(mice.categories) > 0)
        digests, old_digests = _row_digests(rows), _row_digests(old_rows)
        arrived, lost_since = self._follow_controls(
            digests[mice.control_rows],
            old_digests[old.control_rows],
            old_arrived := self._arrivals(earlier)[old.control_rows],
        )
        # A series' results are in the order of its lines.
        old_line = pc.index_in(line_keys(mice.line_names.take(lines)), line_keys(old.line_names))
        was_there = old_line.is_valid().to_numpy(zero_copy_only=False)
        old_line = old_line.fill_null(0).to_numpy()
        results = pa.concat_tables(self._read(path).slice(*span) for path, *span in earlier.results).take(
            old_line
        )
        changed_days = list({*entry.faulty_days} ^ {*earlier.entry.faulty_days})
        on_changed_day = np.isin(mice.lines.mutants.day, changed_days)
        release = results["fitted_in_release"].to_numpy()
        had_lost = release >= lost_since.min(initial=release.max() + 1)
        reasons = {
            "new": ~was_there,
            "mutants": _line_digests(mice, digests)[lines] != _line_digests(old, old_digests)[old_line],
            "untested": ~is_one_of(results, "status", ["ok"]),
            "method": results["fitted_by_revision"].to_numpy() != STAGES["analyse"].revision,
            "faulty_days": np.logical_or.reduceat(on_changed_day, mice.lines.start[:-1])[lines],
            "controls": had_lost.copy(),
        }
        for latest in np.unique(release[had_lost]) if self._has_reach(entry) else ():
            own, controls = np.flatnonzero(release == latest), old.controls.take(old_arrived <= latest)
            controls = controls.take(~np.isin(controls.day, earlier.entry.faulty_days))
            then = old.subset(old_line[own])
            reach = reach_in_days(
                controls, then, results.take(own), is_calibrated=self._settings.is_calibrated
            )
            reasons["controls"][own] = distances(old.controls.day[lost_since <= latest], then) <= reach
        reason = first_that_holds(reasons, None)
        is_frozen = reason.is_null().to_numpy(zero_copy_only=False)
        results = results.filter(is_frozen)
        if STANDARD in self._settings.analyses and had_lost[is_frozen].any():
            results = self._with_standard(
                entry, mice, arrived, lines[is_frozen], results, had_lost[is_frozen]
            )
        late = _late_controls(entry, rows, mice.control_rows, arrived)
        return Freeze(reason, is_frozen, results, late if lines[0] == 0 else late.slice(0, 0))

    def _has_reach(self, entry: SeriesEntry) -> bool:
        """Whether the results rest on nearby controls alone. Those of categories and ranges use all."""
        return (
            entry.is_dated and METHODS[entry.method] is MIXED_MODEL and self._settings.analyses != (STANDARD,)
        )

    def _with_standard(
        self,
        entry: SeriesEntry,
        mice: SeriesMice,
        arrived: Integers,
        lines: Integers,
        results: pa.Table,
        is_stale: Mask,
    ) -> pa.Table:
        """Make the standard analysis of the stale lines again, since it gives weight to every control."""
        settings = self._settings.model_copy(update={"analyses": (STANDARD,)})
        release, parts, order = results["fitted_in_release"].to_numpy(), [], []
        is_stale = is_stale & is_known(results, "standard_status")
        for latest in np.unique(release[is_stale]):
            own = np.flatnonzero(is_stale & (release == latest))
            outcome = run_tests(
                entry, mice.controls.take(arrived <= latest), mice.subset(lines[own]), settings
            )
            anew = outcome_table([Tested(entry, mice.line_names.take(own), outcome, mice.categories, None)])
            kept = results.take(own)
            parts.append(
                RESULTS.table(
                    {name: (anew if name in _OF_STANDARD else kept)[name] for name in RESULTS.names}
                )
            )
            order.append(own)
        places = np.concatenate([*order, np.flatnonzero(~is_stale)])
        return pa.concat_tables([*parts, results.filter(~is_stale)]).take(np.argsort(places))

    def _arrivals(self, earlier: EarlierSeries) -> Integers:
        late = (
            self._read(earlier.late_controls) if earlier.late_controls else LATE_CONTROLS.arrow.empty_table()
        )
        return arrivals(earlier.entry, late.filter(pc.equal(late["series_id"], earlier.entry.series_id)))

    def _follow_controls(
        self, now: Digests, before: Digests, arrived_before: Integers
    ) -> tuple[Integers, Integers]:
        """When each control arrived; and for each earlier one that is changed or gone, when that had."""
        release = self._previous.release + 1
        _, here, there = np.intersect1d(now, before, return_indices=True)
        arrived = np.full(len(now), release)
        arrived[here] = arrived_before[there]
        lost_since = arrived_before.copy()
        lost_since[there] = release
        return arrived, lost_since


def nothing_frozen(series_slice: SeriesSlice, reason: str | None = None) -> Freeze:
    size = len(series_slice.analyses)
    reasons = pa.repeat(pa.scalar(reason, pa.string()), size)
    return Freeze(reasons, np.zeros(size, bool), _NO_RESULTS, _NO_LATE_CONTROLS)


_OF_STANDARD = {name for name in RESULTS.names if name.startswith(f"{STANDARD}_")}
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
