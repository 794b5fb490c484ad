"""Plan and run the steps of `replicate`: test each half of each line, then count what recurs."""

from collections import Counter
from collections.abc import Collection, Sequence

import pyarrow as pa

from kompute_dask.config.analysis import AnalyseSettings
from kompute_dask.config.job import Job
from kompute_dask.config.studies import ReplicateSettings
from kompute_dask.engine import ActiveRun, Output, Step, Unit, part_name
from kompute_dask.errors import InputError
from kompute_dask.stages.definition import SERIES_STEP
from kompute_dask.stages.replicate.recurrence import replication
from kompute_dask.steps.comparisons.slices import SeriesSlice, plan_slices, unit_memory, unit_seconds
from kompute_dask.steps.rivals import functions
from kompute_dask.steps.rivals.functions import Rival
from kompute_dask.steps.rivals.running import merged_endings, tell_endings
from kompute_dask.storage.schemas.series import SeriesCatalog
from kompute_dask.storage.schemas.studies import HALVES, REPLICATION
from kompute_dask.storage.store import Store

_SECONDS_PER_LINE, _BYTES_PER_LINE = 5e-6, 1000

check = functions.check_rivals


def require(catalog: SeriesCatalog, _: Job) -> None:
    shared = _shared_parameters(catalog)
    if not any(
        entry.n_lines and (entry.n_days > 1 or entry.parameter_stable_id in shared) for entry in catalog
    ):
        raise InputError(
            "`replicate` needs mutants tested on two or more days or batches, or at several centres."
        )


def perform(run: ActiveRun, job: Job, catalog: SeriesCatalog) -> list[str]:
    testing, settings = job.settings(AnalyseSettings), job.settings(ReplicateSettings)
    rivals, shared, units = functions.rivals_of(job), _shared_parameters(catalog), []
    for index, slices in enumerate(plan_slices(catalog, lambda entry: entry.n_lines)):
        own = sorted(shared & {series_slice.entry.parameter_stable_id for series_slice in slices})
        calls = len(rivals) * sum(len(series_slice.analyses) for series_slice in slices)
        seconds = (3 if own else 2) * (unit_seconds(slices) + functions.SECONDS * calls)
        args = run.store, part_name(index), slices, testing, catalog.covariates, rivals, own
        units.append(Unit(part_name(index), _halve_part, args, seconds, 3 * unit_memory(slices)))
    identity = {"settings": [testing], "rivals": functions.identity_of(rivals)}
    record = run.execute(Step("test-halves", identity, units, after=(SERIES_STEP,)))
    if endings := merged_endings(receipt.data or {} for receipt in record.receipts):
        run.note(record.plan.name, rivals=endings)
    lines, halved = sum(entry.n_lines for entry in catalog), int(record.counts["halves"]) // 2
    costs = 0.1 + lines * _SECONDS_PER_LINE, lines * _BYTES_PER_LINE
    count = Unit(part_name(0), _count, ([unit.name for unit in units], testing.alpha, settings), *costs)
    run.execute(
        Step("count-recurrence", {"settings": [settings]}, [count], ("test-halves",), replaceable=True)
    )
    why = " The mice of the others share one day, or litters or cages join their days." * (halved < lines)
    return [f"Halved by test day: {halved:,} of {lines:,} analyses.{why}", *tell_endings(endings)]


def _shared_parameters(catalog: SeriesCatalog) -> set[str]:
    """Those with lines at several centres."""
    places = {(entry.parameter_stable_id, entry.phenotyping_center) for entry in catalog if entry.n_lines}
    return {name for name, centres in Counter(name for name, _ in places).items() if centres > 1}


def _halve_part(
    _: Store,
    series: Store,
    part: str,
    slices: list[SeriesSlice],
    testing: AnalyseSettings,
    covariates: Sequence[str],
    rivals: Sequence[Rival],
    shared: Collection[str],
) -> Output:
    # Imported here, so that only workers load the compiler.
    from kompute_dask.stages.replicate.halves import halve_slices

    found = halve_slices(series, slices, testing, covariates, rivals, shared)
    files = {f"{HALVES.name}/{part}.parquet": found.halves, _scores_path(part): found.scores}
    return Output(files, {"halves": len(found.halves)}, data=found.endings or None)


def _scores_path(part: str) -> str:
    return f"work/halves/{part}.parquet"


def _count(store: Store, parts: list[str], alpha: float, settings: ReplicateSettings) -> Output:
    scores = pa.concat_tables(store.each(store.read_table, list(map(_scores_path, parts)))).to_pandas()
    return Output(
        {f"{REPLICATION.name}/{part_name(0)}.parquet": replication(scores, alpha, settings.strongest)}
    )
