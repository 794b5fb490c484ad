"""Load a job's parameter-to-MP map, and store the part of it that `diseases` will need."""

from kompute_dask.config.diseases import KnowledgeSettings, TermSettings
from kompute_dask.config.job import Job
from kompute_dask.engine import Output, Unit, part_name
from kompute_dask.readers.knowledge import kinds
from kompute_dask.readers.knowledge.files import KnowledgeFile, find_knowledge
from kompute_dask.readers.knowledge.ontology import read_ontology
from kompute_dask.readers.mp_terms import MpTerms, read_mp_terms
from kompute_dask.storage.schemas.diseases import MP_TERMS
from kompute_dask.storage.schemas.series import SeriesCatalog
from kompute_dask.storage.store import Store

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
    ontologies = [file for file in (*own, *knowledge) if file.kind is kinds.MOUSE_ONTOLOGY][:1]
    terms = read_mp_terms(maps, *map(read_ontology, ontologies))
    return terms, sorted(file.fingerprint() for file in (*maps, *ontologies))


def _maps_among(files: list[KnowledgeFile]) -> list[KnowledgeFile]:
    """The files that may be maps. Unrecognised ones count: `read_mp_terms` knows more formats."""
    recognised = [file for file in files if file.kind is kinds.TERM_MAP]
    unknown = [file for file in files if not file.kind and (file.is_named or (file.size and not recognised))]
    return recognised + unknown


def storing_units(terms: MpTerms, catalog: SeriesCatalog) -> list[Unit]:
    """The unit that writes `mp_terms/`, or none if the run has no map."""
    own = terms.only(entry.parameter_stable_id for entry in catalog)
    return [Unit("terms", _store, (own,), 0.1, on_driver=True)] if terms.by_parameter else []


def _store(_: Store, terms: MpTerms) -> Output:
    return Output({f"{MP_TERMS.name}/{part_name(0)}.parquet": terms.table()})
