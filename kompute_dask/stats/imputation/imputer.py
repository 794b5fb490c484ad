"""Fit a method to a Z matrix, calibrate it on genes that it has not seen, and impute with it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kompute_dask.stats.imputation import baselines
from kompute_dask.stats.imputation.baselines import Kompute, MeanFitter, SvdFitter
from kompute_dask.stats.imputation.calibration import Calibration, calibrate
from kompute_dask.stats.imputation.cells import Cells, HeldOut
from kompute_dask.stats.imputation.guess import ALL, Fitter, Part, Predictor
from kompute_dask.stats.imputation.masks import REPLICATE_MASKS
from kompute_dask.stats.imputation.structure import Scaling
from kompute_dask.stats.imputation.training_set import TrainingSet

CLAIMS = ("z", "se", "lower", "upper", "hit_probability", "info")
# Held-out genes are masked again and again, up to this many times and this many cells of the matrix.
_MOST_ROUNDS, _CELLS_PER_MASK = 8, 240_000
_CHECK_SECONDS_PER_GENE = 1e-5
_CHECK_SECONDS_PER_CELL = 1e-6


@dataclass(frozen=True)
class Imputer:
    model: Predictor | None  # None if there was nothing to learn from
    scaling: Scaling
    calibrations: list[Calibration]

    @property
    def checked(self) -> np.ndarray:
        """The phenotypes whose predictions could be checked on enough genes."""
        nothing = np.zeros(len(self.scaling.centre), bool)
        return np.any([nothing, *(calibration.phenotypes for calibration in self.calibrations)], axis=0)

    def impute(
        self, z: np.ndarray, wanted: np.ndarray | None = None, *, explain: bool = False
    ) -> dict[str, np.ndarray]:
        """The matrices of `CLAIMS`, NaN except in the `wanted` gaps (default: all) that could be imputed.

        With `explain`, also `contributors`: for each cell the columns that moved it most, padded with −1.
        """
        matrices = {name: np.full(z.shape, np.nan) for name in CLAIMS}
        if self.model is None:
            return matrices | ({"contributors": np.full((*z.shape, 1), -1)} if explain else {})
        z = np.ascontiguousarray(z)  # sums along a row round another way in column order
        wanted = np.isnan(z) if wanted is None else wanted
        guess, activity = self.model.guess(z, wanted, explain=explain), self.scaling.activity(z)
        guessed = wanted & ~np.isnan(guess.mean)
        for calibration in self.calibrations:
            chosen = guessed & calibration.phenotypes
            for name, values in calibration.apply(Cells.of(guess, activity, chosen)).items():
                matrices[name][chosen] = values
        if isinstance(self.model, Kompute):
            # The published formula needs no other gene. Its info stands too, though it overstates.
            matrices["z"][guessed], matrices["info"][guessed] = guess.mean[guessed], guess.info[guessed]
        if guess.contributors is not None:
            matrices["contributors"] = np.where(np.isnan(matrices["z"])[..., None], -1, guess.contributors)
        return matrices


class Check(NamedTuple):
    """One held-out test: one of `REPLICATE_MASKS`, applied to the genes of one fold."""

    fold: int
    mask: int


class ImputerFit:
    """A fit in pieces that may run anywhere: first its parts, then its checks, and then `imputer`.

    Parameters
    ----------
    method : `learned`, `kompute`, `svd` or `mean`.
    controls : the controls' correlation in the matrix's order, with NaN for phenotypes that it lacks.
    """

    def __init__(
        self,
        training: TrainingSet,
        method: str,
        controls: np.ndarray | None = None,
        *,
        ridge: float = baselines.PUBLISHED_RIDGE,
        svd_rank: int = baselines.PUBLISHED_RANK,
    ) -> None:
        self.training = training
        if controls is None:
            controls = np.full(training.correlation.shape, np.nan)
        self.fitter: Fitter
        if method == "learned":
            from kompute_dask.stats.imputation.learned import LearnedFitter  # the only one to need numba

            self.fitter = LearnedFitter(training, controls)
        elif method == "kompute":
            self.fitter = Kompute(controls, ridge, training.scaling)
        else:
            self.fitter = SvdFitter(training, svd_rank) if method == "svd" else MeanFitter(training)

    def parts(self) -> Mapping[Part, float]:
        """The parts, with the seconds that each is expected to take."""
        return self.fitter.parts() if self.training.learnable.any() else {}

    def checks(self) -> Mapping[Check, float]:
        """The checks, with the seconds that each is expected to take."""
        gene_seconds = _CHECK_SECONDS_PER_GENE + len(self.training.counts) * _CHECK_SECONDS_PER_CELL
        return {
            Check(fold, mask): self._checked_rows(fold) * gene_seconds
            for fold in self.training.folds
            for mask in range(len(REPLICATE_MASKS))
            if self.training.learnable.any()
        }

    def check(self, z: np.ndarray, fitted: Mapping[Part, Any], checks: Collection[Check]) -> list[HeldOut]:
        """Hide scores of the genes that a fold's model has not seen, and predict them."""
        models = {fold: self.fitter.model(fitted, fold) for fold in {check.fold for check in checks}}
        return [self._hold_out(z, models[check.fold], check) for check in checks]

    def _hold_out(self, z: np.ndarray, model: Predictor, check: Check) -> HeldOut:
        genes = np.resize(self.training.held_out(check.fold), self._checked_rows(check.fold))
        truth, rng = z[genes], np.random.default_rng(check)
        hidden = REPLICATE_MASKS[check.mask](~np.isnan(truth), self.training.labels, rng)
        shown = np.where(hidden, np.nan, truth)
        guess = model.guess(shown, hidden)
        scored = hidden & ~np.isnan(guess.mean)
        cells = Cells.of(guess, self.training.scaling.activity(shown), scored)
        return HeldOut(cells, truth[scored], genes[np.nonzero(scored)[0]])

    def imputer(self, fitted: Mapping[Part, Any], checked: Sequence[HeldOut]) -> Imputer:
        if not checked:
            untrained = self.fitter if isinstance(self.fitter, Kompute) else None
            return Imputer(untrained, self.training.scaling, [])
        calibrations = calibrate(HeldOut.join(checked), self.training)
        return Imputer(self.fitter.model(fitted, ALL), self.training.scaling, calibrations)

    def whole(self, z: np.ndarray) -> Imputer:
        """Fit and check every piece in turn, in this process."""
        fitted = {part: self.fitter.fit(z, part) for part in self.parts()}
        return self.imputer(fitted, self.check(z, fitted, self.checks()))

    def _checked_rows(self, fold: int) -> int:
        training = self.training
        affordable = _CELLS_PER_MASK // (len(training.folds) * min(max(len(training.counts), 24), 200))
        return min(_MOST_ROUNDS * len(training.held_out(fold)), affordable)


def fit_imputer(
    z: np.ndarray, method: str, controls: np.ndarray | None = None, *, alpha: float = 1e-4, **options: Any
) -> Imputer:
    """A whole `ImputerFit` to genes × phenotypes. The result does not depend on the order of the genes."""
    training = TrainingSet.of(z, alpha)
    return ImputerFit(training, method, controls, **options).whole(z[training.genes])
