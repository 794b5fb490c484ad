"""Find how far two genes' mice were tested together, on days that no controls can vouch for."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from kompute_dask.readers.phenotypes import procedure_group
from kompute_dask.stats.comparisons import Floats
from kompute_dask.storage.schemas.series import SERIES_KEY, SeriesEntry, read_series
from kompute_dask.storage.stored_run import StoredRun

LEAST_CONTROLS = 2  # that vouch for a day


class GeneDays(NamedTuple):
    """With a row for each gene."""

    shares: sparse.csr_array  # of its mice in a procedure, on each of that procedure's days without controls
    procedures: Floats  # 1 where it has mice

    @classmethod
    def of(cls, run: StoredRun | None, genes: pa.Array) -> "GeneDays":
        """A procedure's parameters share their days, so of each only the largest series is read."""
        largest: dict[tuple[str, ...], SeriesEntry] = {}
        for entry in sorted(run.catalog() if run else (), key=lambda entry: entry.n_mutants):
            if entry.time_axis != "none":
                largest[tuple(getattr(entry, name) for name in SERIES_KEY if "parameter" not in name)] = entry
        if not (run and largest):
            return cls(sparse.csr_array((len(genes), 1)), np.zeros((len(genes), 1)))
        entries, symbols = list(largest.values()), pc.unique(genes)
        found = run.store.each(lambda entry: _mutants(run, entry, symbols), entries)
        gene, day, is_alone = (np.concatenate(column) for column in zip(*found, strict=True))
        series = np.repeat(np.arange(len(entries)), [len(own[0]) for own in found])
        names = [procedure_group(entry.procedure_stable_id) for entry in entries]
        procedure = np.unique(names, return_inverse=True)[1][series]
        mice = np.zeros((len(symbols), len(set(names))))
        np.add.at(mice, (gene, procedure), 1)
        cells, cell = np.unique((series << 32) + day, return_inverse=True)
        shares = sparse.csr_array(
            (is_alone / mice[gene, procedure], (gene, cell)), (len(symbols), len(cells) + 1)
        )
        shares.eliminate_zeros()
        rows = pc.index_in(genes, symbols).to_numpy()
        return cls(shares[rows], 1.0 * (mice[rows] > 0))

    def shared(self, rows: slice) -> Floats:
        """For these genes with all: the chance that two of their mice in a procedure share such a day."""
        together = (self.shares[rows] @ self.shares.T).toarray()
        return np.minimum(together / np.maximum(self.procedures[rows] @ self.procedures.T, 1), 1)


def _mutants(run: StoredRun, entry: SeriesEntry, symbols: pa.Array) -> tuple[np.ndarray, ...]:
    """Each mutant's gene and day, and whether that day lacks controls."""
    mice = read_series(run.store, entry, ["gene_symbol", "day", "is_control"])
    days, controls = np.unique(mice["day"].filter(mice["is_control"]).drop_null(), return_counts=True)
    gene = pc.if_else(mice["is_control"], None, pc.index_in(mice["gene_symbol"], symbols))
    day = mice["day"].filter(gene.is_valid()).to_numpy().astype(int)
    return gene.drop_null().to_numpy(), day, ~np.isin(day, days[controls >= LEAST_CONTROLS])
