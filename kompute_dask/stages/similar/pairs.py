"""List the most similar genes for a block of genes, as rows of `similar_genes`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from threadpoolctl import threadpool_limits

from kompute_dask.config.similarity import SimilarSettings
from kompute_dask.stages.similar.days import GeneDays
from kompute_dask.stats.comparisons import Floats
from kompute_dask.stats.similarity import Profiles
from kompute_dask.steps.scores.stored import GENES, PHENOTYPES, as_matrix
from kompute_dask.storage.schemas.diseases import LIST_SEPARATOR
from kompute_dask.storage.schemas.imputation import SIMILAR_GENES
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun

MOST_SHARED = 5
_LEAST_SHARE_OF_BEST = 0.1  # a parameter that adds less is not named


@dataclass(frozen=True)
class Candidates:
    """The genes that show an effect."""

    names: pa.Table
    profiles: Profiles
    days: GeneDays
    parameters: pa.Array


def load_candidates(store: Store, run: StoredRun | None) -> Candidates:
    genes, phenotypes = store.read_table(GENES), store.read_table(PHENOTYPES)
    with threadpool_limits(1):  # as in a unit, so that no digit depends on the machine's cores
        profiles = Profiles.of(as_matrix(genes["z"]))
    names = genes.select(["gene_symbol", "zygosity"]).take(profiles.genes)
    days = GeneDays.of(run if len(names) else None, names["gene_symbol"].combine_chunks())
    return Candidates(names, profiles, days, phenotypes["parameter_name"].combine_chunks())


def similar_genes(candidates: Candidates, first: int, stop: int, settings: SimilarSettings) -> pa.Table:
    """For the candidates among these rows of the gene matrix."""
    profiles, names = candidates.profiles, candidates.names
    rows = slice(*np.searchsorted(profiles.genes, [first, stop]).tolist())
    same_day = candidates.days.shared(rows)
    similarity = profiles.similarity(rows) * (1 - same_day)
    symbol = pc.index_in(names["gene_symbol"], names["gene_symbol"].combine_chunks()).to_numpy()
    row, other = np.nonzero((similarity >= settings.min_similarity) & (symbol[rows, None] != symbol))
    order = np.lexsort([-similarity[row, other], row])
    order = order[np.arange(len(order)) - np.searchsorted(row, row[order]) < settings.top_genes]
    row, other = row[order], other[order]
    gene = rows.start + row
    return SIMILAR_GENES.table(
        {
            **{name: names[name].take(gene) for name in names.column_names},
            **{f"other_{name}": names[name].take(other) for name in names.column_names},
            "similarity": similarity[row, other],
            "n_parameters": np.sum(profiles.is_measured[gene] & profiles.is_measured[other], axis=1),
            "shared_parameters": _shared(
                profiles.effects[gene], profiles.effects[other], candidates.parameters
            ),
            "same_day_share": same_day[row, other],
        }
    )


def _shared(own: Floats, others: Floats, parameters: pa.Array) -> pa.Array:
    """For each pair, the parameters that add most, such as `increased Glucose; decreased Lean mass`."""
    products = own * others
    best = np.argsort(-products, axis=1, stable=True)[:, :MOST_SHARED]
    added = np.take_along_axis(products, best, axis=1)
    is_named = added >= _LEAST_SHARE_OF_BEST * added[:, :1]
    rises = np.take_along_axis(own, best, axis=1)[is_named] > 0
    texts = pc.binary_join_element_wise(
        pc.if_else(rises, "increased", "decreased"), parameters.take(best[is_named]), " "
    )
    offsets = np.append(0, np.cumsum(is_named.sum(axis=1))).astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, texts), LIST_SEPARATOR)
