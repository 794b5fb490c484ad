"""Plan and run the steps of `analyse`: test the lines, add q-values, and list the calls."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.analyses import CALIBRATED
from kompute_dask.config.analysis import AnalyseSettings, ReleaseSettings
from kompute_dask.config.job import Job
from kompute_dask.engine import ActiveRun, Output, Step, StepRecord, Unit, part_name
from kompute_dask.errors import InputError
from kompute_dask.interpret.impc_rules import VERDICT_TERMS
from kompute_dask.readers.mp_terms import MpTerms
from kompute_dask.stages.analyse import freezing, rules
from kompute_dask.stages.analyse.breeding import breeding_results, homozygote_viability
from kompute_dask.stages.analyse.calls import (
    NEEDED_COLUMNS,
    Calling,
    associations,
    call_changes,
    with_impc_calls,
)
from kompute_dask.stages.definition import SERIES_STEP, Detail
from kompute_dask.stages.registry import STAGES
from kompute_dask.steps.comparisons.outcomes import (
    Tested,
    adjusted_for,
    naming_columns,
    outcome_table,
    read_slices,
    require_comparisons,
    run_tests,
    status_counts,
    unmade_reasons,
    with_verdicts,
)
from kompute_dask.steps.comparisons.slices import SeriesSlice, plan_slices, unit_memory, unit_seconds
from kompute_dask.steps.mp_terms import given_terms, storing_units
from kompute_dask.steps.q_values import add_q_values, awaiting_q_values, joined_parts
from kompute_dask.storage.lines import FIRST_RELEASE
from kompute_dask.storage.schemas.results import ASSOCIATIONS, CALL_CHANGES, LATE_CONTROLS, RESULTS
from kompute_dask.storage.schemas.series import BREEDING, SERIES, SeriesCatalog
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun, open_stored_run

_BY_IMPC = "Calls follow the IMPC's rules, which go by each sex too, and never call a time course."
_VERDICTS = "work/verdicts.parquet"


require = require_comparisons


def check(run: ActiveRun, job: Job) -> tuple[StoredRun | None, MpTerms, list[str]]:
    """Open the previous run and the MP terms, with their fingerprints."""
    release = job.settings(ReleaseSettings)
    if release.calls == CALIBRATED and not job.settings(AnalyseSettings).is_calibrated:
        raise InputError("--calls calibrated needs the calibrated analysis. Add it to --analyses.")
    if release.calls == "impc" and job.settings(AnalyseSettings).analyses == (CALIBRATED,):
        raise InputError("--calls impc needs the IMPC's analyses. Add standard and windowed to --analyses.")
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
    are_impcs = job.settings(ReleaseSettings).has_impc_calls(settings)
    calling = Calling(terms if terms.by_parameter else None, settings.alpha, are_impcs)
    plan = plan_slices(catalog, lambda entry: entry.n_lines)
    parts = {part_name(index): slices for index, slices in enumerate(filter(None, plan))}
    identity = {"calls": calling.name, "mp_terms": terms_fingerprints}
    answers = rules.apply_rules(run, catalog, calling, identity | {"alpha": settings.alpha})
    calling = calling._replace(other_names=VERDICT_TERMS | answers.term_names)
    fitted = _fit(run, parts, catalog, job, previous, calling, answers, identity)
    # The unit that judges whole lines has no slices.
    rows = {
        part: sum(len(series_slice.analyses) for series_slice in parts.get(part, ()))
        for part in fitted.plan.units
    }
    results = add_q_values(
        run, RESULTS.name, fitted, rows, _with_viability if catalog.breeding_parts else None
    )
    held = {
        part: [series_slice for source in sources for series_slice in parts.get(source, ())]
        for part, sources in joined_parts(rows).items()
    }
    units = [_listing_unit(part, slices, calling, settings) for part, slices in held.items()]
    units += storing_units(job, terms, catalog, answers.parameters)
    calls = run.execute(Step("list-calls", {}, units, after=[results.plan.name]))
    ids = ([own.entry.series_id for own in slices] or [-1] for slices in held.values())
    run.note("list-calls", series_of_parts=[(own[0], own[-1]) for own in ids])
    lines = _summary(Counter({**fitted.counts, **results.counts, **calls.counts}), settings)
    return [*lines, _BY_IMPC] if are_impcs else lines


def _summary(counts: Counter[str], settings: AnalyseSettings) -> list[str]:
    reasons = unmade_reasons(counts, settings).replace("_", " ")
    line = f"Analyses made: {counts['status_ok']:,} of {counts['analyses']:,}"
    line += f"; not made: {reasons}" if reasons else ""
    line += f"; kept from the previous run: {counts['frozen']:,}" if "frozen" in counts else ""
    terms = (
        [Detail(f"Calls with an MP term: {counts['calls_with_term']:,}.")]
        if "calls_with_term" in counts
        else []
    )
    return [f"{line}.", *terms]


def _fit(
    run: ActiveRun,
    parts: Mapping[str, list[SeriesSlice]],
    catalog: SeriesCatalog,
    job: Job,
    stored: StoredRun | None,
    calling: Calling,
    answers: rules.RuleAnswers,
    identity: dict[str, Any],
) -> StepRecord:
    settings, covariates = job.settings(AnalyseSettings), catalog.covariates
    previous = freezing.survey(stored, settings, calling.name) if stored else None
    units = [
        Unit(
            part,
            _fit_part,
            (
                part,
                slices,
                settings,
                covariates,
                previous and previous.only(slices),
                calling.only(slices),
                answers.of(own.entry for own in slices),
            ),
            unit_seconds(slices),
            unit_memory(slices),
        )
        for part, slices in parts.items()
    ]
    if catalog.breeding_parts or answers.further_calls:
        part, paths = part_name(len(units)), answers._replace(by_series={}, parameters=set())
        args = (part, catalog.breeding_parts, _release(previous), calling._replace(terms=None), paths)
        units.append(Unit(part, _judge_lines, args, 0.1))
    identity = identity | {"settings": [settings], "previous": stored and freezing.fingerprint(stored)}
    after = (SERIES_STEP, rules.STEP) if answers.by_series or answers.of_verdicts else (SERIES_STEP,)
    reads = [stored.store.locate(stored.parts(RESULTS.name)[0])] if stored else []
    record = run.execute(Step("test-lines", identity, units, after=after, reads=reads))
    run.note(
        "test-lines",
        release=_release(previous),
        calls=calling.name,
        release_name=job.settings(ReleaseSettings).release_name,
        previous_release_name=stored and stored.recorded("analyse", "notes").get("release_name"),
    )
    return record


def _release(previous: freezing.Previous | None) -> int:
    return previous.release + 1 if previous else FIRST_RELEASE


def _fit_part(
    store: Store,
    part: str,
    slices: list[SeriesSlice],
    settings: AnalyseSettings,
    covariates: Sequence[str],
    previous: freezing.Previous | None,
    calling: Calling,
    answers: Sequence[str],
) -> Output:
    freezer = previous and freezing.Freezer(previous, settings)
    tested, freezes = [], []
    for series_slice, rows, mice in read_slices(store, slices):
        freeze = (
            freezer.freeze(series_slice, rows, mice) if freezer else freezing.nothing_frozen(series_slice)
        )
        lines = np.arange(series_slice.analyses.start, series_slice.analyses.stop)
        outcome = run_tests(
            series_slice.entry, mice.controls, mice.subset(lines[~freeze.is_frozen]), settings
        )
        tested.append(
            Tested(
                series_slice.entry,
                mice.line_names.take(lines),
                outcome,
                mice.categories,
                adjusted_for(mice, covariates, settings),
            )
        )
        freezes.append(freeze)
    results = _results(tested, freezes, settings.alpha, _release(previous))
    results = with_impc_calls(rules.with_answers(store, results, answers), calling)
    files, temporary = awaiting_q_values(RESULTS.name, part, results)
    counts = {"analyses": len(results), **status_counts(results)}
    if previous:
        files[f"{LATE_CONTROLS.name}/{part}.parquet"] = pa.concat_tables(
            freeze.late_controls for freeze in freezes
        )
        counts["frozen"] = pc.sum(results["frozen"]).as_py()
    return Output(files, counts, temporary=temporary)


def _judge_lines(
    store: Store,
    part: str,
    breeding: Sequence[str],
    release: int,
    calling: Calling,
    answers: rules.RuleAnswers,
) -> Output:
    rows = pa.concat_tables(
        [BREEDING.arrow.empty_table(), *(BREEDING.read(store, path) for path in breeding)]
    )
    origin = {"frozen": False, "fitted_in_release": release, "fitted_by_revision": STAGES["analyse"].revision}
    results = RESULTS.table(
        breeding_results(rows) | {name: np.full(len(rows), value) for name, value in origin.items()}
    )
    results = with_impc_calls(rules.with_answers(store, results, answers.of_verdicts), calling)
    results = pa.concat_tables([results, *map(store.read_table, answers.further_calls)])
    files, temporary = awaiting_q_values(RESULTS.name, part, results)
    files[_VERDICTS] = results.select(
        ["method", "parameter_stable_id", "gene_symbol", "colony_id", "zygosity", "effect_sex", "category"]
    )
    return Output(files, {"analyses": len(results), **status_counts(results)}, temporary=temporary)


def _with_viability(store: Store, results: pa.Table) -> pa.Table:
    verdicts = homozygote_viability(results, store.read_table(_VERDICTS))
    return results.set_column(RESULTS.names.index("homozygote_viability"), "homozygote_viability", verdicts)


def _results(
    tested: Sequence[Tested], freezes: Sequence[freezing.Freeze], alpha: float, release: int
) -> pa.Table:
    outcomes = outcome_table(tested)
    for name, number in {
        "fitted_in_release": release,
        "fitted_by_revision": STAGES["analyse"].revision,
    }.items():
        outcomes = outcomes.append_column(name, pa.array(np.full(len(outcomes), number)))
    is_frozen = np.concatenate([freeze.is_frozen for freeze in freezes])
    if is_frozen.any():
        kept = (freeze.results.select(outcomes.column_names) for freeze in freezes)
        # Fitted lines come first and frozen ones after; put each back in its place.
        outcomes = pa.concat_tables([outcomes, *kept]).take(np.argsort(np.argsort(is_frozen, stable=True)))
    origin = {"frozen": is_frozen, "refit_reason": pa.concat_arrays([own.refit_reason for own in freezes])}
    return RESULTS.table(naming_columns(tested) | with_verdicts(outcomes, alpha) | origin)


def _listing_unit(
    part: str, slices: Sequence[SeriesSlice], calling: Calling, settings: AnalyseSettings
) -> Unit:
    return Unit(part, _list_calls, (part, calling.only(slices), settings), 0.05, unit_memory(slices))


def _list_calls(store: Store, part: str, calling: Calling, settings: AnalyseSettings) -> Output:
    results = store.read_table(f"{RESULTS.name}/{part}.parquet", NEEDED_COLUMNS)
    calls = associations(results, calling)
    changes = call_changes(results, calling, is_calibrated=settings.is_calibrated)
    counts = Counter(pc.binary_join_element_wise(changes["step"], changes["change"], "_").to_pylist())
    counts["calls"] = len(calls)
    if calling.terms:
        counts["calls_with_term"] = len(calls) - calls["mp_term_id"].null_count
    return Output(
        {f"{ASSOCIATIONS.name}/{part}.parquet": calls, f"{CALL_CHANGES.name}/{part}.parquet": changes}, counts
    )
