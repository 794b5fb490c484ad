"""Plan and run the steps of `publish`: build the parts on the workers, and join them into two CSV files."""

import logging
import os

import numpy as np
import pyarrow as pa
from dask.delayed import delayed

from kompute_dask.config.job import Job
from kompute_dask.engine import ActiveRun, Output, Step, Unit, part_name
from kompute_dask.errors import InputError
from kompute_dask.readers.knowledge.ontology import Ontology
from kompute_dask.stages.publish.columns import ASSERTIONS_CSV, GENOTYPE_PHENOTYPE, RESULTS_CSV, flattened
from kompute_dask.stages.publish.part import build_part, gzipped, piece_path
from kompute_dask.stages.publish.sources import plan_sources
from kompute_dask.steps.mp_terms import ONTOLOGY, TERMS_ADVICE, given_ontology, ontology_from, ontology_table
from kompute_dask.steps.source_runs import source_run
from kompute_dask.storage.records import FOLDER
from kompute_dask.storage.schemas.diseases import MP_TERMS
from kompute_dask.storage.schemas.results import ASSOCIATIONS, RESULTS
from kompute_dask.storage.spreadsheet import csv_bytes
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun, open_stored_run

RESULTS_FILE, ASSERTIONS_FILE = "statistical-results-ALL.csv.gz", "genotype-phenotype-assertions-ALL.csv.gz"
_SECONDS_PER_ROW, _BYTES_PER_ROW, _BYTES_FOR_WEIGHTS = 5e-6, 800, 3e8
_BYTES_PER_RESULT = 500

logger = logging.getLogger(__name__)


def perform(run: ActiveRun, job: Job) -> list[str]:
    read = (RESULTS.name, ASSOCIATIONS.name, MP_TERMS.name, FOLDER, ONTOLOGY)
    stored, after, _ = source_run(run, _source(run, job), *read)
    if not stored.has(MP_TERMS.name):
        logger.warning("The run has no map of MP terms, so its tests' calls have none. %s", TERMS_ADVICE)
    ontology, fingerprints = _ontology(stored, job)
    units = []
    for index, source in enumerate(plan_sources(stored)):
        costs = 0.1 + source.size * _SECONDS_PER_ROW, _BYTES_FOR_WEIGHTS + source.size * _BYTES_PER_ROW
        units.append(Unit(part_name(index), build_part, (part_name(index), source, ontology), *costs))
    checksums = sorted(checksum.md5 for name in read for checksum in stored.files(name).values())
    reads = [stored.store.locate(stored.parts(RESULTS.name)[0])]
    built = run.execute(
        Step("build-release", {"inputs": checksums, "ontology": fingerprints}, units, after, reads=reads)
    )
    names, counts = [unit.name for unit in units], built.counts
    joins = [
        Unit(
            "results",
            _join_results,
            (names,),
            1e-6 * counts["successful"],
            _BYTES_PER_RESULT * counts["successful"],
        ),
        Unit(
            "assertions", _join_assertions, (names,), 1e-5 * counts["assertions"], 3e3 * counts["assertions"]
        ),
    ]
    run.execute(Step("join-release", {}, joins, consumes="build-release"))
    calls = stored.recorded("analyse", "notes")["calls"]
    return [
        f"Release files, by --calls {calls}: {counts['successful']:,} successful results of "
        f"{counts['results']:,}, and {counts['assertions']:,} assertions."
    ]


def _source(run: ActiveRun, job: Job) -> StoredRun:
    if len(job.inputs) != 1 or not isinstance(job.inputs[0], str | os.PathLike):
        raise InputError("`publish` takes one run: the --out of `analyse` or `run`.")
    stored = run.stored() if Store.at(job.inputs[0]) == run.out else open_stored_run(job.inputs[0])
    stored.parts(RESULTS.name)
    if "calls" not in stored.recorded("analyse", "notes"):
        raise InputError(
            f"{stored.store.url} was analysed before version 0.3.0. Analyse its observations again."
        )
    return stored


def _ontology(stored: StoredRun, job: Job) -> tuple[object, list[str]]:
    """The mp.obo that is given, else the run's, as one value that all units share; and its fingerprint."""
    if given := given_ontology(job):
        return delayed(ontology_from)(ontology_table(given[0])), [given[0].fingerprint()]
    if stored.has(ONTOLOGY):
        return delayed(ontology_from)(stored.store.read_table(ONTOLOGY)), []
    logger.warning("Without mp.obo, the terms have no ancestors. Give it among --knowledge.")
    return Ontology(), []


def _join_results(store: Store, parts: list[str]) -> Output:
    header = gzipped(csv_bytes(flattened(pa.table({}), RESULTS_CSV)))
    pieces = store.each(store.read_bytes, [piece_path("csv.gz", part) for part in parts])
    return Output({RESULTS_FILE: b"".join([header, *pieces])})


def _join_assertions(store: Store, parts: list[str]) -> Output:
    rows = pa.concat_tables(store.each(store.read_table, [piece_path("parquet", part) for part in parts]))
    serial = pa.array(np.arange(len(rows))).cast(pa.string())
    rows = rows.set_column(rows.column_names.index("doc_id"), "doc_id", serial)
    flat = flattened(rows.append_column("project_fullname", rows["project_name"]), ASSERTIONS_CSV)
    return Output(
        {f"{GENOTYPE_PHENOTYPE.name}/{part_name(0)}.parquet": rows, ASSERTIONS_FILE: gzipped(csv_bytes(flat))}
    )
