"""Match a correlation, a mask and --gene to the names of the stored gene matrix."""

import logging
from collections.abc import Sequence

import numpy as np

from kompute_dask.errors import InputError
from kompute_dask.readers.hidden_cells import read_mask
from kompute_dask.readers.phenotypes import match_names
from kompute_dask.readers.tables import Table
from kompute_dask.steps.scores.stored import ACCESSIONS, GENES, PHENOTYPES, read_z
from kompute_dask.storage.store import Store

logger = logging.getLogger(__name__)


class MatrixNames:
    def __init__(self, store: Store, place: str) -> None:
        self.store, self.place = store, place
        self.genes = store.read_table(GENES, ["gene_symbol"])["gene_symbol"].to_pylist()
        self.aliases = [
            (row["name"], row["parameter_name"]) for row in store.read_table(PHENOTYPES).to_pylist()
        ]

    def places_in(self, names: Sequence[str], source: str, *, is_required: bool) -> np.ndarray:
        """Each phenotype's place among the `names` of a correlation, or −1."""
        places = match_names(self.aliases, names)
        lacking = [name for (name, _), place in zip(self.aliases, places, strict=True) if place < 0]
        if not names or not lacking:
            return places
        if len(lacking) == len(places) and is_required:
            raise InputError(
                f"No phenotype of {self.place} ({_some(lacking)}) is in {source} ({_some(names)}). "
                "Phenotypes are matched by name: give both the same names or, if those are genes, give "
                "--genes-in."
            )
        only = "Only " if 2 * len(lacking) > len(places) else ""
        logger.warning(
            "%s%d of the %d phenotypes are in %s. It lacks %s, which kompute cannot impute.",
            *(only, len(places) - len(lacking), len(places), source, _some(lacking)),
        )
        return places

    def chosen(self, genes: Sequence[str]) -> np.ndarray:
        """Which genes --gene picks to report on. The model still learns from all."""
        if not genes:
            return np.ones(len(self.genes), bool)
        symbols, known = np.array([gene.lower() for gene in self.genes]), self.store.read_table(ACCESSIONS)
        by_accession = {row["accession"].lower(): row["gene_symbol"].lower() for row in known.to_pylist()}
        wanted = [by_accession.get(gene.lower(), gene.lower()) for gene in genes]
        for gene, symbol in zip(genes, wanted, strict=True):
            if symbol not in symbols:
                raise InputError(f"{self.place} has no Z-score of the gene {gene!r}. Check --gene.")
        return np.isin(symbols, wanted)

    def hidden(self, mask: Table) -> np.ndarray:
        """The measured cells that a mask lists, as places in the flattened matrix."""
        listed, measured = read_mask(mask, self.genes, self.aliases), ~np.isnan(read_z(self.store))
        if not (listed & measured).any() or not (measured & ~listed).any():
            raise InputError(f"{mask.name} hides none or all of the measured cells. List some of them.")
        if unmeasured := np.count_nonzero(listed & ~measured):
            logger.warning("%s cells of the mask were never measured and are passed over.", f"{unmeasured:,}")
        return np.flatnonzero(listed & measured)


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:3])) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
