"""Invented knowledge in the published layouts, and PhenoDigm written out slowly from its definition."""

import math
import random
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import pandas as pd

GENES = [f"Gene{number}" for number in range(12)]


def tsv(*rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def obo(parents, extra=""):
    stanzas = (
        f"[Term]\nid: {term}\nname: name of {term}\n" + "".join(f"is_a: {p} ! a remark\n" for p in above)
        for term, above in parents.items()
    )
    return "format-version: 1.2\ndata-version: releases/2020-02-02\n\n" + "\n".join(stanzas) + f"\n{extra}"


def hpoa(diseases):
    header = (
        "database_id disease_name qualifier hpo_id reference evidence onset frequency sex modifier aspect"
    )
    rows = [
        (key, f"Name of {key}", "", term, "", "PCS", "", "", "", "", "P", "")
        for key in diseases
        for term in diseases[key]
    ]
    return tsv((*header.split(), "biocuration"), *rows)


def gene_files(known, systems=None):
    """`known` gives the diseases of each mouse gene."""
    links = [
        (f"NCBIGene:{n}", gene.upper(), "UNKNOWN", disease, "http://example.org/links")
        for n, gene in enumerate(known)
        for disease in known[gene]
    ]
    header = ("ncbi_gene_id", "gene_symbol", "association_type", "disease_id", "source")
    orthologues = [
        (f"NEW{n}", n, gene, f"MGI:{n}", (systems or {}).get(gene, ""), "") for n, gene in enumerate(known)
    ]
    return {"genes_to_disease.txt": tsv(header, *links), "HMD_HumanPhenotype.rpt": tsv(*orthologues)}


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def phenodigm(table, disease, model):
    """`table` holds the similarity of each pair (h, m) that matches, in the order of its rows."""

    def parts(terms):
        of_disease = [max((table.get((h, m), 0) for m in terms), default=0) for h in matchable]
        of_model = [max((table.get((h, m), 0) for h in matchable), default=0) for m in terms]
        return max(of_model), (sum(of_disease) + sum(of_model)) / (len(matchable) + len(terms))

    rows = {h: [pair for pair in table if pair[0] == h] for h in disease}
    if not (matchable := [h for h in rows if rows[h]]):
        return 0
    ideal = {max(rows[h], key=table.get)[1] for h in matchable}
    return sum(min(100, 100 * own / best) for own, best in zip(parts(model), parts(ideal), strict=True)) / 2


@dataclass
class World:
    parents: dict
    mappings: list  # MP term, predicate, HP term
    diseases: dict
    known: dict
    systems: dict
    calls: pd.DataFrame

    @classmethod
    def draw(cls, seed):
        rng = random.Random(seed)
        hp, mp = ([f"{prefix}:{number:07}" for number in range(1, 41)] for prefix in ("HP", "MP"))
        parents = {}
        for terms in (hp, mp):
            # Eight branches, with some terms under two parents. The file lists children first.
            for at in reversed(range(len(terms))):
                above = [terms[max(at - 8, 0)], *rng.sample(terms[:at], at > 0 and rng.random() < 0.15)]
                parents[terms[at]] = sorted(set(above)) if at else []
        predicates = ["skos:exactMatch", "skos:closeMatch", "owl:equivalentClass"]
        predicates += ["skos:broadMatch", "skos:narrowMatch", "skos:relatedMatch"]
        mappings = [(mp[at], rng.choice(predicates), hp[at]) for at in range(40) if rng.random() < 0.6]
        diseases = {f"ORPHA:{number}": rng.sample(hp[1:], rng.randint(1, 4)) for number in range(30)}
        known = {gene: rng.sample(sorted(diseases), rng.randint(0, 3)) for gene in GENES}
        rows = [
            (gene, zygosity, term)
            for gene, zygosity in product(GENES, ("homozygote", "heterozygote"))
            for term in rng.choices(mp[1:], k=rng.randint(1, 4))
        ]
        calls = pd.DataFrame(rows, columns=["marker_symbol", "zygosity", "mp_term_id"])
        return cls(
            parents, mappings, diseases, known, {gene: rng.choice(mp[1:9]) for gene in GENES[:8]}, calls
        )

    def files(self):
        mappings = tsv(("object_id", "predicate_id", "subject_id"), *(row[::-1] for row in self.mappings))
        return {
            "hp.obo": obo({term: above for term, above in self.parents.items() if term < "MP"}),
            "mp.obo": obo({term: above for term, above in self.parents.items() if term > "MP"}),
            "phenotype.hpoa": f'#description: "[{len(self.diseases)} ORPHANET]"\n{hpoa(self.diseases)}',
            "mp_hp_test.sssom.tsv": f"# curie_map:\n#  HP: somewhere\n{mappings}",
            **gene_files(self.known, self.systems),
        }

    @cached_property
    def pairs(self):
        """The Jaccard index and information content of every HP and MP term, however general."""
        above = {term: set(parents) for term, parents in self.parents.items()}
        for mouse, predicate, human in self.mappings:
            if predicate not in ("skos:narrowMatch", "skos:relatedMatch"):
                above[mouse].add(human)
            if predicate not in ("skos:broadMatch", "skos:relatedMatch"):
                above[human].add(mouse)
        reach = {term: {term} | above[term] for term in above}
        for middle, term in product(above, above):
            if middle in reach[term]:
                reach[term] |= reach[middle]
        concept = {term: min(other for other in reach[term] if term in reach[other]) for term in above}
        ancestors = {term: {concept[other] for other in reach[term]} for term in above}
        corpus = [*self.diseases.values(), *([system] for system in self.systems.values())]
        covered = [set().union(*(ancestors[term] for term in terms)) for terms in corpus]
        content = {c: -math.log2(max(sum(c in own for own in covered), 1) / len(corpus)) for c in above}
        return {
            (h, m): (len(shared) / len(ancestors[h] | ancestors[m]), max(map(content.get, shared)))
            for h, m in product(sorted(above), repeat=2)
            if h < "MP" < m and (shared := ancestors[h] & ancestors[m])
        }

    @cached_property
    def table(self):
        return {pair: math.sqrt(j * ic) for pair, (j, ic) in self.pairs.items() if ic >= 2.5}

    def scores(self, table=None):
        models = self.calls.groupby(["marker_symbol", "zygosity"]).mp_term_id.agg(set)
        return pd.Series(
            {
                (*model, key): phenodigm(table or self.table, disease, terms)
                for model, terms in models.items()
                for key, disease in self.diseases.items()
            }
        )


def scored(out):
    return pd.read_parquet(out / "disease_models").set_index(["gene_symbol", "zygosity", "disease_id"])
