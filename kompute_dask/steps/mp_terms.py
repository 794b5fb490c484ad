"""Load a job's parameter-to-MP map, and store the part of it that `diseases` and `publish` need."""

from collections.abc import Iterable

import pyarrow as pa

from kompute_dask.config.diseases import KnowledgeSettings, TermSettings
from kompute_dask.config.job import Job
from kompute_dask.engine import Output, Unit, part_name
from kompute_dask.readers.knowledge import kinds
from kompute_dask.readers.knowledge.files import KnowledgeFile, find_knowledge
from kompute_dask.readers.knowledge.ontology import Ontology, read_ontology
from kompute_dask.readers.mp_terms import MpTerms, course_of, read_mp_terms
from kompute_dask.storage.schemas.diseases import MP_TERMS
from kompute_dask.storage.schemas.series import SeriesCatalog
from kompute_dask.storage.store import Store

ONTOLOGY = "work/mp-ontology.parquet"
TERMS_ADVICE = (
    f"Give {kinds.TERM_MAP.title} as --mp-terms, or among --knowledge. {kinds.advice_on(kinds.TERM_MAP)}"
)


def given_terms(job: Job) -> tuple[MpTerms, list[str]]:
    """The map of --mp-terms, else of --knowledge, named by the mp.obo of either; and their fingerprints."""
    sources = job.settings(TermSettings).mp_terms
    own, knowledge = find_knowledge(sources), find_knowledge(job.settings(KnowledgeSettings).knowledge)
    maps = _maps_among(own) if sources else [file for file in knowledge if file.kind is kinds.TERM_MAP]
    if sources and not maps:
        raise kinds.refusal(f"--mp-terms {sources[0]} does not hold {kinds.TERM_MAP.title}.", kinds.TERM_MAP)
    if not maps:
        return MpTerms({}), []
    ontologies = given_ontology(job)
    terms = read_mp_terms(maps, *map(read_ontology, ontologies))
    return terms, sorted(file.fingerprint() for file in (*maps, *ontologies))


def given_ontology(job: Job) -> list[KnowledgeFile]:
    """The mp.obo of --mp-terms, else of --knowledge; or no file."""
    sources = job.settings(TermSettings).mp_terms, job.settings(KnowledgeSettings).knowledge
    return [file for own in sources for file in find_knowledge(own) if file.kind is kinds.MOUSE_ONTOLOGY][:1]


def ontology_table(file: KnowledgeFile) -> pa.Table:
    """Each current term, with its name and parents."""
    ontology = read_ontology(file)
    ids = sorted(ontology.parents)
    names, parents = [ontology.names[term] for term in ids], [ontology.parents[term] for term in ids]
    return pa.table({"term": ids, "name": names, "parents": parents})


def ontology_from(table: pa.Table) -> Ontology:
    terms, names, parents = table.to_pydict().values()
    return Ontology(dict(zip(terms, names, strict=True)), dict(zip(terms, parents, strict=True)))


def _maps_among(files: list[KnowledgeFile]) -> list[KnowledgeFile]:
    """The files that may be maps. Unrecognised ones count: `read_mp_terms` knows more formats."""
    recognised = [file for file in files if file.kind is kinds.TERM_MAP]
    unknown = [file for file in files if not file.kind and (file.is_named or (file.size and not recognised))]
    return recognised + unknown


def storing_units(job: Job, terms: MpTerms, catalog: SeriesCatalog, recorded: Iterable[str]) -> list[Unit]:
    """The unit that writes `mp_terms/` and keeps the ontology, or none if the run has no map."""
    courses = (course_of(entry.parameter_stable_id, entry.summary) for entry in catalog)
    own = terms.only({*courses, *catalog.table["parameter_stable_id"].to_pylist(), *recorded})
    args = (own, given_ontology(job))
    return [Unit("terms", _store, args, 0.1, on_driver=True)] if terms.by_parameter else []


def _store(_: Store, terms: MpTerms, ontologies: list[KnowledgeFile]) -> Output:
    files = {f"{MP_TERMS.name}/{part_name(0)}.parquet": terms.table()}
    return Output(files | ({ONTOLOGY: ontology_table(ontologies[0])} if ontologies else {}))
