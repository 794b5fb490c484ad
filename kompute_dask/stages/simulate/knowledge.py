"""Invent ontologies, diseases and orthologues in the published formats, and plant disease models.

A term has one number in both ontologies. A planted disease has the terms of its gene's effects, and one
or two that no mouse is examined for.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from kompute_dask.stages.simulate.names import centre_names, gene_names, procedure_names
from kompute_dask.stats.simulation.cohort import CONTROL, draw_cohort
from kompute_dask.stats.simulation.design import ProcedureKind, ReleaseDesign, Stream
from kompute_dask.stats.simulation.measurements import attends, colony_effects
from kompute_dask.storage.schemas.simulation import TRUE_DISEASES

_ROOT = 9_000_000  # above the ids of both real ontologies
# Enough that a trait is in few diseases, as real ones are: a term that a sixth of them have matches nothing.
_UNSEEN_SYSTEMS, _TRAITS_PER_UNSEEN_SYSTEM = 15, 10
_MAPPED_SHARE = 0.8  # of the terms that have a direction
_OTHER_DISEASES, _KNOWN_SHARE = 200, 0.2
_CENTRES_WITH_MODELS = 3
_LEAST_EFFECTS = 2
# The real terms that calls of viability and fertility get, and that of a line without a call.
_LINE_TERMS = {
    11100: "preweaning lethality, complete penetrance",
    11110: "preweaning lethality, incomplete penetrance",
    1925: "male infertility",
    1926: "female infertility",
    2169: "no abnormal phenotype detected",
}


@dataclass
class _Terms:
    names: dict[int, str] = field(default_factory=lambda: {_ROOT: "invented phenotype"})
    parents: dict[int, int] = field(default_factory=dict)
    outcomes: dict[str, dict[str, int]] = field(default_factory=dict)  # by parameter
    unseen: list[int] = field(default_factory=list)

    def add(self, name: str, parent: int) -> int:
        term = _ROOT + len(self.names)
        self.names[term], self.parents[term] = name, parent
        return term


def simulate_knowledge(design: ReleaseDesign) -> tuple[dict[str, str], pa.Table]:
    """The files by name, and the truth about the known pairs."""
    terms, random = _terms(design), design.random(Stream.DISEASES)
    findings = [*terms.unseen, *(term for outcomes in terms.outcomes.values() for term in outcomes.values())]
    effects = _effect_terms(design, terms)
    planted = sorted(gene for gene, own in effects.items() if len(own) >= _LEAST_EFFECTS)
    diseases = [
        [*effects[gene], *random.choice(terms.unseen, random.integers(1, 3), False)] for gene in planted
    ]
    diseases += [list(random.choice(findings, random.integers(2, 7), False)) for _ in range(_OTHER_DISEASES)]
    others = np.setdiff1d(np.arange(design.n_genes), planted)
    n_known = min(int(np.ceil(_KNOWN_SHARE * len(others))), _OTHER_DISEASES)
    known = [*planted, *random.choice(others, n_known, False).tolist()]  # the first diseases' genes
    directed = {term for own in terms.outcomes.values() for name, term in own.items() if name != "ABNORMAL"}
    mapped = [term for term in terms.names if term not in directed or random.random() < _MAPPED_SHARE]
    files = {
        "mp.obo": _obo("MP", terms.names | _LINE_TERMS, terms.parents | dict.fromkeys(_LINE_TERMS, _ROOT)),
        "hp.obo": _obo("HP", {term: name.capitalize() for term, name in terms.names.items()}, terms.parents),
        "mp_hp.sssom.tsv": _lines(
            ("subject_id", "predicate_id", "object_id"),
            *((f"MP:{term}", "skos:exactMatch", f"HP:{term}") for term in mapped),
        ),
        "phenotype.hpoa": _hpoa(diseases),
        "parameter_to_mp.csv": _lines(*_term_map(design, terms), separator=","),
        **_gene_files(known),
    }
    truth = {
        "gene_symbol": [gene_names(gene)[0] for gene in known],
        "disease_id": [_disease_id(number) for number in range(len(known))],
        "planted": np.arange(len(known)) < len(planted),
    }
    return files, TRUE_DISEASES.table(truth)


def _terms(design: ReleaseDesign) -> _Terms:
    terms = _Terms()
    for procedure in design.procedures():
        names = procedure_names(procedure)
        system = terms.add(f"{names.name} phenotype", _ROOT)
        for parameter, name in zip(names.parameter_ids, names.parameter_names, strict=True):
            own = terms.outcomes[parameter] = {"ABNORMAL": terms.add(f"abnormal {name}", system)}
            for way in () if procedure.kind is ProcedureKind.CATEGORICAL else ("increased", "decreased"):
                own[way.upper()] = terms.add(f"{way} {name}", own["ABNORMAL"])
    for organ in range(1, _UNSEEN_SYSTEMS + 1):
        system = terms.add(f"Organ {organ} phenotype", _ROOT)
        signs = range(1, _TRAITS_PER_UNSEEN_SYSTEM + 1)
        terms.unseen += [terms.add(f"abnormal Organ {organ} sign {sign}", system) for sign in signs]
    return terms


def _effect_terms(design: ReleaseDesign, terms: _Terms) -> dict[int, list[int]]:
    """The terms of the effects on single measurements for which each gene's first colony was examined."""
    found = defaultdict(list)
    procedures = [item for item in design.procedures() if item.kind is not ProcedureKind.TIME_SERIES]
    for centre in range(min(design.n_centres, _CENTRES_WITH_MODELS)):
        cohort = draw_cohort(design, centre)
        for procedure in procedures:
            lines = cohort.line[attends(design, centre, cohort, procedure) & (cohort.line != CONTROL)]
            examined = np.intersect1d(cohort.lines.colony[lines], np.flatnonzero(cohort.colonies.copy == 0))
            sizes = colony_effects(design, cohort, procedure).size
            ids = procedure_names(procedure).parameter_ids
            for row, parameter in np.argwhere(sizes[examined]):
                own, way = terms.outcomes[ids[parameter]], sizes[examined[row], parameter] > 0
                term = own.get("INCREASED" if way else "DECREASED", own["ABNORMAL"])
                found[int(cohort.colonies.gene[examined[row]])].append(term)
    return found


