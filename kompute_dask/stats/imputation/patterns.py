"""Group genes by which phenotypes they have, so that each group shares one factorisation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Patterns:
    """Pattern `u` has the phenotypes `measured[u]` and the genes `genes[starts[u]:starts[u + 1]]`."""

    measured: np.ndarray
    genes: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, z: np.ndarray) -> "Patterns":
        measured = np.ascontiguousarray(~np.isnan(z))
        packed = np.packbits(measured, axis=1)
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, first, pattern, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        return cls(measured[first], np.argsort(pattern, kind="stable"), np.append(0, np.cumsum(sizes)))

    @property
    def of_gene(self) -> np.ndarray:
        """Each gene's pattern."""
        pattern = np.empty(len(self.genes), int)
        pattern[self.genes] = np.repeat(np.arange(len(self.measured)), np.diff(self.starts))
        return pattern

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for measured, start, stop in zip(self.measured, self.starts[:-1], self.starts[1:], strict=True):
            yield measured, self.genes[start:stop]
