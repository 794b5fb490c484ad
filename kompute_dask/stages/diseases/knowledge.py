"""Store the knowledge under `work/`, and read or compute the table of term similarities."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from kompute_dask.engine import Output, RowCounts
from kompute_dask.readers.knowledge.collection import Collection, read_knowledge
from kompute_dask.readers.knowledge.files import KnowledgeFile
from kompute_dask.readers.knowledge.similarities import read_similarities
from kompute_dask.stages.diseases import work
from kompute_dask.stats.comparisons import Integers
from kompute_dask.stats.phenodigm.terms import MergedOntology, similarity
from kompute_dask.storage.store import Store

_ROWS_PER_PIECE = 2_000_000
HP_TERMS_PER_UNIT = 1000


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


class Comparer(NamedTuple):
    ontology: MergedOntology
    ids: pa.Array
    human: Integers  # the places among `ids` of the diseases' terms
    mouse: Integers


def load_comparer(store: Store) -> Comparer:
    terms = store.read_table(work.TERMS, filters=pc.field("parents").is_valid())
    ids = terms["id"].combine_chunks()
    diseases = work.membership(store.read_table(work.DISEASES)["terms"], ids)
    mouse = np.flatnonzero(pc.starts_with(ids, "MP:"))
    corpus = sparse.vstack([diseases, work.membership(store.read_table(work.GENES)["terms"], ids)], "csr")
    merged = MergedOntology.of(work.membership(terms["parents"], ids), corpus, mouse)
    return Comparer(merged, ids, np.unique(diseases.indices), mouse)


def compare_terms(_: Store, index: int, comparer: Comparer) -> Output:
    """Compute the similarities of one unit's share of the diseases' terms to every MP term."""
    human = comparer.human[index * HP_TERMS_PER_UNIT :][:HP_TERMS_PER_UNIT]
    if not len(human):
        return Output()
    places, values = zip(*comparer.ontology.matches(human), strict=True)
    rows = np.repeat(np.arange(len(human), dtype=np.int32), list(map(len, places)))
    hp = pa.DictionaryArray.from_arrays(rows, comparer.ids.take(human))
    columns = np.concatenate(places, dtype=np.int32)
    mp = pa.DictionaryArray.from_arrays(columns, comparer.ids.take(comparer.mouse))
    piece = pa.table({"hp": hp, "mp": mp, "similarity": np.concatenate(values)})
    return Output(temporary={work.similarities_path(index): piece})
