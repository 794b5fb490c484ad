"""Check that the files of `--knowledge` are complete and consistent, and read them together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from kompute_dask.errors import InputError
from kompute_dask.readers.knowledge import annotations, kinds
from kompute_dask.readers.knowledge.annotations import Disease, MouseGene
from kompute_dask.readers.knowledge.files import KnowledgeFile, find_knowledge
from kompute_dask.readers.knowledge.kinds import KnowledgeSource, kind_by_name, refusal
from kompute_dask.readers.knowledge.ontology import Ontology, read_ontology

_ALWAYS_NEEDED = (kinds.DISEASES, kinds.DISEASE_GENES, kinds.ORTHOLOGUES)
_NEEDED_TO_APPROXIMATE = (kinds.HUMAN_ONTOLOGY, kinds.MOUSE_ONTOLOGY, kinds.MAPPINGS)
_ONLY_ONE = (kinds.HUMAN_ONTOLOGY, kinds.MOUSE_ONTOLOGY, kinds.SIMILARITIES)
# Releases a few years apart differ by far fewer terms than this.
_MOST_UNKNOWN_SHARE = 0.2


@dataclass(frozen=True)
class Knowledge:
    """The content of all knowledge files but the table of similarities, which is streamed."""

    ontology: Ontology  # HP and MP
    mappings: list[tuple[str, str]]
    diseases: dict[str, Disease]
    mouse_genes: dict[MouseGene, set[str]]  # with the known diseases of their human orthologues


@dataclass(frozen=True)
class Collection:
    files: Sequence[KnowledgeFile]
    passed_over: Sequence[KnowledgeFile]  # lay in a folder, and are none of ours

    def of(self, *wanted: KnowledgeSource) -> list[KnowledgeFile]:
        return [file for file in self.files if file.kind in wanted]

    @property
    def is_approximate(self) -> bool:
        return not self.of(kinds.SIMILARITIES)

    @property
    def scored_with(self) -> list[KnowledgeFile]:
        unused = (kinds.TERM_MAP, *(() if self.is_approximate else (kinds.MAPPINGS,)))
        return [file for file in self.files if file.kind not in unused]


def collect(sources: Iterable[str]) -> Collection:
    """Recognise the files by their first lines, and refuse a wrong, missing or doubled one."""
    found = find_knowledge(sources)
    strangers = [file for file in found if not file.kind]
    for file in strangers:
        if file.is_named or kind_by_name(file.name):
            raise file.unknown()
    collection = Collection([file for file in found if file.kind], strangers)
    for kind in (*_ALWAYS_NEEDED, *(_NEEDED_TO_APPROXIMATE if collection.is_approximate else ())):
        if not collection.of(kind):
            misnamed = [file for file in found if kind_by_name(file.name) is kind]
            raise misnamed[0].unknown() if misnamed else refusal(f"--knowledge lacks {kind.title}.", kind)
    for kind in _ONLY_ONE:
        if len(files := collection.of(kind)) > 1:
            raise InputError(f"{files[0].name} and {files[1].name} both hold {kind.title}. Give one of them.")
    return collection


def read_knowledge(collection: Collection) -> Knowledge:
    ontologies = collection.of(kinds.HUMAN_ONTOLOGY, kinds.MOUSE_ONTOLOGY)
    ontology = reduce(or_, map(read_ontology, ontologies), Ontology())
    diseases: dict[str, Disease] = {}
    for file in collection.of(kinds.DISEASES):
        for key, disease in annotations.read_diseases(file).items():
            earlier = diseases.get(key, disease)
            diseases[key] = Disease(min(disease.name, earlier.name), disease.terms | earlier.terms)
    known = _known_diseases(collection)
    if not collection.is_approximate:
        return Knowledge(ontology, [], diseases, known)
    # A table of similarities knows the terms by the ids of its own day; the ontologies know today's.
    for _, ids in diseases.values():
        former = ontology.successors.keys() & ids
        ids.difference_update(former)
        ids.update(map(ontology.current, former))
    _require_terms(collection, ontology, set().union(*(disease.terms for disease in diseases.values())))
    return Knowledge(ontology, _mappings(collection, ontology), diseases, known)


def _require_terms(collection: Collection, ontology: Ontology, terms: set[str]) -> None:
    unknown = terms - ontology.parents.keys()
    if len(unknown) > _MOST_UNKNOWN_SHARE * len(terms):
        raise collection.of(kinds.HUMAN_ONTOLOGY)[0].refusal(
            f"lacks {len(unknown):,} of the {len(terms):,} terms of {collection.of(kinds.DISEASES)[0].name}, "
            f"such as {min(unknown)}: it is cut short, or much older"
        )


def _mappings(collection: Collection, ontology: Ontology) -> list[tuple[str, str]]:
    files = collection.of(kinds.MAPPINGS)
    stated = {pair for file in files for pair in annotations.read_mappings(file)}
    current = {(ontology.current(term), ontology.current(parent)) for term, parent in stated}
    if not (usable := sorted(pair for pair in current if set(pair) <= ontology.parents.keys())):
        raise files[0].refusal("maps no terms that the two ontologies have")
    return usable


def _known_diseases(collection: Collection) -> dict[MouseGene, set[str]]:
    """Each mouse gene's known diseases. Human genes match by Entrez id, as symbols change; else by symbol."""
    by_entrez, by_symbol = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for file in collection.of(kinds.DISEASE_GENES):
        for human, disease in annotations.read_disease_genes(file):
            by_entrez[human.entrez].add(disease)
            by_symbol[human.symbol].add(disease)
    known = defaultdict[MouseGene, set[str]](set)
    for file in collection.of(kinds.ORTHOLOGUES):
        for human, mouse in annotations.read_orthologues(file):
            known[mouse] |= by_entrez[human.entrez] if human.entrez else by_symbol[human.symbol]
    return dict(known)
