"""Turn a method's raw claims into intervals, hit probabilities and `info` that held-out cells bear out.

Every step is a penalised fit whose prior is "the method was right", so few cells change little.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special, stats

LOW_INFO = 0.1
COVERAGE = 0.95
_DF_GRID = (3.0, 4.0, 5.0, 7.0, 10.0, 15.0, 30.0, 100.0)
_INFO_EDGES = (0.01, 0.03, 0.06, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_SURE_LOGIT, _BENDS = 3.0, np.array([-4.5, -3.0, -1.5, 0.0])
# Each prior counts as this many cells.
_PRIOR_CELLS = 20.0
_PHENOTYPE_CELLS = 100.0


@dataclass(frozen=True)
class Cells:
    """A method's guesses for some cells, as flat arrays."""

    mean: np.ndarray
    spread: np.ndarray
    info: np.ndarray
    borrowed: np.ndarray
    activity: np.ndarray
    phenotype: np.ndarray

    @property
    def blind(self) -> np.ndarray:
        """1 where nothing closely related is measured; such cells err differently, so are fitted apart."""
        return (self.info < LOW_INFO).astype(int)

    def scale_terms(self) -> np.ndarray:
        terms = np.stack([np.ones(len(self.info)), np.log(self.spread), self.activity, self.info], axis=1)
        return np.hstack([terms, terms[:, :3] * self.blind[:, None]])


@dataclass(frozen=True)
class Calibration:
    """The measured score is taken to be location + scale × t(df)."""

    threshold: float
    borrowing: np.ndarray  # share of `Cells.borrowed` that is kept, by `Cells.blind`
    scale_slopes: np.ndarray
    scale_offsets: np.ndarray  # by phenotype
    df: float
    error_sd: float  # in scales
    half_widths: np.ndarray  # of the interval, in scales, by `Cells.blind`
    hit_slopes: np.ndarray
    info_curve: np.ndarray  # claimed info, and the share of variance really explained

    def location(self, cells: Cells) -> np.ndarray:
        return cells.mean + self.borrowing[cells.blind] * cells.borrowed

    def scale(self, cells: Cells) -> np.ndarray:
        fitted = (cells.scale_terms() * self.scale_slopes).sum(axis=1)
        return cells.spread * np.exp(fitted + self.scale_offsets[cells.phenotype])

    def hit_terms(self, cells: Cells) -> np.ndarray:
        location, scale = self.location(cells), self.scale(cells)
        tails = sum(special.stdtr(self.df, (side * location - self.threshold) / scale) for side in (1, -1))
        logit = special.logit(np.clip(tails, 1e-9, 1 - 1e-9))
        # Near-certain claims get a slope of their own, since gross errors are commoner than a t allows.
        beyond = logit - np.clip(logit, -_SURE_LOGIT, _SURE_LOGIT)
        bends = np.maximum(logit[:, None] - _BENDS, 0)
        return np.column_stack([logit, beyond, bends, np.ones(len(logit)), cells.blind, cells.activity])

    def apply(self, cells: Cells) -> dict[str, np.ndarray]:
        location, scale = self.location(cells), self.scale(cells)
        half_width = self.half_widths[cells.blind] * scale
        return {
            "z": location,
            "se": scale * self.error_sd,
            "lower": location - half_width,
            "upper": location + half_width,
            "hit_probability": special.expit((self.hit_terms(cells) * self.hit_slopes).sum(axis=1)),
            "info": np.interp(cells.info, *self.info_curve),
        }


