"""Parse the tables of diseases' terms, diseases' genes, orthologues and MP-to-HP mappings."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.readers.knowledge.files import KnowledgeFile
from kompute_dask.readers.knowledge.formats import term_id

_MOUSE, _HUMAN = "10090", "9606"
_PROMISED = re.compile(r"(\d+):? (OMIM|DECIPHER|ORPHA)")
# The frequencies of a sign that no patient had: 0 of n, 0%, and the HPO's term Excluded.
_NEVER = r"(?i)^(0+ ?/ ?\d+|0+(\.0+)? ?%|HP[:_]0040285)$"
# The count in the header of phenotype.hpoa runs a few above its rows.
_PRESENT_SHARE = 0.99
# Whether the subject lies below the object, and the object below the subject.
_SAME = (True, True)
_PREDICATES = {
    **dict.fromkeys(("exactmatch", "closematch", "equivalentclass", "crossspeciesexactmatch"), _SAME),
    **dict.fromkeys(("broadmatch", "subclassof", "crossspeciesbroadmatch"), (True, False)),
    **dict.fromkeys(("narrowmatch", "crossspeciesnarrowmatch"), (False, True)),
}


class Disease(NamedTuple):
    name: str
    terms: set[str]


class HumanGene(NamedTuple):
    entrez: str
    symbol: str


class MouseGene(NamedTuple):
    accession: str
    symbol: str
    phenotypes: tuple[str, ...]  # the top-level MP terms that MGI gives it, where the file has them


def read_diseases(file: KnowledgeFile) -> dict[str, Disease]:
    text = file.text()
    rows = file.table(text)
    spellings = pc.unique(rows["term"])
    terms = pa.array(map(term_id, spellings.to_pylist()), pa.string()).take(
        pc.index_in(rows["term"], spellings)
    )
    is_absent = pc.equal(pc.utf8_upper(rows["qualifier"]), "NOT")
    if "frequency" in rows.column_names:
        is_absent = pc.or_(is_absent, pc.match_substring_regex(rows["frequency"], _NEVER))
    rows = rows.append_column("sign", pc.if_else(is_absent, None, terms))
    # Some names have two spellings.
    grouped = rows.group_by("disease", use_threads=False).aggregate([("name", "min"), ("sign", "distinct")])
    keys, names, signs = (grouped[name].to_numpy() for name in ("disease", "name_min", "sign_distinct"))
    diseases = dict(zip(keys, map(Disease, names, map(set, signs)), strict=True))
    if not any(disease.terms for disease in diseases.values()):
        raise file.refusal("gives no disease an HPO term")
    present = Counter(disease.partition(":")[0] for disease in diseases)
    for count, source in _PROMISED.findall(text[: text.find("\n")] if text.startswith("#") else ""):
        if 0 < present[source] < _PRESENT_SHARE * int(count):
            raise file.refusal(
                f"is cut short: its first line promises {int(count):,} {source} diseases, and it has "
                f"{present[source]:,} (if you shortened it yourself, remove that line)"
            )
    return diseases


def read_disease_genes(file: KnowledgeFile) -> list[tuple[HumanGene, str]]:
    """Read the pairs of gene and disease, whatever their type of link: Orphanet's are all `UNKNOWN`."""
    text = file.text()
    rows = [row for row in file.table(text).to_pylist() if row["disease"]]
    if not rows:
        raise file.refusal("links no gene to a disease")
    *earlier, last = (row.get("source", "") for row in rows)
    if not text.endswith("\n") and last not in earlier and any(full.startswith(last) for full in earlier):
        raise file.refusal("is cut short in its last line")
    return [(HumanGene(row["entrez"].rpartition(":")[2], row["symbol"]), row["disease"]) for row in rows]


def read_orthologues(file: KnowledgeFile) -> list[tuple[HumanGene, MouseGene]]:
    text = file.text()
    pairs = []
    humans, mice = defaultdict(list), defaultdict(list)
    for row in file.table(text).to_pylist():
        mouse = MouseGene(row["mgi"], row["symbol"], tuple(re.findall(r"MP:\d+", row.get("phenotypes", ""))))
        if "human_symbol" in row:
            pairs.append((HumanGene(row["entrez"], row["human_symbol"]), mouse))
        elif row["taxon"] == _MOUSE:
            mice[row["group"]].append(mouse)
        elif row["taxon"] == _HUMAN:
            humans[row["group"]].append(HumanGene(row["entrez"], row["symbol"]))
    pairs += [(human, mouse) for group in humans for human in humans[group] for mouse in mice[group]]
    if not pairs:
        raise file.refusal("pairs no human gene with a mouse gene")
    return pairs


def read_mappings(file: KnowledgeFile) -> list[tuple[str, str]]:
    """Pairs of a term and a parent in the other ontology. Two terms that are the same give both pairs."""
    pairs = []
    for row in file.table(file.text()).to_pylist():
        subject, other = term_id(row["subject"]), term_id(row["object"])
        if not subject or not other or subject[:2] == other[:2] or row.get("modifier", "").lower() == "not":
            continue
        predicate = re.split("[:#/]", row.get("predicate", "exactMatch"))[-1].lower()
        is_below, is_above = _PREDICATES.get(predicate, (False, False))
        if is_below:
            pairs.append((subject, other))
        if is_above:
            pairs.append((other, subject))
    if not pairs:
        raise file.refusal("maps no MP term to an HP term")
    return pairs
