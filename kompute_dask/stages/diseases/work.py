"""Name, build and decode the files under `work/` that the steps of `diseases` pass to each other."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from kompute_dask.readers.tables import InputFile
from kompute_dask.stats.phenodigm.terms import incidence
from kompute_dask.storage.schemas.diseases import KNOWN_DISEASES, KNOWN_GENES
from kompute_dask.storage.store import Store

FOLDER = "work/diseases"
# id, name and parents of each term, in order of id; the parents include those that mappings give
TERMS = f"{FOLDER}/terms.parquet"
SUCCESSORS = f"{FOLDER}/successors.parquet"  # id, current
DISEASES, GENES = KNOWN_DISEASES, KNOWN_GENES
TABLE_NAMES = f"{FOLDER}/table-names.parquet"  # id, name; from the table of similarities
MODELS = f"{FOLDER}/models.parquet"  # a row group for each unit of scoring
IDEALS = f"{FOLDER}/ideals.parquet"  # a row for each of `scored_diseases`
IDEAL_COLUMNS = ("n_matchable", "ideal_max", "ideal_average")
HP_TERMS = f"{FOLDER}/hp-terms.parquet"  # id, name; of the diseases' terms
MP_TERMS = f"{FOLDER}/mp-terms.parquet"  # id, name, and its matches among HP_TERMS; of the models' terms

TEXTS = pa.list_(pa.string())
# Smaller files are read by the driver, so that they need not be where the workers can reach them.
_DRIVER_BYTES = 64 << 20


def is_for_driver(files: Sequence[InputFile]) -> bool:
    is_small = sum(file.size or 0 for file in files) < _DRIVER_BYTES
    return is_small or any(file.has_credentials for file in files)


def similarities_path(index: int) -> str:
    """The path of one piece of the table of similarities, with the columns hp, mp and similarity."""
    return f"{FOLDER}/similarities/{index:05d}.parquet"


def sorted_table(
    rows: Iterable[tuple[Any, ...]], texts: Sequence[str], lists: Sequence[str] = ()
) -> pa.Table:
    """Build a sorted table from rows that hold the `texts` columns, then the `lists` columns."""
    schema = pa.schema(dict.fromkeys(texts, pa.string()) | dict.fromkeys(lists, TEXTS))
    return pa.table(list(zip(*sorted(rows), strict=True)) or [()] * len(schema), schema=schema)


def as_dict(table: pa.Table, key: str, value: str) -> dict:
    return dict(zip(table[key].to_pylist(), table[value].to_pylist(), strict=True))


def distinct_items(lists: pa.ChunkedArray) -> pa.Array:
    return pc.unique(pc.list_flatten(lists)).sort()


def membership(lists: pa.ChunkedArray, ids: pa.Array) -> sparse.csr_array:
    """Which of the ids each list holds. Its other items are passed over."""
    whole = lists.combine_chunks()
    rows, columns = np.asarray(whole.value_parent_indices()), places(whole.flatten(), ids)
    return incidence(rows[columns >= 0], columns[columns >= 0], (len(whole), len(ids)))


def places(items: pa.Array, ids: pa.Array) -> np.ndarray:
    """The place of each item among the ids, or -1."""
    return pc.index_in(items, ids).fill_null(-1).to_numpy()


def scored_diseases(store: Store) -> pa.Table:
    """DISEASES, with the genes' known diseases that have no annotations, and so no name and no terms."""
    annotated, known = store.read_table(DISEASES), distinct_items(store.read_table(GENES)["diseases"])
    others = known.filter(pc.invert(pc.is_in(known, annotated["id"])))
    return pa.concat_tables([annotated, pa.table({"id": others})], promote_options="default").sort_by("id")