def calibrate(cells: Cells, truth: np.ndarray, centre: np.ndarray, threshold: float) -> Calibration:
    """Fit to held-out cells. `centre` is each phenotype's usual score, and |z| > `threshold` is a hit."""
    borrowing = _fit_borrowing(cells, truth)
    error = truth - cells.mean - borrowing[cells.blind] * cells.borrowed
    slopes, offsets, df, factors = _fit_scale(cells, error / cells.spread, len(centre))
    scales = cells.spread * factors
    standardised = error / scales
    calibration = Calibration(
        threshold=threshold,
        borrowing=borrowing,
        scale_slopes=slopes,
        scale_offsets=offsets,
        df=df,
        error_sd=_error_sd(error, scales, df),
        half_widths=np.array([_half_width(standardised[cells.blind == side], df) for side in (0, 1)]),
        hit_slopes=np.empty(0),
        info_curve=_fit_info(cells.info, error, truth - centre[cells.phenotype]),
    )
    return replace(calibration, hit_slopes=_fit_hits(calibration.hit_terms(cells), np.abs(truth) > threshold))


def _fit_borrowing(cells: Cells, truth: np.ndarray) -> np.ndarray:
    """Least squares of the error on the borrowed shift, with a prior of 0.5 ± 0.5."""
    shift, error = cells.borrowed / cells.spread, np.clip((truth - cells.mean) / cells.spread, -5, 5)
    products, squares = (np.bincount(cells.blind, shift * other, 2) for other in (error, shift))
    return np.clip((products + 2) / (squares + 4), 0, 1.5)


def _fit_scale(
    cells: Cells, error: np.ndarray, phenotypes: int
) -> tuple[np.ndarray, np.ndarray, float, np.ndarray]:
    """Fisher scoring for the log scale of t-distributed errors; also returns each cell's fitted scale."""
    terms, counts = cells.scale_terms(), np.bincount(cells.phenotype, minlength=phenotypes)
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
    return slopes, offsets, df, scales()


def _likeliest_df(errors: np.ndarray) -> float:
    def log_likelihood(df: float) -> float:
        constant = -special.betaln(df / 2, 0.5) - np.log(df) / 2
        return float(len(errors) * constant - (df + 1) / 2 * np.log1p(errors**2 / df).sum())

    return max(_DF_GRID, key=log_likelihood)


def _error_sd(errors: np.ndarray, scales: np.ndarray, df: float) -> float:
    """The multiple of the scale whose mean square is that of the errors."""
    seen = len(errors) * (errors @ errors) / max(scales @ scales, 1e-300)
    return float(np.sqrt((seen + _PRIOR_CELLS * df / (df - 2)) / (len(errors) + _PRIOR_CELLS)))


def _half_width(errors: np.ndarray, df: float) -> float:
    expected = float(stats.t.ppf((1 + COVERAGE) / 2, df))
    seen = np.quantile(np.abs(errors), COVERAGE) if len(errors) else expected
    prior = _PRIOR_CELLS / (1 - COVERAGE)
    return float((len(errors) * seen + prior * expected) / (len(errors) + prior))


def _fit_hits(terms: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """Logistic regression of the hits on the claimed log odds."""
    unchanged = np.eye(terms.shape[1])[0]

    def loss(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        logit, change = terms @ slopes, slopes - unchanged
        value = np.sum(np.logaddexp(0, logit) - hits * logit) + _PRIOR_CELLS * change @ change / 2
        return value, terms.T @ (special.expit(logit) - hits) + _PRIOR_CELLS * change

    return optimize.minimize(loss, unchanged, jac=True, method="L-BFGS-B").x


def _fit_info(info: np.ndarray, error: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """The share of variance explained in each band of claimed info, made to rise with the claim."""
    band = np.unique(np.digitize(info, _INFO_EDGES), return_inverse=True)[1]
    counts = np.bincount(band)
    claimed = np.bincount(band, info) / counts
    explained = 1 - np.bincount(band, error**2) / np.maximum(np.bincount(band, deviation**2), 1e-12)
    shrunk = (counts * np.clip(explained, -1, 1) + _PRIOR_CELLS * claimed) / (counts + _PRIOR_CELLS)
    real = np.clip(optimize.isotonic_regression(shrunk, weights=counts).x, 0, 1) if len(info) else shrunk
    return np.array([[0, *claimed, 1], [0, *real, 1]])