def _lines(*rows: Iterable[object], separator: str = "\t") -> str:
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def _disease_id(number: int) -> str:
    return f"INVENTED:{number + 1}"


def _obo(prefix: str, names: Mapping[int, str], parents: Mapping[int, int]) -> str:
    stanzas = (
        f"[Term]\nid: {prefix}:{term:07}\nname: {name}\n"
        + (f"is_a: {prefix}:{parents[term]}\n" if term in parents else "")
        for term, name in names.items()
    )
    return "\n".join(["format-version: 1.2\ndata-version: invented\n", *stanzas])


def _hpoa(diseases: Iterable[Iterable[int]]) -> str:
    header = (
        "database_id disease_name qualifier hpo_id reference evidence onset frequency sex modifier aspect"
    )
    rows = (
        (_disease_id(number), f"Invented disease {number + 1}", "", f"HP:{term}", *[""] * 6, "P", "")
        for number, terms in enumerate(diseases)
        for term in terms
    )
    return "#version: invented\n" + _lines((*header.split(), "biocuration"), *rows)


def _gene_files(known: list[int]) -> dict[str, str]:
    links = [("ncbi_gene_id", "gene_symbol", "association_type", "disease_id", "source")]
    orthologues = []
    for number, gene in enumerate(known):
        entrez, symbol = gene + 1, f"HSIM{gene + 1}"
        links.append((f"NCBIGene:{entrez}", symbol, "MENDELIAN", _disease_id(number), "invented"))
        orthologues.append((symbol, entrez, *gene_names(gene), "", ""))
    return {"genes_to_disease.txt": _lines(*links), "HMD_HumanPhenotype.rpt": _lines(*orthologues)}


def _term_map(design: ReleaseDesign, terms: _Terms) -> Iterator[tuple[str, ...]]:
    place = "pipeline_stable_id", "procedure_group", "parameter_stable_id"
    yield *place, "sex", "outcome", "category", "mp_term_id"
    for centre in range(design.n_centres):
        for parameter, outcomes in terms.outcomes.items():
            place = centre_names(centre)["pipeline_stable_id"], parameter.rsplit("_", 2)[0], parameter
            for name, term in outcomes.items():
                yield *place, "UNSPECIFIED", name, "OVERALL", f"MP:{term}"
