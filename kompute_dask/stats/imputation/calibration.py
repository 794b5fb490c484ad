"""Calibrate a method's intervals, hit probabilities and `info` on its errors in held-out cells.

Each regression here is penalised, with the prior "the method was right", so few cells change little.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from kompute_dask.stats.imputation.cells import LEAST_GENES, LOW_INFO, Cells, HeldOut
from kompute_dask.stats.imputation.training_set import TrainingSet

COVERAGE = 0.95
# Beyond this quantile, a single outlying gene among a few would set the width for all.
_HIGHEST_LEVEL = 0.985
_DF_GRID = (3.0, 4.0, 5.0, 7.0, 10.0, 15.0, 30.0, 100.0)
_INFO_EDGES = (0.01, 0.03, 0.06, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_SURE_LOGIT, _BENDS = 3.0, np.array([-4.5, -3.0, -1.5, 0.0])
# With little information, a hit probability is at least this share of the phenotype's rate of hits, and at
# most this much above it.
_LEAST_OF_RATE, _MOST_ABOVE_RATE = 0.25, 0.2
# The least half-width of an interval, in scales: scores that have all been equal give no error to measure.
_LEAST_HALF_WIDTH = 1.0
# Each prior counts as this many cells.
_PRIOR_CELLS = 20.0
_PHENOTYPE_CELLS = 100.0


@dataclass(frozen=True)
class Calibration:
    """A fitted calibration: in its `phenotypes`, a measured score is taken as location + scale × t(df)."""

    phenotypes: np.ndarray
    threshold: float
    hit_rates: np.ndarray  # by phenotype
    borrowing: np.ndarray  # share of `Cells.borrowed` that is kept, by `Cells.blind`
    scale_slopes: np.ndarray
    scale_offsets: np.ndarray  # by phenotype
    df: float
    error_sd: float  # in scales
    half_widths: np.ndarray  # of the interval, in scales, by `Cells.blind`
    widening: np.ndarray  # of the interval, by phenotype, since few genes tell its spread poorly
    hit_slopes: np.ndarray
    info_curve: np.ndarray  # claimed info, and the share of variance really explained

    def apply(self, cells: Cells) -> dict[str, np.ndarray]:
        location = _location(cells, self.borrowing)
        scale = _scale(cells, self.scale_slopes, self.scale_offsets)
        half_width = self.half_widths[cells.blind] * self.widening[cells.phenotype] * scale
        info = np.interp(cells.info, *self.info_curve)
        chance = special.expit(_combine(self.hit_terms(cells, location, scale), self.hit_slopes))
        rate = self.hit_rates[cells.phenotype]
        modest = np.clip(chance, _LEAST_OF_RATE * rate, rate + _MOST_ABOVE_RATE)
        return {
            "z": location,
            "se": scale * self.error_sd,
            "lower": location - half_width,
            "upper": location + half_width,
            "hit_probability": np.where(np.minimum(info, cells.info) < LOW_INFO, modest, chance),
            "info": info,
        }

    def hit_terms(self, cells: Cells, location: np.ndarray, scale: np.ndarray) -> list[np.ndarray]:
        tails = sum(special.stdtr(self.df, (side * location - self.threshold) / scale) for side in (1, -1))
        logit = special.logit(np.clip(tails, 1e-9, 1 - 1e-9))
        # Near-certain claims get a slope of their own, since gross errors are commoner than a t allows.
        beyond = logit - np.clip(logit, -_SURE_LOGIT, _SURE_LOGIT)
        bends = (np.maximum(logit - bend, 0) for bend in _BENDS)
        return [logit, beyond, *bends, np.ones(len(logit)), cells.blind, cells.activity]


def calibrate(held: HeldOut, training: TrainingSet) -> list[Calibration]:
    """One calibration for each kind of phenotype of which enough genes were held out."""
    kinds = (training.learnable & ~training.often_zero, training.learnable & training.often_zero)
    of_kinds = ((held[kind[held.cells.phenotype]], kind) for kind in kinds)
    return [_calibrate(own, kind, training) for own, kind in of_kinds if _count(own.gene) >= LEAST_GENES]


def _calibrate(held: HeldOut, phenotypes: np.ndarray, training: TrainingSet) -> Calibration:
    cells, truth = held.cells, held.truth
    borrowing = _fit_borrowing(cells, truth)
    location = _location(cells, borrowing)
    error = truth - location
    # A t would shrink onto the scores of exactly 0, and say nothing of the others.
    varying = truth != 0
    slopes, offsets, df = _fit_scale(cells[varying], (error / cells.spread)[varying], len(phenotypes))
    scale = _scale(cells, slopes, offsets)
    widening = 1 + 2 / np.maximum(training.counts, 1)
    sizes = error / (scale * widening[cells.phenotype])
    calibration = Calibration(
        phenotypes=phenotypes,
        threshold=training.threshold,
        hit_rates=training.hit_rates,
        borrowing=borrowing,
        scale_slopes=slopes,
        scale_offsets=offsets,
        df=df,
        error_sd=_error_sd(error, scale, df),
        half_widths=np.array([_half_width(sizes, held.gene, cells.blind == side) for side in (0, 1)]),
        widening=widening,
        hit_slopes=np.empty(0),
        info_curve=_fit_info(cells.info, error, truth - training.scaling.centre[cells.phenotype]),
    )
    terms = np.column_stack(calibration.hit_terms(cells, location, scale))
    return replace(calibration, hit_slopes=_fit_hits(terms, np.abs(truth) > training.threshold))


def _location(cells: Cells, borrowing: np.ndarray) -> np.ndarray:
    return cells.mean + borrowing[cells.blind] * cells.borrowed


def _scale_terms(cells: Cells) -> list[np.ndarray]:
    shared, blind = [np.ones(len(cells.info)), np.log(cells.spread), cells.activity], cells.blind
    return [*shared, cells.info, *(term * blind for term in shared)]


def _scale(cells: Cells, slopes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return cells.spread * np.exp(_combine(_scale_terms(cells), slopes) + offsets[cells.phenotype])


def _combine(terms: list[np.ndarray], slopes: np.ndarray) -> np.ndarray:
    """Σ slope × term, one term at a time: a matrix product would round a cell according to its position."""
    total = np.zeros(len(terms[0]))
    for term, slope in zip(terms, slopes, strict=True):
        total += slope * term
    return total


def _count(labels: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(labels)))


def _fit_borrowing(cells: Cells, truth: np.ndarray) -> np.ndarray:
    """Least squares of the error on the borrowed shift, with a prior of 0.5 ± 0.5."""
    shift, error = cells.borrowed / cells.spread, np.clip((truth - cells.mean) / cells.spread, -5, 5)
    products, squares = (np.bincount(cells.blind, shift * other, 2) for other in (error, shift))
    return np.clip((products + 2) / (squares + 4), 0, 1.5)


def _fit_scale(cells: Cells, error: np.ndarray, phenotypes: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Fisher scoring for the log scale of t-distributed errors: its slopes, its offsets, and ν."""
    terms, counts = np.column_stack(_scale_terms(cells)), np.bincount(cells.phenotype, minlength=phenotypes)
    slopes, offsets, df = np.zeros(terms.shape[1]), np.zeros(phenotypes), 7.0
    penalty = np.array([1.0, *[_PRIOR_CELLS] * (len(slopes) - 1)])
    curvature = terms.T @ terms + np.diag(penalty)

    def scales() -> np.ndarray:
        return np.exp(terms @ slopes + offsets[cells.phenotype])

    def steps() -> np.ndarray:
        """Each cell's score for its log scale, over the Fisher information 2ν / (ν + 3)."""
        squares = (error / scales()) ** 2
        return ((df + 1) * squares / (df + squares) - 1) * (df + 3) / (2 * df)

    for _ in range(12):
        slopes += np.linalg.solve(curvature, terms.T @ steps() - penalty * slopes) / 2
        pull = np.bincount(cells.phenotype, steps(), phenotypes) - _PHENOTYPE_CELLS * offsets
        offsets += pull / (counts + _PHENOTYPE_CELLS) / 2
        df = _likeliest_df(error / scales())
    return slopes, offsets, df


