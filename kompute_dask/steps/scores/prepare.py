"""Read and check all the inputs of `impute` or `evaluate`."""

from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from kompute_dask.config.imputation import PoolSettings, ScoreSettings
from kompute_dask.config.job import Job
from kompute_dask.config.reading import Selection, TableFormat
from kompute_dask.engine import ActiveRun, Output, Step, Unit
from kompute_dask.errors import InputError, NothingToDo
from kompute_dask.readers.exports import open_export
from kompute_dask.readers.hidden_cells import MASK_HEADERS
from kompute_dask.readers.matrices import is_r_file, read_matrix
from kompute_dask.readers.matrices.correlation import Correlation, as_correlation_matrix
from kompute_dask.readers.tables import InputFile
from kompute_dask.readers.tables.files import EXCEL_SUFFIXES
from kompute_dask.steps.packing import packed
from kompute_dask.steps.scores.matching import MatrixNames
from kompute_dask.steps.scores.read_tasks import Reading
from kompute_dask.steps.scores.reading import POOL, read_scores, reading_identity
from kompute_dask.steps.scores.sources import Found, run_at
from kompute_dask.steps.scores.stored import Companions, StoredScores
from kompute_dask.storage.schemas.imputation import CORRELATION_FILE
from kompute_dask.storage.schemas.results import RESULTS
from kompute_dask.storage.store import Store

# The gene matrix belongs to neither stage, so that replacing one of them leaves the other.
READING_STAGE, READING_REVISION = "scores", 2
_SMALLEST_EIGENVALUE = 1e-8


def prepared_scores(
    run: ActiveRun, job: Job, settings: ScoreSettings, *, needs_correlation: str | None = None
) -> StoredScores:
    """Read the Z-scores, correlation and mask into the run. An `InputError` leaves earlier results whole.

    Without a correlation, that of this run or of the run that holds the scores is used. `needs_correlation`
    names what cannot do without one.
    """
    form, selection = job.settings(TableFormat), job.settings(Selection)
    given = {name: job.frames.get(name, getattr(settings, name, None)) for name in ("correlation", "mask")}
    scores = Found.of(run, job.inputs, RESULTS.name)
    controls = _find_correlation(run, given["correlation"], scores)
    mask = Found.of(run, [] if given["mask"] is None else [given["mask"]], "mask")
    if needs_correlation and not controls.sources:
        raise NothingToDo(f"{needs_correlation} needs the controls' correlation. Give --correlation FILE.")
    own_form, side_form = _forms(form, scores)
    reading = Reading(
        scores.name, job.settings(PoolSettings), own_form, selection.model_copy(update={"gene": ()})
    )
    source, is_asked_for = controls.only("--correlation"), given["correlation"] is not None
    correlation = _read_correlation(source, side_form if is_asked_for else TableFormat(), settings.ridge)
    # The engine follows this run's own correlation through `after`.
    side_inputs = {"correlation": [] if controls.steps else controls.fingerprints, "mask": mask.fingerprints}
    inputs = reading_identity(scores, reading)["inputs"] | side_inputs
    identity = {
        "settings": [settings, form, selection],
        "inputs": {role: fingerprints for role, fingerprints in inputs.items() if fingerprints},
    }
    name, nothing = f"prepare-to-{run.stage_name}", np.zeros(0, int)
    _refuse_to_replace(run, name, identity)
    companions, partition_genes = Companions(correlation.values, nothing, nothing, nothing), 1
    if scores.sources:
        with run.stage(READING_STAGE, READING_REVISION), run.transaction():
            pooled = read_scores(run, scores, reading, correlation.names)
            partition_genes = pooled.receipts[0].data["partition_genes"]
            names, mask_source = MatrixNames(run.store, scores.name), mask.only("--mask")
            title = source.name if isinstance(source, InputFile) else "the correlation"
            is_required = is_asked_for or bool(needs_correlation)
            places = names.places_in(correlation.names, title, is_required=is_required)
            companions = Companions(correlation.values, places, names.chosen(selection.gene), nothing)
            if mask_source is not None:
                hidden = names.hidden(open_export(mask_source, side_form, MASK_HEADERS))
                companions = replace(companions, hidden=hidden)
    has_correlation = bool((companions.places >= 0).any()) if scores.sources else source is not None
    sizes = len(companions.chosen), len(companions.places)
    stored = StoredScores(f"work/{run.stage_name}", *sizes, partition_genes, has_correlation, name)
    unit = Unit("match", _write_companions, (stored, companions), seconds=0.1, on_driver=True)
    run.execute(Step(name, identity, [unit], [*([POOL] if scores.sources else []), *controls.steps]))
    return stored


def check_correlation(run: ActiveRun, job: Job) -> None:
    """Refuse a bad --correlation now, before other stages spend hours or replace anything."""
    given = job.settings(ScoreSettings).correlation
    if given is not None and run_at(run, given) is None:
        source = Found.of(run, [given], CORRELATION_FILE).only("--correlation")
        as_correlation_matrix(read_matrix(source, TableFormat(), square=True))


def _refuse_to_replace(run: ActiveRun, step: str, identity: dict[str, Any]) -> None:
    """Refuse to replace earlier results now; the engine would only after the scores had been read."""
    earlier = run.stored().steps_of(run.stage_name)
    if not run.settings.overwrite and any(old["revision"] != run.revision for old in earlier):
        raise InputError(
            f"{run.out.url} holds results made another way ({run.stage_name}: its method was that of "
            f"kompute-dask {earlier[0]['version']}, and has changed). Choose another --out, or give "
            "--overwrite to replace them."
        )
    run.finished(step, identity)


def _find_correlation(run: ActiveRun, given: Any, scores: Found) -> Found:
    found = Found.of(run, [] if given is None else [given], CORRELATION_FILE)
    if given is None and run.stored().has(CORRELATION_FILE):
        found.add_table(run.stored(), CORRELATION_FILE, is_own=True)
    elif given is None and scores.run and scores.run.has(CORRELATION_FILE):
        found.add_table(scores.run, CORRELATION_FILE, is_own=False)
    return found


def _forms(form: TableFormat, scores: Found) -> tuple[TableFormat, TableFormat]:
    """The formats of the scores and of the other inputs. --separator and the like are the scores' alone."""
    of_scores = ["separator", "decimal"] if scores.sources else []
    is_workbook = any(file.suffix in EXCEL_SUFFIXES for file in scores.files)
    has_sheets = is_workbook or any(map(is_r_file, scores.files))
    return (
        form if has_sheets else form.model_copy(update={"sheet": None}),
        form.model_copy(update=dict.fromkeys(of_scores + ["sheet"] * is_workbook)),
    )


def _read_correlation(source: Any, form: TableFormat, ridge: float) -> Correlation:
    if source is None:
        return Correlation([], np.zeros((0, 0)))
    read = as_correlation_matrix(read_matrix(source, form, square=True))
    if np.linalg.eigvalsh(read.values)[0] + ridge > _SMALLEST_EIGENVALUE:
        return read
    from kompute_dask.stats.correlation.pairwise import positive_definite

    with threadpool_limits(1):  # as in a unit, so that no digit depends on the machine's cores
        return Correlation(read.names, positive_definite(read.values, _SMALLEST_EIGENVALUE))


def _write_companions(store: Store, scores: StoredScores, companions: Companions) -> Output:
    counts = {"phenotypes": scores.phenotypes, "in_correlation": int((companions.places >= 0).sum())}
    return Output({scores.companions_file: packed(companions)}, counts)
