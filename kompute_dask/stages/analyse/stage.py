"""`analyse`: every line against its controls, then q-values across the run, then the calls."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.config.analysis import AnalyseSettings, ReleaseSettings
from kompute_dask.config.job import Job
from kompute_dask.engine import ActiveRun, Output, Step, StepRecord, Unit, part_name
from kompute_dask.errors import InputError
from kompute_dask.readers.mp_terms import MpTerms
from kompute_dask.stages.analyse import STAGE, freezing
from kompute_dask.stages.analyse.calls import associations, call_changes
from kompute_dask.stages.comparisons.outcomes import (
    Tested,
    naming_columns,
    outcome_table,
    read_pieces,
    require_comparisons,
    run_tests,
    status_counts,
    unmade_reasons,
    with_verdicts,
)
from kompute_dask.stages.comparisons.pieces import Piece, plan_pieces, unit_memory, unit_seconds
from kompute_dask.stages.diseases.terms import given_terms, storing_units
from kompute_dask.stages.ingest import SERIES_STEP
from kompute_dask.stats.fdr import QValueSteps, q_value_steps
from kompute_dask.storage.lines import FIRST_RELEASE
from kompute_dask.storage.schemas.results import ASSOCIATIONS, CALL_CHANGES, LATE_CONTROLS, RESULTS
from kompute_dask.storage.schemas.series import SERIES, SeriesCatalog
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun, open_stored_run

Q_STEPS = "work/q-value-steps.parquet"
PARTS_PER_ASSOCIATIONS_UNIT = 8
REPORTED_FDR = 0.05


require = require_comparisons


def check(run: ActiveRun, job: Job) -> tuple[StoredRun | None, MpTerms, list[str]]:
    """Open the previous run and the MP terms, with their fingerprints."""
    release = job.settings(ReleaseSettings)
    previous = open_stored_run(release.previous) if release.previous else None
    if previous:
        if os.path.realpath(previous.store.url) == os.path.realpath(run.out.url):
            raise InputError(f"--previous and --out are both {run.out.url}. Give each release its own --out.")
        for table in (RESULTS.name, SERIES.name):
            previous.parts(table)
    return previous, *given_terms(job)


def perform(run: ActiveRun, job: Job, catalog: SeriesCatalog) -> list[str]:
    settings = job.settings(AnalyseSettings)
    previous, terms, terms_fingerprints = check(run, job)
    plan = plan_pieces(catalog, lambda entry: entry.n_lines)
    parts = {part_name(index): pieces for index, pieces in enumerate(plan)}
    fitted = _fit(run, parts, settings, previous)
    steps = Unit("steps", _find_q_steps, (list(parts),), 0.1, 40 * fitted.counts["analyses"])
    run.execute(Step("rank-p-values", {}, [steps], after=("test-lines",)))
    units = [
        Unit(part, _add_q_values, (part,), 0.1, unit_memory(parts[part]), needs=(part,)) for part in parts
    ]
    results = run.execute(Step("add-q-values", {}, units, after=("rank-p-values",), consumes="test-lines"))
    units = _association_units(parts, terms, settings) + storing_units(terms, catalog)
    calls = run.execute(Step("list-calls", {"mp_terms": terms_fingerprints}, units, after=("add-q-values",)))
    return _summary(Counter({**fitted.counts, **results.counts, **calls.counts}), settings)


def _summary(counts: Counter[str], settings: AnalyseSettings) -> list[str]:
    lines = [f"Analyses made: {counts['status_ok']:,} of {counts['analyses']:,}"]
    if reasons := unmade_reasons(counts, settings):
        lines.append(f"  not made: {reasons}")
    if "frozen" in counts:
        lines.append(f"  kept from the previous run: {counts['frozen']:,}")
    calls, discoveries = counts["calls"], counts["discoveries"]
    lines.append(f"Calls: {calls:,} at p < {settings.alpha:g}; {discoveries:,} at q < {REPORTED_FDR}")
    if "calibrated" not in settings.analyses:
        lines.append("  without the calibrated analysis, far more of these are false than p says")
    if "calls_with_term" in counts:
        lines.append(f"  with an MP term: {counts['calls_with_term']:,}")
    for step in ("windowing", "calibration"):
        gained, lost = counts[f"{step}_gained"], counts[f"{step}_lost"]
        if gained or lost:
            lines.append(f"  {step} gained {gained:,} and lost {lost:,}")
    return lines


def _fit(
    run: ActiveRun, parts: Mapping[str, list[Piece]], settings: AnalyseSettings, stored: StoredRun | None
) -> StepRecord:
    previous = freezing.survey(stored, settings) if stored else None
    units = [
        Unit(
            part,
            _fit_part,
            (part, pieces, settings, previous and previous.only(pieces)),
            unit_seconds(pieces),
            unit_memory(pieces),
        )
        for part, pieces in parts.items()
    ]
    identity = {"settings": [settings], "previous": stored and freezing.fingerprint(stored)}
    reads = [stored.store.locate(stored.parts(RESULTS.name)[0])] if stored else []
    record = run.execute(Step("test-lines", identity, units, after=(SERIES_STEP,), reads=reads))
    run.note("test-lines", release=_release(previous))
    return record


def _release(previous: freezing.Previous | None) -> int:
    return previous.release + 1 if previous else FIRST_RELEASE


def _fit_part(
    store: Store,
    part: str,
    pieces: list[Piece],
    settings: AnalyseSettings,
    previous: freezing.Previous | None,
) -> Output:
    freezer = previous and freezing.Freezer(previous)
    tested, freezes = [], []
    for piece, rows, mice in read_pieces(store, pieces):
        freeze = freezer.freeze(piece, rows, mice) if freezer else freezing.nothing_frozen(piece)
        lines = np.arange(piece.analyses.start, piece.analyses.stop)
        outcome = run_tests(piece.entry, mice.controls, mice.subset(lines[~freeze.is_frozen]), settings)
        tested.append(Tested(piece.entry, mice.line_names.take(lines), outcome, mice.categories))
        freezes.append(freeze)
    results = _results(tested, freezes, settings.alpha, _release(previous))
    files = {_p_values_path(part): results.select(["p_value"])}
    counts = {"analyses": len(results), **status_counts(results)}
    if previous:
        files[f"{LATE_CONTROLS.name}/{part}.parquet"] = pa.concat_tables(
            freeze.late_controls for freeze in freezes
        )
        counts["frozen"] = pc.sum(results["frozen"]).as_py()
    return Output(files, counts, temporary={_fitted_path(part): results})


def _results(
    tested: Sequence[Tested], freezes: Sequence[freezing.Freeze], alpha: float, release: int
) -> pa.Table:
    outcomes = outcome_table(tested)
    for name, number in {"fitted_in_release": release, "fitted_by_revision": STAGE.revision}.items():
        outcomes = outcomes.append_column(name, pa.array(np.full(len(outcomes), number)))
    is_frozen = np.concatenate([freeze.is_frozen for freeze in freezes])
    if is_frozen.any():
        kept = (freeze.results.select(outcomes.column_names) for freeze in freezes)
        # Fitted lines come first and frozen ones after; put each back in its place.
        outcomes = pa.concat_tables([outcomes, *kept]).take(np.argsort(np.argsort(is_frozen, stable=True)))
    return RESULTS.table(naming_columns(tested) | with_verdicts(outcomes, alpha) | {"frozen": is_frozen})


def _fitted_path(part: str) -> str:
    return f"work/fitted/{part}.parquet"


def _p_values_path(part: str) -> str:
    return f"work/p-values/{part}.parquet"


def _results_path(part: str) -> str:
    return f"{RESULTS.name}/{part}.parquet"


def _find_q_steps(store: Store, parts: list[str]) -> Output:
    p = np.concatenate([store.read_table(_p_values_path(part))["p_value"].to_numpy() for part in parts])
    return Output({Q_STEPS: pa.table(q_value_steps(p)._asdict())})


def _add_q_values(store: Store, part: str) -> Output:
    results = store.read_table(_fitted_path(part))
    steps = QValueSteps(*(column.to_numpy() for column in store.read_table(Q_STEPS).columns))
    q = steps.q_values(results["p_value"].to_numpy())
    results = results.set_column(RESULTS.names.index("q_value"), "q_value", pa.array(q, from_pandas=True))
    return Output({_results_path(part): results}, {"discoveries": int(np.sum(q < REPORTED_FDR))})


def _association_units(
    parts: Mapping[str, list[Piece]], terms: MpTerms, settings: AnalyseSettings
) -> list[Unit]:
    names, units = list(parts), []
    for index, first in enumerate(range(0, len(names), PARTS_PER_ASSOCIATIONS_UNIT)):
        sources = names[first : first + PARTS_PER_ASSOCIATIONS_UNIT]
        parameters = {piece.entry.parameter_stable_id for part in sources for piece in parts[part]}
        args = (part_name(index), sources, terms.only(parameters) if terms.by_parameter else None, settings)
        units.append(
            Unit(part_name(index), _list_calls, args, 0.05 * len(sources), unit_memory(parts[sources[0]]))
        )
    return units


def _list_calls(
    store: Store, part: str, sources: list[str], terms: MpTerms | None, settings: AnalyseSettings
) -> Output:
    found, changed = [], []
    for results in (store.read_table(_results_path(source)) for source in sources):
        found.append(associations(results, terms, settings.alpha))
        changed.append(call_changes(results, settings.alpha, is_calibrated="calibrated" in settings.analyses))
    calls, changes = pa.concat_tables(found), pa.concat_tables(changed)
    counts = Counter(pc.binary_join_element_wise(changes["step"], changes["change"], "_").to_pylist())
    counts["calls"] = len(calls)
    if terms:
        counts["calls_with_term"] = len(calls) - calls["mp_term_id"].null_count
    return Output(
        {f"{ASSOCIATIONS.name}/{part}.parquet": calls, f"{CALL_CHANGES.name}/{part}.parquet": changes}, counts
    )