def _likeliest_df(errors: np.ndarray) -> float:
    squares = errors**2

    def log_likelihood(df: float) -> float:
        constant = -special.betaln(df / 2, 0.5) - np.log(df) / 2
        return float(len(errors) * constant - (df + 1) / 2 * np.log(1 + squares / df).sum())

    return max(_DF_GRID, key=log_likelihood)


def _error_sd(errors: np.ndarray, scales: np.ndarray, df: float) -> float:
    """The multiple of the scale whose mean square is that of the errors."""
    seen = len(errors) * (errors @ errors) / max(scales @ scales, 1e-300)
    return float(np.sqrt((seen + _PRIOR_CELLS * df / (df - 2)) / (len(errors) + _PRIOR_CELLS)))


def _half_width(errors: np.ndarray, gene: np.ndarray, chosen: np.ndarray) -> float:
    """The conformal bound: a new error lies under the quantile 0.95 (n + 1) / n of n earlier ones.

    A gene's errors go together, so n counts genes. If too few have `chosen` cells, all cells stand in.
    """
    if _count(gene[chosen]) >= LEAST_GENES:
        errors, gene = errors[chosen], gene[chosen]
    level = min(COVERAGE * (1 + 1 / _count(gene)), _HIGHEST_LEVEL)
    return max(float(np.quantile(np.abs(errors), level)), _LEAST_HALF_WIDTH)


def _fit_hits(terms: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """Logistic regression of the hits on the claimed log odds."""
    unchanged = np.eye(terms.shape[1])[0]

    def loss(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        logit, change = terms @ slopes, slopes - unchanged
        value = (
            np.sum(np.maximum(logit, 0) + np.log(1 + np.exp(-np.abs(logit))) - hits * logit)
            + _PRIOR_CELLS * change @ change / 2
        )
        return value, terms.T @ (special.expit(logit) - hits) + _PRIOR_CELLS * change

    def curvature(slopes: np.ndarray) -> np.ndarray:
        chance = special.expit(terms @ slopes)
        return (terms.T * (chance * (1 - chance))) @ terms + _PRIOR_CELLS * np.eye(len(slopes))

    return optimize.minimize(loss, unchanged, jac=True, hess=curvature, method="trust-exact").x


def _fit_info(info: np.ndarray, error: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """The share of variance explained in each band of claimed info, made to rise with the claim."""
    band = np.unique(np.digitize(info, _INFO_EDGES), return_inverse=True)[1]
    counts = np.bincount(band)
    claimed = np.bincount(band, info) / counts
    explained = 1 - np.bincount(band, error**2) / np.maximum(np.bincount(band, deviation**2), 1e-12)
    shrunk = (counts * np.clip(explained, -1, 1) + _PRIOR_CELLS * claimed) / (counts + _PRIOR_CELLS)
    real = np.clip(optimize.isotonic_regression(shrunk, weights=counts).x, 0, 1)
    return np.array([[0, *claimed, 1], [0, *real, 1]])
