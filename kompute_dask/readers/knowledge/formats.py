"""Recognise the kind and format of a knowledge file from its first lines."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kompute_dask.readers.knowledge import kinds
from kompute_dask.readers.knowledge.kinds import KnowledgeSource
from kompute_dask.readers.tables import name_key

HEAD_BYTES = 1 << 18
_SEPARATORS = "\t,|;"
_LINES_SEARCHED = 300
_TERM_ID = re.compile(r"(?:.*/)?(HP|MP)[:_](\w+)", re.IGNORECASE)
_FIRST_TERM = re.compile(r"^\[Term\]\s+id: *(HP|MP):", re.MULTILINE)


@dataclass(frozen=True)
class FileFormat:
    """How one file is laid out. `columns` gives the place of each field by our name for it."""

    kind: KnowledgeSource
    separator: str = ""
    columns: Mapping[str, int] = field(default_factory=dict)
    skipped_lines: int = 0  # the header and the remarks above it
    width: int = 0


# Each format with a header: the fields that it must have and those that it may, with their names in files.
_Fields = Mapping[str, str]
_HEADERS: Sequence[tuple[KnowledgeSource, _Fields, _Fields]] = (
    (
        kinds.DISEASES,
        {"disease": "database_id", "name": "disease_name", "qualifier": "qualifier", "term": "hpo_id"},
        {"frequency": "frequency"},
    ),
    (
        kinds.DISEASE_GENES,
        {"entrez": "ncbi_gene_id", "symbol": "gene_symbol", "disease": "disease_id"}
        | {"type": "association_type"},
        {"source": "source"},
    ),
    (
        kinds.ORTHOLOGUES,
        {"group": "DB Class Key|HomoloGene ID", "taxon": "NCBI Taxon ID", "symbol": "Symbol"}
        | {"entrez": "EntrezGene ID", "mgi": "Mouse MGI ID"},
        {},
    ),
    (
        kinds.SIMILARITIES,
        {"first": "subject_id|hp_id", "second": "object_id|mp_id"}
        | {"jaccard": "jaccard_similarity|simj", "ic": "ancestor_information_content|ic"},
        {"first_name": "subject_label|hp_term", "second_name": "object_label|mp_term"},
    ),
    (
        kinds.MAPPINGS,
        {"subject": "subject_id", "predicate": "predicate_id", "object": "object_id"},
        {"modifier": "predicate_modifier"},
    ),
    (kinds.MAPPINGS, {"subject": "p1", "object": "p2"}, {}),
    (kinds.TERM_MAP, {"parameter": "parameter_stable_id", "outcome": "outcome", "term": "mp_term_id"}, {}),
    (
        kinds.TERM_MAP,
        {"parameter": "parameter_stable_id", "term": "abnormal_mp_id|increased_mp_id|decreased_mp_id"},
        {},
    ),
)

# Files without a header: a pattern for each of their first cells, by the field's name.
_ID, _NUMBER, _ANY = r"[HM]P[:_]\w+", r"[\d.]+([eE][-+]?\d+)?", ".*"
_ORTHOLOGUE = {"human_symbol": _ANY, "entrez": r"\d*", "symbol": _ANY, "mgi": r"[A-Z]+:\d+"}
_FIRST_ROWS: Sequence[tuple[KnowledgeSource, _Fields]] = (
    (kinds.ORTHOLOGUES, {**_ORTHOLOGUE, "phenotypes": r"(MP:\d+[, ]*)*"}),
    (kinds.ORTHOLOGUES, _ORTHOLOGUE),
    (kinds.SIMILARITIES, {"first": _ID, "second": _ID, "jaccard": _NUMBER, "ic": _NUMBER}),
    (
        kinds.SIMILARITIES,
        {"row": r"\d+", "first": _ID, "first_name": _ANY, "second": _ID, "second_name": _ANY}
        | {"jaccard": _NUMBER, "ic": _NUMBER},
    ),
)


def term_id(text: str) -> str | None:
    """Normalise `HP_0002651` or its URL to `HP:0002651`. None for a term that is neither HP nor MP."""
    match = _TERM_ID.fullmatch(text.strip())
    return f"{match[1].upper()}:{match[2]}" if match else None


def recognise(head: str) -> FileFormat | None:
    if head.lstrip().startswith(("{", "[{", "[\n", "[\r", "[ ")):
        return FileFormat(kinds.TERM_MAP) if re.search(r'"MPTERM"|_mp_id"', head) else None
    if term := _FIRST_TERM.search(head):
        return FileFormat(kinds.HUMAN_ONTOLOGY if term[1] == "HP" else kinds.MOUSE_ONTOLOGY)
    lines = head.splitlines()[:_LINES_SEARCHED]
    filled = [number for number, line in enumerate(lines) if line.strip() and not line.startswith("#")]
    for number, line in enumerate(lines):
        for separator in filter(line.__contains__, _SEPARATORS):
            if file_format := _format_from(line, separator, number, is_first=[number] == filled[:1]):
                return file_format
    return None


def lacks_scores(head: str) -> bool:
    """Whether it holds Solr's ontology_ontology documents, which pair terms but give no scores."""
    return all(name in head[:2000] for name in ("hp_id", "mp_id", "hp_term", "mp_term"))


def _format_from(line: str, separator: str, number: int, *, is_first: bool) -> FileFormat | None:
    try:
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
    except csv.Error:
        return None
    places = {name_key(cell): place for place, cell in enumerate(cells)}
    for kind, required, optional in _HEADERS:
        columns = {
            name: places[key]
            for name, spellings in {**required, **optional}.items()
            for key in map(name_key, spellings.split("|"))
            if key in places
        }
        if required.keys() <= columns.keys():
            return FileFormat(kind, separator, columns, number + 1, len(cells))
    for kind, patterns in _FIRST_ROWS if is_first else ():
        if len(cells) >= len(patterns) and all(map(re.fullmatch, patterns.values(), cells)):
            columns = {name: at for at, name in enumerate(patterns)}
            return FileFormat(kind, separator, columns, number, len(cells))
    return None
