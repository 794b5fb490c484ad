"""Hold a method's uncalibrated predictions for chosen cells, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from kompute_dask.stats.imputation.guess import Guess

LOW_INFO = 0.1
# Fewer errors than this cannot show where 95% of them end.
LEAST_GENES = 20
# Fewer scores than this say too little of a phenotype's usual value and spread.
LEAST_GENES_PER_PHENOTYPE = 10


@dataclass(frozen=True)
class Cells:
    mean: np.ndarray
    spread: np.ndarray
    info: np.ndarray
    borrowed: np.ndarray
    activity: np.ndarray
    phenotype: np.ndarray

    @classmethod
    def of(cls, guess: Guess, activity: np.ndarray, chosen: np.ndarray) -> "Cells":
        genes, phenotypes = np.nonzero(chosen)
        per_cell = (guess.mean, guess.spread, guess.info, guess.borrowed)
        mean, spread, info, borrowed = (values[chosen] for values in per_cell)
        return cls(mean, spread, info, borrowed, activity[genes], phenotypes)

    def __getitem__(self, chosen: np.ndarray) -> "Cells":
        return Cells(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @property
    def blind(self) -> np.ndarray:
        """1 where nothing closely related is measured; such cells err differently, so are fitted apart."""
        return (self.info < LOW_INFO).astype(int)


@dataclass(frozen=True)
class HeldOut:
    """Predictions of cells that the model had not seen, with the true score and the gene of each."""

    cells: Cells
    truth: np.ndarray
    gene: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["HeldOut"]) -> "HeldOut":
        columns = ([getattr(part.cells, field.name) for part in parts] for field in fields(Cells))
        truths, genes = zip(*((part.truth, part.gene) for part in parts), strict=True)
        return cls(Cells(*map(np.concatenate, columns)), np.concatenate(truths), np.concatenate(genes))

    def __getitem__(self, chosen: np.ndarray) -> "HeldOut":
        return HeldOut(self.cells[chosen], self.truth[chosen], self.gene[chosen])
