"""Define a method's predictions for a gene, before calibration, and the parts in which it is fitted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

# In place of a fold or a group: no genes are held out, or all phenotypes take part.
ALL = -1


@dataclass(frozen=True)
class Guess:
    """A method's uncalibrated predictions, one per cell. `mean` is NaN where it has nothing to go on."""

    mean: np.ndarray
    spread: np.ndarray  # the error's SD, up to calibration
    info: np.ndarray
    borrowed: np.ndarray  # a further shift, of which calibration keeps the share that proves right
    contributors: np.ndarray | None = None


class Predictor(Protocol):
    def guess(self, z: np.ndarray, wanted: np.ndarray, *, explain: bool = False) -> Guess:
        """Predict at least the `wanted` gaps, each gene from its own row alone."""


class Part(NamedTuple):
    """A piece of a fit that needs no other: one group of phenotypes, in the genes outside one fold."""

    fold: int
    group: int = ALL


class Fitter(Protocol):
    """Fits a method in independent parts. `z` holds the genes of a `TrainingSet`, in its order."""

    def parts(self) -> Mapping[Part, float]:
        """The parts, with the seconds that each is expected to take."""

    def fit(self, z: np.ndarray, part: Part) -> Any: ...

    def model(self, fitted: Mapping[Part, Any], fold: int) -> Predictor:
        """Put together the model that has not seen this fold."""
