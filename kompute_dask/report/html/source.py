"""Read the few small tables that every part of a report needs."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.interpret.criteria import Criteria
from kompute_dask.report.wording import readable_names
from kompute_dask.storage.schemas.results import ASSOCIATIONS, KEY
from kompute_dask.storage.schemas.series import SeriesCatalog
from kompute_dask.storage.stored_run import StoredRun

TERM = ["mp_term_id", "mp_term_name"]


@dataclass(frozen=True)
class ReportSource:
    run: StoredRun
    catalog: SeriesCatalog
    criteria: Criteria
    parameter_names: dict[str, str]
    terms: pa.Table  # of each call that has one

    @classmethod
    def of(cls, run: StoredRun) -> "ReportSource":
        catalog, wanted = run.catalog(), [*KEY, "gene_symbol", *TERM]
        terms = ASSOCIATIONS.arrow.empty_table().select(wanted)
        if run.has(ASSOCIATIONS.name):
            terms = run.read(ASSOCIATIONS.name, wanted)
        terms = terms.filter(terms["mp_term_id"].is_valid())
        return cls(run, catalog, Criteria.of(run), readable_names(catalog, "parameter"), terms)


def places_in(rows: pa.Table, others: pa.Table, key: list[str]) -> pa.Array:
    """For each row, the first of the others that has its key; null if none has."""
    own, theirs = (
        pc.binary_join_element_wise(*table.select(key).columns, "\x1f", null_handling="replace")
        for table in (rows, others)
    )
    return pc.index_in(own, theirs.combine_chunks()).combine_chunks()


def turns(groups: np.ndarray) -> np.ndarray:
    """How many of its group come before each entry."""
    sizes = np.bincount(groups)
    starts, turn = (np.cumsum(sizes) - sizes).astype(np.int32), np.empty(len(groups), np.int32)
    turn[np.argsort(groups, stable=True)] = np.arange(len(groups), dtype=np.int32) - np.repeat(starts, sizes)
    return turn


def codes(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Numbers the distinct values in order of first appearance."""
    return pc.index_in(column, pc.unique(column)).to_numpy().astype(int)
