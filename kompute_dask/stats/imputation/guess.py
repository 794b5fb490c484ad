"""What a method makes of a gene before its claims are checked against held-out cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np


@dataclass(frozen=True)
class Guess:
    """Arrays with one entry per cell. `mean` is NaN where the method has nothing to go on."""

    mean: np.ndarray
    spread: np.ndarray  # the error's SD, up to calibration
    info: np.ndarray
    borrowed: np.ndarray  # a further shift, of which calibration keeps the share that proves right
    contributors: np.ndarray | None = None


class Predictor(Protocol):
    def guess(self, z: np.ndarray, *, explain: bool = False) -> Guess:
        """Predict each gene from its own row alone, so that genes can be partitioned freely."""


class Fitter(Protocol):
    def fit(self, z: np.ndarray, fold: int) -> Predictor:
        """Fit to the genes outside one held-out fold."""

    def refit(self, z: np.ndarray, fold_models: Sequence[Any]) -> Predictor:
        """The final model, from all genes."""
