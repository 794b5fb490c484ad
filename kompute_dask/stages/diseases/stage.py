"""Run `diseases`: read the calls and the knowledge, gather the models, and score them."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from dask.delayed import delayed

from kompute_dask.config.diseases import DiseaseSettings, KnowledgeSettings, TermSettings
from kompute_dask.config.job import Job
from kompute_dask.config.reading import TableFormat
from kompute_dask.engine import ActiveRun, RowCounts, Step, StepRecord, Unit, part_name
from kompute_dask.engine.plan import Task
from kompute_dask.errors import NothingToDo
from kompute_dask.readers.knowledge import kinds
from kompute_dask.readers.knowledge.collection import Collection, collect, read_knowledge
from kompute_dask.readers.knowledge.similarities import read_similarities
from kompute_dask.readers.tables import InputFile
from kompute_dask.stages.definition import Detail
from kompute_dask.stages.diseases import knowledge, models, scoring
from kompute_dask.stages.diseases.sources import CallSources, find_calls
from kompute_dask.stages.diseases.work import is_for_driver
from kompute_dask.steps.mp_terms import TERMS_ADVICE
from kompute_dask.storage.schemas.diseases import MODEL_SCORE, SUPPLIED
from kompute_dask.storage.stored_run import find_stored_run

_READ_KNOWLEDGE, _GATHER = "read-knowledge", "gather-models"
# Costs on one core: of a compressed byte, a pair of terms, a row of a table, and a model against a disease.
_SECONDS_PER_BYTE, _SECONDS_PER_TERM_PAIR, _SECONDS_PER_SIMILARITY, _SECONDS_PER_SCORE = (
    5e-8,
    6e-9,
    3e-7,
    2e-8,
)
_SET_ASIDE = {"no_mp_term": "have no MP term", "no_gene": "have no gene"}

logger = logging.getLogger(__name__)


def check(run: ActiveRun, job: Job) -> Collection:
    sources = job.settings(KnowledgeSettings).knowledge
    if not sources:
        raise kinds.refusal("--knowledge is needed: the ontologies, diseases and orthologues.", None)
    return collect(sources)


def check_ahead(run: ActiveRun, job: Job) -> None:
    """Read every file to its end, unless this run has done so before."""
    collection, stored = check(run, job), find_stored_run(run.out)
    if not collection.of(kinds.TERM_MAP) and not job.settings(TermSettings).mp_terms:
        logger.warning("The calls will have no MP terms to score diseases with. %s", TERMS_ADVICE)
    step = stored.stages.get(_READ_KNOWLEDGE) if stored else None
    if not step or step["inputs"] != _fingerprints(collection):
        read_knowledge(collection)
        for file in collection.of(kinds.SIMILARITIES):
            logger.info("Checking that %s is whole.", file.name)
            for _ in read_similarities(file):
                pass


def perform(run: ActiveRun, job: Job) -> list[str]:
    settings, collection = job.settings(DiseaseSettings), check(run, job)
    if others := [file.name for file in collection.passed_over if file.suffix != ".parquet"]:
        logger.warning(
            "Passed over in --knowledge, as none of the files it takes: %s.", ", ".join(others[:5])
        )
    sources, fingerprints = find_calls(run, job), _fingerprints(collection)
    is_approximate = collection.is_approximate
    identity = {
        "settings": [job.settings(TableFormat)],
        "inputs": {"calls": sources.fingerprints, "knowledge": fingerprints},
    }
    with run.transaction(sizing=True):
        calls = run.execute(Step("read-calls", identity, sources.units, sources.after, reads=sources.reads))
        assert calls.rows
        if not calls.rows.used and sources.analyses == (SUPPLIED,):
            raise NothingToDo("No row of CALLS has both a gene and an MP term, such as MP:0001297.")
        read = _read_knowledge(run, collection, fingerprints)
        gathered = _gather(run, sources, calls, read, is_approximate)
    _warn(read.counts, gathered)
    counted = _score(run, gathered, sources.analyses, settings, read.counts["diseases"], is_approximate)
    return _summary({**read.counts, **gathered.counts}, calls.rows, counted, is_approximate)


def _fingerprints(collection: Collection) -> list[str]:
    return sorted(file.fingerprint() for file in collection.scored_with)


def _read_knowledge(run: ActiveRun, collection: Collection, fingerprints: list[str]) -> StepRecord:
    tables = collection.of(kinds.SIMILARITIES)
    others = [file for file in collection.scored_with if file not in tables]
    reads: list[str] = []

    def unit(name: str, task: Task, argument: object, files: Sequence[InputFile]) -> Unit:
        reads.extend([] if is_for_driver(files) else [file.url for file in files])
        seconds = _SECONDS_PER_BYTE * sum(file.size or 0 for file in files)
        return Unit(name, task, (argument,), seconds, 3e8, on_driver=is_for_driver(files))

    units = [unit("knowledge", knowledge.store_knowledge, collection, others)]
    units += [unit("similarities", knowledge.store_similarities, file, [file]) for file in tables]
    record = run.execute(Step(_READ_KNOWLEDGE, {"inputs": fingerprints}, units, ["read-calls"], reads=reads))
    versions = {file.name.rpartition("/")[2]: file.version for file in collection.scored_with}
    run.note(_READ_KNOWLEDGE, knowledge_versions=dict(sorted(versions.items())))
    return record


def _gather(
    run: ActiveRun, sources: CallSources, calls: StepRecord, read: StepRecord, is_approximate: bool
) -> StepRecord:
    if is_approximate:
        seconds = _SECONDS_PER_TERM_PAIR * read.counts["disease_terms"] * read.counts["mouse_terms"]
    else:
        seconds = _SECONDS_PER_SIMILARITY * (read.rows.used if read.rows else 0)
    pieces = sorted(path for receipt in read.receipts for path in receipt.temporary)
    arguments = (sorted(calls.files), pieces, sources.analyses, is_approximate)
    unit = Unit("models", models.gather_models, arguments, seconds, 6e8, on_driver=is_approximate)
    return run.execute(Step(_GATHER, {}, [unit], ["read-calls", _READ_KNOWLEDGE], consumes=_READ_KNOWLEDGE))


def _score(
    run: ActiveRun,
    gathered: StepRecord,
    analyses: Sequence[str],
    settings: DiseaseSettings,
    diseases: float,
    is_approximate: bool,
) -> list[dict[str, Any]]:
    count, shared = gathered.receipts[0].data["units"], delayed(scoring.load_shared)(run.store)
    seconds = 0.05 + _SECONDS_PER_SCORE * diseases * len(analyses) * gathered.counts["models"] / count
    arguments = (analyses, settings.top_diseases, is_approximate, shared)
    units = [Unit(part_name(at), scoring.score_models, (at, *arguments), seconds, 2e8) for at in range(count)]
    run.execute(Step("score-models", {"settings": [settings]}, units, [_GATHER]))
    unit = Unit("counts", scoring.count_models, (count, analyses, is_approximate), 0.1, on_driver=True)
    return run.execute(Step("count-models", {}, [unit], ["score-models"])).receipts[0].data


def _warn(counts: Mapping[str, float], gathered: StepRecord) -> None:
    data, matchable = gathered.receipts[0].data, gathered.counts["diseases_matchable"]
    if data["unknown"]:
        logger.warning(
            "mp.obo lacks %d of the called terms, such as %s. They match no disease; try a newer one.",
            *(data["unknown"], ", ".join(data["such_as"])),
        )
    if 2 * matchable < counts["diseases"]:
        logger.warning(
            "Only %d of the %d diseases have a term that matches any MP term; the others score 0. "
            "Check that the similarities, or the mappings, are whole.",
            *(matchable, counts["diseases"]),
        )


def _summary(
    counts: Mapping[str, float], calls: RowCounts, counted: Sequence[Mapping[str, Any]], is_approximate: bool
) -> list[str]:
    how = (
        "approximately, without a table of similarities" if is_approximate else "by the table of similarities"
    )
    lines = [
        f"Disease models: {counted[-1]['modelled_pairs']:,} of {counted[-1]['known_pairs']:,} known "
        f"gene-disease pairs have a line that scores {MODEL_SCORE} or more of 100.",
        Detail(
            f"{counts['models']:,} models of {counts['genes']:,} genes were scored against "
            f"{counts['diseases']:,} diseases, {how}"
        ),
    ]
    if calls.set_aside:
        reasons = " and ".join(f"{rows:,} {_SET_ASIDE[reason]}" for reason, rows in calls.set_aside.items())
        whose = f" in {len(counted)} analyses" if len(counted) > 1 else ""
        lines.append(Detail(f"of {calls.read:,} calls{whose}, {reasons}"))
    for row in counted:
        found = ", ".join(f"{unit} {row[f'modelled_{unit}']:,}" for unit in ("genes", "diseases", "pairs"))
        lines.append(Detail(f"modelled by the {row['analysis']} calls: {found}"))
    return lines
