"""Read an ontology in OBO format, and look up a term's ancestors and current id."""

import io
from dataclasses import dataclass, field

from kompute_dask.readers.knowledge.files import KnowledgeFile


@dataclass(frozen=True)
class Ontology:
    names: dict[str, str] = field(default_factory=dict)  # obsolete terms too
    parents: dict[str, list[str]] = field(default_factory=dict)  # of every current term
    successors: dict[str, str] = field(default_factory=dict)  # of alternative ids and replaced terms

    def current(self, term: str) -> str:
        """The id that stands for the term today."""
        for _ in self.successors:  # bounded, in case they go round
            if term in self.parents or term not in self.successors:
                break
            term = self.successors[term]
        return term

    def ancestors(self, term: str) -> set[str]:
        """The term and all of its ancestors."""
        found = [self.current(term)]
        for ancestor in found:
            found += [parent for parent in self.parents.get(ancestor, ()) if parent not in found]
        return set(found)

    def __or__(self, other: "Ontology") -> "Ontology":
        return Ontology(
            self.names | other.names, self.parents | other.parents, self.successors | other.successors
        )


def read_ontology(file: KnowledgeFile) -> Ontology:
    import fastobo

    ontology = Ontology()
    try:
        for frame in fastobo.iter(io.BytesIO(f"{file.text()}\n".encode()), threads=1):
            if isinstance(frame, fastobo.term.TermFrame):
                _add(ontology, str(frame.id), [(clause.raw_tag(), clause.raw_value()) for clause in frame])
    except SyntaxError as error:
        raise file.refusal(f"is damaged or cut short at line {error.lineno}") from None
    for term, parents in ontology.parents.items():
        for parent in parents:
            if parent not in ontology.names and ontology.current(parent) not in ontology.parents:
                raise file.refusal(f"is cut short: it lacks {parent}, the parent of {term}")
    return ontology


def _add(ontology: Ontology, term: str, clauses: list[tuple[str, str]]) -> None:
    single = dict(reversed(clauses))
    ontology.names[term] = single.get("name", term).strip()
    ontology.successors.update({value: term for tag, value in clauses if tag == "alt_id"})
    if single.get("is_obsolete") != "true":
        prefix = term.partition(":")[0] + ":"
        ontology.parents[term] = [
            value for tag, value in clauses if tag == "is_a" and value.startswith(prefix)
        ]
    elif "replaced_by" in single:
        ontology.successors[term] = single["replaced_by"]
