"""Read an ontology in OBO format, and look up a term's ancestors and current id."""

import re
from dataclasses import dataclass, field

from kompute_dask.readers.knowledge.files import KnowledgeFile

# A slip in a clause that we never use does no harm. These do: a last line that is no heading, remark or
# clause, or that breaks off in a quotation; a clause that we use, without its colon; and zeroed bytes.
_BROKEN_LINE = re.compile(
    r"\n(?:(?=.*\n\Z)(?:(?![ \t\r]*(?:\n|!|\[\w+\]|[\w-]+:))|(?:def|synonym):(?!.*\]))"
    r"|(?:id|is_a|alt_id|replaced_by) +\w+:|.*\0)"
)
# A heading, or a clause that we use with its value up to any remark.
_WANTED = re.compile(
    r"\n[ \t]*(?:\[(\w+)\]|(id|name|is_a|alt_id|is_obsolete|replaced_by):([^\\!\n]*(?:\\.[^\\!\n]*)*))"
)
_QUALIFIERS = re.compile(r'(?<!\\)\{.*=".*\}\s*$')
_ESCAPES = {"n": "\n", "t": "\t", "W": " "}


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
    """Read the six tags that scoring needs. A parser of the whole format takes longer than all scoring."""
    ontology, text = Ontology(), f"\n{file.text()}\n"
    if broken := _BROKEN_LINE.search(text):
        line = text.count("\n", 0, broken.start() + 1)
        raise file.refusal(f"is damaged or cut short at line {line}")
    stanzas: list[tuple[str, dict[str, list[str]]]] = [("header", {})]
    for heading, tag, value in _WANTED.findall(text):
        if heading:
            stanzas.append((heading, {}))
        else:
            stanzas[-1][1].setdefault(tag, []).append(_plain(value))
    for clauses in (clauses for heading, clauses in stanzas if heading == "Term"):
        if not clauses.get("id", [""])[0]:
            raise file.refusal("is damaged or cut short: a term has no id")
        _add(ontology, clauses)
    for term, parents in ontology.parents.items():
        for parent in parents:
            if parent not in ontology.names and ontology.current(parent) not in ontology.parents:
                raise file.refusal(f"is cut short: it lacks {parent}, the parent of {term}")
    return ontology


def _plain(value: str) -> str:
    if "{" in value:
        value = _QUALIFIERS.sub("", value)
    if "\\" in value:
        value = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value)
    return value.strip()


def _add(ontology: Ontology, clauses: dict[str, list[str]]) -> None:
    term = clauses["id"][0]
    ontology.names[term] = clauses.get("name", [term])[0]
    for alternative in clauses.get("alt_id", ()):
        ontology.successors[alternative] = term
    if "true" not in clauses.get("is_obsolete", ()):
        prefix = term.partition(":")[0] + ":"
        ontology.parents[term] = [parent for parent in clauses.get("is_a", ()) if parent.startswith(prefix)]
    elif "replaced_by" in clauses:
        ontology.successors[term] = clauses["replaced_by"][0]
