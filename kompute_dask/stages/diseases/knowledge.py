"""Store the knowledge under `work/`, and read or compute the table of term similarities."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from kompute_dask.engine import Output, RowCounts
from kompute_dask.readers.knowledge.collection import Collection, read_knowledge
from kompute_dask.readers.knowledge.files import KnowledgeFile
from kompute_dask.readers.knowledge.similarities import read_similarities
from kompute_dask.stages.diseases import work
from kompute_dask.stats.phenodigm.score import Matches, needed_matches
from kompute_dask.stats.phenodigm.terms import MergedOntology, similarity
from kompute_dask.storage.store import Store

_ROWS_PER_PIECE = 2_000_000


def store_knowledge(_: Store, collection: Collection) -> Output:
    knowledge = read_knowledge(collection)
    ontology, current = knowledge.ontology, knowledge.ontology.current
    parents = {term: list(map(current, own)) for term, own in ontology.parents.items()}
    for term, parent in knowledge.mappings:
        parents[term].append(parent)
    terms = [(term, name, parents.get(term)) for term, name in ontology.names.items()]
    successors = [(old, current(old)) for old in ontology.successors]
    diseases = [(key, name, sorted(ids)) for key, (name, ids) in knowledge.diseases.items()]
    genes = [
        (gene.accession, gene.symbol, list(map(current, gene.phenotypes)), sorted(known))
        for gene, known in knowledge.mouse_genes.items()
    ]
    tables = {
        work.TERMS: work.sorted_table(terms, ("id", "name"), ("parents",)),
        work.SUCCESSORS: work.sorted_table(successors, ("id", "current")),
        work.DISEASES: work.sorted_table(diseases, ("id", "name"), ("terms",)),
        work.GENES: work.sorted_table(genes, ("accession", "symbol"), ("terms", "diseases")),
    }
    counts = {
        "diseases": len(diseases),
        "disease_terms": len(work.distinct_items(tables[work.DISEASES]["terms"])),
        "mouse_terms": sum(term.startswith("MP:") for term in parents),
    }
    return Output(tables, counts)


def store_similarities(_: Store, file: KnowledgeFile) -> Iterator[Output]:
    """Store the file's matching pairs in its order: the first of two equal matches makes the ideal model."""
    held: list[pa.Table] = []
    names: dict[str, str] = {}
    tally, pieces = Counter[str](), 0
    for pairs in read_similarities(file):
        values = similarity(pairs.jaccard, pairs.information)
        held.append(pa.table({"hp": pairs.hp, "mp": pairs.mp, "similarity": values}).filter(values > 0))
        names = pairs.names | names
        tally.update(used=len(held[-1]), too_general=len(values) - len(held[-1]), other_pair=pairs.other_rows)
        if sum(map(len, held)) >= _ROWS_PER_PIECE:
            yield Output(temporary={work.similarities_path(pieces): _joined(held)})
            held, pieces = [], pieces + 1
    read, used = tally.total(), tally.pop("used")
    yield Output(
        {work.TABLE_NAMES: work.sorted_table(names.items(), ("id", "name"))},
        rows=RowCounts(read, used, tally),
        temporary={work.similarities_path(pieces): _joined(held)} if held else {},
    )


def _joined(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables).unify_dictionaries().combine_chunks()


def computed_table(store: Store, hp_ids: pa.Array, called: pa.Array) -> tuple[pa.Array, list[Matches]]:
    """The MP ids of the ontology, the called ones first, and the similarities that it gives them."""
    terms = store.read_table(work.TERMS, filters=pc.field("parents").is_valid())
    ids = terms["id"].combine_chunks()
    corpus = [work.membership(store.read_table(path)["terms"], ids) for path in (work.DISEASES, work.GENES)]
    ontology = MergedOntology.of(work.membership(terms["parents"], ids), sparse.vstack(corpus, "csr"))
    human, mouse = np.flatnonzero(pc.is_in(ids, hp_ids)), np.flatnonzero(pc.starts_with(ids, "MP:"))
    mp_ids = pc.unique(pa.concat_arrays([called, ids.take(mouse)]))
    hp, mp = work.places(ids.take(human), hp_ids), work.places(ids.take(mouse), mp_ids)
    rows = needed_matches(ontology, human, mouse, np.flatnonzero(mp < len(called)))
    return mp_ids, [Matches(hp[piece.hp], mp[piece.mp], piece.similarity) for piece in rows]
